"""What the two emitters share: the walk over statements, names, and expressions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar, NamedTuple

from wgfuse.compiler.emit.inlining import inlined_values
from wgfuse.compiler.emit.naming import Names
from wgfuse.compiler.ir import nodes as ir
from wgfuse.core.program import FaultSite


class Binding(IntEnum):
    """How tightly an expression holds together. Only arithmetic goes without brackets."""

    LOOSE = 0
    SUM = 1
    PRODUCT = 2
    PREFIX = 3
    ATOM = 4


class Text(NamedTuple):
    source: str
    binding: Binding = Binding.ATOM

    def within(self, binding: Binding) -> str:
        return self.source if self.binding >= binding else f"({self.source})"


@dataclass(frozen=True)
class Template:
    """An operation's text. `needs` is how tightly each operand must hold together."""

    pattern: str
    binding: Binding = Binding.ATOM
    needs: tuple[Binding, ...] = ()

    def __call__(self, *args: Text) -> Text:
        needs = self.needs or (Binding.SUM,) * len(args)
        return Text(self.pattern.format(*map(Text.within, args, needs)), self.binding)


def infix(symbol: str) -> Template:
    if symbol in ("+", "-"):
        return Template(f"{{}} {symbol} {{}}", Binding.SUM, (Binding.SUM, Binding.PRODUCT))
    if symbol in ("*", "/"):
        return Template(f"{{}} {symbol} {{}}", Binding.PRODUCT, (Binding.PRODUCT, Binding.PREFIX))
    needs = Binding.SUM if symbol in ("<", "<=", "==") else Binding.PREFIX
    return Template(f"{{}} {symbol} {{}}", Binding.LOOSE, (needs, needs))


def prefix(symbol: str) -> Template:
    return Template(f"{symbol}{{}}", Binding.PREFIX, (Binding.ATOM,))


class Emitted(NamedTuple):
    source: str
    buffers: tuple[ir.Buffer, ...]
    fault_sites: tuple[FaultSite, ...]
    requires: tuple[str, ...] = ()


def buffers_of(kernel: ir.Kernel) -> list[ir.Buffer]:
    memories = (s.memory for s in ir.walk(kernel.body) if isinstance(s, ir.Load | ir.Store))
    buffers = (each for each in memories if isinstance(each, ir.Buffer) and each != ir.DONE)
    return list(dict.fromkeys([kernel.count[0], *buffers]))


class Printer(ABC):
    # By an operation's name, or by its name and the type of its last operand.
    OPERATIONS: ClassVar[Mapping[str | tuple[str, ir.Type], Template]]
    HALT: ClassVar[str]  # The statement that sets the header's DONE.

    def __init__(self, kernel: ir.Kernel) -> None:
        self.kernel = kernel
        memories = dict.fromkeys(
            s.memory for s in ir.walk(kernel.body) if isinstance(s, ir.Load | ir.Store)
        )
        self.locals = [memory for memory in memories if isinstance(memory, ir.Local)]
        self.buffers = buffers_of(kernel)
        self.sites: dict[FaultSite, int] = {}
        self.lines: list[str] = []
        self._depth = 1
        self._fresh = Names(["scratch"]).fresh
        self._names: dict[object, str] = {}
        self._inlined = inlined_values(kernel)
        self._texts: dict[ir.Value, Text] = {}
        for buffer in self.buffers:
            self.name(buffer)
        for local in self.locals:  # Variables get first pick of the names.
            self.name(local)

    def name(self, thing: ir.Value | ir.Memory) -> str:
        if thing not in self._names:
            self._names[thing] = self._fresh(thing.name or getattr(thing, "hint", ""))
        return self._names[thing]

    def text(self, operand: ir.Operand) -> Text:
        if isinstance(operand, ir.Const):
            return self.literal(operand)
        return self._texts.get(operand) or Text(self.name(operand))

    def source(self, operand: ir.Operand) -> str:
        return self.text(operand).source

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    def nested(self, block: list[ir.Statement], first: str = "") -> None:
        self._depth += 1
        if first:
            self.line(first)
        self.block(block)
        self._depth -= 1

    def site_number(self, site: FaultSite) -> int:
        return self.sites.setdefault(site, len(self.sites))

    def block(self, block: list[ir.Statement]) -> None:
        for statement in block:
            match statement:
                case ir.Let(result, op, args):
                    key = (op, args[-1].type) if args else op
                    template = self.OPERATIONS.get(key) or self.OPERATIONS[op]
                    self._value(result, template(*map(self.text, args)))
                case ir.Load():
                    self._value(statement.result, self.load(statement))
                case ir.Store(ir.DONE):
                    self.line(self.HALT)
                case ir.Store():
                    self.store(statement)
                case ir.Check():
                    self.check(statement)
                case ir.If(condition, [], otherwise):
                    self.branch(
                        self.OPERATIONS["not", ir.BOOL](self.text(condition)), otherwise, []
                    )
                case ir.If(condition, then, otherwise):
                    self.branch(self.text(condition), then, otherwise)
                case ir.For() | ir.Loop():
                    self.loop(statement)
                case ir.Break():
                    self.leave()
                case ir.Pause():
                    self.pause(statement)
                case _:
                    raise AssertionError(f"{statement} should have been lowered")
            if _breaks([statement]):  # Browsers warn of what cannot be reached.
                return

    def _value(self, value: ir.Value, text: Text) -> None:
        if value in self._inlined:
            self._texts[value] = text
        else:
            self.define(self.name(value), text.source)

    @abstractmethod
    def literal(self, constant: ir.Const) -> Text: ...
    @abstractmethod
    def define(self, name: str, source: str) -> None: ...
    @abstractmethod
    def load(self, load: ir.Load) -> Text: ...
    @abstractmethod
    def store(self, store: ir.Store) -> None: ...
    @abstractmethod
    def check(self, check: ir.Check) -> None: ...
    @abstractmethod
    def branch(
        self, test: Text, then: list[ir.Statement], otherwise: list[ir.Statement]
    ) -> None: ...
    @abstractmethod
    def loop(self, loop: ir.For | ir.Loop) -> None: ...
    @abstractmethod
    def leave(self) -> None: ...
    @abstractmethod
    def pause(self, pause: ir.Pause) -> None: ...


def _breaks(block: list[ir.Statement]) -> bool:
    return any(
        isinstance(each, ir.Break)
        or (isinstance(each, ir.If) and all(map(_breaks, ir.blocks(each))))
        for each in block
    )
