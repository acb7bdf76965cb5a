"""What the benchmark needs from a device."""

import ctypes
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.timing import Call, Timer
from bench.workloads import Array, Workload

PEERS = {
    "cpu": ("numpy", "torch", "jax", "bottleneck", "eigen"),
    "cuda": ("torch", "torch.compile", "jax", "cupy", "cub"),
}


@dataclass(frozen=True)
class Ceiling:
    """A kernel that moves a workload's bytes and computes nothing."""

    label: str
    timer: Timer
    moved_bytes: int


def find_native(name: str) -> Path | None:
    """The build puts the native parts beside the Python package."""
    paths = (Path(folder) / f"libaxfold_bench_{name}.so" for folder in sys.path)
    return next((path.resolve() for path in paths if path.exists()), None)


def load_native(name: str) -> ctypes.CDLL:
    if path := find_native(name):
        return ctypes.CDLL(str(path))
    raise ImportError(
        f"libaxfold_bench_{name}.so is not on PYTHONPATH: build with -DAXFOLD_BUILD_BENCH=ON"
    )


def find_reduction(peer: str, workload: Workload) -> int:
    """The address of a native peer's function for the workload, or 0 if it has none."""
    find = load_native(peer).find_reduction
    find.argtypes = [ctypes.c_char_p, ctypes.c_char_p]
    find.restype = ctypes.c_void_p
    return find(workload.op.encode(), workload.dtype.encode()) or 0


class Machine(ABC):
    device: str
    # The time after which a slow library gets no more repeats of a workload.
    budget_seconds: float

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads
        self._buffers: dict[str, Array] = {}

    def buffer(self, workload: Workload) -> Array:
        """The random data, which all workloads of a type share."""
        if len(self._buffers.get(workload.dtype, ())) < workload.buffer_elements:
            self._buffers[workload.dtype] = self.random(workload.dtype, workload.buffer_elements)
        return self._buffers[workload.dtype]

    def copies(self, workload: Workload) -> list[Array]:
        """Equal buffers, which timed calls take in turn."""
        return [self.buffer(workload)]

    def operands(self, workload: Workload, buffer: Array) -> list[Array]:
        """Contiguous; `workload.viewed` is still to be applied."""
        x, *others = workload.operands_in(buffer)
        if workload.op.startswith("nan"):
            x = self.nan_above(x, 1.5)
        elif workload.op == "entropy":
            x = abs(x) / 1000 + 1e-6
        elif workload.option == "where":
            others = [others[0] > others[0].min() / 2 + others[0].max() / 2]
        elif workload.option == "weights":
            others = [abs(others[0]) + 1]
        return [x, *others]

    def prepare(self, workloads: Sequence[Workload], peers: Sequence[str]) -> None:
        """Does ahead of time what is cheaper to do for all workloads at once."""
        for workload in sorted(workloads, key=lambda w: -w.buffer_elements):
            self.buffer(workload)

    def check_usable(self) -> None:  # noqa: B027
        """Raises if a fault has left this process unable to use the device."""

    def has_cpu_bits(
        self, workload: Workload, operands: list[Array], results: tuple[Array, ...]
    ) -> bool | None:
        """Whether axfold's results are those it gives on the CPU. None on the CPU itself."""
        return None

    @abstractmethod
    def hardware(self) -> str: ...

    @abstractmethod
    def random(self, dtype: str, count: int) -> Array:
        """Standard normal floats, integers uniform in 0..199, or booleans that are half true."""

    @abstractmethod
    def nan_above(self, x: Array, limit: float) -> Array: ...

    @abstractmethod
    def timer(self, library: str, call: Call) -> Timer: ...

    @abstractmethod
    def ceilings(self, sources: list[Array], read_bytes: int, written_bytes: int) -> list[Ceiling]:
        """The kernel that only moves bytes, in a few shapes."""

    @abstractmethod
    def peer(self, name: str, workload: Workload, operands: list[Array]) -> Call: ...

    @abstractmethod
    def reference(self, workload: Workload, operands: list[Array]) -> Array:
        """The results, computed in float64."""

    @abstractmethod
    def widened(self, result: Array) -> Array:
        """Any library's result as a flat float64 or complex128 array of this device."""
