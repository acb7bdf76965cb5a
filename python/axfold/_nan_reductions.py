"""NumPy's names for the statistics with `skipna` set."""

from axfold._routes import route_of
from axfold._types import Array, Axis, DType

# Laid out as in _reductions.py.
# fmt: off


def nansum(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, weights: Array = None, initial: Array = None, threads: int | None = None,
    workspace: Array = None,
) -> Array:
    """`sum` with NaNs left out.

    >>> af.nansum([2, np.nan, 6])
    np.float64(8.0)
    """
    return route_of(x).reduce(
        "nansum", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where,
        weights=weights, initial=initial, threads=threads, workspace=workspace,
    )


def nanprod(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, initial: Array = None, threads: int | None = None, workspace: Array = None,
) -> Array:
    """`prod` with NaNs left out.

    >>> af.nanprod([2, np.nan, 6])
    np.float64(12.0)
    """
    return route_of(x).reduce(
        "nanprod", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where,
        initial=initial, threads=threads, workspace=workspace,
    )


def nanmin(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, initial: Array = None, threads: int | None = None, workspace: Array = None,
) -> Array:
    """`min` with NaNs left out.

    >>> af.nanmin([2, np.nan, 6])
    np.float64(2.0)
    """
    return route_of(x).reduce(
        "nanmin", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where,
        initial=initial, threads=threads, workspace=workspace,
    )


def nanmax(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, initial: Array = None, threads: int | None = None, workspace: Array = None,
) -> Array:
    """`max` with NaNs left out.

    >>> af.nanmax([2, np.nan, 6])
    np.float64(6.0)
    """
    return route_of(x).reduce(
        "nanmax", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where,
        initial=initial, threads=threads, workspace=workspace,
    )


def nanargmin(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, threads: int | None = None, workspace: Array = None,
) -> Array:
    """`argmin` with NaNs left out.

    >>> af.nanargmin([2, np.nan, 6])
    np.int64(0)
    """
    return route_of(x).reduce(
        "nanargmin", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where,
        threads=threads, workspace=workspace,
    )


def nanargmax(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, threads: int | None = None, workspace: Array = None,
) -> Array:
    """`argmax` with NaNs left out.

    >>> af.nanargmax([2, np.nan, 6])
    np.int64(2)
    """
    return route_of(x).reduce(
        "nanargmax", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where,
        threads=threads, workspace=workspace,
    )


def nanmean(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, weights: Array = None, threads: int | None = None, workspace: Array = None,
) -> Array:
    """`mean` with NaNs left out.

    >>> af.nanmean([2, np.nan, 6])
    np.float64(4.0)
    """
    return route_of(x).reduce(
        "nanmean", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where,
        weights=weights, threads=threads, workspace=workspace,
    )


def nanvar(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, weights: Array = None, correction: float | None = None,
    ddof: float | None = None, threads: int | None = None, workspace: Array = None,
) -> Array:
    """`var` with NaNs left out.

    >>> af.nanvar([2, np.nan, 6])
    np.float64(4.0)
    """
    return route_of(x).reduce(
        "nanvar", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where,
        weights=weights, correction=correction, ddof=ddof, threads=threads, workspace=workspace,
    )


def nanstd(
    x: Array, axis: Axis = None, *, keepdims: bool = False, dtype: DType = None, out: Array = None,
    where: Array = None, weights: Array = None, correction: float | None = None,
    ddof: float | None = None, threads: int | None = None, workspace: Array = None,
) -> Array:
    """`std` with NaNs left out.

    >>> af.nanstd([2, np.nan, 6])
    np.float64(2.0)
    """
    return route_of(x).reduce(
        "nanstd", x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where,
        weights=weights, correction=correction, ddof=ddof, threads=threads, workspace=workspace,
    )
