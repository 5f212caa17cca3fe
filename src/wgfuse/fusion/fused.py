"""`fuse`, and the function that it returns."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, overload

from wgfuse.compiler.pipeline import syntax_of
from wgfuse.compiler.targets import ANY_GPU, GpuTarget, target_of
from wgfuse.core.precision import Precision, precision_of
from wgfuse.core.program import Program
from wgfuse.fusion.agreement import Agreement
from wgfuse.fusion.checking import check
from wgfuse.fusion.mapping import Axes, Function, MapCall
from wgfuse.fusion.progress import watching
from wgfuse.fusion.scattering import scatter
from wgfuse.runtime.selection import DeviceChoice, select

P = ParamSpec("P")
R = TypeVar("R")

_ABSENT: Any = inspect.Parameter.empty


def name_of(function: object) -> str:
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() else "fused"


def _takes_keyword(function: Callable[..., Any], name: str) -> bool:
    try:
        inspect.signature(function).bind_partial(**{name: None})
    except (TypeError, ValueError):
        return False
    return True


class Fused(Generic[P, R]):
    """A function that runs as plain Python when called, and as one kernel through `map`."""

    _wgfuse_fused = True  # Tells the compiler to look at `__wrapped__`.

    def __init__(
        self, function: Callable[P, R], fast_math: bool = False, dtype: Any = None
    ) -> None:
        if not callable(function):
            raise TypeError(f"`fuse` needs a function, not {function!r}.")
        if not isinstance(fast_math, bool):
            raise TypeError(f"`fast_math` must be True or False, not {fast_math!r}.")
        while isinstance(function, Fused):
            function = function.__wrapped__
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__: Callable[P, R] = function
        self._function = Function(
            function, name_of(function), fast_math, precision_of(dtype, fast_math)
        )
        self._takes = functools.cache(functools.partial(_takes_keyword, function))
        syntax_of(function)  # Now, in case the file is edited before the first `map`.

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.__wrapped__(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Fused[..., R]:
        """On a method, `map` splits the argument after `self`."""
        if instance is None:
            return self
        return Fused(
            MethodType(self.__wrapped__, instance),
            self._function.fast_math,
            self._function.precision,
        )

    def __reduce__(self) -> str:
        """Pickles by name, as the plain function would."""
        return self.__wrapped__.__qualname__

    def __repr__(self) -> str:
        return f"<fused function {name_of(self.__wrapped__)}>"

    def map(
        self,
        batch: Any,
        /,
        *shared: Any,
        in_axes: Axes = None,
        device: DeviceChoice = None,
        dtype: Any = _ABSENT,
        progress: Any = _ABSENT,
        cluster: Any = _ABSENT,
        **kwargs: Any,
    ) -> Any:
        """Runs the function on each row of `batch`, all in one kernel.

        Args:
            batch: An array, list or `range`, or the result of `to_device`.
            shared: Further arguments, which every row sees whole. So are keyword arguments.
            in_axes: For each positional argument, 0 to split it into rows or None to share it.
            device: "auto", "gpu", "cpu", or part of an adapter's name. The default is the device
                of any argument from `to_device`, else `WGFUSE_DEVICE`, else "auto".
            dtype: "float32" or "float64" makes every float that. The default is that of `fuse`.
            progress: True for a bar on standard error, or a function, which is called some 20 times
                a second with an estimate of the share done, and with 1.0 at the end.
            cluster: A `wgfuse.cluster.RayCluster`, whose workers share the rows. Each picks
                `device` on its own machine.

        If the fused function itself takes a keyword `dtype`, `progress` or `cluster`, it goes there
        instead.

        Returns:
            A NumPy array with one entry for each row, or a tuple, dict or dataclass of them if
            the function returns one.

        Raises:
            CompileError: The function does something that a kernel cannot do as Python would.
            DeviceError: The device failed, or did not finish.
            Exception: Whatever Python would raise, for the lowest row that does so.
        """
        options = self._ours(kwargs, dtype=dtype, progress=progress, cluster=cluster)
        call = self._call((batch, *shared), kwargs, in_axes, options.get("dtype"))
        if options.keys() <= {"dtype"}:
            return call.run(device)
        with watching(options.get("progress"), name_of(self.__wrapped__)) as watcher:
            if options.get("cluster") is not None:
                return scatter(call, cluster, device, watcher)
            return call.run(device, watcher)

    def check(
        self,
        batch: Any,
        /,
        *shared: Any,
        in_axes: Axes = None,
        device: DeviceChoice = None,
        dtype: Any = _ABSENT,
        rows: Any = _ABSENT,
        rtol: Any = _ABSENT,
        atol: Any = _ABSENT,
        **kwargs: Any,
    ) -> Agreement:
        """Runs a few rows as `map` would, and in CPython too, and reports how far they agree.

        The report also says whether `dtype="float32"` would be safe for those rows.

        Args:
            rows: How many, spread evenly over the batch. The default is 8. "all" compares the
                whole batch with float64 on the device, and then its worst rows with CPython.
            rtol: They agree if each error is within `atol` (by default 0) plus `rtol` (1e-3)
                times the largest element of the same array in the same row.

        The other arguments are those of `map`, and none of them is changed. If the fused function
        itself takes a keyword `dtype`, `rows`, `rtol` or `atol`, it goes there instead.
        """
        options = self._ours(kwargs, dtype=dtype, rows=rows, rtol=rtol, atol=atol)
        function = self._in(options.pop("dtype", None))
        return check(function, (batch, *shared), kwargs, in_axes, device, **options)

    def wgsl(
        self,
        batch: Any,
        /,
        *shared: Any,
        in_axes: Axes = None,
        device: Any = _ABSENT,
        dtype: Any = _ABSENT,
        **kwargs: Any,
    ) -> str:
        """The WGSL for these arguments that runs on any GPU, or as `map` tunes it for `device`."""
        options = self._ours(kwargs, device=device, dtype=dtype)
        call = self._call((batch, *shared), kwargs, in_axes, options.get("dtype"))
        choice = options.get("device")
        target = target_of(select(choice), call.rows) if choice else ANY_GPU
        return (
            call.compile(target if isinstance(target, GpuTarget) else ANY_GPU)
            .kernel.variants[0]
            .source
        )

    def program(
        self, batch: Any, /, *shared: Any, in_axes: Axes = None, dtype: Any = _ABSENT, **kwargs: Any
    ) -> Program:
        """The call `map(batch, *shared)` as plain data, which a browser can run.

        Its stage "map" fills the buffer "results": all rows of each returned array in turn.
        """
        function = self._in(self._ours(kwargs, dtype=dtype).get("dtype"))
        return MapCall(function, (batch, *shared), kwargs, in_axes, residents=0).program()

    def _ours(self, kwargs: dict[str, Any], **options: Any) -> dict[str, Any]:
        """The options that were given. Those that the function takes itself move to `kwargs`."""
        given = {name: value for name, value in options.items() if value is not _ABSENT}
        for name in [name for name in given if self._takes(name)]:
            kwargs[name] = given.pop(name)
        return given

    def _call(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], in_axes: Axes, dtype: Any = None
    ) -> MapCall:
        return MapCall(self._in(dtype), args, kwargs, in_axes)

    def _in(self, dtype: Any) -> Function:
        """In the precision that a call asks for."""
        if dtype is None:
            return self._function
        return self._function._replace(precision=precision_of(dtype))


def precision_for(function: object, dtype: Any) -> Precision:
    """What a call's `dtype=` means for a function, which may have one of its own."""
    return function._in(dtype).precision if isinstance(function, Fused) else precision_of(dtype)


def wants_fast_math(function: object) -> bool:
    return isinstance(function, Fused) and function._function.fast_math


class _Decorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> Fused[P, R]: ...


@overload
def fuse(
    function: Callable[P, R], *, dtype: Any = None, fast_math: bool = False
) -> Fused[P, R]: ...
@overload
def fuse(*, dtype: Any = None, fast_math: bool = False) -> _Decorator: ...
def fuse(function: Any = _ABSENT, *, dtype: Any = None, fast_math: bool = False) -> Any:
    """Decorates a function so that `.map` runs it on many rows as one kernel.

    It stays callable as plain Python. Functions that it calls need no decorator.

    Args:
        dtype: By default, each float is at least as precise as in CPython and NumPy. "float32" is
            faster, on some GPUs many times, and `check` tells whether it is safe. "float64" makes
            float32 data wider too.
        fast_math: Implies "float32". On a GPU, take `sin`, `cos`, `tanh` and `/` straight from the
            hardware. They then lose their relative accuracy near zero, and an exact quotient may be
            one place out.
    """
    if function is _ABSENT:
        return functools.partial(Fused, fast_math=fast_math, dtype=dtype)
    return Fused(function, fast_math, dtype)
