"""Cumulative and moving statistics."""

from typing import Any, SupportsIndex

from axfold._conversion import to_integer
from axfold._slices import reduce_slices
from axfold._types import Array, DType, Operation, Prefixes, Windows

_LARGEST = 2**63 - 1


def windows_of(width: SupportsIndex, min_count: SupportsIndex | None) -> Windows:
    least = 0 if min_count is None else to_integer(min_count, "rolling", "min_count")
    windows = Windows(to_integer(width, "rolling", "width"), least)
    if not 1 <= windows.width <= _LARGEST:
        raise ValueError(f"rolling: width is {windows.width}; expected 1 to 2**63 - 1")
    if not 0 <= least <= windows.width:
        raise ValueError(f"rolling: min_count is {least}; expected 0 to the width, {windows.width}")
    return windows


def scan(
    stat: Operation,
    x: Array,
    axis: SupportsIndex | None = 0,
    *,
    reverse: bool = False,
    include_initial: bool = False,
    dtype: DType = None,
    out: Any = None,
    where: Array = None,
    weights: Array = None,
    initial: Any = None,
    correction: float | None = None,
    ddof: float | None = None,
    ord: float = 2,
    skipna: bool = False,
    threads: int | None = None,
    workspace: Array = None,
) -> Any:
    """Reduces each prefix `x[:i + 1]` of an axis, with the bits of its own call.

    `stat` names a statistic, or several as for `stats`, or is a join as for `reduce`; `x`, the
    options and the result are as in that call, but the axis stays. `include_initial` puts the
    result of no elements first. `reverse` is as if the axis were flipped in `x` and in the result,
    so positions then count from the end.

    >>> af.scan("max", [3, 1, 4, 1, 5])
    array([3, 3, 4, 4, 5])
    """
    return reduce_slices(
        "scan", stat, x, slices=Prefixes(bool(reverse), bool(include_initial)),
        axis=axis, dtype=dtype, out=out, where=where, weights=weights, initial=initial,
        correction=correction, ddof=ddof, ord=ord, skipna=skipna, threads=threads,
        workspace=workspace,
    )  # fmt: skip


def cumulative_sum(
    x: Array,
    axis: SupportsIndex | None = None,
    *,
    dtype: DType = None,
    include_initial: bool = False,
    reverse: bool = False,
    out: Array = None,
    where: Array = None,
    initial: Array = None,
    skipna: bool = False,
    threads: int | None = None,
    workspace: Array = None,
) -> Array:
    """`scan` of "sum", as the array API has it: `axis` may be None only for rank 1.

    The last element has the bits of `sum`, and sums of non-negative values never decrease.

    >>> af.cumulative_sum([3, 1, 4], include_initial=True)
    array([0, 3, 4, 8])
    """
    return reduce_slices(
        "cumulative_sum", "sum", x, slices=Prefixes(bool(reverse), bool(include_initial)),
        axis=axis, dtype=dtype, out=out, where=where, initial=initial, skipna=skipna,
        threads=threads, workspace=workspace,
    )  # fmt: skip


def cumulative_prod(
    x: Array,
    axis: SupportsIndex | None = None,
    *,
    dtype: DType = None,
    include_initial: bool = False,
    reverse: bool = False,
    out: Array = None,
    where: Array = None,
    initial: Array = None,
    skipna: bool = False,
    threads: int | None = None,
    workspace: Array = None,
) -> Array:
    """`scan` of "prod", as the array API has it: `axis` may be None only for rank 1.

    Each product that fits its type is right, even after an earlier one that does not.

    >>> af.cumulative_prod([3, 1, 4])
    array([ 3,  3, 12])
    """
    return reduce_slices(
        "cumulative_prod", "prod", x, slices=Prefixes(bool(reverse), bool(include_initial)),
        axis=axis, dtype=dtype, out=out, where=where, initial=initial, skipna=skipna,
        threads=threads, workspace=workspace,
    )  # fmt: skip


def rolling(
    stat: Operation,
    x: Array,
    width: SupportsIndex,
    axis: SupportsIndex = 0,
    *,
    min_count: SupportsIndex | None = None,
    dtype: DType = None,
    out: Any = None,
    where: Array = None,
    weights: Array = None,
    initial: Any = None,
    correction: float | None = None,
    ddof: float | None = None,
    ord: float = 2,
    skipna: bool = False,
    threads: int | None = None,
    workspace: Array = None,
) -> Any:
    """Reduces each whole window `x[i:i + width]` of an axis, with the bits of its own call.

    `stat`, `x`, the options and the result are as for `scan`. An axis of length n has
    n - width + 1 windows, or none. Positions count from a window's start. A window in which fewer
    than `min_count` elements are left gives NaN, or -1 for a position; counts, `any` and `all`
    ignore it.

    >>> af.rolling("mean", [3, 1, 4, 1, 5], 2)
    array([2. , 2.5, 2.5, 3. ])
    """
    if callable(stat) and min_count is not None:
        raise TypeError("rolling: a join takes no min_count; only the statistics do")
    return reduce_slices(
        "rolling", stat, x, slices=windows_of(width, min_count),
        axis=axis, dtype=dtype, out=out, where=where, weights=weights, initial=initial,
        correction=correction, ddof=ddof, ord=ord, skipna=skipna, threads=threads,
        workspace=workspace,
    )  # fmt: skip
