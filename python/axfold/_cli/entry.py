"""An array in a file, whatever the format."""

import math
import mmap
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Entry:
    """One array. Only an array of numbers can be loaded; for any other, `note` says why not."""

    name: str
    shape: tuple[int, ...] | None
    type_name: str | None
    nbytes: int = 0
    load: Callable[[], NDArray[Any]] | None = None
    note: str | None = None
    is_unreadable: bool = False  # so it may hold numbers, and the command must fail


@dataclass(frozen=True)
class Header:
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    data_start: int

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def native_dtype(self) -> np.dtype[Any]:
        return self.dtype.newbyteorder("=")

    def view(self, mapping: mmap.mmap | bytes, offset: int) -> NDArray[Any]:
        order: Any = "F" if self.fortran_order else "C"
        return np.ndarray(self.shape, self.native_dtype, mapping, offset, order=order)


def map_file(file: IO[bytes]) -> mmap.mmap:
    """The mapping outlives `file`, and goes with the last array that views it."""
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def unsupported(name: str, shape: tuple[int, ...], type_name: str, is_unreadable: bool) -> Entry:
    note = f"has type {type_name}, which axfold does not reduce"
    return Entry(name, shape, type_name, note=note, is_unreadable=is_unreadable)
