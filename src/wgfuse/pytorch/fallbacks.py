"""Reports an operation that falls back to the CPU: by a warning, an error, or to `explain`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn

import torch

from wgfuse.core.errors import UnsupportedOperation, warn
from wgfuse.core.program import Program
from wgfuse.tensors.emit.kernel import Launch

STRICT = ContextVar("strict", default=False)


@dataclass
class Recording:
    """What ran while `RECORD` was set. Meanwhile, fallbacks are noted here and give no warning."""

    launches: list[Launch] = field(default_factory=list)
    fallbacks: dict[str, str] = field(default_factory=dict)
    programs: list[Callable[[], Program]] = field(default_factory=list)  # One for each graph.


RECORD: ContextVar[Recording | None] = ContextVar("record", default=None)


def report(
    fallbacks: Mapping[str, str], warned: set[str], strict: bool = False, what: str = "it"
) -> None:
    """`fallbacks` maps each operation to what was unsupported in its arguments, if anything."""
    for name, reason in fallbacks.items():
        problem = f"wgfuse has no kernel for {name}{f' with {reason}' * bool(reason)}"
        if strict or STRICT.get():
            raise UnsupportedOperation(f"{problem}.", f"Without `strict`, {what} runs on the CPU.")
        if record := RECORD.get():
            record.fallbacks.setdefault(name, reason)
        elif name not in warned:
            warn(f"{problem}, so {what} runs on the CPU.")
            warned.add(name)


def refuse_program() -> NoReturn:
    raise UnsupportedOperation("A graph that needs the CPU cannot be one `Program`.")


def for_cpu(argument: Any) -> Any:
    return torch.device("cpu") if isinstance(argument, torch.device) else argument
