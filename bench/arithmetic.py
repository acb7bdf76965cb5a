"""How near the CPU's calls come to the time that their vector instructions must take."""

import ctypes
import functools
from collections.abc import Sequence

from bench import formulas
from bench.machine import Machine, load_native
from bench.results import Figures, Row
from bench.timing import Call, host_clock
from bench.workloads import Workload

# The everyday calls that memory does not hold back.
CALLS = ("stack_std", "entropy", "spectrum_weighted_var", "gappy_row_var", "token_logsumexp")
_COUNTED_BYTES = 1 << 18
_ROUNDS = 9


def _call(machine: Machine, workload: Workload) -> Call:
    operands = machine.operands(workload, machine.buffer(workload))
    return functools.partial(formulas.for_axfold(workload, 1), *map(workload.viewed, operands))


def against_instructions(workloads: Sequence[Workload], machine: Machine) -> Figures:
    native = load_native("instructions")
    native.count_vector_instructions.restype = ctypes.c_int64
    native.seconds_per_vector_instruction.restype = ctypes.c_double
    rows: list[Row] = []
    for workload in workloads:
        # Stepping is slow, so it takes a few of the same sequences.
        small = workload.with_fewer_outputs(_COUNTED_BYTES)
        (counted := _call(machine, small))()
        stepped = ctypes.CFUNCTYPE(None)(counted)
        per_byte = native.count_vector_instructions(stepped) / small.input_bytes

        call = _call(machine, workload)
        times = [
            (host_clock(call, 1, False), native.seconds_per_vector_instruction())
            for _ in range(_ROUNDS)
        ]
        # A shared core's speed drifts, so both times are from one round.
        seconds, each = sorted(times, key=lambda pair: pair[0] / pair[1])[_ROUNDS // 2]
        limit = 1e-9 / (per_byte * each)
        speed = 1e-9 * workload.input_bytes / seconds
        rows.append(
            {
                "Call": workload.name,
                "Instructions for 64 bytes": 64 * per_byte,
                "Their limit (GB/s)": limit,
                "One thread (GB/s)": speed,
                "Time ratio": limit / speed,
            }
        )
    worst = max(row["Time ratio"] for row in rows)
    return Figures(rows, f"Calls take up to {worst:.2f} times as long as their instructions must.")
