import numpy as np
from hypothesis import given, reject
from hypothesis import strategies as st
from support.effort import examples
from support.oracle import assert_same, in_cpython
from support.random_programs import is_about_aliases, random_program
from support.random_references import random_references
from support.random_structures import random_structures

import wgfuse

ROWS = np.random.default_rng(0).integers(-9, 10, (24, 3))


def check(write, random, device):
    function, source = write(random)
    try:
        actual = wgfuse.fuse(function).map(ROWS, device=device)
    except wgfuse.CompileError as error:
        assert is_about_aliases(error), source
        reject()  # Aliasing that depends on the path is refused, which is not a wrong answer.
    assert_same(actual, in_cpython(function, ROWS), rtol=0, atol=0, where=source)


@examples(3, thorough=40)
@given(st.randoms(use_true_random=True))
def test_on_the_gpu(random):
    check(random_program, random, "gpu")


@examples(2, thorough=8)
@given(st.randoms(use_true_random=True))
def test_on_the_cpu(random):
    check(random_program, random, "cpu")


@examples(1, thorough=8)
@given(st.randoms(use_true_random=True))
def test_structures_on_the_gpu(random):
    check(random_structures, random, "gpu")


@examples(1, thorough=3)
@given(st.randoms(use_true_random=True))
def test_structures_on_the_cpu(random):
    check(random_structures, random, "cpu")


@examples(2, thorough=20)
@given(st.randoms(use_true_random=True))
def test_references_on_the_gpu(random):
    check(random_references, random, "gpu")
