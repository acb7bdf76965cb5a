"""Values against NumPy in wider precision, and result types against NumPy's."""

import math

import ml_dtypes
import numpy as np
import pytest

import axfold as af
import reference
from random_cases import FLOAT8S, NORMS, PAIRS, TYPES, Case, Dealer, View

# The tolerances, to first order in the accumulator's unit roundoff u, for sequences of n elements.
# An element passes through at most d = ceil(log2 n) joins. R bounds the distance between elements.
#
# sum        Each join rounds once, and `initial` adds a conversion and a join: (d + 2) u sum|x|.
# mean       A product, d joins and a division: (d + 2) u sum|w x| / sum w. Here sum w is exact.
# prod       Relative errors add whatever the order, and a complex product's is under sqrt(5) u:
#            sqrt(5) (n + 1) u |prod|.
# norms      A magnitude costs at most 4u, and no term is negative: (d + 4) u norm.
# var        A join's gap rounds by at most 4uR, and its step of the offset by 3uR more, while the
#            errors of its two offsets are averaged. So each gap is off by e <= (14d + 4) uR.
#            m2 is the sum of h gap^2 over the joins, with h = wa wb / (wa + wb), and the h of one
#            level add up to at most W / 4, where W = sum w. With H = dW / 4 and Cauchy-Schwarz,
#            m2 is off by 2e sqrt(m2 H) + e^2 H, and its own roundings add (2d + 8) u m2.
# std        |sqrt(a) - sqrt(b)| <= min(sqrt|a - b|, |a - b| / sqrt(b)), and a rounding.
# logsumexp  A join costs exp's 2 ulp (4u), a product and a sum, and u |low - high|, which adds up
#            to at most uR along a path. Then come log's 2 ulp and a sum:
#            (6d + R + 4L + |result|) u, where L is log n, or more with weights.
#
# Rounding to the result's type adds half an ulp of that type. The factor below leaves room for the
# terms of second order and for the error of the wider computation.
HIGHER_ORDER = 1.05


def wide_moment(stat, x, w, correction, u, d):
    total = w.sum(-1)
    mean = (w * x).sum(-1) / total
    if stat == "mean":
        return mean, (d + 2) * u * abs(w * x).sum(-1) / total
    first = np.take_along_axis(x, np.argmax(w != 0, -1, keepdims=True), -1) if x.shape[-1] else x
    x = np.where(w != 0, x - first, 0)  # exact in the wider type, and keeps its mean accurate
    m2 = (w * abs(x - ((w * x).sum(-1) / total)[..., None]) ** 2).sum(-1)
    e = (14 * d + 4) * u * 2 * abs(x).max(-1, initial=0)
    h = d * total / 4
    divisor = np.where(total > correction, total - correction, np.nan)
    var, error = (
        m2 / divisor,
        (2 * e * np.sqrt(m2 * h) + e * e * h + (2 * d + 8) * u * m2) / divisor,
    )
    if stat == "var":
        return var, error
    return np.sqrt(var), np.fmin(np.sqrt(error), error / np.sqrt(var)) + u * np.sqrt(var)


def wide_result(stat, x, keep, w, options, u):
    """NumPy's result along the last axis, and how far axfold's may lie from it."""
    n = x.shape[-1]
    d = math.ceil(math.log2(max(n, 1)))
    start = {"initial": x.dtype.type(options["initial"])} if "initial" in options else {}
    zeroed = np.where(keep, x, 0)
    match stat:
        case "sum":
            magnitudes = abs(zeroed).sum(-1) + abs(start.get("initial", 0))
            return x.sum(-1, where=keep, **start), (d + 2) * u * magnitudes
        case "prod":
            product = x.prod(-1, where=keep, **start)
            return product, math.sqrt(5) * (n + 1) * u * abs(product)
        case "min" | "max":
            extreme = {"min": np.fmin, "max": np.fmax}[stat]
            found = extreme.reduce(x, -1, where=keep, **start or {"initial": np.nan})
            return found, u * abs(found) * (found == start.get("initial"))
        case "argmin" | "argmax":
            hidden = np.where(keep, x, np.inf if stat == "argmin" else -np.inf)
            return np.where(keep.any(-1), getattr(np, stat)(hidden, -1), -1), 0
        case "any" | "all":
            return getattr(np, stat)(x != 0, -1, where=keep), 0
        case "count" | "count_nonzero":
            return np.count_nonzero(keep if stat == "count" else zeroed, -1), 0
        case "mean" | "var" | "std":
            return wide_moment(stat, zeroed, w * keep, options.get("correction", 0), u, d)
        case "vector_norm":
            padded = np.concatenate([zeroed, np.zeros((*x.shape[:-1], 1))], -1)
            norm = np.linalg.norm(padded, options["ord"], -1)
            return norm, (d + 4) * u * norm
        case "logsumexp":
            keep = keep & (w != 0)
            high = x.max(-1, where=keep, initial=-np.inf, keepdims=True)
            result = high[..., 0] + np.log((w * np.exp(x - high)).sum(-1, where=keep))
            spread = (high - x).max(-1, where=keep, initial=0)
            logarithm = np.fmax(math.log(max(n, 1)), abs(result - high[..., 0]))
            return result, (6 * d + spread + 4 * logarithm + abs(result)) * u


@np.errstate(all="ignore")
def check_against_numpy(case, got):
    x, options = case.arguments()

    def widened(array, wide):
        array = reference.sequences(np.broadcast_to(array, x.shape), options["axis"])
        return (array.astype(np.float32) if "float8" in array.dtype.name else array).astype(wide)

    wraps = case.stat in ("sum", "prod") and reference.is_integral(got.dtype)  # as NumPy's does
    values = widened(
        x, got.dtype if wraps else np.clongdouble if x.dtype.kind == "c" else np.longdouble
    )
    keep = widened(options.get("where", True), bool) & ~np.isnan(values)
    weights = widened(options.get("weights", 1), np.longdouble)
    operands = [array.dtype for array in (x, options.get("weights")) if array is not None]
    accumulator = reference.accumulator_type(reference.value_type(case.stat, *operands), got.dtype)
    exact = reference.is_integral(accumulator)
    u = 0 if exact else float(np.finfo(accumulator).eps) / 2
    expected, tolerance = wide_result(case.stat, values, keep, weights, options, u)

    got = got.reshape(np.shape(expected))
    if reference.is_integral(got.dtype):
        np.testing.assert_array_equal(got, expected, str(case))
        return
    info = ml_dtypes.finfo(got.dtype)
    rounding = float(info.eps) / 2 * abs(expected) + float(info.smallest_subnormal)
    tolerance = HIGHER_ORDER * (tolerance + rounding)
    got = got.astype(np.clongdouble)
    close = (abs(got - expected) <= tolerance) & np.isfinite(expected)
    overflowed = np.isinf(got) & (abs(expected) + tolerance > float(info.max))
    both_nan = np.isnan(got) & np.isnan(expected)
    assert np.all(close | overflowed | both_nan | (got == expected)), (got, expected, case)


@pytest.mark.parametrize(("reducer", "type_name"), PAIRS)
def test_values_are_within_the_error_bound(reducer, type_name):
    for case in Dealer("accuracy", reducer, type_name, tame=True).cases(reducer, type_name, 10_000):
        check_against_numpy(case, np.asarray(case.run()))


def test_the_bounds_are_too_tight_for_a_running_total_or_a_textbook_variance():
    x = Dealer("bounds").rng.normal(1000, 1, 100_000).astype(np.float32)
    stalling = np.full(100_000, 0.1, np.float32)
    careless = [
        ("sum", stalling, stalling.cumsum()[-1]),
        ("var", x, (x * x).mean() - x.mean() ** 2),
    ]
    for stat, values, result in careless:
        case = Case(stat, View(values), {"axis": (0,)})
        check_against_numpy(case, np.asarray(case.run()))
        with pytest.raises(AssertionError):
            check_against_numpy(case, np.asarray(result))


def numpy_call(reducer):
    if reducer in NORMS:
        return lambda x: np.linalg.vector_norm(x, axis=0, ord=NORMS[reducer])
    # NumPy has neither of these two; their types are those of their nearest relatives.
    name = {"count": "count_nonzero", "logsumexp": "mean"}.get(reducer, reducer)
    return lambda x: getattr(np, name)(x, axis=0)


@pytest.mark.parametrize(("reducer", "type_name"), PAIRS)
def test_result_types_are_numpys(reducer, type_name):
    x = np.ones((2, 3), type_name)
    # bfloat16 is typed as NumPy types float16, and float8 gives what float32 does.
    model = {"bfloat16": "float16", **dict.fromkeys(FLOAT8S, "float32")}.get(type_name, type_name)
    expected = numpy_call(reducer)(x.astype(model)).dtype
    if type_name == "bfloat16" and expected == np.float16:
        expected = x.dtype
    if reducer in NORMS:
        assert af.vector_norm(x, axis=0, ord=NORMS[reducer]).dtype == expected
    else:
        assert getattr(af, reducer)(x, axis=0).dtype == expected


NUMPY_TYPES = [name for name in TYPES if name not in (*FLOAT8S, "bfloat16")]


@pytest.mark.parametrize("type_name", NUMPY_TYPES)
def test_weights_promote_as_in_numpys_average(type_name):
    x = np.ones(3, type_name)
    for weights in (np.ones(3, name) for name in NUMPY_TYPES if "complex" not in name):
        expected = np.average(x, weights=weights).dtype
        if reference.is_integral(x.dtype) and weights.dtype.kind == "f":
            expected = np.result_type(x, weights)  # average alone widens these to float64
        assert af.mean(x, weights=weights).dtype == expected, weights.dtype
