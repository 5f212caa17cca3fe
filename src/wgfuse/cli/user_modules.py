"""A user's own objective, named on the command line as `model.py:function`."""

import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any


def function_in(module: ModuleType, path: Path, name: str) -> Callable[..., Any]:
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        own = [
            key
            for key, value in vars(module).items()
            if inspect.isfunction(inspect.unwrap(value) if callable(value) else value)
            and value.__module__ == module.__name__
        ]
        missing = f"{path} has no function `{name}`" if name else f"Say which, as {path}:FUNCTION"
        raise ValueError(f"{missing}. Its functions are: {', '.join(own) or 'none'}.")
    return function


def takes_stream(function: Callable[..., Any]) -> bool:
    """Whether its second parameter is `rng`. The command line has no other argument to give."""
    try:
        _, *others = inspect.signature(function).parameters.values()
    except ValueError:  # It takes nothing, or is built in. The compiler has the words for that.
        return False
    noisy = bool(others) and others[0].name == "rng"
    for each in others[noisy:]:
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            raise ValueError(
                f"The objective needs an argument `{each.name}`. From the command line it gets all "
                "the parameters in its first argument: an array, or a dict if the bounds have "
                "names. It gets a random stream if its second is `rng`. Give any others defaults."
            )
    return noisy


def run(path: Path) -> ModuleType:
    """As an import would, so that its `if __name__ == "__main__"` part stays out."""
    file = path.resolve()
    if not file.is_file():
        advice = "" if path.suffix else f" Give its whole name, as in {path}.py:FUNCTION."
        raise ValueError(f"There is no file {path}.{advice}")
    name = file.stem if file.stem.isidentifier() and file.stem not in sys.modules else "_model"
    spec = importlib.util.spec_from_file_location(name, file)
    if not spec or not spec.loader:
        raise ValueError(f"{path} is not a Python file.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(file.parent))  # As for a script, so that it finds its neighbours.
    try:
        with redirect_stdout(sys.stderr):  # Standard output is for the result.
            spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)]
        lines = [*traceback.format_list(frames[-1:]), *traceback.format_exception_only(error)]
        raise ValueError(f"{path} failed as it was imported.\n{''.join(lines).rstrip()}") from None
    return module
