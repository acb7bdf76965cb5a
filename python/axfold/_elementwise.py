"""Functions that build expressions. Each takes expressions, arrays and numbers."""

from typing import SupportsIndex

import numpy as np

from axfold._classes import framework_of
from axfold._conversion import to_integer
from axfold._expr import NARROW_FLOATS, PYTHON_NUMBERS, Expr, apply, as_expr
from axfold._types import Array


def lazy(x: Array, /) -> Expr:
    """Starts an expression, which any statistic evaluates as it reads, with no temporary.

    Floats narrower than float32 widen to it, and a Python number takes a fixed type. The
    expression keeps its arrays alive.

    >>> af.sum((af.lazy([1, 2, 3]) - 2) ** 2)
    np.int64(2)
    """
    expr = as_expr(x)
    dtype = expr._dtype
    if type(x) in PYTHON_NUMBERS:
        return expr.astype(dtype)
    widens = expr is not x and dtype in NARROW_FLOATS
    return expr.astype("float32") if widens else expr


def index(x: Array, /, axis: SupportsIndex) -> Expr:
    """Each element's index along an axis of `x`, with the shape of `x`. It reads no memory.

    >>> af.sum(af.index(np.empty((2, 3)), 1), axis=0)
    array([0, 2, 4])
    """
    like = as_expr(x)
    axis = to_integer(axis, "index", "axis")
    if not -like.ndim <= axis < like.ndim:
        raise np.exceptions.AxisError(axis, like.ndim, "index")
    indices = like._apply(("index", axis), like)
    # They have the type of the library's own positions, unless that is too narrow for this axis.
    if framework_of(type(like._like)) == "jax":
        from axfold import _jax

        if not _jax.has_wide_positions() and like.shape[axis] < 2**31:
            return indices.astype("int32")
    return indices


def where(condition: Array, if_true: Array, if_false: Array, /) -> Expr:
    """Chooses for each element. Both sides are evaluated.

    >>> af.sum(af.where([True, False], [1, 2], 10))
    np.int64(11)
    """
    return apply("where", condition, if_true, if_false)


def minimum(a: Array, b: Array, /) -> Expr:
    """The lesser of each pair. A NaN wins, and -0 is below +0.

    >>> af.sum(af.minimum([1, 7], 5))
    np.int64(6)
    """
    return apply("minimum", a, b)


def maximum(a: Array, b: Array, /) -> Expr:
    """The greater of each pair. A NaN wins, and +0 is above -0.

    >>> af.sum(af.maximum([-1, 7], 0))
    np.int64(7)
    """
    return apply("maximum", a, b)


def abs(x: Array, /) -> Expr:
    """The magnitude.

    >>> af.max(af.abs([3, -4]))
    np.int64(4)
    """
    return apply("abs", x)


def sqrt(x: Array, /) -> Expr:
    """The square root, correctly rounded.

    >>> af.sum(af.sqrt([9, 16]))
    np.float64(7.0)
    """
    return apply("sqrt", x)


def exp(x: Array, /) -> Expr:
    """The exponential, with the same bits on every device.

    >>> af.sum(af.exp([0, 1])).round(3)
    np.float64(3.718)
    """
    return apply("exp", x)


def log(x: Array, /) -> Expr:
    """The natural logarithm, with the same bits on every device.

    >>> af.mean(af.log([1, 4])).round(3)
    np.float64(0.693)
    """
    return apply("log", x)


def rsqrt(x: Array, /) -> Expr:
    """`1 / sqrt(x)`.

    >>> af.rsqrt([4.0, 0.25]).compute()
    array([0.5, 2. ])
    """
    return apply("rsqrt", x)


def expm1(x: Array, /) -> Expr:
    """`exp(x) - 1`, with all its digits near 0.

    >>> af.expm1([1e-20]).compute()
    array([1.e-20])
    """
    return apply("expm1", x)


def log1p(x: Array, /) -> Expr:
    """`log(1 + x)`, with all its digits near 0.

    >>> af.log1p([1e-20]).compute()
    array([1.e-20])
    """
    return apply("log1p", x)


def sin(x: Array, /) -> Expr:
    """The sine of an angle in radians, however large.

    >>> af.sin([0, np.pi / 2]).compute()
    array([0., 1.])
    """
    return apply("sin", x)


def cos(x: Array, /) -> Expr:
    """The cosine of an angle in radians, however large.

    >>> af.cos([0, np.pi]).compute()
    array([ 1., -1.])
    """
    return apply("cos", x)


def tanh(x: Array, /) -> Expr:
    """The hyperbolic tangent.

    >>> af.tanh([0.0, 100.0]).compute()
    array([0., 1.])
    """
    return apply("tanh", x)


def sigmoid(x: Array, /) -> Expr:
    """The logistic function, `1 / (1 + exp(-x))`.

    >>> af.sigmoid([-1000.0, 0.0]).compute()
    array([0. , 0.5])
    """
    return apply("sigmoid", x)


def erf(x: Array, /) -> Expr:
    """The error function.

    >>> af.erf([0.0, 1.0]).compute().round(3)
    array([0.   , 0.843])
    """
    return apply("erf", x)


def isnan(x: Array, /) -> Expr:
    """Whether each element is NaN.

    >>> af.count_nonzero(af.isnan([1, np.nan, np.inf]))
    np.int64(1)
    """
    return apply("isnan", x)


def isfinite(x: Array, /) -> Expr:
    """Whether each element is neither infinite nor NaN.

    >>> af.all(af.isfinite([1, np.inf]))
    np.False_
    """
    return apply("isfinite", x)
