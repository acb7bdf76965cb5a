"""What a worker runs. A task may run again, so none changes its arguments."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from axfold import _masked
from axfold._accumulator import Accumulator
from axfold._routes import route_of
from axfold._types import Groups

# By group: the statistics, and for masked input the count that decides the results' mask.
States = dict[int, list[Accumulator]]


def gather(axis: int, skip: int, length: int, chunks: list[Any]) -> Any:
    """A stretch of consecutive chunks. Only the first and the last reach beyond it."""
    parts = []
    for chunk in chunks:
        parts.append(chunk[(slice(None),) * axis + (slice(skip, skip + length),)])
        skip, length = 0, length - parts[-1].shape[axis]
    if len(parts) == 1:
        return parts[0]
    return (np.ma if any(map(np.ma.isMaskedArray, parts)) else np).concatenate(parts, axis)


def merge(pieces: list[States]) -> States:
    merged: States = {}
    for piece in pieces:
        for group, later in piece.items():
            if group not in merged:
                merged[group] = list(map(copy.copy, later))
                continue
            for accumulator, other in zip(merged[group], later, strict=True):
                accumulator.merge(other)
    return merged


def pick(number: int, dropped: tuple[int, ...], results: list[Any]) -> Any:
    result = results[number]
    if not dropped:
        return result
    return result[tuple(0 if axis in dropped else slice(None) for axis in range(result.ndim))]


class Call(NamedTuple):
    """All of a call but its arrays and slices. Results keep their reduced axes."""

    names: tuple[str, ...]
    axes: tuple[int, ...]
    options: dict[str, Any]
    is_masked: bool

    def _as_declared(self, x: Any) -> Any:
        if self.is_masked:
            return np.ma.asanyarray(x)
        if np.ndim(x) == 0:  # at this rank, Dask's meta cannot say
            return x
        if np.ma.is_masked(x):
            raise TypeError(
                "a chunk has masked elements, but its Dask array does not say so; expected "
                "x.map_blocks(np.ma.asanyarray, meta=np.ma.array((), x.dtype))"
            )
        return x.data if np.ma.isMaskedArray(x) else x

    def reduce(self, slices: Any, x: Any, where: Any, weights: Any) -> Any:
        x = self._as_declared(x)
        form = {"axis": self.axes[0], "slices": slices} if slices else {"axis": self.axes}
        return route_of(x).reduce(
            self.names, x, where=where, weights=weights, keepdims=not slices, **form, **self.options
        )

    def accumulate(self, start: int, x: Any, where: Any, weights: Any) -> States:
        x, options = self._as_declared(x), self.options
        if self.is_masked:
            x, where = _masked.split_chunk(x, where)
            options = _masked.with_initial(self.names, x, options | {"where": where})
        settings = {name: value for name, value in options.items() if name != "where"}
        states = [Accumulator(self.names, self.axes, start=start, keepdims=True, **settings)]
        states[0].update(x, where=where, weights=weights)
        if self.is_masked:
            settings = {name: options[name] for name in ("skipna", "threads")}
            states.append(Accumulator("count", self.axes, start=start, keepdims=True, **settings))
            states[1].update(x, where=_masked.counted(where, weights))
        return {0: states}

    def accumulate_groups(
        self, labels: NDArray[Any], starts: NDArray[Any], *operands: Any
    ) -> States:
        """`starts` has a column for each group that is here: its label, and its earlier count."""
        (axis,) = self.axes
        order = np.argsort(labels, kind="stable")
        firsts, ends = np.searchsorted(labels[order], [starts[0], starts[0] + 1])
        states = {}
        for group, start, first, end in zip(*starts.tolist(), firsts, ends, strict=True):
            rows = (slice(None),) * axis + (order[first:end],)
            own = (a[rows] if np.ndim(a) and a.shape[axis] > 1 else a for a in operands)
            states[group] = self.accumulate(start, *own)[0]
        return states

    def finish(self, states: States, group: int = 0) -> list[Any]:
        results, *counts = (accumulator.result() for accumulator in states[group])
        if not self.is_masked:
            return list(results)
        like: Any = np.ma.array(())
        mask = counts[0] == 0
        pairs = zip(self.names, results, strict=True)
        return [_masked.remask(like, *pair, mask, self.options) for pair in pairs]

    def with_a_step_each(self, groups: Groups, empty: Iterable[Any]) -> Any:
        """The results if each label has a step of ones. `empty` has the operands' other lengths."""

        def ones(like: Any) -> Any:
            shape = list(like.shape)
            shape[self.axes[0]] = len(groups.labels)
            return np.broadcast_to(np.ones((), like.dtype), shape)

        return self.reduce(groups, *(ones(a) if np.ndim(a) else a for a in empty))

    def finish_groups(self, count: int, empty: tuple[Any, ...], states: States) -> list[Any]:
        seen = Groups(np.array(list(states), np.int64), count)
        wholes: list[Any] = self.with_a_step_each(seen, empty)  # right for the empty groups
        for group in states:
            place = (slice(None),) * self.axes[0] + (slice(group, group + 1),)
            for whole, result in zip(wholes, self.finish(states, group), strict=True):
                whole[place] = result
        return wholes
