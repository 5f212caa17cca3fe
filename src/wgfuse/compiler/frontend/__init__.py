"""The partial evaluator: it runs a function's AST on the actual arguments, and leaves IR.

Structure (tuples, lists, objects, closures, shapes) is worked out here and now. Only the numbers
at the leaves are left for the kernel. Like the language, these modules are mutually recursive,
so they import one another as modules, not name by name.
"""
