"""How the CPU's time changes with threads, and its time and memory with size."""

import functools
import os
import re
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench import formulas
from bench.machine import Machine
from bench.results import Figures, Row
from bench.timing import Call, Clock, Timer, host_clock, interleave
from bench.workloads import Array, Workload, numpy_dtype

# One workload for each way of walking memory.
PATTERNS = (
    "total_f32",
    "total_max_u8",
    "layernorm_var",
    "class_argmax",
    "column_sum",
    "centroid",
    "middle_axis",
    "batchnorm_nchw",
    "transposed_total",
)
_DIVISORS = [2**k for k in range(3, 16)]
_FACTORS = (1, 3, 10)
_MIB = 2**20


def _call(workload: Workload, operands: list[Array], threads: int | None) -> Call:
    views = map(workload.viewed, operands)
    return functools.partial(formulas.for_axfold(workload, threads), *views)


def _after_a_pause(call: Call, calls: int, lead_in: bool) -> float:
    """One call, made when the pool has had time to fall asleep."""
    time.sleep(2e-3)
    return host_clock(call, 1, False)


def _slowdown(machine: Machine, workload: Workload, clock: Clock) -> float:
    operands = machine.operands(workload, machine.buffer(workload))
    many, one = (Timer(_call(workload, operands, n), clock) for n in (machine.threads, 1))
    interleave((many, one), 5, machine.budget_seconds, sample_seconds=3e-4)
    if many.median > 1.03 * one.median:  # the worst of many noisy ratios would be mostly noise
        interleave((many, one), 26, machine.budget_seconds, sample_seconds=3e-4)
    return many.median / one.median


def threads(workloads: Sequence[Workload], machine: Machine) -> Figures:
    rows: list[Row] = []
    clocks: dict[str, Clock] = {"Back to back": host_clock, "After a pause": _after_a_pause}
    for workload in workloads:
        row: Row = {"Workload": workload.name}
        sizes = [workload.shrunk(divisor) for divisor in _DIVISORS]
        for heading, clock in clocks.items():
            ratios = [(_slowdown(machine, size, clock), size.input_bytes >> 10) for size in sizes]
            row[heading], row[f"{heading}, at KiB"] = max(ratios)
        rows.append(row)
    worst = (f"{max(row[key] for row in rows):.2f} {key.lower()}" for key in clocks)
    return Figures(rows, f"The worst ratio of times is {', and '.join(worst)}.")


def cores(workloads: Sequence[Workload], machine: Machine) -> Figures:
    import torch

    quarter = max(len(os.sched_getaffinity(0)) // 4, 1)
    tensor = torch.ones(1 << 22)

    def after_torch(call: Call, calls: int, lead_in: bool) -> float:
        """One call, made while PyTorch's threads still spin."""
        tensor.sum()
        return host_clock(call, 1, False)

    gains, kept = [], []
    for workload in workloads:
        operands = machine.operands(workload, machine.buffer(workload))
        call = _call(workload, operands, machine.threads)
        many, few = (
            Timer(call, _after_a_pause),
            Timer(_call(workload, operands, quarter), _after_a_pause),
        )
        crowded = Timer(call, after_torch)
        interleave((many, few), 7, machine.budget_seconds)
        interleave((crowded,), 7, machine.budget_seconds)
        gains.append(few.median / many.median)
        kept.append(many.median / crowded.median)
    return Figures(
        [],
        f"All threads are {statistics.geometric_mean(gains):.2f} times as fast as {quarter} in "
        f"geometric mean, and at least {min(gains):.2f}. Right after a PyTorch call, they keep "
        f"{statistics.geometric_mean(kept):.0%} of their speed, and at least {min(kept):.0%}.",
    )


def _status_bytes(key: str) -> int:
    return int(re.findall(rf"{key}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) << 10


def _peak_bytes(call: Call) -> int:
    """How far the call raises the resident memory."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _status_bytes("VmHWM")
    call()
    return _status_bytes("VmHWM") - before


def _bytes_of_buffer(workload: Workload) -> int:
    return workload.buffer_elements * numpy_dtype(workload.dtype).itemsize


def growth(workloads: Sequence[Workload], machine: Machine) -> Figures:
    """All workloads take turns in one buffer, filled with repeats of a block of their data."""
    largest = _FACTORS[-1]
    arena = np.empty(max(_bytes_of_buffer(w.grown(largest)) for w in workloads), np.uint8)
    rows: list[Row] = []
    for workload in workloads:
        buffer = arena[: _bytes_of_buffer(workload.grown(largest))]
        buffer = buffer.view(numpy_dtype(workload.dtype))
        small = workload.shrunk(64)
        block = machine.operands(small, machine.buffer(small))[0].reshape(-1)
        for start in range(0, len(buffer), len(block)):
            buffer[start : start + len(block)] = block[: len(buffer) - start]

        sizes = {factor: workload.grown(factor) for factor in _FACTORS}
        calls = {f: _call(w, w.operands_in(buffer), machine.threads) for f, w in sizes.items()}
        peaks = {factor: _peak_bytes(call) for factor, call in calls.items()}
        timers = {factor: Timer(call, host_clock) for factor, call in calls.items()}
        interleave(timers.values(), 3, machine.budget_seconds)
        rows.append(
            {"Workload": workload.name, "1x (ms)": timers[1].median * 1e3}
            | {f"Time at {f}x": timers[f].median / timers[1].median for f in _FACTORS[1:]}
            | {f"MiB at {factor}x": round(peak / _MIB, 1) for factor, peak in peaks.items()}
            | {"Result's MiB": round(sizes[largest].output_bytes / _MIB, 1)}
        )
    slowest = max(rows, key=lambda row: row[f"Time at {largest}x"])
    extra = max(row[f"MiB at {largest}x"] - row["Result's MiB"] for row in rows)
    return Figures(
        rows,
        f"{largest} times the size takes at most {slowest[f'Time at {largest}x']:.1f} times as "
        f"long ({slowest['Workload']}), and {max(extra, 0):.1f} MiB beyond the result.",
    )
