"""WGSL's expressions as trees, and their types, as far as it takes to tell floats from the rest."""

import re
from typing import NamedTuple

_TOKEN = re.compile(
    r"//.*|/\*.*?\*/|(0x[\da-f]*\.?[\da-f]*(?:p[-+]?\d+)?\w*|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?\w*"
    r"|\w+|->|\+\+|--|&&|\|\||(?:<<|>>|[-+*/%&|^<>=!])=?|\S)"
)
_LEVELS = ["||", "&&", "|", "^", "&", "== != < <= > >=", "<< >>", "+ -", "* / %"]
_PRECEDENCE = {op: level for level, ops in enumerate(_LEVELS) for op in ops.split()}
_TEMPLATED = re.compile(r"bitcast|array|atomic|ptr|vec\d|mat\dx\d")
COMPARISONS = set(_LEVELS[5].split())


class Node(NamedTuple):
    """`kind` is "number", "name", "call", "member", "index", "prefix" or "infix"."""

    kind: str
    text: str
    args: tuple = ()

    def __str__(self):
        args = list(map(str, self.args))
        match self.kind:
            case "call":
                return f"{self.text}({', '.join(args)})"
            case "member":
                return f"{args[0]}.{self.text}"
            case "index":
                return f"{args[0]}[{args[1]}]"
            case "prefix":
                return f"({self.text}{args[0]})"
            case "infix":
                return f"({args[0]} {self.text} {args[1]})"
        return self.text

    def walk(self):
        yield self
        for arg in self.args:
            yield from arg.walk()

    def substitute(self, values):
        if self.kind == "name":
            return values.get(self.text, self)
        return self._replace(args=tuple(arg.substitute(values) for arg in self.args))


def infix(a, op, b):
    return Node("infix", op, (a, b))


def call(name, *args):
    return Node("call", name, args)


def parse(text, **values):
    return Tokens(text).expression().substitute(values)


class Tokens:
    def __init__(self, source):
        self.items, self.at = [*filter(None, _TOKEN.findall(source)), ""], 0

    @property
    def next(self):
        return self.items[self.at]

    def take(self):
        self.at += 1
        return self.items[self.at - 1]

    def accept(self, text):
        found = self.next == text
        self.at += found
        return found

    def type(self):
        """A name, with any template list after it."""
        text, depth = self.take(), 0
        while depth or (self.next == "<" and _TEMPLATED.fullmatch(text)):
            token = self.take()
            text, depth = text + token, depth + token.count("<") - token.count(">")
        return text

    def expression(self, level=0):
        left = self._operand()
        while _PRECEDENCE.get(self.next, -1) >= level:
            op = self.take()
            left = infix(left, op, self.expression(_PRECEDENCE[op] + 1))
        return left

    def _operand(self):
        if self.next in ("-", "!", "~", "&", "*"):
            return Node("prefix", self.take(), (self._operand(),))
        if self.accept("("):
            node = self.expression()
            self.take()
        elif self.next[0].isdigit():
            node = Node("number", self.take())
        else:
            node = Node("name", self.type())
            if self.accept("("):
                args = []
                while not self.accept(")"):
                    args.append(self.expression())
                    self.accept(",")
                node = call(node.text, *args)
        while self.next in (".", "["):
            if self.take() == ".":
                node = Node("member", self.take(), (node,))
            else:
                node = Node("index", "", (node, self.expression()))
                self.take()
        return node


class Type(NamedTuple):
    """`name` is that of a scalar, a struct, "literal", "matrix" or "array"."""

    name: str
    lanes: int = 1
    item: "Type | None" = None

    @property
    def floating(self):
        return self.name in ("f32", "f64")

    def spelt(self, name=None):
        name = name or self.name
        return name if self.lanes == 1 else f"vec{self.lanes}<{name}>"


UNKNOWN = Type("")
_SCALARS = {"f": "f32", "u": "u32", "i": "i32", "lf": "f64"}
_LIKE_ITS_OPERANDS = """abs ceil clamp exp exp2 floor fma inverseSqrt log max min round sign sin cos
    sqrt transpose trunc subgroupShuffleXor"""
_GIVES = {"unpack2x16float": Type("f32", 2), "unpack4x8snorm": Type("f32", 4)}


def value_of(number):
    text = number.text
    if text.startswith("0x"):
        return float.fromhex(text.rstrip("lf")) if "p" in text else int(text.rstrip("ui"), 16)
    return int(text.rstrip("ui")) if text.rstrip("ui").isdigit() else float(text.rstrip("lf"))


class Types:
    def __init__(self):
        self.aliases, self.structs, self.results, self.names = {}, {}, dict(_GIVES), {}

    def named(self, text):
        text = self.aliases.get(text, text)
        if found := re.fullmatch(r"vec(\d)(?:([fiu])|<(\w+)>)", text):
            return Type(_SCALARS.get(found[2], found[3]), int(found[1]))
        if found := re.fullmatch(r"mat\dx(\d)f", text):
            return Type("matrix", item=Type("f32", int(found[1])))
        if found := re.match(r"array<(\w+(?:<.*>)?)[,>]", text):
            return Type("array", item=self.named(found[1]))
        if found := re.fullmatch(r"bitcast<(.*)>", text):
            return self.named(found[1])
        known = text in ("bool", "u64", "i64", *_SCALARS.values(), *self.structs)
        return Type(text) if known else UNKNOWN

    def of(self, node):
        match node:
            case ("number", text, _):
                if isinstance(value_of(node), int):
                    return Type(_SCALARS[text[-1]] if text[-1] in "ui" else "literal")
                return Type(_SCALARS.get(re.search("l?f$|$", text)[0], "literal"))
            case ("name", text, _):
                return self.names.get(text, UNKNOWN)
            case ("member", text, (whole,)):
                type = self.of(whole)
                if type.name in self.structs:
                    return self.named(self.structs[type.name][text])
                return type._replace(lanes=len(text)) if type.name else UNKNOWN
            case ("index", _, (whole, _)):
                return (type := self.of(whole)).item or type._replace(lanes=1)
            case ("infix", op, _) if op in COMPARISONS:
                return Type("bool", self._widest(node.args).lanes)
            case ("infix" | "prefix", _, args):
                return self._widest(args)
            case ("call", "select", args):
                return self._widest(args[:2])
            case ("call", "dot", args):
                return self._widest(args)._replace(lanes=1)
            case ("call", "vec2" | "vec3" | "vec4" as name, args):
                return self._widest(args)._replace(lanes=int(name[3]))
            case ("call", name, args) if name in _LIKE_ITS_OPERANDS.split():
                return self._widest(args)
        return self.results.get(node.text) or self.named(node.text)

    def _widest(self, nodes):
        types = list(map(self.of, nodes))
        if not types or any(type.name in ("", "matrix") for type in types):
            return UNKNOWN
        name = next((type.name for type in types if type.name != "literal"), "literal")
        return Type(name, max(type.lanes for type in types))
