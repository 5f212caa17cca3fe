"""The inputs of `random_fields`, and a way to draw a program that the compiler takes."""

import random

import numpy as np

import wgfuse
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
