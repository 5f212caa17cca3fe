"""What a kernel cannot do as Python would is refused, with the place and a way forward."""

# ruff: noqa: E501

import re
import textwrap

import numpy as np
import pytest
from support.random_programs import function_from

import wgfuse

PRELUDE = """import collections, math, random
SHARED, LOG = np.zeros(3), []
class Pair(collections.namedtuple("Pair", "a b")): __add__ = lambda self, other: self.a + other.a
"""


def refusal(source, *shared):
    function = function_from(PRELUDE + textwrap.dedent(source).lstrip("\n"), "f")
    with pytest.raises(wgfuse.CompileError) as caught:
        wgfuse.fuse(function).wgsl(np.zeros((2, 3)), *shared)
    return re.sub(r"<cell-\d+>", "cell", str(caught.value))


def test_whole_message_with_its_chain_of_calls():
    source = """
    def noise(θ):
        return θ + np.random.normal()
    def f(x):
        return 2 * noise(x[0])
    """
    assert refusal(source) == (
        "`np.random.normal` is not supported in a kernel.\n"
        '  File "cell", line 7, in f\n'
        "    return 2 * noise(x[0])\n"
        "               ^^^^^^^^^^^\n"
        '  File "cell", line 5, in noise\n'
        "    return θ + np.random.normal()\n"
        "               ^^^^^^^^^^^^^^^^^^\n"
        "Pass `wgfuse.Random(seed)` as an argument, and draw from that."
    )


def test_whole_message_for_aliasing_that_depends_on_the_path():
    source = """
    def f(x):
        a, b = np.zeros(3), np.ones(3)
        c = a if x[0] > 0 else b
        c[0] = 5
        return a[0]
    """
    assert refusal(source) == (
        "This array may or may not be the one that line 7 changes: that depends on the path "
        "taken.\n"
        '  File "cell", line 8, in f\n'
        "    return a[0]\n"
        "           ^^^^\n"
        "Give each name its own array, with `.copy()` where it is assigned."
    )


@pytest.mark.parametrize(
    ("body", "problem", "culprit"),
    [
        ("print(x)", "`print` is not supported in a kernel.", "print(x)"),
        ("return random.random()", "`random.random` is not supported", "random.random()"),
        ("return np.fft.fft(x)", "`np.fft.fft` is not supported", "np.fft.fft(x)"),
        ("return np.sum(x, dtype=int)", "This call of `np.sum` is not supported", "np.sum(x, dtype=int)"),
        ("return x.cumprod()", "`.cumprod` is not supported for an array of shape (3,)", "x.cumprod"),
        ("try: return 1\nexcept: pass", "`try` is not supported", "try: return 1"),
        ("return 1\nyield", "`yield` is not supported", "yield"),
        ("global n\nn = 1", "`global` is not supported", "global n"),
        ("return missing", "The name `missing` is not defined.", "missing"),
        ("if x[0]: y = 1\nreturn y", "`y` may not have been assigned", "y"),
        ("for i in range(int(x[0])): pass\nreturn i", "`i` may not have been assigned", "i"),
        ("y = 1 if x[0] else None\nreturn y", "This expression is an int on one path and None", "1 if x[0] else None"),
        ("i = 0\nif x[0]: i = 0.5\nreturn x[i]", "An index must be an integer, and this is one on some", "x[i]"),
        ("return x[1.0]", "An index must be an integer, not a float.", "x[1.0]"),
        ("return x[x > 0]", "Indexing an array with an array", "x[x > 0]"),
        ("return np.zeros(int(x[0]))", "The size of a new array must be known", "np.zeros(int(x[0]))"),
        ("return np.zeros(10**9)", "An array of shape (1000000000,) is too large", "np.zeros(10**9)"),
        ("return x + np.zeros(4)", "Shapes (3,) and (4,) cannot be broadcast", "x + np.zeros(4)"),
        ("if x: return 1", "The truth value of an array of shape (3,) is ambiguous", "x"),
        ("a, b = x", "This unpacks 3 values into 2 names.", "a, b"),
        ("SHARED[0] = 1", "This changes an array that is shared by all rows", "SHARED[0]"),
        ("a = SHARED if x[0] else np.ones(3)\na += 1", "This changes an array that may be shared", "a += 1"),
        ("LOG.append(1)", "This changes a list that is shared by all rows", "LOG.append(1)"),
        ("a = np.array([1, 2])\na += 0.5", "This array holds int32, and NumPy would refuse", "a += 0.5"),
        ("k = 0.5 if x[0] else 0\na = np.array([k, 1])\na[0] = 0.5", "This array holds integers on one path", "a[0]"),
        ("a = []\nfor i in range(5000): a.append(i)", "This list has a length that is only known", "a.append(i)"),
        ("a = np.full(3, max(x[0], 0))\n(a + 1)[0] = 0.5", "This array holds integers on one path", "(a + 1)[0]"),
        ("return np.zeros_like([max(x[0], 0)])", "The model holds integers on one path", "np.zeros_like([max(x[0], 0)])"),
        ("m = np.ones((2, 2)).T * 2\nm.ravel()[0] = 9\nreturn m[0, 0]", "This array may or may not be the one", "m[0, 0]"),
        ("a = x[0] > 0 if x[1] else 2\nreturn a + a", "`+` means one thing for NumPy's", "a + a"),
        ("return isinstance(np.int32(x[0]), np.int32)", "The exact class of this number", "isinstance(np.int32(x[0]), np.int32)"),
        ("s = 'on'\nif x[0]: s = 'off'\nreturn s == 'on'", "`s` is a str on one path and a different one", "s"),
        ("return Pair(x[0], 1) + Pair(1, 1)", "`Pair` overloads an operator", "Pair(x[0], 1)"),
        ("a = []\nwhile x[0] > len(a): a.append(1)", "This list has a length that is only known", "a.append(1)"),
        ("a = [1]\nfor v in a: a.append(v)", "This loop changes the length", "for v in a: a.append(v)"),
        ("z = zip(x, x)", "An iterator can be looped over where it is made", "zip(x, x)"),
        ("y = x[0] if x[1] else 0.0\nreturn (y > 0) + (y > 1)", "`+` means one thing for NumPy's", "(y > 0) + (y > 1)"),
        ("return np.zeros(3, np.uint8)", "This dtype is not supported: uint8 wraps", "np.zeros(3, np.uint8)"),
        ("return 1j * x[0]", "Complex numbers are not supported.", "1j"),
        ("return math.sin(x)", "This function takes a number, not an array", "math.sin(x)"),
        ("return f(x) if x[0] else 0", "Calls are nested over 40 deep.", "f(x)"),
        ("return [i for i in range(10**6)]", "This needs 1,000,000 items written out", "[i for i in range(10**6)]"),
        ("pass", "This function returns None.", "def f(x):"),
        ("if x[0]: return 1", "What `f` returns is an int on one path and None", "def f(x):"),
    ],
)  # fmt: skip
def test_refusal(body, problem, culprit):
    lines = refusal("def f(x):\n" + textwrap.indent(body, "    ")).splitlines()
    assert lines[0].startswith(problem)
    at = max(i for i, line in enumerate(lines) if "^" in line and not line.strip(" ^"))
    assert lines[at - 2].startswith('  File "cell", line ')
    assert lines[at - 1][lines[at].index("^") : len(lines[at])] == culprit


def test_wrong_arguments_point_at_the_function():
    assert refusal("def f(x, rate): return x").startswith(
        "`f` is missing its argument `rate`.\n  File"
    )
    assert refusal("def f(x): return x", 1).startswith(
        "`f` got 2 positional arguments, and takes 1."
    )


def test_an_argument_that_all_rows_share_cannot_change():
    assert "shared by all rows" in refusal("def f(x, a):\n    a[0] = 1", np.zeros(2))
    assert "shared by all rows" in refusal("def f(x, a):\n    a['n'] += 1", {"n": 1})


def test_runaway_size_and_nesting_are_refused():
    doubling = "def g(n): return g(n - 1) + g(n - 1) if n else 1\ndef f(x): return g(30)"
    assert refusal(doubling).startswith("This function is too large to compile")
    chain = "".join(f"    elif x[0] == {i}: y = {i}\n" for i in range(70))
    assert "nests too deeply" in refusal(
        f"def f(x):\n    y = 0\n    if x[1]: y = 1\n{chain}    return y"
    )
