"""Other libraries' arrays, on the CPU and the GPU, give the reference's bits.

On a GPU nearly every case compiles a kernel or two, so each test has just one.
"""

import numpy as np
import pytest

import axfold as af
import reference
from random_cases import (
    FLOAT8S,
    PAIRS,
    PATTERNS,
    REDUCERS,
    TYPES,
    Dealer,
    assert_same_bits,
    pattern_case,
)

# CuPy can have any strides, and PyTorch has every type.
CUPY_TYPES = tuple(name for name in TYPES if name not in (*FLOAT8S, "bfloat16"))


def check(library, got, expected, context):
    got = library.get(got)
    if got.dtype == np.int64 and expected.dtype == np.uint64 and "torch" in library.name:
        expected = expected.astype(np.int64)  # PyTorch's sums of unsigned integers are signed
    assert_same_bits(got, expected, context)


def check_a_random_case(library, reducer, type_name, types=TYPES):
    dealer = Dealer(library.name.partition("-")[0], reducer, type_name, types=types)
    largest = 30_000 if reducer == "logsumexp" else 400_000
    case = dealer.any_case(reducer, type_name, largest ** dealer.rng.uniform(0.5, 1))
    check(library, case.run(library.put), case.expected(), case)


@pytest.mark.libraries("cupy")
@pytest.mark.parametrize(("reducer", "type_name"), [p for p in PAIRS if p[1] in CUPY_TYPES])
def test_numpys_types(library, reducer, type_name):
    check_a_random_case(library, reducer, type_name, CUPY_TYPES)


@pytest.mark.libraries("torch-cpu", "torch-cuda")
@pytest.mark.parametrize(("reducer", "type_name"), [p for p in PAIRS if p[1] not in CUPY_TYPES])
def test_narrow_floats(library, reducer, type_name):
    check_a_random_case(library, reducer, type_name)


@pytest.mark.libraries("jax-cpu", "jax-cuda")
@pytest.mark.parametrize("reducer", REDUCERS)
def test_jax(library, reducer):
    check_a_random_case(library, reducer, "float32")


@pytest.mark.libraries("torch-cpu", "torch-cuda")
@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize(
    ("stat", "type_name"), [("sum", "float32"), ("var", "bfloat16"), ("argmax", "float16")]
)
def test_every_pattern(library, pattern, stat, type_name):
    case = pattern_case(pattern, stat, type_name)
    check(library, case.run(library.put), case.expected(), case)


@pytest.mark.libraries("torch-cpu", "cupy")
@pytest.mark.parametrize("type_name", ["uint8", "float16", "float32", "float64"])
@pytest.mark.parametrize("option", [None, "skipna"])
def test_statistics_in_one_pass(library, type_name, option):
    dealer = Dealer("stats", type_name, option)
    names = ("max", "argmin", "count", "mean", "std")
    case = dealer.any_case("mean", type_name, 100_000, [option])
    x, options = case.arguments(library.put)
    for name, got in zip(names, af.stats(x, names, **options), strict=True):
        check(library, got, reference.reduce(name, case.x.build(), **options), (name, case))
