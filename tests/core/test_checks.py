"""The rules that every argument check in the package shares."""

import math
from fractions import Fraction

import numpy as np
import pytest

from wgfuse.core import checks

BOOLEANS = [True, False, np.True_, np.array(True)]
OTHERS = ["16", None, [16], np.array([16]), np.array([1, 2]), 16j, np.timedelta64(16, "s")]


def message(error, check, *args, **keywords):
    with pytest.raises(error) as raised:
        check(*args, **keywords)
    return str(raised.value)


@pytest.mark.parametrize("value", [16, np.int8(16), np.uint64(16), np.array(16)], ids=repr)
def test_an_integer_may_be_numpys_and_comes_back_as_pythons(value):
    for checked in checks.integer("n", value, 16, 16), checks.seed(value):
        assert type(checked) is int
        assert checked == 16


@pytest.mark.parametrize(
    "value", [*BOOLEANS, *OTHERS, 16.0, np.float32(16), np.array(16.0)], ids=repr
)
def test_booleans_and_whole_floats_are_not_integers(value):
    assert not checks.is_integer(value)
    expected = f"`n` must be an integer, not {value!r}."
    assert message(TypeError, checks.integer, "n", value) == expected


@pytest.mark.parametrize(
    "value", [2, 2.0, np.int8(2), np.float32(2), np.longdouble(2), np.array(2.0), Fraction(2)]
)
def test_a_number_is_any_real_and_comes_back_as_a_float(value):
    for checked in checks.number("x", value, 2, 2), checks.positive("x", value):
        assert type(checked) is float
        assert checked == 2


@pytest.mark.parametrize("check", [checks.number, checks.positive])
@pytest.mark.parametrize("value", [*BOOLEANS, *OTHERS], ids=repr)
def test_booleans_are_not_numbers(check, value):
    assert not checks.is_number(value)
    assert message(TypeError, check, "x", value) == f"`x` must be a number, not {value!r}."


@pytest.mark.parametrize(
    ("check", "args", "expected"),
    [
        (checks.integer, (0, 1), "at least 1, not 0"),
        (checks.integer, (np.int64(20_000), 1, 10_000), "from 1 to 10,000, not 20,000"),
        (checks.integer, (2**53 + 1, -math.inf, 2**53), f"at most {2**53:,}, not {2**53 + 1:,}"),
        (checks.number, (0, 0.001, 1000.0), "from 0.001 to 1,000, not 0"),
        (checks.number, (math.inf, 1e-30, 1e30), "from 1e-30 to 1e+30, not inf"),
        (checks.number, (math.nan, 0), "at least 0, not nan"),
        (checks.number, (math.nan,), "a number, not nan"),
        (checks.positive, (0,), "a positive number, not 0"),
        (checks.positive, (math.nan,), "a positive number, not nan"),
        (checks.positive, (math.inf,), "a positive number, not inf"),
        (checks.choice, ("c", "ab"), """"a" or "b", not 'c'"""),
        (checks.choice, (1, [None, "a", "b"]), 'None, "a" or "b", not 1'),
        (checks.choice, (np.array([1, 2]), "a"), '"a", not array([1, 2])'),
    ],
)
def test_a_bad_value_is_told_what_is_allowed(check, args, expected):
    assert message(ValueError, check, "x", *args) == f"`x` must be {expected}."


def test_a_name_may_be_a_phrase_and_a_range_may_have_a_unit():
    said = message(ValueError, checks.number, "The energy", 10, 100, 2e4, unit="eV")
    assert said == "The energy must be from 100 to 20,000 eV, not 10."


def test_infinity_passes_where_there_is_no_limit():
    assert checks.number("x", math.inf, least=0) == math.inf
    assert checks.number("x", -(10**400)) == -math.inf
    assert checks.positive("x", math.inf, finite=False) == math.inf


def test_a_flag_is_only_true_or_false():
    assert checks.flag("on", np.True_) is True
    assert checks.flag("on", False) is False
    assert message(TypeError, checks.flag, "on", 1) == "`on` must be True or False, not 1."


def test_a_choice_comes_back_as_it_is_listed():
    assert type(checks.choice("x", np.str_("a"), {"a": 1})) is str
    assert checks.choice("x", None, ["a", None]) is None


def test_a_seed_has_64_bits_and_is_drawn_if_there_is_none():
    assert checks.seed(2**64 - 1) == 2**64 - 1
    assert checks.seed(None) != checks.seed(None)
    for value in -1, 2**64:
        assert "from 0 to 2**64 - 1" in message(ValueError, checks.seed, value)
    for value in True, 1.0, "1":
        assert "an integer or None" in message(TypeError, checks.seed, value)
