"""Writes random functions with branches, loops, early exits, calls and aliased arrays.

Integers stay small and floats stay multiples of 1/4, so float32 must agree with CPython exactly.
"""

import linecache
import zlib

import numpy as np

INTS, FLOATS, ARRAYS, LISTS = "abc", "xy", "uvw", "pq"

START = """\
def bump(array, k):
    if k % 3 == 0:
        return array[1]
    array[k % 3] += 1
    return k

def program(row):
    a, b, c = int(row[0]), int(row[1]), 2
    x, y = int(row[2]) / 4, 0
    u, v, w = np.array([a, b, c]), np.zeros(3, int), np.array([1, 2, 3])
    p, q = [a, 1], [2, b]
"""
RESULT = "return a, b, c, x * 1.0, y * 1.0, u + 0, v + 0, w + 0, p[0], q[1]"


class Writer:
    def __init__(self, random):
        self.pick, self.between = random.choice, random.randint
        # Half of the programs give an array or a list a second name, and many of those are refused.
        self.sharing = self.pick([[], ["p = q", "u = v", "w = u[::-1]"]])
        self.result = RESULT
        self.lines = []
        self.counters = []

    def one_of(self, *makers):
        return self.pick(makers)()

    def integer(self, depth=2):
        if depth == 0:
            return self.pick([*INTS, *self.counters, str(self.between(-5, 9))])

        def inner():
            return self.integer(depth - 1)

        return self.one_of(
            inner,
            lambda: f"({inner()} {self.pick('+-*&|^')} {inner()})",
            lambda: f"({inner()} {self.pick(['//', '%'])} {self.pick([-4, -3, 2, 3, 8])})",
            lambda: f"({inner()} {self.pick(['//', '%'])} ({inner()} or 5))",
            lambda: f"({inner()} {self.pick(['<<', '>>'])} {inner()} % 3)",
            lambda: f"{self.pick(['min', 'max'])}({inner()}, {inner()})",
            lambda: f"({inner()} if {self.condition(depth - 1)} else {inner()})",
            lambda: f"int({self.pick(ARRAYS)}[{inner()} % 6 - 3]) % 20",
            lambda: f"{self.pick(LISTS)}[{inner()} % 2]",
            lambda: f"int({self.pick(ARRAYS)}[{inner()} : {inner()}].sum()) % 20",
            lambda: f"int(bump({self.pick(ARRAYS)}, {inner()})) % 20",
            lambda: f"{self.pick(['int', 'round', 'abs(1) * int'])}({self.pick(FLOATS)})",
        )

    def condition(self, depth=1):
        def compare():
            left = self.pick([self.integer(depth), self.pick(FLOATS)])
            return f"{left} {self.pick(['<', '<=', '==', '!=', '>', '>='])} {self.integer(0)}"

        return self.one_of(
            compare,
            lambda: f"{self.integer(0)} {self.pick(['<', '==', '>='])} {self.between(0, 3)}",
            lambda: f"({compare()} {self.pick(['and', 'or', 'and not'])} {compare()})",
            lambda: f"{self.integer(0)} < {self.integer(0)} <= {self.integer(0)}",
        )

    def simple(self):
        pick, integer = self.pick, self.integer
        return self.one_of(
            lambda: f"{pick(INTS)} = {integer()} % 23 - 9",
            lambda: f"{pick('cy')} {pick(['+=', '-='])} {pick([1, 2])}",
            lambda: f"{pick(INTS)}, {pick(INTS)} = {integer(0)}, {integer(1)} % 11",
            lambda: f"{pick(FLOATS)} = ({pick(FLOATS)} + {integer(1)} * 0.25) % {pick([8, -5.5])}",
            lambda: f"{pick(FLOATS)} = {pick(FLOATS)} // {pick([1.5, -2])}",
            lambda: f"{pick(ARRAYS)}[{integer(1)} % 3] = {integer(1)} % 17",
            lambda: f"{pick(ARRAYS)} = ({pick(ARRAYS)} + {pick(ARRAYS)}[::-1] + {integer(0)}) % 13",
            lambda: f"{pick(ARRAYS)} = {pick(ARRAYS)}.copy()",
            lambda: pick(["u, v = v, u", "u, v, w = v, w, u", "p, q = q, p", *self.sharing]),
            lambda: f"{pick(ARRAYS)} ^= {pick(ARRAYS)}",
            lambda: f"{pick(ARRAYS)}[1:] = {pick(ARRAYS)}[:2]",
            lambda: f"{pick(LISTS)}[{integer(0)} % 2] = {integer(1)} % 7",
            lambda: f"{pick(LISTS)} = [{pick(LISTS)}[1], {integer(0)}]",
        )

    def block(self, depth, looping=False):
        for _ in range(self.between(1, 4)):
            self.statement(depth, looping)

    def statement(self, depth, looping):
        def line(text):
            self.lines.append("    " * depth + text)

        kind = self.pick(["simple"] * 4 + ["if", "for", "while", "exit"]) if depth < 4 else "simple"
        if kind == "simple":
            line(self.simple())
            return
        if kind == "exit":
            line(f"if {self.condition()}:")
            line("    " + self.pick(["break", "continue"] * looping + [self.result]))
            return
        counter = f"i{len(self.lines)}"
        if kind == "if":
            line(f"if {self.condition()}:")
            self.block(depth + 1, looping)
        else:
            if kind == "for":
                count = self.pick(["3", "1", "1, 8, 3", f"{self.integer(1)} % 4"])
                line(f"for {counter} in range({count}):")
            else:
                line(f"{counter} = 0")
                line(f"while {counter} < 3 and {self.condition()}:")
                line(f"    {counter} += 1")
            self.counters.append(counter)
            self.block(depth + 1, True)
            self.counters.pop()
        if self.between(0, 2) == 0:
            line("else:")
            self.block(depth + 1, looping)


def random_program(random):
    """A function of one row of three integers, and its source."""
    writer = Writer(random)
    for _ in range(3):
        writer.block(1)
    source = START + "\n".join([*writer.lines, f"    {RESULT}\n"])
    return function_from(source, "program"), source


def is_about_aliases(error):
    marks = "may or may not be the one", "may change an item", "`is` cannot be decided"
    return any(mark in error.problem for mark in marks)


def function_from(source, name):
    """Defines a function as a notebook does: its source is known only to `linecache`."""
    file = f"<cell-{zlib.crc32(source.encode())}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    space = {"np": np, "__name__": "cell"}
    exec(compile(source, file, "exec"), space)
    return space[name]
