"""Python's and NumPy's own functions, as a kernel runs them. Importing a module registers it."""

import importlib
import pkgutil

from wgfuse.compiler.library.registry import LIBRARY

__all__ = ["LIBRARY"]

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
