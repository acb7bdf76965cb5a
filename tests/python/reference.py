"""Every reducer and option as slow, obvious code. axfold returns exactly these bits."""

import ctypes
import ctypes.util
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np

# The order


def sequences(x, axes):
    """Return x with its kept axes first and each output's sequence along the last axis."""
    reduced = sorted(axis % x.ndim for axis in axes)
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    length = math.prod(x.shape[axis] for axis in reduced)
    return x.transpose(kept + reduced).reshape(*(x.shape[axis] for axis in kept), length)


def fold(states, join):
    """Fold the last axis, which is not empty: join neighbours, carry an odd last one up, repeat.

    A state is a tuple of fields, and each field an array with one entry for each subtree.
    """
    while (length := states[0].shape[-1]) > 1:
        paired = length // 2 * 2
        left = tuple(field[..., 0:paired:2] for field in states)
        right = tuple(field[..., 1:paired:2] for field in states)
        states = tuple(
            np.concatenate([joined, field[..., paired:]], axis=-1)
            for joined, field in zip(join(left, right), states, strict=True)
        )
    return tuple(field[..., 0] for field in states)


# Arithmetic. NumPy's own complex products and quotients use other formulas, or fuse operations.


def complex_of(real, imag):
    z = np.empty(np.shape(real), np.result_type(real, np.complex64))
    z.real, z.imag = real, imag
    return z


def parts_of(z):
    return (z.real, z.imag) if np.iscomplexobj(z) else (z,)


def from_parts(parts):
    return complex_of(*parts) if len(parts) == 2 else parts[0]


class Plain:
    """The accumulator's own arithmetic."""

    add, subtract, multiply, divide, sqrt, less = (
        np.add, np.subtract, np.multiply, np.divide, np.sqrt, np.less
    )  # fmt: skip
    of = rounded = staticmethod(np.asarray)
    rounded_quotient, is_finite = np.divide, np.isfinite


class Unbounded:
    """The same roundings with no bounds on the exponent, on records of a fraction and a power."""

    @staticmethod
    def of(x, power=0):
        fraction, own = np.frexp(x)
        record = np.empty(np.shape(x), [("fraction", fraction.dtype), ("power", np.int64)])
        record["fraction"] = fraction
        record["power"] = np.where(np.isfinite(x) & (x != 0), own + power, 0)
        return record

    @staticmethod
    def rounded(x, power=0):
        return np.ldexp(x["fraction"], np.clip(x["power"] + power, -9999, 9999).astype(np.int32))

    @classmethod
    def add(cls, a, b):
        power = np.maximum(a["power"], b["power"])
        power = np.where(a["fraction"] == 0, b["power"], power)
        power = np.where(b["fraction"] == 0, a["power"], power)
        return cls.of(cls.rounded(a, -power) + cls.rounded(b, -power), power)

    @classmethod
    def subtract(cls, a, b):
        return cls.add(a, cls.of(-b["fraction"], b["power"]))

    @classmethod
    def multiply(cls, a, b):
        return cls.of(a["fraction"] * b["fraction"], a["power"] + b["power"])

    @classmethod
    def divide(cls, a, b):
        return cls.of(a["fraction"] / b["fraction"], a["power"] - b["power"])

    @classmethod
    def sqrt(cls, x):
        return cls.of(np.sqrt(cls.rounded(x, -(x["power"] // 2 * 2))), x["power"] // 2)

    @classmethod
    def less(cls, a, b):
        return cls.subtract(a, b)["fraction"] < 0

    @classmethod
    def rounded_quotient(cls, a, b):
        most = 2 * (np.finfo(a["fraction"].dtype).maxexp - 4)
        power = np.clip(a["power"] - b["power"], -most, most)
        top, bottom = power // 2 - a["power"], power // 2 - power - b["power"]
        return cls.rounded(a, top) / cls.rounded(b, bottom)

    @staticmethod
    def is_finite(x):
        return np.isfinite(x["fraction"])


def inner_product(numbers, a, b):
    return functools.reduce(numbers.add, map(numbers.multiply, a, b))


def magnitude(z):
    if not np.iscomplexobj(z):
        return abs(z)
    larger = np.maximum(abs(z.real), abs(z.imag))
    ratio = np.minimum(abs(z.real), abs(z.imag)) / larger
    scaled = np.where(larger == 0, larger, larger * np.sqrt(1 + ratio * ratio))
    return np.where(np.isinf(z), np.inf, scaled)


def maximum(a, b):
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def minimum(a, b):
    return np.where(a == b, np.where(np.signbit(a), a, b), np.minimum(a, b))


def libm_fma(name, real):
    function = getattr(ctypes.CDLL(ctypes.util.find_library("m")), name)
    function.argtypes, function.restype = [real] * 3, real
    return np.frompyfunc(function, 3, 1)


class Precision(NamedTuple):
    fma: Callable
    ln2_high: float
    ln2_low: float
    exp_range: tuple[int, int]
    exp_terms: int
    log_terms: int


PRECISIONS = {
    np.float32: Precision(
        libm_fma("fmaf", ctypes.c_float),
        float.fromhex("0x1.62e4p-1"),
        float.fromhex("0x1.7f7d1cp-20"),
        (-104, 89),
        7,
        4,
    ),
    np.float64: Precision(
        libm_fma("fma", ctypes.c_double),
        float.fromhex("0x1.62e42feep-1"),
        float.fromhex("0x1.a39ef35793c76p-33"),
        (-746, 710),
        13,
        10,
    ),
}


def fma(a, b, c):
    """a * b + c in the type of a, rounded once."""
    return np.asarray(PRECISIONS[a.dtype.type].fma(a, b, c), a.dtype)


def polynomial(x, coefficients):
    value = np.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = fma(value, x, coefficient)
    return value


def exp_and_power(x):
    """exp(r) by Taylor's series and n, the integer nearest x / ln 2, where x = n ln 2 + r."""
    precision = PRECISIONS[x.dtype.type]
    rounder = 1.5 * 2 ** np.finfo(x.dtype).nmant
    n = fma(x, math.log2(math.e), rounder) - rounder
    r = fma(n, -precision.ln2_low, fma(n, -precision.ln2_high, x))
    series = polynomial(r, [1 / math.factorial(k) for k in range(precision.exp_terms + 1)])
    return series, np.nan_to_num(n).astype(np.int32)


def exp(x):
    return np.ldexp(*exp_and_power(np.clip(x, *PRECISIONS[x.dtype.type].exp_range)))


def log(x, power=0):
    """e * ln 2 + 2 atanh(f / (2 + f)), where x * 2^power = 2^e * (1 + f) and 1 + f is about 1."""
    precision = PRECISIONS[x.dtype.type]
    fraction, exponent = np.frexp(x)
    doubled = fraction < math.sqrt(0.5)
    f = np.where(doubled, 2 * fraction, fraction) - 1
    e = np.asarray(exponent - doubled + power).astype(x.dtype)
    s = f / (2 + f)
    series = polynomial(s * s, [2 / (2 * k + 1) for k in range(1, precision.log_terms + 1)])
    shortfall = s * (f - s * s * series)
    result = fma(e, precision.ln2_high, f - fma(e, -precision.ln2_low, shortfall))
    return np.where((x > 0) & (x < np.inf), result, np.log(x))


# Reducers. A size is the number of elements that are not left out. Those that take `numbers` keep
# each part of a complex value in a field of its own.


class Reducer(NamedTuple):
    lift: Callable  # (values, weights or None) -> state
    join: Callable  # (left, right, left size, right size) -> state
    finish: Callable  # (state, size) -> result
    empty: complex


def simple(join, empty, lift=lambda x: x):
    """A reducer whose state is one number."""
    return Reducer(
        lambda x, weights: (lift(x),),
        lambda a, b, *sizes: (join(a[0], b[0]),),
        lambda state, size: state[0],
        empty,
    )


def arg_extreme(beats):
    def lift(x, weights):
        return x, np.broadcast_to(np.arange(x.shape[-1]), x.shape)

    def join(a, b, *sizes):
        right_wins = beats(b[0], a[0]) | (np.isnan(b[0]) & ~np.isnan(a[0]))
        return np.where(right_wins, b[0], a[0]), np.where(right_wins, b[1], a[1])

    return Reducer(lift, join, lambda state, size: state[1], -1)


def product(numbers):
    def join(a, b, *sizes):
        if len(a) == 1:
            return (numbers.multiply(a[0], b[0]),)
        ac, ad, bc, bd = (numbers.multiply(x, y) for x in a for y in b)
        return numbers.subtract(ac, bd), numbers.add(ad, bc)

    return Reducer(
        lambda x, weights: tuple(map(numbers.of, parts_of(x))),
        join,
        lambda state, size: from_parts([numbers.rounded(part) for part in state]),
        1,
    )


def norm1(numbers):
    def lift(x, weights):
        scale = np.where(magnitude(x) < 1, 2.0**64, 1).astype(x.real.dtype)
        scaled = from_parts([part * scale for part in parts_of(x)])
        return (numbers.divide(numbers.of(magnitude(scaled)), numbers.of(scale)),)

    return Reducer(
        lift,
        lambda a, b, *sizes: (numbers.add(a[0], b[0]),),
        lambda state, size: numbers.rounded(state[0]),
        0,
    )


def norm2(numbers):
    def lift(x, weights):
        parts = [numbers.of(part) for part in parts_of(x)]
        return (inner_product(numbers, parts, parts),)

    return Reducer(
        lift,
        lambda a, b, *sizes: (numbers.add(a[0], b[0]),),
        lambda state, size: numbers.rounded(numbers.sqrt(state[0])),
        0,
    )


def mean(numbers, accumulator, is_weighted):
    def lift(x, weights):
        parts = [numbers.of(part) for part in parts_of(x)]
        if not is_weighted:
            return parts
        return *(numbers.multiply(part, numbers.of(weights)) for part in parts), numbers.of(weights)

    def finish(state, size):
        *parts, divisor = state if is_weighted else (*state, numbers.of(size.astype(real)))
        return from_parts([numbers.rounded_quotient(part, divisor) for part in parts])

    real = real_part(accumulator)
    nan = complex(np.nan, np.nan) if accumulator.kind == "c" else np.nan
    return Reducer(lift, lambda a, b, *sizes: tuple(map(numbers.add, a, b)), finish, nan)


def variance(numbers, accumulator, is_weighted, correction, is_root):
    """A state keeps its mean as an offset from a value, so a large mean costs no digits."""
    real = real_part(accumulator)
    of, add, subtract, multiply = numbers.of, numbers.add, numbers.subtract, numbers.multiply

    def lift(x, weights):
        weights = weights if is_weighted else np.ones(x.shape, real)
        offsets = [of(np.zeros(x.shape, real)) for _ in parts_of(x)]
        return x, of(np.where(weights < 0, np.nan, 0).astype(real)), of(weights), *offsets

    def gap_between(a, b):
        if is_integral(a[0].dtype):  # the larger less the smaller fits uint64
            distance = np.maximum(a[0], b[0]).view("u8") - np.minimum(a[0], b[0]).view("u8")
            anchors = [of(np.where(b[0] < a[0], -1.0, 1.0) * distance)]
        else:
            anchors = map(subtract, map(of, parts_of(b[0])), map(of, parts_of(a[0])))
        return list(map(add, anchors, map(subtract, b[3:], a[3:])))

    def join(a, b, a_size, b_size):
        gap, share = gap_between(a, b), b_size.astype(real) / (a_size + b_size).astype(real)
        added = multiply(inner_product(numbers, gap, gap), of(a_size.astype(real) * share))
        steps = (multiply(part, of(share)) for part in gap)
        return a[0], add(add(a[1], b[1]), added), a[2], *map(add, a[3:], steps)

    def weighted_join(a, b, *sizes):
        swapped = numbers.less(a[2], b[2])
        heavy = [np.where(swapped, y, x) for x, y in zip(a, b, strict=True)]
        light = [np.where(swapped, x, y) for x, y in zip(a, b, strict=True)]
        gap, weight = gap_between(heavy, light), add(a[2], b[2])
        steps = [multiply(part, numbers.divide(light[2], weight)) for part in gap]
        pulls = [multiply(part, light[2]) for part in gap]
        added = inner_product(numbers, pulls, map(subtract, gap, steps))
        return heavy[0], add(add(a[1], b[1]), added), weight, *map(add, heavy[3:], steps)

    def finish(state, size):
        anchor, m2, weight, *offsets = state
        total = numbers.rounded(weight) if is_weighted else size
        divisor = np.where(
            np.isfinite(total),
            of(np.asarray(total.astype(np.float64) - correction).astype(real)),
            subtract(weight, of(real.type(correction))),
        )
        defined = np.isfinite(anchor) & numbers.less(of(real.type(0)), divisor)
        defined = defined & np.all([numbers.is_finite(part) for part in offsets], axis=0)
        if is_root:
            result = numbers.rounded(numbers.sqrt(numbers.divide(m2, divisor)))
        else:
            result = numbers.rounded_quotient(m2, divisor)
        return np.where(defined, result, np.nan)

    return Reducer(lift, weighted_join if is_weighted else join, finish, np.nan)


def logsumexp(is_weighted):
    """A state stands for mantissa * 2^power * exp(x) * (1 + others * 2^-64)."""

    def lift(x, weights):
        weights = weights if is_weighted else np.ones_like(x)
        ordinary = (weights > 0) & (weights < np.inf)
        fraction, power = np.frexp(np.where(ordinary, weights, 1))
        x = np.where(ordinary, x, x + np.log(weights))
        return x, 2 * fraction, power - 1, np.zeros_like(x)

    def join(a, b, *sizes):
        bias = np.finfo(a[0].dtype).maxexp - 1
        gap = np.where(a[0] == b[0], 0, b[0] - a[0])
        swapped = fma((b[2] - a[2]).astype(gap.dtype), math.log(2), gap) > 0
        high = [np.where(swapped, y, x) for x, y in zip(a, b, strict=True)]
        low = [np.where(swapped, x, y) for x, y in zip(a, b, strict=True)]
        series, n = exp_and_power(np.maximum(np.where(swapped, -gap, gap), -4 * bias))
        ratio = Unbounded.rounded_quotient(
            Unbounded.of(series * low[1], n + 64 + low[2]), Unbounded.of(high[1], high[2])
        )
        if not is_weighted:
            ratio = np.where(n + 64 <= -bias, 0, ratio)
        apart = *high[:3], fma(fma(low[3], 2.0**-64, 1), ratio, high[3])
        if not is_weighted:
            return apart
        return [np.where(gap == 0, x, y) for x, y in zip(tied(high, low), apart, strict=True)]

    def tied(high, low):
        of, add, subtract = Unbounded.of, Unbounded.add, Unbounded.subtract
        weights = of(*high[1:3]), of(*low[1:3])
        total = add(*weights)
        lost = subtract(weights[1], subtract(total, weights[0]))
        others = inner_product(Unbounded, (of(high[3]), of(low[3])), weights)
        others = add(others, of(lost["fraction"], lost["power"] + 64))
        weight = 2 * total["fraction"], (total["power"] - 1).astype(np.int32)
        return high[0], *weight, Unbounded.rounded_quotient(others, total)

    def finish(state, size):
        x, mantissa, power, others = state
        share = others * others.dtype.type(2.0**-64)
        total = fma(mantissa, share, mantissa)
        return x + (log(total, power) + fma(mantissa, share, mantissa - total) / total)

    return Reducer(lift, join, finish, -np.inf)


def reducer_for(stat, numbers, accumulator, is_weighted, correction, ord):
    # Integer min and max are refused without an initial value wherever they could be empty.
    no_extreme = 0 if is_integral(accumulator) else np.nan
    norms = {
        1: norm1(numbers),
        2: norm2(numbers),
        math.inf: simple(maximum, 0, magnitude),
    }
    return {
        "sum": simple(np.add, 0),
        "prod": product(numbers),
        "min": simple(minimum, no_extreme),
        "max": simple(maximum, no_extreme),
        "argmin": arg_extreme(np.less),
        "argmax": arg_extreme(np.greater),
        "any": simple(np.logical_or, False, lambda x: x != 0),
        "all": simple(np.logical_and, True, lambda x: x != 0),
        "count": simple(np.add, 0, lambda x: np.ones(x.shape, np.int64)),
        "count_nonzero": simple(np.add, 0, lambda x: (x != 0).astype(np.int64)),
        "mean": mean(numbers, accumulator, is_weighted),
        "var": variance(numbers, accumulator, is_weighted, correction, is_root=False),
        "std": variance(numbers, accumulator, is_weighted, correction, is_root=True),
        "vector_norm": norms[ord],
        "logsumexp": logsumexp(is_weighted),
    }[stat]


# Types

INEXACT = ("mean", "var", "std", "vector_norm", "logsumexp")
COUNTING = ("argmin", "argmax", "count", "count_nonzero")


def is_integral(dtype):
    return dtype.kind in "biu"


def real_part(dtype):
    return np.zeros((), dtype).real.dtype


def value_type(stat, *dtypes):
    """The type that the input and its weights promote to."""
    dtypes = [np.dtype(np.float32) if "float8" in dtype.name else dtype for dtype in dtypes]
    try:
        promoted = np.result_type(*dtypes)
    except TypeError:  # NumPy leaves most pairs with bfloat16 undefined
        promoted = np.result_type(np.float32, *(t for t in dtypes if t != ml_dtypes.bfloat16))
    return np.dtype(np.float64) if is_integral(promoted) and stat in INEXACT else promoted


def result_type(stat, values):
    if stat in ("any", "all"):
        return np.dtype(bool)
    if stat in COUNTING:
        return np.dtype(np.int64)
    if stat in ("sum", "prod") and is_integral(values):
        return np.dtype(np.uint64 if values.kind == "u" else np.int64)
    return real_part(values) if stat in ("var", "std", "vector_norm") else values


def accumulator_type(values, result):
    if is_integral(values) and is_integral(result):
        return np.dtype(np.uint64 if values.kind == "u" else np.int64)
    if is_integral(values) or np.float64 in (real_part(values), real_part(result)):
        return np.dtype(np.complex128 if values.kind == "c" else np.float64)
    return np.dtype(np.complex64 if values.kind == "c" else np.float32)


def rounded(x, dtype):
    """Convert with one rounding, and make every NaN positive, quiet and without payload."""
    if is_integral(dtype):
        return x.astype(dtype)
    if dtype.kind == "c":
        return complex_of(rounded(x.real, real_part(dtype)), rounded(x.imag, real_part(dtype)))
    x = x.astype(np.float64)
    if dtype == ml_dtypes.bfloat16:  # its own conversion rounds to float32 first
        last_place = np.ldexp(1.0, np.maximum(np.frexp(x)[1], -125) - 8)
        x = np.round(x / last_place) * last_place
    return np.where(np.isnan(x), np.nan, x).astype(dtype)


# Options


def fold_kept(reducer, values, keep, weights):
    """Return the root's state and size, and whether any element is in it.

    A subtree whose elements are all left out keeps its place, and the other operand passes through.
    """

    def join(left, right):
        (*a, a_size, a_kept), (*b, b_size, b_kept) = left, right
        both = (*reducer.join(a, b, a_size, b_size), a_size + b_size)
        fields = zip(both, (*a, a_size), (*b, b_size), strict=True)
        joined = (np.where(a_kept, np.where(b_kept, ab, x), y) for ab, x, y in fields)
        return (*joined, a_kept | b_kept)

    sizes = np.ones(values.shape, np.int64)
    *state, size, kept = fold((*reducer.lift(values, weights), sizes, keep), join)
    return state, size, kept


@np.errstate(all="ignore")
def reduce(
    stat,
    x,
    axis=None,
    *,
    keepdims=False,
    dtype=None,
    where=None,
    weights=None,
    initial=None,
    skipna=False,
    correction=0,
    ord=2,
):
    """Return what axfold gives for a valid call on NumPy arrays."""
    axes = range(x.ndim) if axis is None else np.array(axis, int).reshape(-1)
    promoted = value_type(stat, *(array.dtype for array in (x, weights) if array is not None))
    result_dtype = result_type(stat, promoted) if dtype is None else np.dtype(dtype)
    accumulator = accumulator_type(promoted, result_dtype)

    def load(operand, loaded_type):
        return sequences(np.broadcast_to(operand, x.shape), axes).astype(loaded_type)

    subtracts_integers = stat in ("var", "std") and is_integral(x.dtype) and x.itemsize == 8
    values = load(x, x.dtype.newbyteorder("=") if subtracts_integers else accumulator)
    keep = load(True if where is None else where, bool)
    if skipna:
        keep = keep & ~np.isnan(values)
    if weights is not None:
        weights = load(weights, real_part(accumulator))
        keep = keep & (weights != 0)

    def result_in(numbers):
        reducer = reducer_for(stat, numbers, accumulator, weights is not None, correction, ord)
        empty = reducer.empty if initial is None else np.asarray(initial).astype(accumulator)
        if values.shape[-1] == 0:
            return np.full(values.shape[:-1], empty)
        state, size, kept = fold_kept(reducer, values, keep, weights)
        if initial is not None:
            state = reducer.join(reducer.lift(empty, None), state)
        return np.where(kept, reducer.finish(state, size), empty)

    try:  # Plain arithmetic is quicker, and the same while it stays in range.
        with np.errstate(over="raise", under="raise"):
            result = result_in(Plain)
    except FloatingPointError:
        result = result_in(Unbounded)
    return np.expand_dims(rounded(result, result_dtype), tuple(axes) if keepdims else ())
