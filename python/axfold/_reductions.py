"""The statistics. The package's docstring describes the options that they share."""

from axfold._routes import route_of
from axfold._types import Array, Axis, DType

# Each function passes its options on by name: that is the quickest way into the extension, and
# editors can show the signatures. At one option a line, they would be hard to compare.
# fmt: off


def sum(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, weights: Array = None, initial: Array = None, skipna: bool = False,
    threads: int | None = None, workspace: Array = None,
) -> Array:
    """The sum, or sum(weights * x). Its rounding error grows with the logarithm of the length.

    >>> af.sum([[1, 2], [3, 4]], axis=0)
    array([4, 6])
    """
    return route_of(x).reduce(
        "sum", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, weights=weights,
        initial=initial, skipna=skipna, threads=threads, workspace=workspace,
    )


def prod(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, initial: Array = None, skipna: bool = False, threads: int | None = None,
    workspace: Array = None,
) -> Array:
    """The product.

    >>> af.prod([2, 3, 4])
    np.int64(24)
    """
    return route_of(x).reduce(
        "prod", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, initial=initial,
        skipna=skipna, threads=threads, workspace=workspace,
    )


def min(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, initial: Array = None, skipna: bool = False, threads: int | None = None,
    workspace: Array = None,
) -> Array:
    """The least value, with -0 below +0. Integers need `initial` if `where` is given.

    >>> af.min([3, 1, 4], where=[True, False, True], initial=9)
    np.int64(3)
    """
    return route_of(x).reduce(
        "min", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, initial=initial,
        skipna=skipna, threads=threads, workspace=workspace,
    )


def max(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, initial: Array = None, skipna: bool = False, threads: int | None = None,
    workspace: Array = None,
) -> Array:
    """The greatest value, with +0 above -0. Integers need `initial` if `where` is given.

    >>> af.max([[3, 1], [4, 5]], axis=1)
    array([3, 5])
    """
    return route_of(x).reduce(
        "max", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, initial=initial,
        skipna=skipna, threads=threads, workspace=workspace,
    )


def argmin(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, skipna: bool = False, threads: int | None = None, workspace: Array = None,
) -> Array:
    """The row-major position of the first NaN, else the first least value; -1 if none remains.

    >>> af.argmin([3, 1, 4, 1])
    np.int64(1)
    """
    return route_of(x).reduce(
        "argmin", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, skipna=skipna,
        threads=threads, workspace=workspace,
    )


def argmax(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, skipna: bool = False, threads: int | None = None, workspace: Array = None,
) -> Array:
    """The row-major position of the first NaN, else the first greatest; -1 if none remains.

    >>> af.argmax([[1, 2], [9, 3]])
    np.int64(2)
    """
    return route_of(x).reduce(
        "argmax", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, skipna=skipna,
        threads=threads, workspace=workspace,
    )


def any(
    x: Array, axis: Axis = None, *, keepdims: bool = False, out: Array = None, where: Array = None,
    skipna: bool = False, threads: int | None = None, workspace: Array = None,
) -> Array:
    """Whether some element is not zero.

    >>> af.any([[0, 0], [0, 7]], axis=1)
    array([False,  True])
    """
    return route_of(x).reduce(
        "any", x, axis=axis, keepdims=keepdims, out=out, where=where, skipna=skipna,
        threads=threads, workspace=workspace,
    )


def all(
    x: Array, axis: Axis = None, *, keepdims: bool = False, out: Array = None, where: Array = None,
    skipna: bool = False, threads: int | None = None, workspace: Array = None,
) -> Array:
    """Whether no element is zero.

    >>> af.all([[1, 2], [0, 7]], axis=1)
    array([ True, False])
    """
    return route_of(x).reduce(
        "all", x, axis=axis, keepdims=keepdims, out=out, where=where, skipna=skipna,
        threads=threads, workspace=workspace,
    )


def count(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, skipna: bool = False, threads: int | None = None, workspace: Array = None,
) -> Array:
    """The number of elements that `where` and `skipna` do not leave out.

    >>> af.count([1, np.nan, 0], skipna=True)
    np.int64(2)
    """
    return route_of(x).reduce(
        "count", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, skipna=skipna,
        threads=threads, workspace=workspace,
    )


def count_nonzero(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, skipna: bool = False, threads: int | None = None, workspace: Array = None,
) -> Array:
    """The number of elements that are not zero.

    >>> af.count_nonzero([5, 0, 7])
    np.int64(2)
    """
    return route_of(x).reduce(
        "count_nonzero", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where,
        skipna=skipna, threads=threads, workspace=workspace,
    )


def mean(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, weights: Array = None, skipna: bool = False, threads: int | None = None,
    workspace: Array = None,
) -> Array:
    """The mean; with `weights`, sum(weights * x) / sum(weights).

    >>> af.mean([1, 3], weights=[1, 3])
    np.float64(2.5)
    """
    return route_of(x).reduce(
        "mean", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, weights=weights,
        skipna=skipna, threads=threads, workspace=workspace,
    )


def var(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, weights: Array = None, correction: float | None = None,
    ddof: float | None = None, skipna: bool = False, threads: int | None = None,
    workspace: Array = None,
) -> Array:
    """The variance. Its divisor is the count, or the total weight, less `correction` or `ddof`.

    >>> af.var([1, 3, 5], correction=1)
    np.float64(4.0)
    """
    return route_of(x).reduce(
        "var", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, weights=weights,
        correction=correction, ddof=ddof, skipna=skipna, threads=threads, workspace=workspace,
    )


def std(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, weights: Array = None, correction: float | None = None,
    ddof: float | None = None, skipna: bool = False, threads: int | None = None,
    workspace: Array = None,
) -> Array:
    """The standard deviation: the square root of `var`.

    >>> af.std([1, 3, 5], correction=1)
    np.float64(2.0)
    """
    return route_of(x).reduce(
        "std", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, weights=weights,
        correction=correction, ddof=ddof, skipna=skipna, threads=threads, workspace=workspace,
    )


def vector_norm(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, ord: float = 2, skipna: bool = False, threads: int | None = None,
    workspace: Array = None,
) -> Array:
    """The norm of order 1, 2 or infinity.

    >>> af.vector_norm([3, -4])
    np.float64(5.0)
    """
    return route_of(x).reduce(
        "vector_norm", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, ord=ord,
        skipna=skipna, threads=threads, workspace=workspace,
    )


def logsumexp(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, weights: Array = None, skipna: bool = False, threads: int | None = None,
    workspace: Array = None,
) -> Array:
    """log(sum(exp(x))), with no overflow on the way; with `weights`, log(sum(weights * exp(x))).

    >>> af.logsumexp([1000.0, 1000.0]).round(3)
    np.float64(1000.693)
    """
    return route_of(x).reduce(
        "logsumexp", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where,
        weights=weights, skipna=skipna, threads=threads, workspace=workspace,
    )
