"""The partial evaluator: it runs a function's syntax tree on the actual arguments, and leaves IR.

Structure (tuples, lists, objects, closures, shapes) is worked out at compile time. Only the numbers
at the leaves are left for the kernel.

Each layer imports only those before it: `source`, `values`, `live`, `state`, `numbers`, `memory`,
`flow`, `operations`, `syntax`, and on top `evaluator`, `entry` and `results`. A lower layer that
has to run the user's code, such as a special method, calls an abstract method of `Context`.
"""
