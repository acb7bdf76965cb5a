"""Checks and times one workload."""

import functools
import warnings
from dataclasses import dataclass, field
from typing import Literal

from bench import accuracy, formulas
from bench.machine import Ceiling, Machine
from bench.timing import Call, Timer, interleave
from bench.workloads import Array, Workload


@dataclass
class Entry:
    """One library's outcome."""

    status: Literal["ok", "wrong", "failed", "unsupported"] = "ok"
    note: str = ""
    error: float | None = None
    gb_per_s: float | None = None
    seconds: float | None = None
    spread: float | None = None
    samples: int = 0

    def record_time(self, timer: Timer, moved_bytes: int) -> None:
        if timer.failure:
            self.record_failure(timer.failure)
        else:
            self.seconds, self.spread, self.samples = timer.median, timer.spread, len(timer.samples)
            self.gb_per_s = moved_bytes / timer.median / 1e9

    def record_failure(self, error: BaseException) -> None:
        if isinstance(error, formulas.UnsupportedError):
            self.status, self.note = "unsupported", str(error)
        else:
            self.status, self.note = "failed", f"{type(error).__name__}: {error}"


@dataclass
class Result:
    workload: Workload
    ceiling: Entry = field(default_factory=Entry)
    axfold: Entry = field(default_factory=Entry)
    peers: dict[str, Entry] = field(default_factory=dict)
    explain: str = ""

    @property
    def failed(self) -> bool:
        return self.axfold.status in ("wrong", "failed")

    @property
    def best_peer(self) -> Entry | None:
        """The fastest of those with the right result."""
        right = (entry for entry in self.peers.values() if entry.status == "ok")
        return max(right, key=lambda entry: entry.gb_per_s or 0, default=None)


def ratio(entry: Entry | None, base: Entry | None) -> float | None:
    if entry and base and entry.gb_per_s and base.gb_per_s:
        return entry.gb_per_s / base.gb_per_s
    return None


def _as_tuple(results: Array) -> tuple[Array, ...]:
    return results if isinstance(results, tuple) else (results,)


def _best_ceiling(machine: Machine, workload: Workload) -> Ceiling:
    read, written = workload.input_bytes, workload.output_bytes
    mixed = 10 * written > read + written
    candidates = machine.ceilings(machine.buffer(workload), read, written if mixed else 0)
    interleave((candidate.timer for candidate in candidates), 2, machine.budget_seconds)
    for candidate in candidates:
        if candidate.timer.failure:
            raise candidate.timer.failure
    best = max(candidates, key=lambda c: c.moved_bytes / min(c.timer.samples))
    best.timer.samples.clear()  # they were picked for being lucky
    return best


def measure(machine: Machine, workload: Workload) -> Result:
    settings = machine.settings
    result = Result(workload, peers={name: Entry() for name in settings.peers})
    entries = {"axfold": result.axfold, **result.peers}
    operands = machine.operands(workload)
    # Kept alive, or its memory could come back as an output that is right without being written.
    reference = _as_tuple(machine.reference(workload, operands))
    expected = [machine.widened(x) for x in reference]

    def checked_call(library: str, entry: Entry) -> Call:
        if library == "axfold":
            views = [workload.viewed(x) for x in operands]
            call: Call = functools.partial(formulas.for_axfold(workload, settings.threads), *views)
            result.explain = formulas.explain(workload, views, settings.threads)
        else:
            call = machine.peer(library, workload, operands)
        outputs = _as_tuple(call())
        pairs = zip(map(machine.widened, outputs), expected, strict=True)
        entry.error = max(accuracy.error(workload, *pair) for pair in pairs)
        if entry.error > accuracy.tolerance(workload, library):
            entry.status, entry.note = "wrong", f"off by {entry.error:.2g} from float64"
        elif library == "axfold" and machine.has_cpu_bits(workload, operands, outputs) is False:
            entry.status, entry.note = "wrong", "differs from the CPU's bits"
        return call

    timers: dict[str, Timer] = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a peer that overflows is marked wrong
        for library, entry in entries.items():
            try:
                timers[library] = machine.timer(library, checked_call(library, entry))
            except Exception as error:
                entry.record_failure(error)
                machine.check_usable()
        ceiling = _best_ceiling(machine, workload)
        interleave([ceiling.timer, *timers.values()], settings.repeats, machine.budget_seconds)
    machine.check_usable()

    result.ceiling.note = ceiling.label
    result.ceiling.record_time(ceiling.timer, ceiling.moved_bytes)
    for library, timer in timers.items():
        entries[library].record_time(timer, workload.input_bytes + workload.output_bytes)
    return result
