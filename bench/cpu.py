"""The CPU: its data, clock, ceiling and peers."""

import ctypes
import functools
import os
import platform
import time
from pathlib import Path

import numpy as np

from bench import formulas
from bench.machine import Ceiling, Machine, find_reduction, load_native
from bench.results import UnsupportedError
from bench.timing import Call, Timer, host_clock
from bench.workloads import Array, Workload, numpy_dtype

_PAGE = 4096
_INT, _SIZE, _POINTER = ctypes.c_int, ctypes.c_int64, ctypes.c_void_p


def _aligned(dtype: str, count: int) -> Array:
    size = count * numpy_dtype(dtype).itemsize
    raw = np.empty(size + _PAGE, np.uint8)
    start = -raw.ctypes.data % _PAGE
    return raw[start : start + size].view(numpy_dtype(dtype))


def _wait_for_idle_threads() -> None:
    """Thread pools spin for a while after a job, which would slow whoever is timed next."""
    window = 5e-3  # longer than a scheduler tick, at which other threads' time is counted
    for _ in range(100):
        before = time.process_time()
        time.sleep(window)
        if time.process_time() - before < window / 10:
            return


def _clock(call: Call, calls: int, lead_in: bool) -> float:
    _wait_for_idle_threads()
    return host_clock(call, calls, lead_in)


class Cpu(Machine):
    device = "cpu"
    budget_seconds = 1.0

    def __init__(self, threads: int | None = None) -> None:
        super().__init__(threads)
        # Affinity is the one limit on threads that every library follows.
        cores = sorted(os.sched_getaffinity(0))[:threads]
        os.sched_setaffinity(0, cores)
        self._cores = len(cores)
        self._clock = _clock if self._cores > 1 else host_clock
        self._move_bytes = load_native("ceiling").move_bytes
        self._move_bytes.argtypes = [_POINTER, _SIZE, _POINTER, _SIZE, _INT, _INT]
        self._move_bytes.restype = _SIZE

    def hardware(self) -> str:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
        return f"{next(models, platform.machine())}, {self._cores} thread{'s' * (self._cores > 1)}"

    def random(self, dtype: str, count: int) -> Array:
        generator = np.random.default_rng(0)
        buffer = _aligned(dtype, count)
        if buffer.dtype.kind in "biu":
            buffer[:] = generator.integers(0, 2 if dtype == "bool" else 200, count, np.uint8)
        else:
            parts = buffer.view(np.float32) if dtype == "complex64" else buffer
            parts[:] = generator.standard_normal(len(parts), np.float32)
        return buffer

    def nan_above(self, x: Array, limit: float) -> Array:
        copy = _aligned(x.dtype.name, x.size).reshape(x.shape)
        copy[...] = np.where(x > limit, np.nan, x)
        return copy

    def timer(self, library: str, call: Call) -> Timer:
        return Timer(call, self._clock)

    def ceilings(self, sources: list[Array], read_bytes: int, written_bytes: int) -> list[Ceiling]:
        (source,) = sources
        target = _aligned("uint8", written_bytes)

        def ceiling(streams: int, threads: int) -> Ceiling:
            # Each pointer keeps its array alive.
            read, written = source.ctypes.data_as(_POINTER), target.ctypes.data_as(_POINTER)
            call = functools.partial(
                self._move_bytes, read, read_bytes, written, written_bytes, streams, threads
            )
            return Ceiling(
                f"{streams} streams, {threads} threads", Timer(call, self._clock), call()
            )

        shapes = [(streams, self._cores) for streams in (1, 2, 4, 8)]
        # A small job is done before a second thread wakes. On a large one, a lucky sample of one
        # thread could win, and flatter every share.
        if self._cores > 1 and read_bytes < 16 << 20:
            shapes.append((2, 1))
        return [ceiling(*shape) for shape in shapes]

    def peer(self, name: str, workload: Workload, operands: list[Array]) -> Call:
        views = [workload.viewed(x) for x in operands]
        match name:
            case "numpy":
                return functools.partial(formulas.for_numpy_like(workload, np), *views)
            case "bottleneck":
                return functools.partial(formulas.for_bottleneck(workload), *views)
            case "torch":
                import torch

                torch.set_num_threads(self._cores)
                tensors = (
                    torch.from_numpy(x.view(np.uint8)).view(getattr(torch, x.dtype.name))
                    for x in operands
                )
                return functools.partial(
                    formulas.for_torch(workload), *map(workload.viewed, tensors)
                )
            case "jax":
                import jax

                formula = formulas.for_jax(workload)
                arrays = [jax.device_put(x, jax.devices("cpu")[0]) for x in operands]
                return lambda: jax.block_until_ready(formula(*arrays))
            case _:
                return self._eigen(workload, operands[0])

    def _eigen(self, workload: Workload, x: Array) -> Call:
        address = find_reduction("eigen", workload)
        shape = workload.as_three_axes()
        if not address or not shape:
            raise UnsupportedError("not among the compiled reductions")
        reduce = ctypes.CFUNCTYPE(None, _POINTER, _POINTER, _SIZE, _SIZE, _SIZE, _INT)(address)
        source, dtype = x.ctypes.data_as(_POINTER), numpy_dtype(workload.result_dtype)

        def call() -> Array:
            out = np.empty(shape[0] * shape[2], dtype)
            reduce(source, out.ctypes.data, *shape, self._cores)
            return out

        return call

    def reference(self, workload: Workload, operands: list[Array]) -> Array:
        def widen(x: Array) -> Array:
            exact = x.dtype.kind in "biu" and workload.result_dtype != "float64"
            return x if exact else self.widened(x).reshape(x.shape)

        formula = formulas.for_numpy_like(workload, np)
        return formula(*(workload.viewed(widen(x)) for x in operands))

    def widened(self, result: Array) -> Array:
        if type(result).__module__ == "torch":  # NumPy cannot take its bfloat16
            result = (result if result.is_complex() else result.double()).numpy()
        result = np.asarray(result)
        return result.astype(np.complex128 if result.dtype.kind == "c" else np.float64).reshape(-1)
