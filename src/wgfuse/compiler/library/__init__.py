"""Python's and NumPy's own functions, as a kernel runs them. Importing a module registers it."""

from wgfuse.compiler.library import (  # noqa: F401
    builtin_functions,
    constructors,
    elementwise,
    internal,
    reductions,
    shapes,
    stand_ins,
)
from wgfuse.compiler.library.registry import LIBRARY

__all__ = ["LIBRARY"]
