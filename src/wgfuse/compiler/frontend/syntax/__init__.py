"""The walk over a function's syntax tree: expressions, statements, calls and generators."""
