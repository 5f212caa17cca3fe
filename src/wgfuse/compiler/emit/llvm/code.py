"""Writes LLVM's assembly language, with registers that compute as Python's numbers do."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

_FLOATS = {"float": "f32", "double": "f64"}


@dataclass(frozen=True, eq=False)
class Register:
    """One number or, if `wide`, one for each row of a group. Integer arithmetic wraps."""

    code: LlvmFunction
    kind: str  # The type of a number.
    name: str
    wide: bool = False
    signed: bool = False

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def type(self) -> str:
        return self.code.type(self.kind, self.wide)

    @property
    def floating(self) -> bool:
        return self.kind in _FLOATS

    @property
    def bits(self) -> int:
        """Of an integer."""
        return int(self.kind[1:])

    @property
    def suffix(self) -> str:
        """For the name of an intrinsic."""
        return f"v{self.code.width}" * self.wide + _FLOATS.get(self.kind, self.kind)

    def like(self, other: Number) -> Register:
        if isinstance(other, Register):
            return other
        return replace(self.code.constant(self.kind, other), signed=self.signed)

    def widened(self, wide: bool = True) -> Register:
        if self.wide or not wide:
            return self
        type = self.code.type(self.kind, True)
        first = self.result(f"insertelement {type} poison, {self}, i32 0", wide=True)
        order = f"{self.code.type('i32', True)} zeroinitializer"
        return first.result(f"shufflevector {first}, {type} poison, {order}")

    def lane(self, number: int) -> Register:
        return (
            self.result(f"extractelement {self}, i32 {number}", wide=False) if self.wide else self
        )

    def result(self, text: str, kind: str | None = None, wide: bool | None = None) -> Register:
        """That of an instruction which gives this register's type, but for what is said."""
        found = self.code.assign(text, kind or self.kind, self.wide if wide is None else wide)
        return replace(found, signed=self.signed)

    def cast(self, instruction: str, kind: str) -> Register:
        return self.result(f"{instruction} {self} to {self.code.type(kind, self.wide)}", kind)

    def binary(self, instruction: str, other: Number, kind: str | None = None) -> Register:
        a, b = alike(self, self.like(other))
        return a.result(f"{instruction} {a}, {b.name}", kind)

    def intrinsic(self, name: str, *others: Number) -> Register:
        args = alike(self, *map(self.like, others))
        return args[0].result(self.code.call(args[0].type, f"llvm.{name}.{args[0].suffix}", args))

    def _arithmetic(self, name: str, other: Number) -> Register:
        return self.binary("f" * self.floating + name, other)

    def _ordered(self, test: str, other: Number) -> Register:
        prefix = "fcmp o" if self.floating else "icmp s" if self.signed else "icmp u"
        return self.binary(prefix + test, other, "i1")

    def equals(self, other: Number) -> Register:
        return self.binary("fcmp oeq" if self.floating else "icmp eq", other, "i1")

    def __lt__(self, other: Number) -> Register:
        return self._ordered("lt", other)

    def __le__(self, other: Number) -> Register:
        return self._ordered("le", other)

    def __gt__(self, other: Number) -> Register:
        return self._ordered("gt", other)

    def __add__(self, other: Number) -> Register:
        return self._arithmetic("add", other)

    def __sub__(self, other: Number) -> Register:
        return self._arithmetic("sub", other)

    def __mul__(self, other: Number) -> Register:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Number) -> Register:
        return self.binary("fdiv", other)

    def __and__(self, other: Number) -> Register:
        return self.binary("and", other)

    def __or__(self, other: Number) -> Register:
        return self.binary("or", other)

    def __xor__(self, other: Number) -> Register:
        return self.binary("xor", other)

    def __lshift__(self, other: Number) -> Register:
        return self.binary("shl", other)

    def __rshift__(self, other: Number) -> Register:
        return self.binary("ashr" if self.signed else "lshr", other)

    def __invert__(self) -> Register:
        return self ^ -1

    def __neg__(self) -> Register:
        return self.result(f"fneg {self}") if self.floating else self.like(0) - self

    def __abs__(self) -> Register:
        return self.intrinsic("fabs") if self.floating else select(self < 0, -self, self)


Number = Register | float


def alike(*registers: Register) -> list[Register]:
    wide = any(each.wide for each in registers)
    return [each.widened(wide) for each in registers]


def select(condition: Register, yes: Number, no: Number) -> Register:
    example = yes if isinstance(yes, Register) else no
    assert isinstance(example, Register)
    condition, a, b = alike(condition, example.like(yes), example.like(no))
    return a.result(f"select {condition}, {a}, {b}")


class LlvmFunction:
    """The body of one function."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.declarations: dict[str, str] = {}
        self.slots: list[str] = []  # They must come first, for LLVM to make registers of them.
        self.lines: list[str] = []
        self._numbers = itertools.count()
        self._block = "entry"

    def type(self, kind: str, wide: bool) -> str:
        return f"<{self.width} x {kind}>" if wide else kind

    def constant(self, kind: str, value: float) -> Register:
        if kind not in _FLOATS:
            return Register(self, kind, str(int(value) % 2 ** int(kind[1:])))
        if kind == "float":  # It is written as the double that equals it.
            (value,) = struct.unpack("f", struct.pack("f", value))
        return Register(self, kind, "0x" + struct.pack(">d", value).hex())

    def assign(self, text: str, kind: str, wide: bool = False) -> Register:
        name = f"%v{next(self._numbers)}"
        self.lines.append(f"{name} = {text}")
        return Register(self, kind, name, wide)

    def call(self, type: str, name: str, args: Sequence[Register], attributes: str = "") -> str:
        types = ", ".join(arg.type for arg in args)
        self.declarations[name] = f"declare {type} @{name}({types}) {attributes}"
        return f"call {type} @{name}({', '.join(map(str, args))})"

    def slot(self, type: str) -> Register:
        """Memory on the stack."""
        name = f"%v{next(self._numbers)}"
        self.slots.append(f"{name} = alloca {type}, align 32")
        return Register(self, "ptr", name)

    def address(self, base: Register, type: str, index: Number) -> Register:
        at = self.constant("i32", 0).like(index)
        return self.assign(f"getelementptr {type}, {base}, {at}", "ptr", at.wide or base.wide)

    def load(self, address: Register, kind: str, wide: bool = False, note: str = "") -> Register:
        return self.assign(f"load {self.type(kind, wide)}, {address}, align 4{note}", kind, wide)

    def store(self, address: Register, value: Register) -> None:
        """Unless told, LLVM takes a vector to be aligned to its size, which slots are not."""
        self.lines.append(f"store {value}, {address}, align 4")

    def any(self, condition: Register) -> Register:
        if not condition.wide:
            return condition
        return self.assign(
            self.call("i1", f"llvm.vector.reduce.or.{condition.suffix}", [condition]), "i1"
        )

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def begin(self, label: str) -> None:
        """Starts a block, which the last one runs on into."""
        self.lines += [f"br label %{label}", f"{label}:"]
        self._block = label

    def jump(self, label: str, condition: Register | None = None) -> None:
        following = self.label()
        test = condition or self.constant("i1", True)
        self.lines += [f"br {test}, label %{label}, label %{following}", f"{following}:"]
        self._block = following

    def seldom(
        self, needed: Register, compute: Callable[[], Register], usual: Register
    ) -> Register:
        """`usual`, except where `needed`. What is not needed at all is not computed."""
        skip, before, end = ~self.any(needed), self._block, self.label()
        self.jump(end, skip)
        chosen, after = select(needed, compute(), usual), self._block
        self.begin(end)
        return usual.result(
            f"phi {usual.type} [{usual.name}, %{before}], [{chosen.name}, %{after}]"
        )
