"""The statistics. The package's docstring describes the options that they share."""

from axfold._routes import routes
from axfold._types import Array, Axis, DType

# Each function passes its options on by name: that is the quickest way into the extension, and
# editors can show the signatures. At one option a line, they would be hard to compare.
# fmt: off


def sum(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, initial: Array = None, skipna: bool = False, threads: int | None = None,
    workspace: Array = None,
) -> Array:
    """The sum, whose rounding error grows with the logarithm of the length."""
    return routes[type(x)].reduce(
        "sum", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, initial=initial,
        skipna=skipna, threads=threads, workspace=workspace,
    )


def prod(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, initial: Array = None, skipna: bool = False, threads: int | None = None,
    workspace: Array = None,
) -> Array:
    """The product."""
    return routes[type(x)].reduce(
        "prod", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, initial=initial,
        skipna=skipna, threads=threads, workspace=workspace,
    )


def min(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, initial: Array = None, skipna: bool = False, threads: int | None = None,
    workspace: Array = None,
) -> Array:
    """The least value, with -0 below +0. Integers need `initial` if `where` is given."""
    return routes[type(x)].reduce(
        "min", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, initial=initial,
        skipna=skipna, threads=threads, workspace=workspace,
    )


def max(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, initial: Array = None, skipna: bool = False, threads: int | None = None,
    workspace: Array = None,
) -> Array:
    """The greatest value, with +0 above -0. Integers need `initial` if `where` is given."""
    return routes[type(x)].reduce(
        "max", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, initial=initial,
        skipna=skipna, threads=threads, workspace=workspace,
    )


def argmin(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, skipna: bool = False, threads: int | None = None, workspace: Array = None,
) -> Array:
    """The row-major position of the first NaN, else the first least value; -1 if none remains."""
    return routes[type(x)].reduce(
        "argmin", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, skipna=skipna,
        threads=threads, workspace=workspace,
    )


def argmax(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, skipna: bool = False, threads: int | None = None, workspace: Array = None,
) -> Array:
    """The row-major position of the first NaN, else the first greatest; -1 if none remains."""
    return routes[type(x)].reduce(
        "argmax", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, skipna=skipna,
        threads=threads, workspace=workspace,
    )


def any(
    x: Array, axis: Axis = None, *, keepdims: bool = False, out: Array = None, where: Array = None,
    skipna: bool = False, threads: int | None = None, workspace: Array = None,
) -> Array:
    """Whether some element is not zero."""
    return routes[type(x)].reduce(
        "any", x, axis=axis, keepdims=keepdims, out=out, where=where, skipna=skipna,
        threads=threads, workspace=workspace,
    )


def all(
    x: Array, axis: Axis = None, *, keepdims: bool = False, out: Array = None, where: Array = None,
    skipna: bool = False, threads: int | None = None, workspace: Array = None,
) -> Array:
    """Whether no element is zero."""
    return routes[type(x)].reduce(
        "all", x, axis=axis, keepdims=keepdims, out=out, where=where, skipna=skipna,
        threads=threads, workspace=workspace,
    )


def count(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, skipna: bool = False, threads: int | None = None, workspace: Array = None,
) -> Array:
    """The number of elements that `where` and `skipna` do not leave out."""
    return routes[type(x)].reduce(
        "count", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, skipna=skipna,
        threads=threads, workspace=workspace,
    )


def count_nonzero(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, skipna: bool = False, threads: int | None = None, workspace: Array = None,
) -> Array:
    """The number of elements that are not zero."""
    return routes[type(x)].reduce(
        "count_nonzero", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where,
        skipna=skipna, threads=threads, workspace=workspace,
    )


def mean(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, weights: Array = None, skipna: bool = False, threads: int | None = None,
    workspace: Array = None,
) -> Array:
    """The mean; with `weights`, sum(weights * x) / sum(weights)."""
    return routes[type(x)].reduce(
        "mean", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, weights=weights,
        skipna=skipna, threads=threads, workspace=workspace,
    )


def var(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, weights: Array = None, correction: float | None = None,
    ddof: float | None = None, skipna: bool = False, threads: int | None = None,
    workspace: Array = None,
) -> Array:
    """The variance. Its divisor is the count, or the total weight, less `correction` or `ddof`."""
    return routes[type(x)].reduce(
        "var", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, weights=weights,
        correction=correction, ddof=ddof, skipna=skipna, threads=threads, workspace=workspace,
    )


def std(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, weights: Array = None, correction: float | None = None,
    ddof: float | None = None, skipna: bool = False, threads: int | None = None,
    workspace: Array = None,
) -> Array:
    """The standard deviation: the square root of `var`."""
    return routes[type(x)].reduce(
        "std", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, weights=weights,
        correction=correction, ddof=ddof, skipna=skipna, threads=threads, workspace=workspace,
    )


def vector_norm(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, ord: float = 2, skipna: bool = False, threads: int | None = None,
    workspace: Array = None,
) -> Array:
    """The norm of order 1, 2 or infinity."""
    return routes[type(x)].reduce(
        "vector_norm", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, ord=ord,
        skipna=skipna, threads=threads, workspace=workspace,
    )


def logsumexp(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, weights: Array = None, skipna: bool = False, threads: int | None = None,
    workspace: Array = None,
) -> Array:
    """log(sum(exp(x))), with no overflow on the way; with `weights`, log(sum(weights * exp(x)))."""
    return routes[type(x)].reduce(
        "logsumexp", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where,
        weights=weights, skipna=skipna, threads=threads, workspace=workspace,
    )
