"""Takes the hostile driver through a module, and keeps track of what it can know on the way."""

import functools
import re

from support.hostile.algebra import HELPERS, Algebra
from support.hostile.syntax import Node, Tokens, Types, call, infix

LARGEST_INLINED = 60  # Nodes.

_FUNCTION = re.compile(r"\bfn (\w+)\((.*?)\)(?: -> ([^{]+?))? (\{[^\n]*\}$|\{.*?^\})", re.S | re.M)
_MEMBER = r"(\w+): ((?:[^,<\n]|<.*>)+)"
_ASSIGNMENT = re.compile(r"([-+*/%&|^]|<<|>>)?=")


@functools.lru_cache(maxsize=64)
def rewritten(source, liberties):
    source = re.sub("//.*", "", source)
    module = Module(source, liberties)
    return _FUNCTION.sub(module.function, source) + HELPERS


class Module:
    def __init__(self, source, liberties):
        self.liberties, self.types, self.inlined = liberties, Types(), {}
        types, outside = self.types, _FUNCTION.sub("", source)
        types.aliases |= re.findall(r"alias (\w+) = (.*);", outside)
        for name, members in re.findall(r"struct (\w+) \{(.*?)\}", outside, re.S):
            types.structs[name] = dict(re.findall(_MEMBER, members))
        for name, type in re.findall(r"var<.*?> (\w+): (.*);", outside):
            types.names[name] = types.named(type)
        self.variables = set(types.names) - {"wg_zero", "zero", "other_zero"}
        self.constants = {}
        for name, text in re.findall(r"^const (\w+) = (.*?);", outside, re.S | re.M):
            value = Tokens(text).expression()
            types.names[name] = types.of(value)
            self.constants |= {name: value} if len(list(value.walk())) <= 2 else {}
        for name, result in re.findall(r"fn (\w+).*-> (\w+)", HELPERS):
            types.results[name] = types.named(result)
        for name, parameters, result, body in _FUNCTION.findall(source):
            types.results[name] = types.named(result)
            floats = any(
                types.named(it).floating for it in re.findall(r"\w+", parameters + " " + result)
            )
            if floats or not parameters:
                self._note_if_small(name, re.findall(_MEMBER, parameters), result, body)
        self.globals = dict(types.names)

    def _note_if_small(self, name, parameters, result, body):
        """A function of nothing but `let`s and a `return` is written out where it is called."""
        tokens, values = Tokens(body), {}
        tokens.take()
        while tokens.accept("let"):
            key, _ = tokens.take(), tokens.take()
            values[key] = tokens.expression().substitute(values)
            tokens.take()
        if tokens.accept("return") and result:
            value = tokens.expression().substitute(values)
            if len(list(value.walk())) <= LARGEST_INLINED:
                self.inlined[name] = parameters, value

    def function(self, found):
        self.types.names = self.globals | {
            name: self.types.named(type.strip()) for name, type in re.findall(_MEMBER, found[2])
        }
        return found[0][: -len(found[4])] + Body(self, Tokens(found[4]), found[2]).text()


class Body:
    def __init__(self, module, tokens, parameters):
        self.module, self.tokens, self.types = module, tokens, module.types
        self.variables, self.definitions = set(module.variables), dict(module.constants)
        self.locals = set(re.findall(r"(\w+):", parameters))
        self.algebra = Algebra(module.liberties, self.types, self.definitions)
        self.mentions, self.scopes, self.out = {}, [], []

    def text(self):
        tokens, out = self.tokens, self.out
        while token := tokens.next:
            if token in ("{", "}", "for", "while"):
                self._enter_or_leave(tokens.take())
            elif token in ("let", "var", "const"):
                self._declaration(tokens.take())
            elif token in ("if", "return") and tokens.items[tokens.at + 1] != ";":
                out += [tokens.take(), str(self._value())]
            elif token in (";", ")", "else", "loop", "break", "continue", "return"):
                out.append(tokens.take())
            else:
                self._statement()
        return " ".join(out).replace("; ", ";\n")

    def _enter_or_leave(self, token):
        """What variables hold is forgotten wherever paths part or meet."""
        self._forget(self.variables)
        self.out.append(token)
        if token == "for":
            self.out.append(self.tokens.take())
            self._declaration(self.tokens.take())
            self._forget(self.variables)
        elif token == "{":
            self.scopes.append((dict(self.types.names), set()))
        elif token == "}":
            self.types.names, declared = self.scopes.pop()
            self._forget(declared)

    def _declaration(self, keyword):
        tokens, name = self.tokens, self.tokens.take()
        type = tokens.type() if tokens.accept(":") else ""
        value = self._value() if tokens.accept("=") else None
        self.out += [keyword, name, *[f": {type}"] * bool(type), *[f"= {value}"] * bool(value)]
        found = self.types.named(type) if type else self.types.of(value)
        if found.name == "literal" and keyword != "const":
            found = found._replace(name="f32" if self._has_fraction(value) else "i32")
        self._forget({name})
        self.types.names[name] = found
        self.scopes[-1][1].add(name)
        self.locals.add(name)
        if keyword == "var":
            self.variables.add(name)
        self._define(name, value)

    def _has_fraction(self, node):
        """Of an expression whose numbers are all literals."""
        if node.kind == "call" and node.text == "select":
            return any(map(self._has_fraction, node.args[:2]))
        known = self.algebra.constant(node)
        return isinstance(known, float) or any(map(self._has_fraction, node.args))

    def _statement(self):
        """An assignment, a call, or the test of a loop."""
        target = self.tokens.expression()
        root = next(each.text for each in target.walk() if each.kind in ("name", "call", "number"))
        if found := _ASSIGNMENT.fullmatch(self.tokens.next):
            self.tokens.take()
            value = self.tokens.expression()
            value = self._rewrite(infix(target, found[1], value) if found[1] else value)
            self.out.append(f"{target} = {value}")
            self._forget({root})
            if target.kind == "name":
                self._define(root, value)
        elif self.tokens.next in ("++", "--"):
            self.out.append(f"{target}{self.tokens.take()}")
            self._forget({root})
        else:
            whole = target.kind != "call" or self.tokens.next == "{"
            args = tuple(map(self._rewrite, target.args))
            self.out.append(str(self._rewrite(target) if whole else target._replace(args=args)))

    def _define(self, name, value):
        """Only if working it out again later would give the same, and would do nothing else."""
        if value is None or self.types.of(value) not in (
            self.types.names[name],
            ("literal", 1, None),
        ):
            return
        nodes = list(value.walk())
        names = {each.text for each in nodes if each.kind == "name"}
        calls = {each.text for each in nodes if each.kind == "call"}
        opaque = any(it.startswith(("atomic", "subgroup", "workgroup")) for it in calls)
        opaque |= any(it in self.types.results and not it.startswith("hostile") for it in calls)
        if not (
            opaque
            or name in names
            or names & self.module.variables
            or name in self.module.variables
        ):
            self.definitions[name] = value
            for each in names:
                self.mentions.setdefault(each, set()).add(name)

    def _forget(self, names):
        for name in names:
            for each in (name, *self.mentions.pop(name, ())):
                self.definitions.pop(each, None)

    def _value(self):
        return self._rewrite(self.tokens.expression())

    def _rewrite(self, node):
        if node.kind == "prefix" and node.text == "&":
            return node
        node = node._replace(args=tuple(map(self._rewrite, node.args)))
        return self._inline(node) or self.algebra.rewrite(node)

    def _inline(self, node):
        if node.kind != "call" or node.text not in self.module.inlined:
            return None
        parameters, value = self.module.inlined[node.text]
        free = {each.text for each in value.walk() if each.kind == "name"} - dict(parameters).keys()
        if free & self.locals or len(list(node.walk())) > LARGEST_INLINED:
            return None
        given = {
            name: call(type, arg) if self.types.of(arg).name == "literal" else arg
            for (name, type), arg in zip(parameters, node.args, strict=True)
        }
        return self._expand(value, given)

    def _expand(self, node, given):
        """As `_rewrite`, where the parameters' values have been rewritten already."""
        if node.kind == "name":
            return given.get(node.text, node)
        node = Node(node.kind, node.text, tuple(self._expand(arg, given) for arg in node.args))
        return self._inline(node) or self.algebra.rewrite(node)
