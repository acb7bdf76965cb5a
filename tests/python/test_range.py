"""Results are as accurate at any scale as near 1, and keep their digits beside large values."""

import decimal
import itertools
import math
from decimal import Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import axfold as af
from random_cases import PATTERNS, Dealer, assert_same_bits, pattern_case

f32, f64 = np.float32, np.float64
FILLED = f32([1, 2, 9.96921e36, 4] * 50)
STAMPS = 1700000000000000000 + np.int64([0, 30, 60, 90])


@pytest.mark.parametrize(
    ("stat", "x", "options", "expected"),
    [
        ("prod", np.arange(80, dtype=f32), {}, 0),
        ("prod", f32([1e30, 1e30, 1e-30, 1e-30]), {}, 1),
        ("prod", f32([1e-30, 1e-30]), {"initial": 1e38}, 1e-22),
        ("prod", np.complex64([1e30j, 1e30j, 1e-30, 1e-30]), {}, -1),
        ("prod", f32([1e-30, 1e-30]), {"initial": 1e60, "dtype": "float64"}, 1),
        ("mean", f32([1, 3]), {"weights": 1e-50}, 2),
        ("var", f32([1, 3]), {"weights": 1e50}, 1),
        (
            "std",
            f32([-1, 0, 0, 1, 0, 1, 1, 1]) * f32(3e38),
            {"weights": f32([1e-40])},
            2.0879116e38,
        ),
        ("vector_norm", np.complex64([2.0**-136 * (1 + 1j)] * 2**14), {"ord": 1}, 2**-121.5),
        ("logsumexp", f64([0, -50, 0]), {"weights": f64([0.25, 1, 0.75])}, 1.9287498e-22),
        ("prod", f32([1e-30, 1e-30, np.inf]), {}, np.inf),
        ("vector_norm", f32([3e21, -4e21, 9]), {}, 5e21),
        ("vector_norm", f32([3e-25, 4e-25]), {}, 5e-25),
        ("vector_norm", np.complex128([3e200 + 4e200j]), {}, 5e200),
        ("var", f32([1e19, -1e19]), {}, 1e38),
        ("std", f32([2e38, -2e38]), {}, 2e38),
        ("std", f32([0, 1e-30, -1e-30, 0]), {}, 0.5**0.5 * 1e-30),
        ("std", f32([1e19, -0.5e19]), {"correction": 1.99}, 1.125**0.5 * 1e20),
        ("var", f64([4e153, -4e153] * 20), {}, 1.6e307),
        ("mean", f32([3e38, 3e38]), {}, 3e38),
        ("mean", f64([1e308, 1e308]), {}, 1e308),
        ("mean", f32([3e38, 3e38, -3e38, -3e38, 5]), {}, 1),
        ("mean", f32([3e38, 3e38, -np.inf]), {}, -np.inf),
        ("mean", f32([1e-30, 3e-30]), {"weights": f32([1e-30, 1e-30])}, 2e-30),
        ("mean", f32([0.25, 0.75]), {"weights": f32([3e38, 3e38])}, 0.5),
        ("mean", FILLED, {}, 2.4923025e36),
        ("std", FILLED, {}, 4.3167946e36),
        ("logsumexp", f64([-50, 0]), {}, 1.9287498e-22),
        ("logsumexp", f32([0, -18]), {}, 1.5229980e-8),
        ("logsumexp", f32([0, -85]), {}, 1.2160993e-37),
        ("logsumexp", f32([0] + [-np.inf] * 100_000), {}, 0),
        ("logsumexp", f64([0, 0]), {"weights": f64([0.5, 0.5])}, 0),
        ("logsumexp", f32([0, 0]), {"weights": f32([1, 1e-30])}, 1e-30),
        ("logsumexp", f32([1, np.inf]), {"weights": f32([2, 0])}, 1.6931472),
        ("logsumexp", f32([1, 2]), {"weights": f32([0, 0])}, -np.inf),
        ("logsumexp", f32([1, 2]), {"weights": f32([1, np.inf])}, np.inf),
        ("logsumexp", f32([1, 2]), {"weights": f32([-1, 5])}, np.nan),
        ("var", f32([3e8, 2, 4, 6]), {"weights": f32([1e-26, 1, 1, 1])}, 8 / 3),
        ("var", f64([1, 2, 3]), {"weights": f64([1, 1, -1])}, np.nan),
        ("std", f64([1, 1, 1]), {"weights": f64([-1e-300, 1, 1])}, np.nan),
        ("std", STAMPS, {}, 1125**0.5),
        ("std", STAMPS, {"weights": f64([1, 1, 1, 1e-300])}, 600**0.5),
        ("var", np.uint64([2**64 - 1, 2**64 - 2]), {}, 0.25),
        ("std", np.int64([-(2**63), 2**63 - 1]), {}, 2.0**63),
    ],
)
def test_known_values(library, stat, x, options, expected):
    options = {k: library.put(v) if isinstance(v, np.ndarray) else v for k, v in options.items()}
    got = library.get(getattr(af, stat)(library.put(x), **options))
    np.testing.assert_allclose(got, expected, rtol=5e-7)


def to_decimal(fraction):
    return Decimal(fraction.numerator) / fraction.denominator


def exact(stat, x, w):
    """The result, and the size to which its error is relative."""
    x, w = ([Fraction(number) for number in array.tolist()] for array in (x, w))
    mean = sum(a * b for a, b in zip(x, w, strict=True)) / sum(w)
    if stat == "mean":
        return to_decimal(mean), to_decimal(
            sum(abs(a) * b for a, b in zip(x, w, strict=True)) / sum(w)
        )
    if stat == "sum":
        return to_decimal(sum(x)), to_decimal(sum(map(abs, x)))
    if stat == "prod":
        result = to_decimal(math.prod(x))
    elif stat == "vector_norm":
        result = to_decimal(sum(a * a for a in x)).sqrt()
    else:
        result = to_decimal(sum((a - mean) ** 2 * b for a, b in zip(x, w, strict=True)) / sum(w))
        result = result.sqrt() if stat == "std" else result
    return result, abs(result)


def anywhere(rng, dtype, shape):
    """Each row lies around a power of two of its own, within a few or within all of them."""
    info = ml_dtypes.finfo(dtype)
    lowest, highest = info.minexp - info.nmant + 1, info.maxexp - 2
    centres = rng.choice([lowest, highest, *rng.integers(lowest, highest, 10)], (shape[0], 1))
    spreads = rng.choice([0, 3, 30, highest - lowest], (shape[0], 1))
    powers = np.clip(centres + spreads * rng.uniform(-1, 1, shape), lowest, highest).astype(int)
    return np.ldexp(rng.uniform(1, 2, shape), powers).astype(dtype)


def assert_within(got, expected, size, ulps, context):
    info = ml_dtypes.finfo(got.dtype)
    slack = Decimal(ulps * float(info.eps)) * size + Decimal(float(info.smallest_subnormal))
    if np.isinf(got):
        assert abs(expected) + slack > float(info.max), context
    else:
        assert abs(Decimal(float(got)) - expected) <= slack, context


@pytest.mark.libraries("numpy", "torch-cuda")
@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize(
    ("stat", "is_weighted"),
    [
        *itertools.product(["mean", "var", "std"], [False, True]),
        *itertools.product(["vector_norm", "prod"], [False]),
    ],
)
def test_errors_are_a_few_ulp_over_the_whole_range(library, stat, is_weighted, dtype):
    rng = Dealer("range", stat, is_weighted, dtype).rng
    for length in (2, 7, 40):
        shape = (60, length)
        x = anywhere(rng, dtype, shape) * rng.choice([-1, 1], shape).astype(dtype)
        if stat == "prod":  # so that many results fit
            inverses = np.exp2(-np.clip(np.frexp(x.astype(f64))[1], -120, 120))
            x = np.concatenate([x, inverses.astype(dtype)], axis=1)
        weights = anywhere(rng, dtype, x.shape) if is_weighted else np.ones_like(x)
        options = {"weights": library.put(weights)} if is_weighted else {}
        results = library.get(getattr(af, stat)(library.put(x), 1, **options))
        ulps = 1 if dtype == "bfloat16" else length if stat == "prod" else 5
        with decimal.localcontext(decimal.Context(60)):
            for got, row, w in zip(results, x.astype(f64), weights.astype(f64), strict=True):
                assert_within(got, *exact(stat, row, w), ulps, (got, row, w))


@pytest.mark.libraries("numpy", "torch-cuda")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_other_statistics_over_the_whole_range(library, dtype):
    rng = Dealer("range of the others", dtype).rng
    x = anywhere(rng, dtype, (100, 9)) / 16 * rng.choice([-1, 1], (100, 9)).astype(dtype)
    names = ("sum", "min", "max", "argmin", "argmax", "any", "all", "count", "count_nonzero")
    got = {k: library.get(v) for k, v in af.stats(library.put(x), names, 1)._asdict().items()}
    for name in set(names) - {"sum", "count"}:
        np.testing.assert_array_equal(got[name], getattr(np, name)(x, axis=1))
    assert np.all(got["count"] == 9)
    norm1, largest = (library.get(af.vector_norm(library.put(x), 1, ord=n)) for n in (1, np.inf))
    assert_same_bits(largest, abs(x).max(1))
    for total, norm, row in zip(got["sum"], norm1, x, strict=True):
        expected, size = exact("sum", row, np.ones(9))
        assert_within(total, expected, size, 2, row)
        assert_within(norm, size, size, 2, row)


@pytest.mark.libraries("numpy", "torch-cuda")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_logsumexp_keeps_its_relative_accuracy(library, is_weighted, dtype):
    """Near 0, where one term is 1 and the rest are any amount smaller; and at any scale."""
    rng = Dealer("logsumexp", is_weighted, dtype).rng
    deepest = -math.log(np.finfo(dtype).smallest_subnormal)
    small = -rng.uniform(3, deepest + 5, (80, 1)) - rng.uniform(0, 4, (80, 6))
    near_zero = rng.permuted(np.pad(small, ((0, 0), (0, 1))), axis=1)
    x = np.concatenate([near_zero, 1 + anywhere(rng, dtype, (40, 7)) / 4]).astype(dtype)
    weights = np.ones_like(x)
    if is_weighted:
        weights[:80] = np.where(x[:80] == 0, 1, np.exp2(rng.uniform(-20, 0, (80, 7))))
        weights[80:] = np.maximum(anywhere(rng, dtype, (40, 7)), 1)
        x[:20] = 0
        weights[:20] = np.exp(near_zero[:20])
    options = {"weights": library.put(weights)} if is_weighted else {}
    results = library.get(af.logsumexp(library.put(x), 1, **options))
    with decimal.localcontext(decimal.Context(400 if dtype == "float64" else 70)):
        for got, row, w in zip(results, x.tolist(), weights.tolist(), strict=True):
            top = Decimal(max(row))
            terms = (Decimal(b) * (Decimal(a) - top).exp() for a, b in zip(row, w, strict=True))
            expected = top + sum(terms).ln()
            assert_within(got, expected, abs(expected), 5, (got, row, w))


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_integers_have_the_spread_of_their_differences(library, dtype):
    small = Dealer("integers").rng.integers(0, 1000, (3001, 5)).astype(dtype)
    for base in (np.iinfo(dtype).min, 2**62 + 1, np.iinfo(dtype).max - 1000):
        got = af.stats(library.put(small + small.dtype.type(base)), ("var", "mean", "std"), 0)
        assert_same_bits(library.get(got.var), af.var(small.astype(f64), 0))
        assert_same_bits(library.get(got.std), af.std(small.astype(f64), 0))


# Scaling by a power of two is exact, so it must scale each result exactly too.
SCALED = ("mean", "std", "vector_norm")


def assert_scaled(library, got, near_one, power):
    for scaled, plain in zip(got, near_one, strict=True):
        with np.errstate(over="ignore"):
            assert_same_bits(library.get(scaled), np.ldexp(plain, power))


@pytest.mark.libraries("numpy", "torch-cuda")
@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("power", [-90, 123])
def test_every_pattern_scales_exactly(library, pattern, power):
    x, options = pattern_case(pattern, "mean", "float32").arguments()
    x += 4
    scaled = library.put(np.ldexp(x, power))
    near_one = af.stats(x, SCALED, **options)
    assert_scaled(library, af.stats(scaled, SCALED, **options), near_one, power)
    alone = [getattr(af, name)(scaled, **options) for name in SCALED]
    assert_scaled(library, alone, near_one, power)


@pytest.mark.libraries("numpy", "torch-cuda")
@pytest.mark.parametrize(("dtype", "power"), [(f32, -90), (f32, 123), (f64, -900), (f64, 1019)])
def test_expressions_segments_and_chunks_scale_exactly(library, dtype, power):
    x = Dealer("everywhere").rng.normal(4, 1, (70_000, 3)).astype(dtype)
    x[5, 0], x[100:2000, 1] = np.nan, 0
    scaled = np.ldexp(x, power)
    gains = dtype([1, -1, 0.5])
    got = af.stats(af.lazy(library.put(scaled)) * library.put(gains), SCALED, 0, skipna=True)
    assert_scaled(library, got, af.stats(x * gains, SCALED, 0, skipna=True), power)

    offsets = np.array([0, 1, 9, 100, 400, 2000, 5000, 70_000])
    for columns in (slice(None), 0):
        got = af.segment_reduce(
            SCALED, library.put(scaled[:, columns].copy()), library.put(offsets)
        )
        assert_scaled(library, got, af.segment_reduce(SCALED, x[:, columns], offsets), power)

    accumulator = af.Accumulator(SCALED, 0)
    for first, end in itertools.pairwise(offsets):
        accumulator.update(library.put(scaled[first:end]))
        accumulator = af.Accumulator.from_bytes(accumulator.to_bytes())
    accumulator.update(library.put(scaled[:0]))
    assert_scaled(library, accumulator.result(), af.stats(x, SCALED, 0), power)


@pytest.mark.libraries("numpy", "torch-cuda")
def test_a_products_exponent_may_pass_32_bits_on_the_way(library):
    x = library.put(np.repeat(f32([2.0**127, 2.0**-127]), 2**24 + 2**20))
    assert library.get(af.prod(x)) == 1
    columns = (
        x[:, None].expand(-1, 9)
        if library.device == "cuda"
        else np.broadcast_to(x[:, None], (len(x), 9))
    )
    assert np.all(library.get(af.prod(columns, 0, threads=1)) == 1)


def test_a_negative_power_is_right_where_the_positive_one_overflows(library):
    for dtype in (f32, np.complex64):
        powers = af.lazy(library.put(dtype([2.0**70, -(2.0**70)]))) ** -2
        assert library.get(af.sum(powers)) == 2.0**-139


def test_a_root_at_the_edge_of_the_range_ignores_its_neighbours():
    weights, x = f32([6342, 1850]) * f32(2**29), np.zeros((2, 64), f32)
    x[1], x[1, 1::2] = float.fromhex("0x1.322062p-62"), 2.0**-64
    assert af.std(x, 0, weights=weights[:, None])[0] == af.std(x[:, 0], weights=weights)


@pytest.mark.parametrize("initial", [1e60, 1e-60, 1e-44])
def test_a_product_refuses_an_initial_value_that_its_type_would_spoil(initial):
    with pytest.raises(ValueError, match=r"initial has magnitude .*float32"):
        af.prod(f32([1e30, 1e-30]), initial=initial)
