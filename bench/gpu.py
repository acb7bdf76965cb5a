"""The GPU: its data, clocks, ceiling and peers.

PyTorch makes the data and the reference, and CuPy compiles the ceiling. All libraries but JAX
queue their work on the legacy default stream.
"""

import ctypes
import functools
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cupy
import numpy as np
import torch

from bench import formulas
from bench.machine import Ceiling, Machine, Settings, find_reduction
from bench.timing import Call, Timer
from bench.workloads import Array, Workload, numpy_dtype

_SIZE, _POINTER, _TEXT = ctypes.c_int64, ctypes.c_void_p, ctypes.c_char_p
_VECTOR_BYTES = 16
# Threads of a block, loads of a thread, and blocks of a multiprocessor (0: a block for each tile).
_CEILING_SHAPES = ((256, 8, 0), (256, 4, 0), (128, 8, 0), (512, 4, 4), (256, 8, 4))


def _event_clock(call: Call, calls: int, lead_in: bool) -> float:
    """The lead-in keeps the device busy while the host queues what is timed.

    So launch gaps count only where the host cannot keep up with the device: at small sizes.
    """
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    if lead_in:
        call()
    start.record()
    for _ in range(calls):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / calls


def _jax_clock(call: Call, calls: int, lead_in: bool) -> float:
    """JAX's stream takes no events of ours, so the host times it.

    Taking away the time of the lead-in alone takes away the latency of launching and waiting.
    """
    import jax

    def seconds(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            result = call()
        jax.block_until_ready(result)
        return time.perf_counter() - start

    if not lead_in:
        return seconds(calls) / calls
    calls *= 4  # the host's clock is the noisier one
    alone = min(seconds(1), seconds(1))
    batch = seconds(calls + 1)
    return (batch - min(alone, batch / 2)) / calls


def _bytes_of(x: Array) -> Array:
    return x.contiguous().reshape(-1).view(torch.uint8)


class Gpu(Machine):
    budget_seconds = 0.1

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._card = torch.cuda.get_device_properties(0)
        source = (Path(__file__).parent / "native" / "ceiling.cu").read_text()
        self._ceiling_kernels = cupy.RawModule(code=source)
        self._pinned = torch.empty(0, dtype=torch.uint8)

    def hardware(self) -> str:
        return str(self._card.name)

    def check_usable(self) -> None:
        torch.cuda.synchronize()

    def prepare(self, workloads: Sequence[Workload]) -> None:
        """Makes the first calls, which compile kernels, from many threads."""
        super().prepare(workloads)
        compiling = [name for name in ("cupy", "jax") if name in self.settings.peers]
        if "jax" in compiling:
            import jax

            jax.config.update("jax_enable_x64", True)
            jax.devices()

        def first_call(library: str, workload: Workload) -> None:
            operands = workload.operands_in(self.buffer(workload))
            if library == "axfold":
                formulas.for_axfold(workload)(*map(workload.viewed, operands))
            else:
                self.peer(library, workload, operands)()

        # A call that fails here does so again when it is measured, and is reported then.
        with ThreadPoolExecutor(min(16, len(os.sched_getaffinity(0)))) as pool:
            for library in (*compiling, "axfold"):
                for workload in workloads:
                    pool.submit(first_call, library, workload)
        self.check_usable()
        cupy.get_default_memory_pool().free_all_blocks()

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
        return Timer(call, _jax_clock if library == "jax" else _event_clock)

    def ceilings(self, source: Array, read_bytes: int, written_bytes: int) -> list[Ceiling]:
        reads = max(1, read_bytes // _VECTOR_BYTES)

        def ceiling(threads: int, loads: int, resident: int) -> Ceiling:
            tiles = -(-reads // (threads * loads))
            # Whole 128-byte lines, so that no two blocks share one.
            tile_writes = 8 * round(written_bytes / tiles / 128)
            target = torch.empty((tiles * tile_writes + 1, 4), dtype=torch.int32, device="cuda")
            blocks = min(tiles, resident * self._card.multi_processor_count) if resident else tiles
            kernel = self._ceiling_kernels.get_function(f"move_bytes_{loads}")
            arguments = (
                cupy.from_dlpack(_bytes_of(source)),
                np.int64(reads),
                cupy.from_dlpack(target),
                np.int64(tile_writes),
            )
            call = functools.partial(kernel, (blocks,), (threads,), arguments)
            call()
            return Ceiling(
                f"{blocks} blocks of {threads} threads, {loads} loads each",
                Timer(call, _event_clock),
                (reads + tiles * tile_writes) * _VECTOR_BYTES,
            )

        return [ceiling(*shape) for shape in _CEILING_SHAPES]

    def peer(self, name: str, workload: Workload, operands: list[Array]) -> Call:
        views = [workload.viewed(x) for x in operands]
        match name:
            case "torch":
                return functools.partial(formulas.for_torch(workload), *views)
            case "torch.compile":
                torch.compiler.reset()  # or it would give up compiling after a few shapes
                compiled = torch.compile(formulas.for_torch(workload), dynamic=False)
                return functools.partial(compiled, *views)
            case "cupy":
                dtype = numpy_dtype(workload.dtype)
                flat = (cupy.from_dlpack(_bytes_of(x)).view(dtype) for x in operands)
                arrays = (workload.viewed(x.reshape(workload.shape)) for x in flat)
                return functools.partial(formulas.for_numpy_like(workload, cupy), *arrays)
            case "jax":
                import jax

                formula = formulas.for_jax(workload)
                torch.cuda.synchronize()
                return functools.partial(formula, *map(jax.numpy.from_dlpack, operands))
            case _:
                return self._cub(workload, operands[0])

    def _cub(self, workload: Workload, x: Array) -> Call:
        address = find_reduction("cub", workload)
        shape = workload.as_three_axes()
        if not address or not shape or shape[2] != 1:
            raise formulas.UnsupportedError("not among the compiled reductions of rows")
        parameters = (_POINTER, ctypes.POINTER(ctypes.c_size_t), _POINTER, _POINTER, _SIZE, _SIZE)
        reduce = ctypes.CFUNCTYPE(_TEXT, *parameters)(address)
        out = torch.empty(shape[0], dtype=getattr(torch, workload.result_dtype), device="cuda")
        result = out.view(torch.int32)[::2] if workload.op == "argmax" else out
        size = ctypes.c_size_t()
        arguments = (ctypes.byref(size), x.data_ptr(), out.data_ptr(), shape[0], shape[1])

        def run(scratch: Array) -> Array:
            if error := reduce(None if scratch is None else scratch.data_ptr(), *arguments):
                raise RuntimeError(error.decode())
            return result

        run(None)
        return functools.partial(run, torch.empty(size.value + 1, dtype=torch.uint8, device="cuda"))

    def reference(self, workload: Workload, operands: list[Array]) -> Array:
        def widen(x: Array) -> Array:
            exact = numpy_dtype(workload.dtype).kind in "biu"
            return x if exact else self.widened(x).reshape(x.shape)

        return formulas.for_torch(workload)(*(workload.viewed(widen(x)) for x in operands))

    def widened(self, result: Array) -> Array:
        if isinstance(result, cupy.ndarray):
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
        dtype = numpy_dtype(workload.dtype)
        source = _bytes_of(torch.stack(operands) if len(operands) > 1 else operands[0])
        if len(self._pinned) < len(source):
            capacity = 1 << len(source).bit_length()  # pinning is slow, so leave room
            self._pinned = torch.empty(capacity, dtype=torch.uint8, pin_memory=True)
        copy = self._pinned[: len(source)].copy_(source).numpy()
        on_host = copy.view(dtype).reshape(len(operands), *workload.shape)
        expected = formulas.for_axfold(workload)(*map(workload.viewed, on_host))

        def same(result: Array, wanted: Array) -> bool:
            raw = np.ascontiguousarray(wanted).reshape(-1).view(np.uint8)
            return bool(torch.equal(_bytes_of(result), torch.from_numpy(raw).cuda()))

        return all(map(same, results, expected if isinstance(expected, tuple) else (expected,)))
