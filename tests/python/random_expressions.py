"""Seeded random expressions, each beside its elements as NumPy computes them."""

import operator
import random
from typing import Any, NamedTuple

import numpy as np

import axfold as af
import reference

TYPES = ("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
TYPES += ("float16", "float32", "float32", "float64")
SHAPE = (3, 5, 37)
SHAPES = (SHAPE, SHAPE, (37,), (3, 1, 1), (5, 1))
SCALARS = (True, 0, 1, 3, 100, 0.1, -2.5, np.int16(-7), np.uint8(3), np.float32(0.3), np.float64(2))
SPECIALS = (0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40)


class Both(NamedTuple):
    lazy: Any
    eager: Any


def widened(x):
    return x.astype(np.float32) if getattr(x, "dtype", None) == np.float16 else x


def floating(x):
    return widened(x.astype(np.result_type(x, np.float16)))


def cast(x, dtype):
    if x.dtype.kind != "f" or np.dtype(dtype).kind not in "iu":
        return x.astype(dtype)
    limits = np.iinfo(dtype)
    whole = np.nan_to_num(x.astype(np.float64), nan=0).ravel().tolist()
    clipped = [min(max(int(value), limits.min), limits.max) for value in whole]
    return np.array(clipped, dtype).reshape(x.shape)


def promoting(function):
    return lambda a, b: function(*(np.asarray(x, np.result_type(a, b)) for x in (a, b)))


def cube(x):
    return x * x * x if x.dtype != bool else x**3


# axfold's function and NumPy's. For operators they are the same.
UNARY = [
    *((function, function) for function in (operator.neg, operator.invert, abs)),
    (lambda x: x**3, cube),
    (af.sqrt, lambda x: np.sqrt(floating(x))),
    (af.exp, lambda x: reference.exp(floating(x))),
    (af.log, lambda x: reference.log(floating(x))),
    (af.isnan, np.isnan),
    (af.isfinite, np.isfinite),
]
OPERATORS = "add sub mul truediv floordiv mod and_ or_ xor lshift rshift lt le gt ge eq ne"
BINARY = [
    *((getattr(operator, name),) * 2 for name in OPERATORS.split()),
    (af.minimum, promoting(reference.minimum)),
    (af.maximum, promoting(reference.maximum)),
]


class Grower:
    """The same seed grows the same expression over any library's arrays, which `put` makes."""

    def __init__(self, seed, put=np.asarray):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.put = put

    def array(self):
        dtype, shape = np.dtype(self.random.choice(TYPES)), self.random.choice(SHAPES)
        if dtype.kind == "f":
            x = 10 * self.numbers.standard_normal(shape)
            x = np.where(self.numbers.random(shape) < 0.03, self.numbers.choice(SPECIALS, shape), x)
        else:
            x = self.numbers.integers(0, 2, shape) * self.numbers.integers(-130, 130, shape)
        x = np.asarray(x.astype(dtype), order=self.random.choice("CCF"))
        return Both(self.put(x), x)

    def operand(self, depth):
        choice = self.random.random()
        if choice < 0.3:
            return Both(*[self.random.choice(SCALARS)] * 2)
        return self.array() if choice < 0.5 else self.expression(depth)

    def operation(self, depth):
        x = self.expression(depth - 1)
        match self.random.randrange(8):
            case 0:
                dtype = self.random.choice(TYPES)
                return (lambda x: x.astype(dtype), lambda x: cast(x, dtype)), [x]
            case 1:
                return (af.where, np.where), [self.array(), x, self.operand(depth - 1)]
            case 2 | 3:
                return self.random.choice(UNARY), [x]
            case _:
                operands = self.random.sample([x, self.operand(depth - 1)], 2)
                return self.random.choice(BINARY), operands

    @np.errstate(all="ignore")
    def expression(self, depth=3):
        if depth == 0:
            x = self.array()
            if self.random.random() < 0.1:
                return Both(af.index(x.lazy, 0), np.indices(x.eager.shape)[0])
            return Both(af.lazy(x.lazy), widened(x.eager))
        while True:
            (ours, numpys), operands = self.operation(depth)
            try:
                eager = numpys(*(widened(operand.eager) for operand in operands))
            except TypeError:
                continue
            return Both(ours(*(operand.lazy for operand in operands)), eager)
