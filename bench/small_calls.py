"""What a call costs apart from its data: from a plan, from Python, and the first time."""

import contextlib
import itertools
import os
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import axfold as af
from bench import programs
from bench.machine import Machine
from bench.results import Figures, Row
from bench.timing import Call, interleave

_FIRST_STATS = ("sum", "var", "argmax", "logsumexp")
# Outer, reduced and inner lengths.
_FIRST_SHAPES = {"total": (1, 2**22, 1), "rows": (4096, 1000, 1), "columns": (1, 4096, 1000)}
_COUNTED = (("sum", "float32"), ("var", "float16"))


def cpu_plan(_: Machine) -> Figures:
    rows = programs.table("calls", "plan")
    hundred = next(row for row in rows if row["Floats"] == 100)
    summary = f"100 floats take {hundred['ns']:.0f} ns, with {hundred['Allocations']} allocations."
    return Figures(rows, summary)


def cpu_without_plan(_: Machine) -> Figures:
    rows = programs.table("calls", "unplanned")
    for row in rows:
        row["Cost ratio"] = row["No plan (ns)"] / row["A plan's run (ns)"]
    return Figures(rows, f"An expression costs {rows[-1]['Cost ratio']:.2f} times a plan's run.")


def gpu_plan(_: Machine) -> Figures:
    rows = programs.table("plan_against_cub")
    for row in rows:
        row["Over CUB"] = row["CUB (us)"] / row["axfold (us)"]
    million = next(row for row in rows if row["Floats"] == 2**20)
    worst = min(rows, key=lambda row: row["Over CUB"])
    return Figures(
        rows,
        f"{million['Over CUB']:.2f} times CUB's speed at 2^20 floats; "
        f"the least is {worst['Over CUB']:.2f}, at {worst['Floats']}.",
    )


def python_call(machine: Machine) -> Figures:
    """On a GPU these kernels end sooner than the next is queued, so this is the host's time."""
    x = machine.random("float32", 100)
    table = x.reshape(10, 10)
    if machine.device == "cpu":
        peer = "x.sum()"
        theirs = (lambda: x.sum(), lambda: table.sum(axis=1))
    else:
        import torch

        peer = "torch.sum"
        theirs = (lambda: torch.sum(x), lambda: torch.sum(table, dim=1))
    cases: dict[str, tuple[Call, Call]] = {
        "100 floats": (lambda: af.sum(x), theirs[0]),
        "10 rows of 10": (lambda: af.sum(table, axis=1), theirs[1]),
    }
    rows: list[Row] = []
    for name, calls in cases.items():
        own, other = (machine.timer("axfold", call) for call in calls)
        for call in calls:
            call()
        interleave((own, other), 15, machine.budget_seconds, sample_seconds=3e-3)
        times = {"axfold (us)": own.median * 1e6, f"{peer} (us)": other.median * 1e6}
        rows.append({"Sum of": name, **times, "Cost ratio": own.median / other.median})
    return Figures(rows, f"100 floats cost {rows[0]['Cost ratio']:.2f} times what {peer} does.")


def python_forms(machine: Machine) -> Figures:
    a, b = (machine.random("float32", 100) for _ in range(2))
    calls: dict[str, Call] = {
        "sum(a)": lambda: af.sum(a),
        "sum(lazy(a) * b)": lambda: af.sum(af.lazy(a) * b),
        'stats(a, ("mean", "var"))': lambda: af.stats(a, ("mean", "var")),
    }
    timers = [machine.timer("axfold", call) for call in calls.values()]
    for call in calls.values():
        call()
    interleave(timers, 15, machine.budget_seconds, sample_seconds=3e-3)
    rows: list[Row] = [
        {
            "100 floats": name,
            "us": timer.median * 1e6,
            "Cost ratio": timer.median / timers[0].median,
        }
        for name, timer in zip(calls, timers, strict=True)
    ]
    return Figures(rows, f"An expression costs {rows[1]['Cost ratio']:.2f} times a plain sum.")


def _with_cache(folder: Path) -> dict[str, str]:
    # NVRTC would otherwise keep what it compiles in the driver's own cache.
    return os.environ | {"AXFOLD_CACHE_DIR": str(folder), "CUDA_CACHE_DISABLE": "1"}


def _first_calls(cases: Sequence[tuple[str, str]], caches: Path) -> list[float]:
    """Milliseconds. The processes make their contexts together, then call one at a time."""

    def start(stat: str, pattern: str) -> "subprocess.Popen[str]":
        return subprocess.Popen(
            [programs.find("calls"), "first", stat, *map(str, _FIRST_SHAPES[pattern])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=_with_cache(caches / f"{stat}-{pattern}"),
        )

    def next_number(process: "subprocess.Popen[str]") -> float:
        assert process.stdout
        line = process.stdout.readline()
        try:
            return float(line)
        except ValueError:
            raise RuntimeError(f"a first call failed: {line.strip() or 'no output'}") from None

    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(start(*case)) for case in cases]
        for process in processes:
            next_number(process)
        milliseconds = []
        for process in processes:
            print(file=process.stdin, flush=True)
            milliseconds.append(next_number(process))
        return milliseconds


def first_call(_: Machine) -> Figures:
    cases = list(itertools.product(_FIRST_STATS, _FIRST_SHAPES))
    with tempfile.TemporaryDirectory() as caches:
        cold = _first_calls(cases, Path(caches))
        warm = _first_calls(cases, Path(caches))
    rows = [
        {"Call": " of ".join(case), "Empty cache (ms)": compiled, "Disk cache (ms)": loaded}
        for case, compiled, loaded in zip(cases, cold, warm, strict=True)
    ]
    return Figures(
        rows, f"At most {max(cold):.0f} ms with an empty cache, and {max(warm):.1f} ms from disk."
    )


def kernel_count(_: Machine) -> Figures:
    """Counts real compilations: two kernels may look alike in `explain`."""

    def count(case: tuple[str, str]) -> Row:
        with tempfile.TemporaryDirectory() as cache:
            environment = _with_cache(Path(cache)) | {"AXFOLD_DEBUG": "1"}
            log = programs.run("calls", "lengths", *case, environment=environment)
        if not (kernels := log.count("compiling ")):
            raise RuntimeError(f"the log shows no compilation: {log[:200]}")
        return {"Reduction": " of ".join(case), "Kernels": kernels}

    with ThreadPoolExecutor() as pool:
        rows = list(pool.map(count, _COUNTED))
    return Figures(rows, f"At most {max(row['Kernels'] for row in rows)} kernels.")
