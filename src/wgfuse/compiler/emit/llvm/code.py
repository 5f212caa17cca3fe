"""Writes LLVM's assembly language, with registers that compute as Python's numbers do."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

ALIGNMENT = 64  # Of arrays, in bytes: a line of the cache, and the longest vector.
UNLIKELY = ', !prof !{!"branch_weights", i32 1, i32 50}'  # A note on a jump.

_FLOATS = {"float": "f32", "double": "f64"}


@dataclass(frozen=True, eq=False)
class Register:
    """One number or, if `wide`, one for each lane of a vector. Integer arithmetic wraps."""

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
    def is_constant(self) -> bool:
        return not self.name.startswith("%")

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

    def lane(self, number: int | Register) -> Register:
        at = self.code.constant("i32", 0).like(number)
        return self.result(f"extractelement {self}, {at}", wide=False) if self.wide else self

    def reduced(self, operation: str) -> Register:
        """One number from those of all lanes."""
        if not self.wide:
            return self
        name = f"llvm.vector.reduce.{operation}.{self.suffix}"
        return self.result(self.code.call(self.kind, name, [self]), wide=False)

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

    def horner(self, coefficients: Sequence[Number]) -> Register:
        """A polynomial in it, from the highest power down."""
        result = self.like(coefficients[0])
        for coefficient in coefficients[1:]:
            result = result.intrinsic("fmuladd", self, coefficient)
        return result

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


class StackVariable:
    def __init__(self, value: Register) -> None:
        self._example = value
        self._slot = value.code.slot(value.type)
        self.set(value)

    def get(self) -> Register:
        example = self._example
        return replace(example, name=example.code.load(self._slot, example.kind, example.wide).name)

    def set(self, value: Register, mask: Register | None = None) -> None:
        """The lanes that are not in the mask keep what they have."""
        value = value.widened(self._example.wide)
        value.code.store(
            self._slot, select(mask, value, self.get()) if mask and value.wide else value
        )


class LlvmFunction:
    """The body of one function. `width` is that of the vectors at the point it has reached."""

    def __init__(self, width: int, declarations: dict[str, str]) -> None:
        self.width = width
        self.declarations = declarations  # All functions of a module share them.
        self.slots: list[str] = []  # They must come first, for LLVM to make registers of them.
        self.lines: list[str] = []
        self._numbers = itertools.count()
        self._block = "entry"

    def text(self, head: str) -> str:
        return "\n".join([f"define {head} nounwind {{", "entry:", *self.slots, *self.lines, "}"])

    def type(self, kind: str, wide: bool) -> str:
        return f"<{self.width} x {kind}>" if wide else kind

    def constant(self, kind: str, value: float) -> Register:
        if kind not in _FLOATS:
            return Register(self, kind, str(int(value) % 2 ** int(kind[1:])))
        if kind == "float":  # It is written as the double that equals it.
            (value,) = struct.unpack("f", struct.pack("f", value))
        return Register(self, kind, "0x" + struct.pack(">d", value).hex())

    def integer(self, value: int) -> Register:
        return replace(self.constant("i32", value), signed=True)

    def lane_numbers(self) -> Register:
        numbers = ", ".join(f"i32 {lane}" for lane in range(self.width))
        return Register(self, "i32", f"<{numbers}>", wide=True, signed=True)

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
        self.slots.append(f"{name} = alloca {type}, align {ALIGNMENT}")
        return Register(self, "ptr", name)

    def address(self, base: Register, type: str, index: Number) -> Register:
        at = self.constant("i32", 0).like(index)
        return self.assign(f"getelementptr {type}, {base}, {at}", "ptr", at.wide or base.wide)

    def load(self, address: Register, kind: str, wide: bool = False, note: str = "") -> Register:
        return self.assign(f"load {self.type(kind, wide)}, {address}, align 4{note}", kind, wide)

    def watch(self, address: Register, kind: str = "i32") -> Register:
        """A load that stays inside its loop, because another thread may change the word."""
        return self.assign(
            f"load atomic {kind}, {address} monotonic, align {int(kind[1:]) // 8}", kind
        )

    def store(self, address: Register, value: Register) -> None:
        """Unless told, LLVM takes a vector to be aligned to its size, which slots are not."""
        self.lines.append(f"store {value}, {address}, align 4")

    def any(self, condition: Register) -> Register:
        return condition.reduced("or")

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def begin(self, label: str) -> None:
        """Starts a block, which the last one runs on into."""
        self.lines += [f"br label %{label}", f"{label}:"]
        self._block = label

    def jump(self, label: str, condition: Register | None = None, note: str = "") -> None:
        following = self.label()
        branch = f"br {condition}, label %{label}, label %{following}" if condition else ""
        self.lines += [(branch or f"br label %{label}") + note, f"{following}:"]
        self._block = following

    def either(
        self, condition: Register, usual: Callable[[], Register], rare: Callable[[], Register]
    ) -> Register:
        """`usual` if the condition holds. Only the one that is chosen is computed."""
        otherwise, end = self.label(), self.label()
        self.jump(otherwise, ~condition, UNLIKELY)
        first, first_block = usual(), self._block
        self.jump(end)
        self.begin(otherwise)
        second, second_block = rare(), self._block
        self.begin(end)
        return first.result(
            f"phi {first.type} [{first.name}, %{first_block}], [{second.name}, %{second_block}]"
        )

    def seldom(
        self, needed: Register, compute: Callable[[], Register], usual: Register
    ) -> Register:
        """`usual`, except where `needed`. What is not needed at all is not computed."""
        return self.either(
            ~self.any(needed), lambda: usual, lambda: select(needed, compute(), usual)
        )
