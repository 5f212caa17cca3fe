"""`fuse`, and the function that it returns."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, overload

from wgfuse.compiler.pipeline import syntax_of
from wgfuse.compiler.targets import ANY_GPU, GpuTarget, target_of
from wgfuse.core import checks
from wgfuse.core.precision import Precision, precision_of
from wgfuse.core.program import Program
from wgfuse.fusion import shortcuts
from wgfuse.fusion.agreement import Agreement
from wgfuse.fusion.checking import check
from wgfuse.fusion.explaining import explain
from wgfuse.fusion.mapping import Axes, Function, MapCall
from wgfuse.fusion.progress import watching
from wgfuse.fusion.sharding import map_on_cluster
from wgfuse.runtime.selection import DeviceChoice, select

P = ParamSpec("P")
R = TypeVar("R")

NOT_GIVEN: Any = inspect.Parameter.empty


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
    """A function that runs as plain Python when called, and as one kernel through `map`.

    `fuse` makes these. Nothing is compiled until the first `map`. The kernel is then kept, and is
    compiled again only if it has to be: for arguments of other types, say, or after a change to a
    global that the function reads.

    The methods take the function's own arguments beside their options. If the function itself has a
    keyword named `dtype`, `resident`, `progress`, `cluster`, `rows`, `rtol` or `atol`, that keyword
    goes to the function.
    """

    _wgfuse_fused = True  # Tells the compiler to look at `__wrapped__`.

    def __init__(
        self, function: Callable[P, R], fast_math: bool = False, dtype: Any = None
    ) -> None:
        if not callable(function):
            raise TypeError(f"`fuse` needs a function, not {function!r}.")
        fast_math = checks.flag("fast_math", fast_math)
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
        """Calls the function as plain Python, which is the way to debug it."""
        return self.__wrapped__(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Fused[..., R]:
        """On a method, `map` splits the argument after `self`."""
        if instance is None:
            return self
        # This runs at each `object.method`, so it shares all that it can with the function.
        method, bound = MethodType(self.__wrapped__, instance), object.__new__(Fused)
        bound.__dict__.update(
            self.__dict__, __wrapped__=method, _function=self._function._replace(plain=method)
        )
        return bound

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
        dtype: Any = NOT_GIVEN,
        resident: Any = NOT_GIVEN,
        progress: Any = NOT_GIVEN,
        cluster: Any = NOT_GIVEN,
        **kwargs: Any,
    ) -> Any:
        """Runs the function on each row of `batch`, all in one kernel.

        `f.map(batch, *shared)` gives what `np.array([f(row, *shared) for row in batch])` would, but
        the rows run at the same time. So they must not depend on each other, and none of them
        changes the arguments that you pass.

        Args:
            batch: The rows: a NumPy array, whose first axis is split, or a list, a tuple, a
                `range`, or the result of `to_device`.
            *shared: Further arguments, which every row sees whole. A `Random` gives each row a
                stream of its own, and a `Tally` is a histogram that all rows add to.
            in_axes: Which positional arguments are split into rows, as in `jax.vmap`: 0 splits one
                and `None` shares it. Give one value for each argument, or a single 0 to split them
                all. By default only the first is split.
            device: Where to run: `"auto"`, `"gpu"`, `"cpu"`, or part of a name that `devices()`
                lists. The default is the device of any argument from `to_device`, or else the
                environment variable `WGFUSE_DEVICE`, or else `"auto"`.
            dtype: `"float32"` or `"float64"` makes every float that type. The default is the
                `dtype` that was given to `fuse`.
            resident: `True` leaves the results on the device, as `DeviceArray`s, which the next
                call can take with no copy to the host and back. Errors are still raised at once.
            progress: `True` shows a bar on standard error. A function is called about 20 times a
                second with an estimate of the fraction done, and with 1.0 at the end.
            cluster: A `wgfuse.cluster.RayCluster`, whose workers share the rows. Each picks
                `device` on its own machine.
            **kwargs: Keyword arguments for the function, which every row sees whole.

        Returns:
            A NumPy array with one entry for each row. If the function returns a tuple, a dict or a
            dataclass, so does this, with an array in each place. With `resident`, each is a
            `DeviceArray`.

        Raises:
            CompileError: The function does something that a kernel cannot do as Python would.
            DeviceError: The device failed, or did not finish.
            TypeError: `resident` is set, and the function returns complex numbers.
            ValueError: `resident` is set, and so is `cluster`.
            Exception: Whatever Python would raise, for the lowest row that raises. The message
                gives the row and the line.
        """
        args = batch, *shared
        if dtype is resident is progress is cluster is NOT_GIVEN:
            return shortcuts.run(self._function, args, kwargs, in_axes, device)
        options = self._options(
            kwargs, dtype=dtype, resident=resident, progress=progress, cluster=cluster
        )
        function = self._in(options.pop("dtype", None))
        resident = "resident" in options and checks.flag("resident", options.pop("resident"))
        if not options:
            return shortcuts.run(function, args, kwargs, in_axes, device, resident)
        call = MapCall(function, args, kwargs, in_axes, resident=resident)
        if resident and options.get("cluster") is not None:
            raise ValueError(
                "Results cannot stay on the devices of a cluster. Leave out `resident=True`, or "
                "`cluster`."
            )
        with watching(options.get("progress"), name_of(self.__wrapped__)) as watcher:
            if options.get("cluster") is not None:
                return map_on_cluster(call, cluster, device, watcher)
            return call.run(device, watcher)

    def check(
        self,
        batch: Any,
        /,
        *shared: Any,
        in_axes: Axes = None,
        device: DeviceChoice = None,
        dtype: Any = NOT_GIVEN,
        rows: Any = NOT_GIVEN,
        rtol: Any = NOT_GIVEN,
        atol: Any = NOT_GIVEN,
        **kwargs: Any,
    ) -> Agreement:
        """Runs a few rows as `map` would, and in CPython too, and reports how far they agree.

        The report also says whether `dtype="float32"` would be safe for those rows. No argument is
        changed, not even a `Tally`.

        Args:
            batch: The rows, as for `map`.
            *shared: Further arguments, as for `map`.
            in_axes: Which positional arguments are split into rows, as for `map`.
            device: Where to run the kernel, as for `map`.
            dtype: The precision to check, as for `map`.
            rows: How many rows to compare, spread evenly over the batch. The default is 8. `"all"`
                compares the whole batch with float64 on the device, and then its worst rows with
                CPython.
            rtol: The relative tolerance, by default 1e-3. Results agree if each error is within
                `atol` plus `rtol` times the largest element of the same array in the same row.
            atol: The absolute tolerance, by default 0.
            **kwargs: Keyword arguments for the function.

        Returns:
            An `Agreement`, which prints as a report and is true if the results agree. So `assert
            f.check(batch)` makes a test.

        Raises:
            CompileError: The function does something that a kernel cannot do as Python would.
            ValueError: The batch is empty.
        """
        options = self._options(kwargs, dtype=dtype, rows=rows, rtol=rtol, atol=atol)
        function = self._in(options.pop("dtype", None))
        return check(function, (batch, *shared), kwargs, in_axes, device, **options)

    def explain(
        self,
        batch: Any,
        /,
        *shared: Any,
        in_axes: Axes = None,
        device: DeviceChoice = None,
        dtype: Any = NOT_GIVEN,
        **kwargs: Any,
    ) -> str:
        """Compiles the function as `map` would, and says in words how it would run.

        It names the device and the precision, how many threads share each row, and the lines that
        prevent more sharing. No row is run.

        Args:
            batch: The rows, as for `map`. Their number matters, and so do the sizes of arrays.
            *shared: Further arguments, as for `map`.
            in_axes: Which positional arguments are split into rows, as for `map`.
            device: Where it would run, as for `map`.
            dtype: The precision, as for `map`.
            **kwargs: Keyword arguments for the function.

        Returns:
            A few sentences, to print.

        Raises:
            CompileError: The function does something that a kernel cannot do as Python would.
        """
        function = self._in(self._options(kwargs, dtype=dtype).get("dtype"))
        return explain(function, MapCall(function, (batch, *shared), kwargs, in_axes), device)

    def wgsl(
        self,
        batch: Any,
        /,
        *shared: Any,
        in_axes: Axes = None,
        device: Any = NOT_GIVEN,
        dtype: Any = NOT_GIVEN,
        **kwargs: Any,
    ) -> str:
        """Compiles the function for these arguments, and returns the kernel's source.

        Args:
            batch: The rows, as for `map`.
            *shared: Further arguments, as for `map`.
            in_axes: Which positional arguments are split into rows, as for `map`.
            device: A GPU, named as for `map`, to get the source that `map` would run there. By
                default the source suits any GPU, and no device is opened.
            dtype: The precision, as for `map`.
            **kwargs: Keyword arguments for the function.

        Returns:
            The source in WGSL, WebGPU's shading language.

        Raises:
            CompileError: The function does something that a kernel cannot do as Python would.
        """
        options = self._options(kwargs, device=device, dtype=dtype)
        call = self._call((batch, *shared), kwargs, in_axes, options.get("dtype"))
        choice = options.get("device")
        target = target_of(select(choice), call.rows) if choice else ANY_GPU
        return (
            call.compile(target if isinstance(target, GpuTarget) else ANY_GPU)
            .kernel.variants[0]
            .source
        )

    def program(
        self,
        batch: Any,
        /,
        *shared: Any,
        in_axes: Axes = None,
        dtype: Any = NOT_GIVEN,
        **kwargs: Any,
    ) -> Program:
        """Returns the call `map(batch, *shared)` as plain data, which a browser can run.

        Args:
            batch: The rows, as for `map`. They are stored in the program.
            *shared: Further arguments, as for `map`. They are stored too.
            in_axes: Which positional arguments are split into rows, as for `map`.
            dtype: The precision, as for `map`.
            **kwargs: Keyword arguments for the function.

        Returns:
            A `Program` whose stage `"map"` fills the buffer `"results"` with all rows of each
            returned array in turn.

        Raises:
            CompileError: The function does something that a kernel cannot do as Python would.
            TypeError: An argument is a `Tally`.
            ValueError: The batch is empty.
        """
        function = self._in(self._options(kwargs, dtype=dtype).get("dtype"))
        return MapCall(function, (batch, *shared), kwargs, in_axes, exported=True).program()

    def _options(self, kwargs: dict[str, Any], **options: Any) -> dict[str, Any]:
        """The options that were given. Those that the function takes itself move to `kwargs`."""
        given: dict[str, Any] = {}
        for name, value in options.items():
            if value is not NOT_GIVEN:
                (kwargs if self._takes(name) else given)[name] = value
        return given

    def _call(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], in_axes: Axes, dtype: Any = None
    ) -> MapCall:
        return MapCall(self._in(dtype), args, kwargs, in_axes)

    def _in(self, dtype: Any) -> Function:
        """The function, in the precision that a call asks for."""
        if dtype is None:
            return self._function
        plain, name, fast_math, _ = self._function
        return Function(plain, name, fast_math, precision_of(dtype))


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
def fuse(function: Any = NOT_GIVEN, *, dtype: Any = None, fast_math: bool = False) -> Any:
    """Decorates a function so that `.map` runs it on many rows as one kernel.

    Write the function for one row, in ordinary Python with `math` and NumPy. It stays callable as
    plain Python, and the functions that it calls need no decorator. Use it as `@fuse`, as
    `@fuse(dtype="float32")`, or as `fuse(function)`.

    ```python
    @wgfuse.fuse
    def balance(rate, years):
        return 100 * (1 + rate) ** years

    balance.map(np.linspace(0, 0.1, 1_000_000), 30)
    ```

    Args:
        function: A function, a lambda, a method or any other callable. Its source must be
            available, as it is in a file or a notebook.
        dtype: By default, each float is at least as precise as in CPython and NumPy. `"float32"` is
            faster, on some GPUs many times, and `Fused.check` tells whether it is safe. `"float64"`
            widens float32 data too.
        fast_math: Whether a GPU takes `sin`, `cos`, `tanh` and `/` straight from its hardware,
            which implies `"float32"`. They then lose their relative accuracy near zero, and a
            quotient that should be exact may be out by one unit in the last place.

    Returns:
        A `Fused` function or, if no function is given, a decorator that makes one.
    """
    if function is NOT_GIVEN:
        return functools.partial(Fused, fast_math=fast_math, dtype=dtype)
    return Fused(function, fast_math, dtype)
