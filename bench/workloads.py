"""What is reduced: the list of workloads, and their smaller sizes."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

# An array of any of the libraries compared.
Array: TypeAlias = Any

DESCRIBE = ("min", "max", "mean", "var")
# The statistic that each of these takes of an expression.
EXPRESSIONS = {
    "sqdiff": "sum",
    "product": "sum",
    "abserr": "mean",
    "finite": "all",
    "entropy": "sum",
    "positive": "count_nonzero",
}


def numpy_dtype(name: str) -> np.dtype[Any]:
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


@dataclass(frozen=True)
class Workload:
    name: str
    # A statistic, which may start with "nan"; several, as "min+max"; or an expression.
    op: str
    dtype: str
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    # Slices, as in "1:-1,1:-1", and then a transposition, applied before the call.
    view: str = ""
    permute: tuple[int, ...] = ()
    # Elements between an aligned address and the first one.
    offset: int = 0
    # axfold runs it as a user's own join. It repeats another workload, so it is in no mean.
    traced: bool = False
    # "where" or "weights", which is then the second operand.
    option: str = ""
    # The second operand has length 1 on these axes.
    broadcast: tuple[int, ...] = ()

    @staticmethod
    def from_json(row: dict[str, Any]) -> "Workload":
        hashable: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in row.items()
        }
        return Workload(**hashable)

    @property
    def operands(self) -> int:
        return 2 if self.option or self.op in ("sqdiff", "product", "abserr") else 1

    @property
    def stats(self) -> tuple[str, ...]:
        if self.op == "describe":
            return DESCRIBE
        return tuple(EXPRESSIONS.get(self.op, self.op.removeprefix("nan")).split("+"))

    @property
    def slices(self) -> tuple[slice, ...]:
        parts = self.view.split(",") if self.view else [":"] * len(self.shape)
        return tuple(slice(*(int(end) if end else None for end in p.split(":"))) for p in parts)

    @property
    def viewed_shape(self) -> tuple[int, ...]:
        sliced = [len(range(n)[s]) for n, s in zip(self.shape, self.slices, strict=True)]
        return tuple(sliced[axis] for axis in self.permute or range(len(sliced)))

    @property
    def length(self) -> int:
        """The number of elements that each output folds."""
        return math.prod(self.viewed_shape[axis] for axis in self.axes)

    @property
    def result_dtype(self) -> str:
        (stat, *_), is_integer = self.stats, numpy_dtype(self.dtype).kind in "biu"
        if stat in ("argmax", "count_nonzero") or (is_integer and stat == "sum"):
            return "int64"
        if stat == "all":
            return "bool"
        return "float64" if is_integer and stat not in ("min", "max") else self.dtype

    @property
    def input_bytes(self) -> int:
        size = numpy_dtype(self.dtype).itemsize
        other = math.prod(
            n for axis, n in enumerate(self.viewed_shape) if axis not in self.broadcast
        )
        other_size = (self.operands - 1) * (1 if self.option == "where" else size)
        return math.prod(self.viewed_shape) * size + other * other_size

    @property
    def output_bytes(self) -> int:
        outputs = math.prod(self.viewed_shape) // self.length
        return len(self.stats) * outputs * numpy_dtype(self.result_dtype).itemsize

    @property
    def buffer_elements(self) -> int:
        return self.offset + self.operands * self._pitch

    @property
    def _pitch(self) -> int:
        return -(-math.prod(self.shape) // 256) * 256  # keeps a second operand aligned

    def operands_in(self, buffer: Array) -> list[Array]:
        """Contiguous operands, as views of a flat buffer."""
        other = tuple(1 if axis in self.broadcast else n for axis, n in enumerate(self.shape))
        places = [(self.offset, self.shape), (self.offset + self._pitch, other)][: self.operands]
        return [buffer[at : at + math.prod(shape)].reshape(shape) for at, shape in places]

    def viewed(self, x: Array) -> Array:
        """An operand as the call sees it."""
        if self.view:
            x = x[self.slices]
        if self.permute:
            x = x.permute(self.permute) if hasattr(x, "permute") else x.transpose(self.permute)
        return x

    def as_three_axes(self) -> tuple[int, int, int] | None:
        """The contiguous shape (outer, reduced, inner) that does the same job, if one does."""
        first, last = self.axes[0], self.axes[-1]
        if self.view or self.permute or self.option or last - first + 1 != len(self.axes):
            return None
        return math.prod(self.shape[:first]), self.length, math.prod(self.shape[last + 1 :])

    def quartered(self) -> "Workload":
        """The CPU's size."""
        return self._resized(lambda length: -(-length // 4))

    def grown(self, factor: int) -> "Workload":
        return self._resized(lambda length: length * factor)

    def _resized(self, resize: Callable[[int], int]) -> "Workload":
        """Changes the first axis of length 64 or more, or else the longest."""
        shape = list(self.shape)
        axis = next(axis for axis, n in enumerate(shape) if n >= min(64, max(shape)))
        shape[axis] = resize(shape[axis])
        return replace(self, shape=tuple(shape))

    def with_fewer_outputs(self, least_bytes: int) -> "Workload":
        """The longest kept axis is cut, to a multiple of 16."""
        shape = list(self.shape)
        axis = max(set(range(len(shape))) - set(self.axes), key=shape.__getitem__)
        shape[axis] = 16 * -(-shape[axis] * least_bytes // (16 * self.input_bytes))
        return replace(self, shape=tuple(shape))

    def shrunk(self, divisor: int) -> "Workload":
        """Smaller by a power of two: the longest axis is halved, rounding up, again and again."""
        shape = list(self.shape)
        for _ in range(divisor.bit_length() - 1):
            axis = shape.index(max(shape))
            shape[axis] = -(-shape[axis] // 2)
        return replace(self, shape=tuple(shape))


def load(name: str = "workloads") -> list[Workload]:
    rows = json.loads(Path(__file__).with_name(f"{name}.json").read_text())
    return [Workload.from_json(row) for row in rows]
