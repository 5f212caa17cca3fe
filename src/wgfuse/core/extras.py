"""Importing a package that only some users install."""

import importlib
from typing import Any

from wgfuse.core.errors import WgfuseError


class MissingExtra(WgfuseError, ImportError):
    """A feature needs a package that is not installed."""


def require(module: str, extra: str, purpose: str) -> Any:
    """The module, or an error with the command that installs it. `purpose` starts the message."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"{purpose} needs {error.name or module}, which is not installed. "
            f'Run: pip install "wgfuse[{extra}]"'
        ) from None
