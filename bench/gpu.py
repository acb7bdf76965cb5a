"""The GPU: its data, clocks, ceiling and peers.

PyTorch makes the data and the reference, and CuPy compiles the ceiling. All libraries but JAX
queue their work on the legacy default stream.
"""

import contextlib
import ctypes
import functools
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cupy
import numpy as np
import torch

from bench import formulas, inductor
from bench.machine import Ceiling, Machine, find_reduction
from bench.results import UnsupportedError
from bench.timing import Call, Timer, in_turn
from bench.workloads import Array, Workload, numpy_dtype

_SIZE, _POINTER, _TEXT = ctypes.c_int64, ctypes.c_void_p, ctypes.c_char_p
_VECTOR_BYTES = 16
# Threads of a block, loads of a thread, and blocks of a multiprocessor (0: a block for each tile).
_CEILING_SHAPES = ((256, 8, 0), (256, 4, 0), (128, 8, 0), (512, 4, 4), (256, 8, 4))


@dataclass(slots=True)
class _Pairs:
    """CUB's argmax: a position in the first half of each eight-byte word."""

    words: Array


def _clock(wait: Callable[[Array], object], call: Call, calls: int, lead_in: bool) -> float:
    """The host's time from queueing the first call on an idle device to the end of the last.

    JAX's stream takes no events of ours, so this is the one clock that can time everyone. Nothing
    is subtracted, so that no figure can come out faster than the calls ran.
    """
    if lead_in:
        wait(call())
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls - 1):
        call()
    wait(call())
    return (time.perf_counter() - start) / calls


def _wait_for_device(_: Array) -> None:
    torch.cuda.synchronize()


def _wait_for_jax(results: Array) -> None:
    (results[-1] if isinstance(results, tuple) else results).block_until_ready()


def _bytes_of(x: Array) -> Array:
    return x.contiguous().reshape(-1).view(torch.uint8)


def _dtype_of(x: Array) -> np.dtype[Any]:
    return numpy_dtype(str(x.dtype).removeprefix("torch."))


class Gpu(Machine):
    device = "cuda"
    budget_seconds = 0.1

    def __init__(self) -> None:
        super().__init__()
        self._card = torch.cuda.get_device_properties(0)
        source = (Path(__file__).parent / "native" / "ceiling.cu").read_text()
        self._ceiling_kernels = cupy.RawModule(code=source)
        self._twins: dict[str, Array] = {}
        self._pinned = torch.empty(0, dtype=torch.uint8)

    def hardware(self) -> str:
        return str(self._card.name)

    def check_usable(self) -> None:
        torch.cuda.synchronize()

    def copies(self, workload: Workload) -> list[Array]:
        """Two, unless the input fits in L2: no call then finds the end of its input still there."""
        buffer = self.buffer(workload)
        if workload.input_bytes <= self._card.L2_cache_size:
            return [buffer]
        if len(self._twins.get(workload.dtype, ())) != len(buffer):
            self._twins[workload.dtype] = buffer.clone()
        return [buffer, self._twins[workload.dtype]]

    def prepare(self, workloads: Sequence[Workload], peers: Sequence[str]) -> None:
        """Makes the first calls, which compile kernels, from many threads and processes."""
        named = {workload.name: workload for workload in workloads if "torch.compile" in peers}
        cached = inductor.compile_in_background(
            {name: functools.partial(inductor.preparation, each) for name, each in named.items()},
            self.device,
        )
        super().prepare(workloads, peers)
        compiling = [name for name in ("cupy", "jax") if name in peers]
        if "jax" in compiling:
            import jax

            jax.config.update("jax_enable_x64", True)
            jax.devices()

        def first_call(library: str, workload: Workload) -> None:
            operands = self.operands(workload, self.buffer(workload))
            if library == "axfold":
                formulas.for_axfold(workload)(*map(workload.viewed, operands))
            else:
                self.peer(library, workload, operands)()

        # A call that fails here does so again when it is measured, and is reported then.
        with ThreadPoolExecutor(min(16, len(os.sched_getaffinity(0)))) as pool:
            for library in (*compiling, "axfold"):
                for workload in workloads:
                    pool.submit(first_call, library, workload)
        cupy.get_default_memory_pool().free_all_blocks()
        for name in cached:
            torch.cuda.synchronize()  # Inductor tunes a kernel at its first call
            with contextlib.suppress(Exception):
                first_call("torch.compile", named[name])
        self.check_usable()

    def random(self, dtype: str, count: int) -> Array:
        torch.manual_seed(0)
        if dtype == "complex64":
            return torch.randn(2 * count, device="cuda").view(torch.complex64)
        if numpy_dtype(dtype).kind in "biu":
            limit = 2 if dtype == "bool" else 200
            return torch.randint(limit, (count,), dtype=getattr(torch, dtype), device="cuda")
        return torch.randn(count, dtype=getattr(torch, dtype), device="cuda")

    def nan_above(self, x: Array, limit: float) -> Array:
        return x.masked_fill(x > limit, float("nan"))

    def timer(self, library: str, call: Call) -> Timer:
        wait = _wait_for_jax if library == "jax" else _wait_for_device
        return Timer(call, functools.partial(_clock, wait))

    def ceilings(self, sources: list[Array], read_bytes: int, written_bytes: int) -> list[Ceiling]:
        reads = max(1, read_bytes // _VECTOR_BYTES)
        arrays = [cupy.from_dlpack(_bytes_of(source)) for source in sources]

        def ceiling(threads: int, loads: int, resident: int) -> Ceiling:
            tiles = -(-reads // (threads * loads))
            # Whole 128-byte lines, so that no two blocks share one.
            tile_writes = 8 * round(written_bytes / tiles / 128)
            target = torch.empty((tiles * tile_writes + 1, 4), dtype=torch.int32, device="cuda")
            blocks = min(tiles, resident * self._card.multi_processor_count) if resident else tiles
            kernel = self._ceiling_kernels.get_function(f"move_bytes_{loads}")
            rest = (np.int64(reads), cupy.from_dlpack(target), np.int64(tile_writes))
            call = in_turn(
                [functools.partial(kernel, (blocks,), (threads,), (x, *rest)) for x in arrays]
            )
            call()
            return Ceiling(
                f"{blocks} blocks of {threads} threads, {loads} loads each",
                self.timer("ceiling", call),
                (reads + tiles * tile_writes) * _VECTOR_BYTES,
            )

        return [ceiling(*shape) for shape in _CEILING_SHAPES]

    def peer(self, name: str, workload: Workload, operands: list[Array]) -> Call:
        views = [workload.viewed(x) for x in operands]
        match name:
            case "torch":
                return functools.partial(formulas.for_torch(workload), *views)
            case "torch.compile":
                return functools.partial(inductor.compiled(workload), *views)
            case "cupy":
                flat = (cupy.from_dlpack(_bytes_of(x)).view(_dtype_of(x)) for x in operands)
                arrays = (
                    workload.viewed(y.reshape(x.shape)) for x, y in zip(operands, flat, strict=True)
                )
                return functools.partial(formulas.for_numpy_like(workload, cupy), *arrays)
            case "jax":
                import jax

                formula = formulas.for_jax(workload)
                torch.cuda.synchronize()
                return functools.partial(formula, *map(jax.numpy.from_dlpack, operands))
            case _:
                return self._cub(workload, operands[0])

    def _cub(self, workload: Workload, x: Array) -> Call:
        """Like the others, a call makes its result. Its scratch memory is kept."""
        address = find_reduction("cub", workload)
        shape = workload.as_three_axes()
        if not address or not shape or shape[2] != 1:
            raise UnsupportedError("not among the compiled reductions of rows")
        parameters = (_POINTER, ctypes.POINTER(ctypes.c_size_t), _POINTER, _POINTER, _SIZE, _SIZE)
        reduce = ctypes.CFUNCTYPE(_TEXT, *parameters)(address)
        size = ctypes.c_size_t()
        size_pointer, source, (rows, length, _) = ctypes.byref(size), x.data_ptr(), shape
        dtype, is_pairs = getattr(torch, workload.result_dtype), workload.op == "argmax"

        def run(scratch: int | None) -> Array:
            out = x.new_empty((rows,), dtype=dtype)
            if error := reduce(scratch, size_pointer, source, out.data_ptr(), rows, length):
                raise RuntimeError(error.decode())
            return _Pairs(out) if is_pairs else out

        run(None)
        scratch = x.new_empty((size.value + 1,), dtype=torch.uint8)
        return lambda: run(scratch.data_ptr())

    def reference(self, workload: Workload, operands: list[Array]) -> Array:
        def widen(x: Array) -> Array:
            exact = _dtype_of(x).kind in "biu" and workload.result_dtype != "float64"
            return x if exact else self.widened(x).reshape(x.shape)

        return formulas.for_torch(workload)(*(workload.viewed(widen(x)) for x in operands))

    def widened(self, result: Array) -> Array:
        if isinstance(result, _Pairs):
            result = result.words.view(torch.int32)[::2]
        elif isinstance(result, cupy.ndarray):
            raw = cupy.ascontiguousarray(result).reshape(-1).view(np.uint8)
            result = torch.from_dlpack(raw).view(getattr(torch, result.dtype.name))
        elif not isinstance(result, torch.Tensor):
            result = torch.from_dlpack(result.block_until_ready())
        wide = result.to(torch.complex128 if result.is_complex() else torch.float64, copy=True)
        torch.cuda.synchronize()  # JAX may reuse the memory as soon as it is dropped
        return wide.reshape(-1)

    def has_cpu_bits(
        self, workload: Workload, operands: list[Array], results: tuple[Array, ...]
    ) -> bool:
        source = torch.cat([_bytes_of(x) for x in operands])
        if len(self._pinned) < len(source):
            capacity = 1 << len(source).bit_length()  # pinning is slow, so leave room
            self._pinned = torch.empty(capacity, dtype=torch.uint8, pin_memory=True)
        copy = self._pinned[: len(source)].copy_(source).numpy()
        parts = zip(operands, np.split(copy, [operands[0].nbytes]), strict=False)
        on_host = (part.view(_dtype_of(x)).reshape(x.shape) for x, part in parts)
        expected = formulas.for_axfold(workload)(*map(workload.viewed, on_host))

        def same(result: Array, wanted: Array) -> bool:
            raw = np.ascontiguousarray(wanted).reshape(-1).view(np.uint8)
            return bool(torch.equal(_bytes_of(result), torch.from_numpy(raw).cuda()))

        return all(map(same, results, expected if isinstance(expected, tuple) else (expected,)))
