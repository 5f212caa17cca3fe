"""What a kernel cannot do as Python would is refused, with the place and a way forward.

`snapshots/refusals.txt` holds the body of a function `f(x)`, and then the whole message.
UPDATE_SNAPSHOTS=1 rewrites the messages, when run without xdist.
"""

import os
import re
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.random_programs import function_from

import wgfuse
from wgfuse.compiler.frontend.state import context
from wgfuse.compiler.library import LIBRARY

PRELUDE = """import collections, math, random, types, pandas
SHARED, LOG, SETTINGS = np.zeros(3), [], types.SimpleNamespace(rate=1)
PRICES = pandas.Series([1.0, 2.0, 3.0], [0.5, 1.5, 2.5])
class Odd(collections.namedtuple("Odd", "a b")): __iter__ = lambda self: iter([self.b])
"""
PINNED = Path(__file__).with_name("snapshots") / "refusals.txt"
ENTRIES = re.findall(r"^(>>> .*\n(?:\.\.\. .*\n)*)((?:.+\n)+)", PINNED.read_text("utf-8"), re.M)


def refusal(source, *shared):
    function = function_from(PRELUDE + source, "f")
    with pytest.raises(wgfuse.CompileError) as caught:
        wgfuse.fuse(function).wgsl(np.zeros((2, 3)), *shared)
    return re.sub(r"<cell-\d+>", "cell", str(caught.value))


@pytest.mark.parametrize(("typed", "pinned"), ENTRIES, ids=[t[4:44].strip() for t, _ in ENTRIES])
def test_whole_message(typed, pinned):
    body = re.sub(r"^(>>>|\.\.\.) ", "", typed, flags=re.M)
    message = refusal("def f(x):\n" + textwrap.indent(body, "    ")) + "\n"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        PINNED.write_text(
            PINNED.read_text("utf-8").replace(typed + pinned, typed + message), "utf-8"
        )
        pinned = message
    assert message == pinned
    problem, place, *_, hint = message.splitlines()
    assert problem.endswith(".") and place.startswith('  File "cell"') and hint[0] != " "


def test_wrong_arguments_point_at_the_function():
    assert refusal("def f(x, rate): return x") == (
        "`f` is missing its argument `rate`.\n"
        '  File "cell", line 5, in f\n'
        "    def f(x, rate): return x\n"
        "    ^^^^^^^^^^^^^^^^^^^^^^^^\n"
        "Pass it too, or unpack it from the first argument, which is a whole row."
    )


@pytest.mark.parametrize(
    ("call", "problem", "hint"),
    [
        ("np.sqroot(x)", "no attribute `sqroot`", "Did you mean `sqrt`?"),
        ("SETTINGS.rat", "no attribute `rat`", "Did you mean `rate`?"),
        ("x.summ()", "`.summ` is not supported", "Did you mean `sum`?"),
        ("rng.randn()", "no attribute `randn`", "standard_normal"),
        ("special.j0(x)", "`scipy.special.j0` is not", "Write it out"),
        ("optimize.brentq(abs, 0, 1)", "`scipy.optimize.brentq` is not", "Write it out"),
        ("stats.norm(0, 1)", "`scipy.stats.norm` is not", "Pass its parameters to the method"),
        ("stats.norm.rvs()", "rvs` is not", "`wgfuse.Random(seed)`"),
        ("wgfuse.Random(0)", "`Random` is not", "as an argument"),
        ("PRICES.rolling(2, center=True)", "no argument `center`", "only: window, min_periods."),
        ("inner.map(x)", "`.map` cannot be called inside a kernel", "Call the function itself"),
    ],
)
def test_a_refusal_speaks_in_the_users_terms(call, problem, hint):
    setup = "import wgfuse\nfrom scipy import optimize, special, stats\n"
    source = f"{setup}inner = wgfuse.fuse(lambda x: x)\ndef f(x, rng): return {call}"
    first, *_, last = refusal(source, wgfuse.Random(0)).splitlines()
    assert problem in first and hint in last


def test_a_frame_is_refused_where_pandas_would_differ():
    frame = pd.DataFrame({"a": [1.0, 3.0], "b": [2, 5]})
    assert "cannot take `b`" in refusal("def f(x, t): return np.abs(t)['b']", frame)
    assert "booleans beside" in refusal("def f(x, t): return -t", frame.assign(b=True))
    fused = wgfuse.fuse(lambda x, frame: x * np.maximum(frame, frame[["b", "a"]]))
    with pytest.raises(wgfuse.CompileError, match="different labels"):
        fused.map([2], frame, device="gpu")


def test_an_array_or_a_list_that_all_rows_share_cannot_change():
    assert "shared by all rows" in refusal("def f(x, a):\n    a[0] = 1", np.zeros(2))
    for log in [], [0.5] * 100:
        assert "shared by all rows" in refusal("def f(x, a):\n    a.append(1)", log)


class Machine:
    def __init__(self):
        self.state = np.zeros(3)
        self.speed, self.read = self.state[1:], self.level

    def level(self):
        return self.state[0]


@pytest.mark.parametrize("result", ["m.speed[0]", "m.read()"])
def test_a_copy_cannot_change_if_the_original_is_read_too(result):
    message = refusal(f"def f(x, m):\n    m.state += 1\n    return {result}", Machine())
    assert message.startswith("This function changes part of an argument that it can also reach")


def test_runaway_size_and_nesting_are_refused(monkeypatch):
    nest = "".join(f"{' ' * i} if x[0] > {i}:\n{' ' * i}  y *= y + x[1]\n" for i in range(70))
    assert "nests too deeply" in refusal(f"def f(x):\n y = 1.0\n{nest} return y")
    monkeypatch.setattr(context, "MAX_STEPS", 20_000)
    nest = " ".join(f"for {name} in (1, 2.0, 3)" for name in "abcdefghijklmn")
    message = refusal(f"def f(x): return sum(x[0] {nest})")
    assert message.startswith("This function is too large to compile")


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ("text = '01'[n % 2] + text", "adds to the strings that `text` may hold"),
        ("texts.append(texts[-1] + '01'[n % 2])", "adds to the strings that a list may hold"),
        ("text = 'abcdefghijklmnopq'[n % 17] + text", "can be combined in 5,219 ways"),
        ("text = text.replace('a', 'aaaaaaaa')", "a string of over 1,048,576 characters"),
    ],
)
def test_a_loop_that_makes_ever_more_strings_is_refused(monkeypatch, change, problem):
    monkeypatch.setattr(context, "MAX_STEPS", 20_000)
    loop = f"while n > 0:\n        {change}\n        n //= 2"
    message = refusal(f"def f(x):\n    n, text, texts = int(x[0]), 'a', ['']\n    {loop}")
    assert problem in message and 'File "cell", line' in message
    assert message.endswith("and build the text outside.")


def test_a_short_loop_may_build_a_string():
    loop = "for i in range(7):\n        text = '01'[n >> i & 1] + text"
    function = function_from(f"def f(n):\n    text = ''\n    {loop}\n    return text < '001'", "f")
    rows = range(0, 40, 3)
    assert wgfuse.fuse(function).map(rows, device="cpu").tolist() == list(map(function, rows))


def test_a_tuple_that_keeps_doubling_is_refused():
    source = "def f(x):\n    t = (1,)\n    for i in range(60):\n        t = t + t"
    assert refusal(source).startswith("This function is too large to compile")


def test_a_fault_of_the_compilers_own_still_names_the_line(monkeypatch):
    monkeypatch.setitem(LIBRARY.handlers, id(abs), lambda cx, value: {}["oops"])
    problem, _, line, *_ = refusal("def f(x): return abs(x)").splitlines()
    assert (problem, line) == (
        "The compiler did not expect this: KeyError('oops').",
        "    def f(x): return abs(x)",
    )
