"""What `torch.compile(model, backend="wgfuse")` calls, for each graph that Dynamo captures."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._guards import CompileContext
from torch.utils._pytree import tree_leaves

from wgfuse.core.errors import UnsupportedOperation
from wgfuse.pytorch.aten import fallbacks
from wgfuse.pytorch.aten.checks import keep_checks
from wgfuse.pytorch.aten.compiled import BackendOptions, CompiledGraph
from wgfuse.pytorch.aten.decompositions import decompositions, keep_attention_whole
from wgfuse.pytorch.aten.translation import Untranslatable

_warned: dict[int, set[str]] = {}  # For each function, however often it is compiled again.


def compile_graph(
    module: Any,
    examples: Sequence[Any],
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """Every `mode` is the same here: each graph is fused, and sent in a few submits."""
    if unknown := set(options or ()) - set(BackendOptions._fields):
        raise ValueError(
            f"wgfuse has no option {min(unknown)!r}. "
            f"Its options are {', '.join(BackendOptions._fields)}."
        )
    flows = any(map(_has_gradient, tree_leaves(module.graph.output_node().args)))
    if flows and not _requiring(examples):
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
    compiler = aot_autograd(
        fw_compiler=lambda *_: _refuse_gradients,
        inference_compiler=for_inference,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )
    if not torch.is_grad_enabled():
        return compiler(module, examples)  # type: ignore[no-any-return]
    harmless = set() if flows else _requiring(examples)
    with torch.no_grad():
        run = compiler(module, examples)

    def checked(*args: Any) -> Any:
        """PyTorch 2.11 does not compile again when a parameter is frozen, or thawed."""
        return _refuse_gradients() if _requiring(args) - harmless else run(*args)

    return checked


def _requiring(arguments: Sequence[Any]) -> set[int]:
    return {at for at, each in enumerate(arguments) if getattr(each, "requires_grad", False)}


def _has_gradient(node: Any) -> bool:
    example = node.meta.get("example_value") if isinstance(node, torch.fx.Node) else None
    return isinstance(example, torch.Tensor) and example.grad_fn is not None


def _refuse_gradients(*_: object) -> NoReturn:
    """It raises when it is called, as Dynamo would bury an error from the compiling."""
    raise UnsupportedOperation(
        "This call needs gradients, and wgfuse is for inference only.",
        "Make it under `torch.no_grad()` or `torch.inference_mode()`, or call "
        "`model.requires_grad_(False)` first.",
    )


_refuse_gradients._boxed_call = True  # type: ignore[attr-defined]


def _warnings_of_this_function() -> set[str]:
    attempt = CompileContext.current_compile_id()
    if attempt is None:
        return set()
    if not attempt.frame_compile_id:
        _warned[attempt.frame_id] = set()
    return _warned.setdefault(attempt.frame_id, set())
