"""Cuts a call into tasks.

A task reads a *span* of one axis, which may cover several chunks, and one chunk of each other axis.
Where spans hold whole slices, it is the call in memory. Otherwise it fills accumulators, which a
tree of tasks merges.
"""

import bisect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import NDArray

from axfold._dask import tasks
from axfold._types import Groups, Prefixes, Windows

# A state weighs up to so many elements, so short chunks are better joined first.
_STATE_WEIGHT = 12
_LEAST_ELEMENTS = 32
_FAN_IN = 4

# A span, the chunk's number along the reduced axes before the span's, and what to run on them.
_Piece = tuple[range, dict[int, int], Callable[..., Any]]


def _spans(chunks: Sequence[int], least: int) -> list[range]:
    """Runs of whole chunks. All but the last have `least` steps or more."""
    cuts = [0]
    for end in itertools.accumulate(chunks):
        if end - cuts[-1] >= least:
            cuts.append(end)
    return [range(*pair) for pair in itertools.pairwise([*cuts, end]) if pair[0] < pair[1]]


def _split(chunks: Sequence[int], most: int) -> tuple[int, ...]:
    return tuple(min(most, length - at) for length in chunks for at in range(0, length, most))


def _weight(groups: int, length: int) -> int:
    """In elements, about that of the states of groups which share a sequence."""
    return _STATE_WEIGHT * groups * (length // max(groups, 1)).bit_length()


def _separate(labels: NDArray[Any], count: int, chunks: Sequence[int]) -> tuple[Any, Any]:
    """Moves each chunk's end forward until only higher labels follow. Gives steps and groups."""
    highest = np.maximum.accumulate(labels)
    lowest = np.minimum.accumulate(np.where(labels < 0, count, labels)[::-1])[::-1]
    places = np.append(np.flatnonzero(highest[:-1] < lowest[1:]) + 1, len(labels))
    ends = np.unique(places[np.searchsorted(places, np.cumsum(chunks))])
    return [0, *ends.tolist()], [0, *(highest[ends[:-1] - 1] + 1).tolist(), count]


class Graph:
    """The operands are the input, which is not empty, `where` and `weights`.

    Each is None, a scalar, or an array of the input's rank.
    """

    def __init__(
        self, call: tasks.Call, operands: list[Any], slices: Any, dropped: tuple[int, ...]
    ) -> None:
        self.call, self.operands, self.slices, self.dropped = call, operands, slices, dropped
        x = operands[0]
        self.shape: tuple[int, ...] = x.shape
        self.chunks = [tuple(filter(None, chunks)) for chunks in x.chunks]
        self.kept = [axis for axis in range(x.ndim) if axis not in call.axes]
        # The elements that a task should hold.
        setting = dask.utils.parse_bytes(dask.config.get("array.chunk-size"))
        self.limit: int = max(setting // x.itemsize, math.prod(x.chunksize))
        form = (type(slices).__name__, *(slices or ()), dropped, self.limit)
        self.name = "axfold-" + dask.base.tokenize(*call, *operands, *form)
        self.layer: dict[Any, Any] = {}

    def arrays(self, metas: list[Any]) -> list[Any]:
        """An array for each statistic, without the axes `dropped`."""
        slices, dropped = self.slices, self.dropped
        lay_out: dict[type, Callable[[Any], Sequence[int]]] = {
            Prefixes: self._scan, Windows: self._roll, Groups: self._group,
        }  # fmt: skip
        lengths = tuple(lay_out[type(slices)](slices)) if slices else self._reduce()
        chunks = [lengths if a in self.call.axes else own for a, own in enumerate(self.chunks)]
        inputs = [operand for operand in self.operands if isinstance(operand, da.Array)]
        shared = HighLevelGraph.from_collections(self.name, self.layer, inputs)
        left = [axis for axis in range(len(chunks)) if axis not in dropped]
        arrays = []
        for number, (stat, meta) in enumerate(zip(self.call.names, metas, strict=True)):
            name, pick = f"{stat}-{self.name}", partial(tasks.pick, number, dropped)
            layer = {
                (name, *(block[axis] for axis in left)): (pick, (self.name, *block))
                for block in np.ndindex(*map(len, chunks))
            }
            graph = HighLevelGraph(
                {**shared.layers, name: layer}, {**shared.dependencies, name: {self.name}}
            )
            arrays.append(da.Array(graph, name, [chunks[axis] for axis in left], meta=meta))
        return arrays

    def _reduce(self) -> tuple[int, ...]:
        axes, shape, chunks = self.call.axes, self.shape, self.chunks
        if all(len(chunks[axis]) == 1 for axis in axes):
            self._rechunk(1)
            for block in self._blocks():
                arguments = (_key(operand, block) for operand in self.operands)
                self.layer[(self.name, *block)] = (partial(self.call.reduce, None), *arguments)
            return (1,)
        # A stretch of the sequence has one step of the outer axes, and the inner ones whole.
        rows = [math.prod(shape[axis] for axis in axes[i + 1 :]) for i in range(len(axes))]
        level = next(i for i, row in enumerate(rows) if row <= self.limit)
        outer, axis, inner, row = axes[:level], axes[level], axes[level + 1 :], rows[level]
        for a in outer:
            chunks[a] = (1,) * shape[a]
        for a in inner:
            chunks[a] = (shape[a],)
        chunks[axis] = _split(chunks[axis], max(self.limit // (row * self._width()), 1))
        spans = _spans(chunks[axis], -(-_LEAST_ELEMENTS // row))
        self._rechunk(max(max(map(len, spans)) * row, _weight(1, shape[axes[0]] * rows[0])))
        accumulate = self.call._replace(axes=axes[level:]).accumulate
        pieces: list[_Piece] = [
            (
                span,
                dict(zip(outer, at, strict=True)),
                partial(accumulate, i * shape[axis] + span[0]),
            )
            for i, at in enumerate(np.ndindex(*(shape[a] for a in outer)))
            for span in spans
        ]
        self._fold(axis, pieces, lambda block: self.call.finish)
        return (1,)

    def _scan(self, prefixes: Prefixes) -> list[int]:
        self._map_whole(prefixes)
        return [self.shape[self.call.axes[0]] + prefixes.include_initial]

    def _roll(self, windows: Windows) -> list[int]:
        (axis,) = self.call.axes
        length, overlap = self.shape[axis], windows.width - 1
        firsts = _spans(self.chunks[axis], windows.width)
        spans = [range(span.start, min(span.stop + overlap, length)) for span in firsts]
        spans = [span for span in spans if len(span) > overlap] or [range(1)]
        self._map(spans, [windows] * len(spans))
        return [max(len(span) - overlap, 0) for span in spans]

    def _group(self, groups: Groups) -> list[int]:
        (axis,) = self.call.axes
        labels, count = groups
        chunks = self.chunks[axis]
        cuts, firsts = _separate(labels, count, chunks)
        spans = [range(*pair) for pair in itertools.pairwise(cuts)]
        if max(map(len, spans)) <= 2 * max(*chunks, _LEAST_ELEMENTS):
            counts: list[int] = np.diff(firsts).tolist()
            parts = zip(spans, firsts, counts, strict=False)
            self._map(spans, [Groups(labels[s.start : s.stop] - first, n) for s, first, n in parts])
            return counts
        weight = _weight(count, len(labels))
        if weight >= len(labels):  # so the sequence itself is the less to hold
            self._map_whole(groups)
            return [count]
        spans = _spans(chunks, _LEAST_ELEMENTS * min(count, max(chunks)))
        self._rechunk(max(*map(len, spans), weight))
        seen = np.zeros(count, np.int64)
        pieces: list[_Piece] = []
        for span in spans:
            own = labels[span.start : span.stop]
            here, sizes = np.unique(own[own >= 0], return_counts=True)
            starts = np.stack([here, seen[here]])
            pieces.append((span, {}, partial(self.call.accumulate_groups, own, starts)))
            seen[here] += sizes

        def finish(block: tuple[int, ...]) -> Callable[..., Any]:
            shape = [0 if a == axis else self.chunks[a][i] for a, i in enumerate(block)]
            empty = (np.empty(shape, a.dtype) if hasattr(a, "dask") else a for a in self.operands)
            return partial(self.call.finish_groups, count, tuple(empty))

        self._fold(axis, pieces, finish)
        return [count]

    def _width(self) -> int:
        """The most outputs that a chunk has."""
        return math.prod(max(self.chunks[axis]) for axis in self.kept)

    def _rechunk(self, steps: int) -> None:
        """Gives the operands `chunks`, with kept axes narrow enough for `steps` of each output."""
        for axis in self.kept:
            if (excess := steps * self._width() // self.limit) > 1:
                self.chunks[axis] = _split(self.chunks[axis], -(-max(self.chunks[axis]) // excess))
        for i, operand in enumerate(self.operands):
            if isinstance(operand, da.Array) or np.ndim(operand):
                pairs = zip(operand.shape, self.chunks, strict=True)
                chunks = tuple((1,) if length == 1 else own for length, own in pairs)
                is_lazy = isinstance(operand, da.Array)
                self.operands[i] = (da.rechunk if is_lazy else da.from_array)(operand, chunks)
        self.ends = [list(itertools.accumulate(chunks, initial=0)) for chunks in self.chunks]

    def _blocks(self) -> Iterator[tuple[int, ...]]:
        """Each chunk of the kept axes, at 0 along the others."""
        return np.ndindex(*(len(own) if a in self.kept else 1 for a, own in enumerate(self.chunks)))

    def _read(self, block: tuple[int, ...], axis: int, span: range) -> Iterator[Any]:
        """What gives a task each operand."""
        ends = self.ends[axis]
        first, end = bisect.bisect_right(ends, span.start) - 1, bisect.bisect_left(ends, span.stop)
        gather = partial(tasks.gather, axis, span.start - ends[first], len(span))
        for operand in self.operands:
            if isinstance(operand, da.Array) and operand.shape[axis] > 1:
                yield gather, [_key(operand, _moved(block, {axis: i})) for i in range(first, end)]
            else:
                yield _key(operand, block)

    def _map(self, spans: list[range], slices: list[Any]) -> None:
        (axis,) = self.call.axes
        self._rechunk(max(map(len, spans)))
        for i, (span, own) in enumerate(zip(spans, slices, strict=True)):
            reduce = partial(self.call.reduce, own)
            for block in self._blocks():
                key = (self.name, *_moved(block, {axis: i}))
                self.layer[key] = (reduce, *self._read(block, axis, span))

    def _map_whole(self, slices: Any) -> None:
        (axis,) = self.call.axes
        self.chunks[axis] = (self.shape[axis],)
        self._map([range(self.shape[axis])], [slices])

    def _fold(self, axis: int, pieces: list[_Piece], finish: Callable[[Any], Any]) -> None:
        def add(task: tuple[Any, ...]) -> tuple[str, int]:
            key = (f"states-{self.name}", len(self.layer))
            self.layer[key] = task
            return key

        for block in self._blocks():
            keys = [add((run, *self._read(_moved(block, at), axis, s))) for s, at, run in pieces]
            while len(keys) > 1:
                runs = (keys[i : i + _FAN_IN] for i in range(0, len(keys), _FAN_IN))
                keys = [add((tasks.merge, run)) if run[1:] else run[0] for run in runs]
            self.layer[(self.name, *block)] = (finish(block), keys[0])


def _moved(block: tuple[int, ...], places: dict[int, int]) -> tuple[int, ...]:
    return tuple(places.get(axis, i) for axis, i in enumerate(block))


def _key(operand: Any, block: tuple[int, ...]) -> Any:
    """That of the chunk which broadcasts to a block. A scalar stands for itself."""
    if not isinstance(operand, da.Array):
        return operand
    return operand.name, *(i if n > 1 else 0 for i, n in zip(block, operand.shape, strict=True))
