"""What `torch.compile(model, backend="wgfuse")` calls, for each graph that Dynamo captures."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import torch

from wgfuse.core.errors import UnsupportedOperation
from wgfuse.pytorch import fallbacks, internals
from wgfuse.pytorch.aten.compiled import BackendOptions, CompiledGraph
from wgfuse.pytorch.aten.decompositions.checks import keep_checks
from wgfuse.pytorch.aten.decompositions.table import decompositions, keep_attention_whole
from wgfuse.pytorch.aten.translation import Untranslatable
from wgfuse.pytorch.internals import pytree

# Each function warns of a fallback once, however often it is compiled again.
_warned: dict[int, set[str]] = {}


def compile_graph(
    module: Any,
    examples: Sequence[Any],
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """The backend for `torch.compile`, which calls it for each graph that it captures.

    `torch.compile(model, backend=wgfuse.torch.backend)` is the same as `backend="wgfuse"`.

    Args:
        module: The graph, as a `torch.fx.GraphModule`.
        examples: Example inputs for the graph.
        mode: It is ignored. In every mode the graph is fused, and sent in a few submits.
        options: The `options` of `torch.compile`. With `"strict": True`, an operation that has no
            kernel raises `UnsupportedOperation`, and does not run on the CPU. `"fuse": False` gives
            each operation its own dispatch. `"device"` names the adapter, as for `set_device`.

    Returns:
        A function that runs the graph. It raises `UnsupportedOperation` if a call needs gradients.

    Raises:
        ValueError: If there is an unknown option.
    """
    if unknown := set(options or ()) - set(BackendOptions._fields):
        raise ValueError(
            f"wgfuse has no option {min(unknown)!r}. "
            f"Its options are {', '.join(BackendOptions._fields)}."
        )
    needs_gradients = any(map(_has_gradient, pytree.tree_leaves(module.graph.output_node().args)))
    if needs_gradients and not _requiring_gradients(examples):
        return _refuse_gradients
    chosen, warned = BackendOptions(**options or {}), _warnings_of_this_function()

    def for_inference(lowered: Any, _: object) -> CompiledGraph:
        def unplanned(refusal: Untranslatable, args: Sequence[Any]) -> Any:
            fallbacks.report(
                {refusal.operation: refusal.reason}, warned, chosen.strict, "its whole graph"
            )
            return lowered(*args)

        return CompiledGraph(lowered.graph, unplanned, chosen, warned)

    keep_attention_whole(module)
    keep_checks(module)
    compiler = internals.aot_autograd(
        fw_compiler=lambda *_: _refuse_gradients,
        inference_compiler=for_inference,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )
    if not torch.is_grad_enabled():
        return compiler(module, examples)  # type: ignore[no-any-return]
    harmless = set() if needs_gradients else _requiring_gradients(examples)
    with torch.no_grad():
        run = compiler(module, examples)

    def checked(*args: Any) -> Any:
        """PyTorch 2.11 does not compile again when a parameter is frozen, or thawed."""
        return _refuse_gradients() if _requiring_gradients(args) - harmless else run(*args)

    return checked


def _requiring_gradients(arguments: Sequence[Any]) -> set[int]:
    return {at for at, each in enumerate(arguments) if getattr(each, "requires_grad", False)}


def _has_gradient(node: Any) -> bool:
    example = node.meta.get("example_value") if isinstance(node, torch.fx.Node) else None
    return isinstance(example, torch.Tensor) and example.grad_fn is not None


@internals.boxed
def _refuse_gradients(*_: object) -> NoReturn:
    """It stands in for the compiled graph, as Dynamo would bury an error raised while compiling."""
    raise UnsupportedOperation(
        "This call needs gradients, and wgfuse is for inference only.",
        "Make it under `torch.no_grad()` or `torch.inference_mode()`, or call "
        "`model.requires_grad_(False)` first.",
    )


def _warnings_of_this_function() -> set[str]:
    if (compilation := internals.current_compilation()) is None:
        return set()
    function, first = compilation
    if first:
        _warned[function] = set()
    return _warned.setdefault(function, set())
