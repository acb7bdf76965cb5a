"""The reference against the written rules, since the other tests trust it."""

import ml_dtypes
import numpy as np
import pytest

import reference
from random_cases import assert_same_bits


def test_fold_splits_at_the_largest_power_of_two_below_the_length():
    def bracketed(names):
        if len(names) == 1:
            return names[0]
        m = 1 << (len(names) - 1).bit_length() - 1
        return f"({bracketed(names[:m])} {bracketed(names[m:])})"

    for length in range(1, 70):
        names = np.array([str(i) for i in range(length)], object)
        (folded,) = reference.fold((names,), lambda a, b: ("(" + a[0] + " " + b[0] + ")",))
        assert folded == bracketed(names)


def test_a_left_out_element_keeps_its_place():
    x = np.float32([np.nan, 2**24, 1, 1])
    assert reference.reduce("sum", x, skipna=True) == 2**24 + 2
    assert reference.reduce("sum", x[1:]) == 2**24


def test_initial_is_joined_at_the_end():
    assert reference.reduce("sum", np.float32([1, 1]), initial=2**24) == 2**24 + 2


def test_a_narrow_result_is_rounded_once():
    just_past_a_tie = np.array([1 + 2**-8, 2**-40])
    expected = ml_dtypes.bfloat16(1 + 2**-7)
    assert_same_bits(reference.reduce("sum", just_past_a_tie, dtype="bfloat16"), expected)


def test_fma_rounds_once():
    for real in (np.float32, np.float64):
        eps = np.finfo(real).eps
        assert reference.fma(np.array([1 + eps]), 1 - eps, -1) == -eps * eps


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_exp_and_log_are_within_two_ulp(real):
    rng = np.random.default_rng(0)
    info = np.finfo(real)
    exponents = rng.uniform(np.log(info.smallest_subnormal), np.log(info.max), 5000)
    near_zero = rng.uniform(-1, 1, 5000)
    x = np.concatenate([exponents, near_zero]).astype(real)
    for function, wide, points in ((reference.exp, np.exp, x), (reference.log, np.log, np.exp(x))):
        expected = wide(points.astype(np.longdouble))
        assert np.all(
            abs(function(points) - expected) <= 2 * np.spacing(abs(expected).astype(real))
        )
