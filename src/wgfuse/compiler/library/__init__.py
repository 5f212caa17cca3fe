"""Python's and NumPy's own functions, as a kernel runs them. Importing a module registers it."""

import importlib
import pkgutil

from wgfuse.compiler.library.registry import LIBRARY

__all__ = ["LIBRARY"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
