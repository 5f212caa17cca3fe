"""What the hostile driver does to an expression. Each rewrite is one that fast math allows.

regroup      Sums and products are taken apart, through variables and calls. Constants are
             multiplied out and merged, equal terms cancel, and the rest are put in another order.
finite       Nothing is NaN or infinite: x * 0 is 0, `a < b` is `!(a >= b)`, a test of a float's
             bits never finds either, and such a constant may be any number.
approximate  A float32 quotient is a product with a reciprocal, and a root is x / √x. With
             "finite", the reciprocal of zero or infinity is NaN, as after a Newton step.
unfused      `fma` rounds twice.
fused        Every float32 product that is added to something is rounded once, with the sum.
"""

import functools

import numpy as np

from support.hostile.syntax import COMPARISONS, Node, call, infix, parse, value_of

DEPTH = 3  # Of the variables that it looks through.
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_FINITE_BITS = "select(b, b & U(0x80000000u), (b & U(0x7f800000u)) == U(0x7f800000u))"


class Algebra:
    def __init__(self, liberties, types, definitions):
        self.liberties, self.types, self.definitions = liberties, types, definitions

    def look(self, node):
        """What a variable is known to hold."""
        while node.kind == "name" and node.text in self.definitions:
            node = self.definitions[node.text]
        return node

    def constant(self, node):
        match self.look(node):
            case ("number", *_) as number:
                return value_of(number)
            case ("name", "true" | "false" as text, _):
                return text == "true"
            case ("prefix", "-" | "!" as op, (inner,)) if (it := self.constant(inner)) is not None:
                return -it if op == "-" else not it
            case ("call", "f32" | "f64" | "u32", (inner,)):
                return self.constant(inner) if self.look(inner).kind != "call" else None
        return None

    def rewrite(self, node):
        """Its operands have been rewritten already."""
        node = self._without_no_ops(node)
        if node.kind == "infix" and node.text in COMPARISONS and "finite" in self.liberties:
            return self._comparison(node)
        if node.kind not in ("infix", "call") or not (type := self.types.of(node)).floating:
            return node
        single, liberties = type.name == "f32", self.liberties
        match node:
            case ("call", "bitcast<f32>", (bits,)) if (known := self.constant(bits)) is not None:
                if known & 0x7F800000 == 0x7F800000 and "finite" in liberties:
                    return parse("0f")
                return call("hostile_float", bits)  # WGSL would evaluate it, and refuse infinity.
            case ("call", "sqrt", (x,)) if single and "approximate" in liberties:
                return parse("select(x * inverseSqrt(x), x, x == x - x)", x=x)
            case ("call", "fma", (a, b, c)) if liberties & {"unfused", "regroup"}:
                return self.rewrite(infix(infix(a, "*", b), "+", c))
            case ("infix", "/", (a, b)) if single and "approximate" in liberties:
                return self.rewrite(infix(a, "*", self._reciprocal(b)))
            case ("infix", "*", _):
                return self._product(node, type)
            case ("infix", "+" | "-", _):
                return self._sum(node, type)
            case ("call", "fma", (a, b, c)):
                return self._add(c, "+", infix(a, "*", b), type)
        return node

    def _without_no_ops(self, node):
        """What any optimiser does, and what makes a fence vanish if it is turned off."""
        match node:
            case ("call", "select", (no, yes, test)) if isinstance(self.constant(test), bool):
                chosen = yes if self.constant(test) else no
                return chosen if self.types.of(chosen) == self.types.of(node) else node
            case ("infix", "+", (a, b)) if self.types.of(b).name == "u32" and self.constant(b) == 0:
                return a if self.types.of(a).name == "u32" else node
            case ("infix", "^", (a, b)):
                match self.look(a):
                    case ("infix", "^", (inner, same)) if same == b:
                        return inner
            case ("call", outer, (a,)) if outer.startswith("bitcast"):
                match self.look(a):
                    case ("call", inner, (x,)) if inner.startswith("bitcast"):
                        return x if self.types.of(x) == self.types.of(node) else node
        return node

    def _comparison(self, node):
        a, b = node.args
        if not self.types.of(infix(a, "+", b)).floating:
            return node._replace(args=(self._as_finite(a), b)) if _is_fixed(b) else node
        if node.text in _OPPOSITES:
            return Node("prefix", "!", (infix(a, _OPPOSITES[node.text], b),))
        differ = parse("(a < b) | (a > b)", a=a, b=b)
        return differ if node.text == "!=" else Node("prefix", "!", (differ,))

    def _as_finite(self, node):
        """Bits of a float that only constants have touched are those of a finite one."""
        match self.look(node):
            case ("call", "bitcast<u32>" | "bitcast<vec4u>", (x,)) as bits:
                if (type := self.types.of(x)).name == "f32":
                    return parse(_FINITE_BITS.replace("U(", f"{type.spelt('u32')}("), b=bits)
            case ("infix", op, (a, b)) if _is_fixed(b):
                return infix(self._as_finite(a), op, b)
        return node

    def _factors(self, node, depth):
        match self.look(node) if depth else node:
            case ("infix", "*", args) as product if depth and self.types.of(product).floating:
                return [each for arg in args for each in self._factors(arg, depth - 1)]
        return [node]

    def _product(self, node, type):
        factors = self._factors(node, DEPTH if "regroup" in self.liberties else 1)
        scale, rest = self._split(factors)
        if scale == 0 and "finite" in self.liberties:
            return call(type.spelt())
        if len(factors) == 2 or not _fits(scale, type):
            return node
        rest += [_literal(scale, type)] * (len(rest) < len(factors))
        return _as(type, functools.reduce(lambda a, b: infix(b, "*", a), reversed(rest)))

    def _split(self, factors):
        """The product of those that are constant, and the rest."""
        known = [self.constant(each) for each in factors]
        scale = float(np.prod([each for each in known if each is not None], dtype=float))
        return scale, [each for each, value in zip(factors, known, strict=True) if value is None]

    def _terms(self, node, scale, depth):
        """Each is a constant, and what it multiplies, if anything."""
        if (value := self.constant(node)) is not None:
            return [(scale * value, None)]
        found = self.look(node)
        match found if depth and self.types.of(found).floating else None:
            case ("infix", "+" | "-" as op, (a, b)):
                second = self._terms(b, -scale if op == "-" else scale, depth - 1)
                return self._terms(a, scale, depth - 1) + second
            case ("prefix", "-", (a,)):
                return self._terms(a, -scale, depth)
            case ("infix", "*", args):
                factor, rest = self._split(args)
                if len(rest) == 1:
                    return self._terms(rest[0], scale * factor, depth - 1)
        return [(scale, node)]

    def _sum(self, node, type):
        plain = self._add(node.args[0], node.text, node.args[1], type)
        if "regroup" not in self.liberties:
            return plain
        merged = {}
        for scale, term in self._terms(node, 1.0, DEPTH):
            key = term and self.look(term)
            merged[key] = merged.get(key, (0,))[0] + scale, term
        terms = [each for each in merged.values() if each[0] != 0]
        if not all(_fits(scale, type) for scale, _ in terms):
            return plain

        def total(sign):
            """From the last term to the first."""
            found = [self._scaled(abs(it), term, type) for it, term in terms if it * sign > 0]
            return found and functools.reduce(lambda a, b: self._add(a, "+", b, type), found[::-1])

        added, taken = total(1), total(-1)
        if added and taken:
            return _as(type, self._add(added, "-", taken, type))
        return _as(type, added or (taken and Node("prefix", "-", (taken,))))

    def _scaled(self, scale, term, type):
        if term is None:
            return _literal(scale, type)
        return term if scale == 1 else infix(term, "*", _literal(scale, type))

    def _add(self, a, op, b, type):
        if "fused" not in self.liberties or type.name != "f32":
            return infix(a, op, b)

        def wide(x):
            return call(type.spelt("f64"), _as(type, x))

        for position, operand in enumerate((a, b)):
            match self.look(operand):
                case ("infix", "*", (x, y)) as product if self.types.of(product).floating:
                    operands = [wide(a), wide(b)]
                    operands[position] = infix(wide(x), "*", wide(y))
                    return call(type.spelt(), infix(operands[0], op, operands[1]))
        return infix(a, op, b)

    def _reciprocal(self, node):
        kind = "refined" if "finite" in self.liberties else "plain"
        return call(f"hostile_{kind}{self.types.of(node).lanes}", node)


HELPERS = "fn hostile_float(bits: u32) -> f32 { return bitcast<f32>(bits); }\n" + "".join(
    f"fn hostile_plain{lanes}(x: {name}) -> {name} {{ return 1 / x; }}\n"
    f"fn hostile_refined{lanes}(x: {name}) -> {name} {{\n"
    f"    let one = x * (1 / x);\n"
    f"    return select(one, 1 / x, one < {name}(2));\n}}\n"
    for lanes, name in enumerate(["f32", "vec2f", "vec3f", "vec4f"], 1)
)


def _is_fixed(node):
    return all(each.kind != "name" or each.text.isupper() for each in node.walk())


def _fits(value, type):
    info = np.finfo(np.float32 if type.name == "f32" else float)
    return value == 0 or float(info.tiny) <= abs(value) <= float(info.max)


def _literal(value, type):
    return parse(f"{float(value)!r}{'f' if type.name == 'f32' else 'lf'}")


def _as(type, node):
    """With the type that it had before some of its operands cancelled."""
    if node and type.lanes == 1:
        return node
    return call(type.spelt(), *([node] if node else []))
