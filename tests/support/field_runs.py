"""Runs programs from `random_fields` on a device, against CPython."""

import random

import numpy as np
import pytest

import wgfuse
from support.oracle import assert_same, in_cpython
from support.random_fields import WIDTH, random_fields
from support.random_programs import is_about_aliases

ROWS = np.random.default_rng(0).integers(-2, 8, (5, WIDTH)).astype(float)
STREAMS = wgfuse.Random(7)


def first_fault(function, rows):
    """The lowest row that raises in CPython, with the exception's class and line."""
    for number, row in enumerate(rows):
        try:
            function(row.copy(), STREAMS.stream(number))
        except (ArithmeticError, AssertionError, LookupError, ValueError) as error:
            return number, type(error), error.__traceback__.tb_next.tb_lineno
    return None


def with_a_random_program(seed, check, faults=False):
    source_of_chance = random.Random(seed)
    while True:  # Aliasing that depends on the path is refused, which is not a wrong answer.
        function, source = random_fields(source_of_chance, faults)
        if bool(first_fault(function, ROWS)) == faults:
            try:
                return check(function, source)
            except wgfuse.CompileError as error:
                assert is_about_aliases(error), source


def assert_gives_cpythons_results(seed, device):
    def check(function, source):
        actual = wgfuse.fuse(function).map(ROWS, STREAMS, device=device)
        assert_same(actual, in_cpython(function, ROWS, STREAMS), rtol=0, atol=0, where=source)

    with_a_random_program(seed, check)


def assert_reports_the_first_fault(seed, device):
    def check(function, source):
        row, exception, line = first_fault(function, ROWS)
        with pytest.raises(exception) as caught:
            wgfuse.fuse(function).map(ROWS, STREAMS, device=device)
        assert f"row {row}" in str(caught.value), source
        assert f"line {line}," in str(caught.value), source

    with_a_random_program(seed, check, faults=True)
