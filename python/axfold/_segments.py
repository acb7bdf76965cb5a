"""Reductions of the segments of one axis, given by offsets or by runs of keys."""

from typing import Any, SupportsIndex

from axfold import _numpy
from axfold._errors import class_name
from axfold._expr import Expr
from axfold._operators.deferred import DeferredExpr
from axfold._routes import library_of
from axfold._slices import reduce_slices
from axfold._types import Array, DType, Operation


def segment_reduce(
    stat: Operation,
    x: Array,
    offsets: Array,
    axis: SupportsIndex = 0,
    *,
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
    """Reduces each slice `offsets[s]:offsets[s + 1]` of an axis, with the bits of its own call.

    `stat` names a statistic, or several as for `stats`, or is a join as for `reduce`; `x`, the
    options and the result are as in that call, but the axis stays, with an entry for each segment.
    Positions count from a segment's start. An empty segment counts as all left out, and so needs
    `initial` for a join and for an integer min or max.

    The offsets are int32 or int64, lie within the axis and never decrease. The host does not read
    those on a GPU, so there each is clamped to the axis, and a segment that ends before it starts
    is empty. Without `initial`, an empty one then gives NaN or 0 for a join, and for an integer
    min or max the type's largest or lowest value.

    >>> af.segment_reduce("sum", [3, 1, 4, 1, 5], [0, 2, 5])
    array([ 4, 10])
    """
    if offsets is None:
        raise TypeError("segment_reduce: offsets is None; expected an array of integers")
    return reduce_slices(
        "segment_reduce", stat, x, offsets=offsets,
        axis=axis, dtype=dtype, out=out, where=where, weights=weights, initial=initial,
        correction=correction, ddof=ddof, ord=ord, skipna=skipna, threads=threads,
        workspace=workspace,
    )  # fmt: skip


def reduce_runs(
    stat: Operation, x: Array, keys: Array, axis: SupportsIndex = 0, **options: Any
) -> tuple[Array, Any]:
    """The first key of each run of equal adjacent keys, and `segment_reduce` over those runs.

    There is a key for each position of the axis. A NaN equals nothing, and -0 equals +0. It waits
    for a GPU, to learn how many runs there are, so it raises under graph capture.

    >>> af.reduce_runs("sum", [3, 1, 4], keys=[7, 7, 2])
    (array([7, 2]), array([4, 4]))
    """
    library = library_of(keys)
    operands = x if isinstance(x, tuple | list) and callable(stat) else (x,)
    arrays = (item._like if isinstance(item, (Expr, DeferredExpr)) else item for item in operands)
    if library is not _numpy.library and all(library_of(a) is not library for a in arrays):
        raise TypeError(
            f"reduce_runs: keys is a {class_name(type(keys))}; expected an array of the input's "
            "library, or of NumPy"
        )
    firsts, offsets = library.find_runs(keys, options.get("threads"))
    return firsts, segment_reduce(stat, x, offsets, axis, **options)
