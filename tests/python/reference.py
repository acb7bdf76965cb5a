"""Every reducer and option as slow, obvious code. axfold returns exactly these bits."""

import ctypes
import ctypes.util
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


def by_parts(operation, z, real):
    if np.iscomplexobj(z):
        return complex_of(operation(z.real, real), operation(z.imag, real))
    return operation(z, real)


def multiply(a, b):
    if np.iscomplexobj(a):
        return complex_of(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)
    return a * b


def squared_magnitude(z):
    return z.real * z.real + z.imag * z.imag if np.iscomplexobj(z) else z * z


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


def exp(x):
    """2^n * exp(r) by Taylor's series, where n is the integer nearest x / ln 2."""
    precision = PRECISIONS[x.dtype.type]
    x = np.clip(x, *precision.exp_range)
    rounder = 1.5 * 2 ** np.finfo(x.dtype).nmant
    n = fma(x, math.log2(math.e), rounder) - rounder
    r = fma(n, -precision.ln2_low, fma(n, -precision.ln2_high, x))
    series = polynomial(r, [1 / math.factorial(k) for k in range(precision.exp_terms + 1)])
    return np.ldexp(series, np.nan_to_num(n).astype(np.int32))


def log(x):
    """e * ln 2 + 2 atanh(f / (2 + f)), where x = 2^e * (1 + f) and 1 + f is about 1."""
    precision = PRECISIONS[x.dtype.type]
    fraction, exponent = np.frexp(x)
    doubled = fraction < math.sqrt(0.5)
    f = np.where(doubled, 2 * fraction, fraction) - 1
    e = (exponent - doubled).astype(x.dtype)
    s = f / (2 + f)
    series = polynomial(s * s, [2 / (2 * k + 1) for k in range(1, precision.log_terms + 1)])
    shortfall = s * (f - s * s * series)
    result = fma(e, precision.ln2_high, f - fma(e, -precision.ln2_low, shortfall))
    return np.where((x > 0) & (x < np.inf), result, np.log(x))


# Reducers. A size is the number of elements that are not left out, or their total weight.


class Reducer(NamedTuple):
    lift: Callable  # (values, weights or None) -> state
    join: Callable  # (left, right, left size, right size) -> state
    finish: Callable  # (state, size) -> result
    empty: complex


def simple(join, empty, lift=lambda x: x, finish=lambda total: total):
    """A reducer whose state is one number."""
    return Reducer(
        lambda x, weights: (lift(x),),
        lambda a, b, *sizes: (join(a[0], b[0]),),
        lambda state, size: finish(state[0]),
        empty,
    )


def arg_extreme(beats):
    def lift(x, weights):
        return x, np.broadcast_to(np.arange(x.shape[-1]), x.shape)

    def join(a, b, *sizes):
        right_wins = beats(b[0], a[0]) | (np.isnan(b[0]) & ~np.isnan(a[0]))
        return np.where(right_wins, b[0], a[0]), np.where(right_wins, b[1], a[1])

    return Reducer(lift, join, lambda state, size: state[1], -1)


def mean(accumulator):
    return Reducer(
        lambda x, weights: (x if weights is None else by_parts(np.multiply, x, weights),),
        lambda a, b, *sizes: (a[0] + b[0],),
        lambda state, size: by_parts(np.divide, state[0], size.astype(real_part(accumulator))),
        complex(np.nan, np.nan) if accumulator.kind == "c" else np.nan,
    )


def variance(accumulator, correction, then=lambda var: var):
    """A state keeps its mean as an offset from its first value, so a large mean costs no digits."""
    real = real_part(accumulator)

    def lift(x, weights):
        return x, np.zeros_like(x), np.zeros(x.shape, real)

    def join(a, b, a_size, b_size):
        (a_anchor, a_offset, a_m2), (b_anchor, b_offset, b_m2) = a, b
        share = b_size.astype(real) / (a_size + b_size).astype(real)
        gap = (b_anchor - a_anchor) + (b_offset - a_offset)
        m2 = (a_m2 + b_m2) + squared_magnitude(gap) * (a_size.astype(real) * share)
        return a_anchor, a_offset + by_parts(np.multiply, gap, share), m2

    def finish(state, size):
        anchor, offset, m2 = state
        divisor = (size.astype(np.float64) - correction).astype(real)
        return then(np.where(np.isfinite(anchor + offset) & (divisor > 0), m2 / divisor, np.nan))

    return Reducer(lift, join, finish, np.nan)


def logsumexp():
    """A state is its largest value and the sum of exp(x - largest)."""

    def join(a, b, *sizes):
        high, low = np.maximum(a[0], b[0]), np.minimum(a[0], b[0])
        high_sum, low_sum = np.where(a[0] > b[0], (a[1], b[1]), (b[1], a[1]))
        return high, high_sum + low_sum * np.where(low == high, 1, exp(low - high))

    return Reducer(
        lambda x, weights: (x, np.ones_like(x)),
        join,
        lambda state, size: state[0] + log(state[1]),
        -np.inf,
    )


def reducer_for(stat, accumulator, correction, ord):
    # Integer min and max are refused without an initial value wherever they could be empty.
    no_extreme = 0 if is_integral(accumulator) else np.nan
    norms = {
        1: simple(np.add, 0, magnitude),
        2: simple(np.add, 0, squared_magnitude, np.sqrt),
        math.inf: simple(maximum, 0, magnitude),
    }
    return {
        "sum": simple(np.add, 0),
        "prod": simple(multiply, 1),
        "min": simple(minimum, no_extreme),
        "max": simple(maximum, no_extreme),
        "argmin": arg_extreme(np.less),
        "argmax": arg_extreme(np.greater),
        "any": simple(np.logical_or, False, lambda x: x != 0),
        "all": simple(np.logical_and, True, lambda x: x != 0),
        "count": simple(np.add, 0, lambda x: np.ones(x.shape, np.int64)),
        "count_nonzero": simple(np.add, 0, lambda x: (x != 0).astype(np.int64)),
        "mean": mean(accumulator),
        "var": variance(accumulator, correction),
        "std": variance(accumulator, correction, np.sqrt),
        "vector_norm": norms[ord],
        "logsumexp": logsumexp(),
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

    sizes = np.ones(values.shape, np.int64) if weights is None else weights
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
    reducer = reducer_for(stat, accumulator, correction, ord)

    def load(operand, loaded_type):
        return sequences(np.broadcast_to(operand, x.shape), axes).astype(loaded_type)

    values = load(x, accumulator)
    keep = load(True if where is None else where, bool)
    if skipna:
        keep = keep & ~np.isnan(values)
    if weights is not None:
        weights = load(weights, real_part(accumulator))
        keep = keep & (weights != 0)

    empty = reducer.empty if initial is None else np.asarray(initial).astype(accumulator)
    if values.shape[-1] == 0:
        result = np.full(values.shape[:-1], empty)
    else:
        state, size, kept = fold_kept(reducer, values, keep, weights)
        if initial is not None:
            state = reducer.join((empty,), state)
        result = np.where(kept, reducer.finish(state, size), empty)
    return np.expand_dims(rounded(result, result_dtype), tuple(axes) if keepdims else ())
