"""Seeded random calls: shapes, views, axes, values and options."""

import dataclasses
import math
import zlib

import ml_dtypes
import numpy as np

import axfold as af
import reference

INTEGERS = ("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOAT8S = ("float8_e4m3fn", "float8_e5m2")
FLOATS = ("float16", "bfloat16", "float32", "float64")
COMPLEXES = ("complex64", "complex128")
TYPES = INTEGERS + FLOAT8S + FLOATS + COMPLEXES

NORMS = {"norm1": 1, "norm2": 2, "norminf": math.inf}
ORDERING = ("min", "max", "argmin", "argmax")
MOMENTS = ("mean", "var", "std")
TESTING = ("any", "all", "count", "count_nonzero")
REDUCERS = ("sum", "prod", *ORDERING, *TESTING, *MOMENTS, *NORMS, "logsumexp")


def takes_type(reducer, type_name):
    return type_name not in COMPLEXES or reducer not in (*ORDERING, "logsumexp")


PAIRS = [(reducer, name) for reducer in REDUCERS for name in TYPES if takes_type(reducer, name)]


def options_of(reducer):
    options = ["where", "skipna"]
    options += ["dtype"] * (reducer not in ("any", "all"))
    options += ["initial"] * (reducer in ("sum", "prod", "min", "max"))
    options += ["weights"] * (reducer in (*MOMENTS, "logsumexp"))
    options += ["correction"] * (reducer in ("var", "std"))
    return options


@dataclasses.dataclass
class View:
    """The steps that make a view of a contiguous array. Unlike the view, they survive pickling."""

    base: np.ndarray
    index: tuple = ()
    swaps: tuple = ()
    broadcast: tuple | None = None

    def build(self):
        array = self.base[(*self.index, ...)]
        for swap in self.swaps:
            array = array.swapaxes(*swap)
        return array if self.broadcast is None else np.broadcast_to(array, self.broadcast)

    def __repr__(self):
        array = self.build()
        return f"<{array.dtype} {array.shape} with strides {array.strides}>"


@dataclasses.dataclass
class Case:
    stat: str
    x: View
    options: dict

    def arguments(self, put=np.asarray):
        options = {
            key: put(v.build()) if isinstance(v, View) else v for key, v in self.options.items()
        }
        return put(self.x.build()), options

    def run(self, put=np.asarray, **extra):
        x, options = self.arguments(put)
        return getattr(af, self.stat)(x, **options, **extra)

    def expected(self):
        x, options = self.arguments()
        return reference.reduce(self.stat, x, **options)


def assert_same_bits(got, expected, context=""):
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), context
    if got.tobytes() != expected.tobytes():
        wrong = [i for i in np.ndindex(got.shape) if got[i].tobytes() != expected[i].tobytes()]
        raise AssertionError(
            f"{len(wrong)} of {got.size} results differ; at {wrong[0]} got {got[wrong[0]]!r},"
            f" expected {expected[wrong[0]]!r}: {context}"
        )


class Dealer:
    """Deals cases. The same key gives the same ones.

    `types` are those that weights and results may have. `tame` keeps to finite values of moderate
    size, and to weights that are not negative and sum exactly, as error bounds assume.
    """

    def __init__(self, *key, types=TYPES, tame=False):
        self.rng = np.random.default_rng(zlib.crc32(repr(key).encode()))
        self.types, self.tame = types, tame

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability, shape=None):
        return self.rng.random(shape) < probability

    def some(self, choices, probability=0.4):
        return [choice for choice in choices if self.chance(probability)]

    def length(self, about):
        """Half of the lengths lie at or beside a power of two, where tiles and subtrees end."""
        if self.chance(0.5):
            return max(2 ** round(math.log2(about)) + self.pick((-1, 0, 1)), 1)
        return max(round(about * self.rng.uniform(0.7, 1.3)), 1)

    def shape_and_axes(self, size):
        rank = self.pick((1, 2, 2, 2, 2, 3, 3, 3, 4, 5, 7))
        shares = self.rng.dirichlet([0.8] * rank)
        shape = [self.length(size**share) for share in shares]
        if size < 100 and self.chance(0.3):
            shape = self.pick(([], [*shape[1:], 0], [0, *shape[1:]]))
        axes = self.some(range(len(shape)), 0.5)
        if shape and not axes and self.chance(0.9):
            axes = [self.pick(range(len(shape)))]
        return tuple(shape), tuple(axes)

    def view(self, shape, fill):
        """Lay `fill(shape)` out contiguously, or permuted, sliced, reversed and broadcast."""
        if not shape or self.chance(0.45):
            return View(fill(shape))
        swaps = [(axis, self.pick(range(axis + 1))) for axis in self.some(range(len(shape)), 0.5)]
        stored = [min(length, 1) if self.chance(0.07) else length for length in shape]
        for a, b in reversed(swaps):
            stored[a], stored[b] = stored[b], stored[a]
        index = [slice(None)] * len(shape)
        for axis in self.some(range(len(shape)))[-2:]:
            step = self.pick((1, 1, 2, -1, -2))
            margin = self.pick((0, 1, 3))
            stored[axis] = stored[axis] * abs(step) + margin
            index[axis] = slice(margin, None, step) if step > 0 else slice(-1 - margin, None, step)
        return View(fill(tuple(stored)), tuple(index), tuple(swaps), shape)

    def broadcasting(self, shape):
        return tuple(1 if self.chance(0.3) else length for length in shape)

    def integers(self, reducer, dtype, shape, rare):
        if dtype.kind == "b":
            return self.chance(self.pick((rare, 0.5, 1 - rare)), shape)
        lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
        if self.tame and reducer == "prod":
            return np.where(self.chance(3 * rare, shape), 3, -1 if lowest else 1)
        if self.tame or self.chance(0.3):
            lowest, highest = max(lowest, -100), 100
        x = self.rng.integers(lowest, highest, shape, dtype, endpoint=True)
        return x | 1 if reducer == "prod" else x  # even factors would soon wrap to 0

    def reals(self, reducer, dtype, shape, rare):
        noise = self.rng.standard_normal(shape)
        if reducer == "prod":
            return np.where(self.chance(3 * rare, shape), 0.75, 1) * np.exp(noise * rare**0.5)
        info = ml_dtypes.finfo(dtype)
        kinds = [
            lambda: noise,
            lambda: noise * 2.0 ** self.rng.integers(-8, 5, shape),
            lambda: noise + min(0.05 / float(info.eps), 1e6),  # the mean dwarfs the spread
            lambda: np.round(noise),  # ties, and zeros of both signs
        ]
        if not self.tame:
            kinds += [lambda: noise * float(info.smallest_normal), lambda: noise * 40]
            kinds += [lambda: noise * 2.0 ** self.rng.integers(info.minexp, info.maxexp - 3)]
        return self.pick(kinds)()

    def values(self, reducer, dtype, shape, length, skipna):
        rare = 0.7 / max(length, 1)  # about half of the sequences get such an element
        if reference.is_integral(dtype):
            x = self.integers(reducer, dtype, shape, rare)
        elif dtype.kind == "c" and reducer == "prod":
            x = self.reals(reducer, dtype, shape, rare) * np.exp(7j * self.rng.random(shape))
        else:
            x = self.reals(reducer, dtype, shape, rare)
            if dtype.kind == "c":
                x = x + 1j * self.reals(reducer, dtype, shape, rare)
        x = np.array(x)
        if reducer in TESTING:
            x[self.chance(1 - rare if reducer == "any" else rare, shape)] = 0
        if not reference.is_integral(dtype):
            parts = x.reshape(-1).view(np.float64)
            if not self.tame and self.chance(0.3):
                largest = float(ml_dtypes.finfo(dtype).max)
                for special in self.some((np.inf, -np.inf, np.nan, -np.nan, -0.0, largest)):
                    parts[self.chance(self.pick((rare, rare, 0.9)), parts.shape)] = special
            if skipna:
                parts[self.chance(self.pick((rare, 0.3, 1 - rare)), parts.shape)] = np.nan
        return x.astype(dtype)

    def weights(self, dtype, shape):
        if self.tame or reference.is_integral(dtype):
            return np.asarray(self.rng.integers(0, 8, shape)).astype(dtype)
        weights = self.rng.uniform(self.pick((0, 0, -0.5)), 3, shape)
        return np.where(self.chance(0.1, shape), 0, weights).astype(dtype)

    def result_type(self, stat, values):
        natural = reference.result_type(stat, values)
        if stat in reference.COUNTING:
            names = ("int32", "int64")
        elif natural.kind == "c":
            names = COMPLEXES
        elif not reference.is_integral(natural):
            names = (*FLOATS, *FLOATS, *COMPLEXES)
        elif stat in ORDERING or self.tame:
            names = [name for name in (*INTEGERS, "float64") if np.can_cast(natural, name)]
        else:
            names = (*INTEGERS[1:], *FLOATS)
        return self.pick([name for name in names if name in self.types])

    def initial(self, values):
        if reference.is_integral(values):
            return self.chance(0.5) if values.kind == "b" else int(self.rng.integers(1, 100))
        number = self.rng.standard_normal()
        if values.kind == "c":
            return complex(number, self.rng.standard_normal())
        return View(np.array(number, np.float32)) if self.chance(0.3) else number

    def case(self, reducer, type_name, shape, axes, wanted):
        """A valid call that uses the `wanted` options."""
        stat, dtype = "vector_norm" if reducer in NORMS else reducer, np.dtype(type_name)
        length = math.prod(shape[axis] for axis in axes)
        if length == 0 and reducer in ("argmin", "argmax"):
            return self.case(reducer, type_name, shape, (), wanted)
        may_lack_result = length == 0 or ("where" in wanted and type_name in INTEGERS)
        skipna = "skipna" in wanted
        x = self.view(shape, lambda stored: self.values(reducer, dtype, stored, length, skipna))

        spelled = [axis - len(shape) * self.chance(0.3) for axis in axes]
        options = {"axis": tuple(int(axis) for axis in self.rng.permutation(spelled))}
        if self.chance(0.2):
            options["keepdims"] = True
        if reducer in NORMS:
            options["ord"] = NORMS[reducer]
        if skipna:
            options["skipna"] = True
        if "where" in wanted:
            kept = self.pick((0.7 / max(length, 1), 0.5, 0.5, 0.95))
            mask_shape = self.broadcasting(shape)[self.pick((0, 0, 0, 1)) :]
            options["where"] = self.view(mask_shape, lambda s: np.asarray(self.chance(kept, s)))
        promoted = reference.value_type(stat, dtype)
        if "weights" in wanted:
            reals = [name for name in self.types if name not in COMPLEXES]
            own = type_name in reals and self.chance(0.5)
            weights_type = dtype if own else np.dtype(self.pick(reals))
            weights_shape = () if self.chance(0.1) else self.broadcasting(shape)
            options["weights"] = self.view(weights_shape, lambda s: self.weights(weights_type, s))
            promoted = reference.value_type(stat, dtype, weights_type)
        if "dtype" in wanted:
            options["dtype"] = self.result_type(stat, promoted)
        if "initial" in wanted or (reducer in ("min", "max") and may_lack_result):
            options["initial"] = self.initial(promoted)
        if "correction" in wanted:
            options["correction"] = self.pick((1, 1, 1.5, 3))
        return Case(stat, x, options)

    def any_case(self, reducer, type_name, size, wanted=None):
        if wanted is None:
            wanted = self.some(options_of(reducer))
        return self.case(reducer, type_name, *self.shape_and_axes(size), wanted)

    def cases(self, reducer, type_name, largest):
        """The plain call, each option alone, all of them, and mixtures, up to a size."""
        options = options_of(reducer)
        if reducer == "logsumexp":  # its reference calls libm for every fma
            largest //= 8
        for wanted in [[], [], [], *([option] for option in options), options, None, None]:
            size = largest ** self.rng.uniform(0.6, 1)
            yield self.any_case(reducer, type_name, size, wanted)
        for size in (5, 20, 80):
            yield self.any_case(reducer, type_name, size)


# About a million elements in each way of lying in memory: the stored shape, whether it is seen
# with its first and last axes swapped, and the axes to reduce.
PATTERNS = {
    "one row": ((1_048_577,), False, (0,)),
    "long rows": ((3, 349_525), False, (1,)),
    "short rows": ((349_525, 3), False, (1,)),
    "middling rows": ((8191, 127), False, (1,)),
    "narrow columns": ((349_525, 3), False, (0,)),
    "wide columns": ((1025, 1023), False, (0,)),
    "short columns": ((5, 209_715), False, (0,)),
    "split axes": ((129, 67, 121), False, (0, 2)),
    "transposed": ((1025, 1023), True, (0, 1)),
}


def pattern_case(pattern, stat, type_name):
    shape, transposed, axes = PATTERNS[pattern]
    x = Dealer(pattern).rng.standard_normal(shape, np.float32).astype(type_name)
    return Case(stat, View(x, swaps=((0, -1),) if transposed else ()), {"axis": axes})
