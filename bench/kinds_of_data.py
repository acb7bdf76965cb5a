"""Speed on data that is constant, has NaNs or leaves the range, beside that on random data."""

import functools
from collections.abc import Callable
from typing import Any

import axfold as af
from bench.machine import Machine
from bench.results import Figures, Row
from bench.timing import interleave
from bench.workloads import Array

_ELEMENTS = {"cpu": 1 << 26, "cuda": 1 << 28}
_ROW = 1024


def _with_nans(x: Array) -> Array:
    x = x * 1
    x.reshape(-1)[::101] = float("nan")
    return x


_KINDS: dict[str, Callable[[Array], Array]] = {
    "Zeros": lambda x: x * 0,
    "Constant": lambda x: x * 0 + 3.14,
    "1% NaN": _with_nans,
    "Out of range": lambda x: abs(x) * 1e37 + 1e37,
}


def kinds_of_data(shrink: int, machine: Machine) -> Figures:
    random = machine.random("float32", max(_ELEMENTS[machine.device] // shrink // _ROW, 1) * _ROW)
    random = random.reshape(-1, _ROW)
    inputs = {"random": random} | {kind: make(random) for kind, make in _KINDS.items()}
    weights = abs(random[:1]) + 1
    statistics: dict[str, Callable[..., Any]] = {
        "mean": af.mean,
        "var": af.var,
        "vector_norm": af.vector_norm,
        "weighted mean": functools.partial(af.mean, weights=weights),
    }
    rows: list[Row] = []
    for name, statistic in statistics.items():
        for layout, axis in {"all": None, "rows": 1, "columns": 0}.items():
            call = functools.partial(statistic, axis=axis, threads=machine.threads)
            call(random)  # a GPU compiles its kernel now
            timers = {
                kind: machine.timer("axfold", functools.partial(call, x))
                for kind, x in inputs.items()
            }
            interleave(timers.values(), 9, machine.budget_seconds)
            seconds = timers.pop("random").median
            rows.append(
                {"Call": f"{name} of {layout}", "Random (GB/s)": random.nbytes / seconds / 1e9}
                | {kind: seconds / timer.median for kind, timer in timers.items()}
            )
    slowest = min(row[kind] for row in rows for kind in ("Zeros", "Constant"))
    return Figures(
        rows,
        f"Zeros and constant data keep {slowest:.0%} of random data's speed or more, in float32 "
        f"rows of {_ROW}.",
    )
