"""Reductions of the elements that share a label."""

from typing import Any, SupportsIndex

import numpy as np

from axfold import _reductions
from axfold._classes import framework_of, is_jit_traced
from axfold._conversion import to_integer, to_plain_array
from axfold._dynamo import is_compiling, traced_as
from axfold._errors import naming
from axfold._slices import reduce_slices
from axfold._types import Array, DType, Groups, Operation

_NO_LARGEST_LABEL = (
    "group_reduce: the largest label cannot be read; expected integer labels, and `groups` where "
    "they are traced"
)


@traced_as(lambda labels: np.asarray(labels))
def _on_host(labels: Any) -> Array:
    with naming("group_reduce"):
        array = to_plain_array(labels, "labels", ", with -1 for those of no group")
    if array.size == 0:
        return array.astype(np.int64)  # NumPy makes floats of an empty list
    if array.dtype.kind not in "biu":
        raise TypeError(
            f"group_reduce: labels have type {array.dtype}; expected integers: number the distinct "
            "values, as pandas.factorize does"
        )
    return array


def groups_of(labels: Array, groups: SupportsIndex | None) -> Groups:
    labels = labels if framework_of(type(labels)) else _on_host(labels)
    if groups is not None:
        count = to_integer(groups, "group_reduce", "groups")
    elif is_compiling(labels) or is_jit_traced(labels):
        raise TypeError(_NO_LARGEST_LABEL)
    else:
        largest = -1 if 0 in labels.shape else _reductions.max(labels)
        try:
            count = max(int(largest) + 1, 0)
        except (TypeError, ValueError, RuntimeError) as error:
            raise TypeError(_NO_LARGEST_LABEL) from error
    if not 0 <= count < 2**31:
        raise ValueError(
            f"group_reduce: there are {count} groups; expected 0 to 2**31 - 1: number sparse "
            "labels from 0, as pandas.factorize does"
        )
    return Groups(labels, count)


def group_reduce(
    stat: Operation,
    x: Array,
    labels: Array,
    axis: SupportsIndex = 0,
    groups: SupportsIndex | None = None,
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
    """Reduces each group `x[labels == g]` of an axis, with the bits of its own call.

    `stat`, `x`, the options and the result are as for `segment_reduce`, with an entry for each
    group, and an empty group is as an empty segment. There is an integer label for each position of
    the axis, in any order. One outside 0 to `groups` - 1 is in no group. Without `groups`, the
    largest label names the last, and a call on a GPU waits for it. Positions count within a group.

    >>> af.group_reduce("sum", [3, 1, 4, 1, 5], labels=[1, 0, 1, -1, 0])
    array([6, 7])
    """
    return reduce_slices(
        "group_reduce", stat, x, slices=groups_of(labels, groups),
        axis=axis, dtype=dtype, out=out, where=where, weights=weights, initial=initial,
        correction=correction, ddof=ddof, ord=ord, skipna=skipna, threads=threads,
        workspace=workspace,
    )  # fmt: skip
