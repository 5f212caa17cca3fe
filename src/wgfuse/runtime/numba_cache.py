"""Compiles a kernel, in LLVM's assembly language, to a C function, by way of a cache on disk.

Numba caches only what lives in a real file, so each kernel gets one, named by its content.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import importlib.util
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wgfuse.core.errors import DeviceError
from wgfuse.core.files import write_atomically

MAX_KERNELS = 2000  # On disk, at about 50 kB each. The oldest go first.

_lock = threading.Lock()

_PRELUDE = Path(__file__).with_name("numba_prelude.py")
_MODULE = """\
from wgfuse.runtime.numba_prelude import c_function, linked

kernel = linked({source!r})


def main(buffers, start, stop):
    return kernel(buffers, start, stop)
"""
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)


@functools.cache
def _fallback() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="wgfuse-")


def _directory() -> Path:
    with contextlib.suppress(OSError, RuntimeError):
        base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
        directory = Path(base or Path.home() / ".cache") / "wgfuse" / "numba"
        directory.mkdir(parents=True, exist_ok=True, mode=0o700)
        if os.access(directory, os.W_OK):
            return directory
    return Path(_fallback().name)


def _prune(directory: Path) -> None:
    with contextlib.suppress(OSError):
        entries = list(directory.iterdir())
        if len(entries) > MAX_KERNELS:
            for entry in sorted(entries, key=os.path.getmtime)[: MAX_KERNELS // 4]:
                shutil.rmtree(entry, ignore_errors=True)


def load(source: str) -> Callable[..., int]:
    """The kernel as a C function, which runs without the interpreter's lock."""
    with _lock:
        return _load(source)


@functools.lru_cache(maxsize=256)
def _load(source: str) -> Callable[..., int]:
    text = _MODULE.format(source=source)
    name = "wgfuse_" + hashlib.sha256(_PRELUDE.read_bytes() + text.encode()).hexdigest()[:32]
    folder = _directory() / name
    try:
        try:
            compiled = _compile(folder / f"{name}.py", text)
        except ImportError:
            raise
        except Exception:  # Numba does not recover from a damaged cache file by itself.
            shutil.rmtree(folder, ignore_errors=True)
            compiled = _compile(folder / f"{name}.py", text)
    except Exception as error:
        raise DeviceError(f"Numba could not compile a kernel: {error}") from error
    function: Any = _SIGNATURE(compiled.address)
    function.owner = compiled  # The machine code lasts as long as this does.
    return function  # type: ignore[no-any-return]


def _compile(path: Path, text: str) -> Any:
    if not path.is_file() or path.read_text(encoding="utf-8") != text:
        _prune(path.parent.parent)
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec is not None
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    try:
        exec(compile(text, path, "exec"), vars(module))
        return module.c_function(module.main)
    finally:
        del sys.modules[path.stem]
