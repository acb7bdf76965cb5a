"""Two MPI ranks of one thread beside two threads. Each rank runs this module as a program."""

import functools
import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import axfold as af
from bench.machine import Machine
from bench.results import Figures, Row
from bench.streaming import STREAMS
from bench.timing import host_clock

_ROOT = Path(__file__).parents[1]
_ELEMENTS = 64 << 20
_REPEATS = 21


def loopback_environment() -> dict[str, str]:
    lines = (_ROOT / "cmake" / "loopback.env").read_text().splitlines()
    return os.environ | dict(line.split("=", 1) for line in lines if not line.startswith("#"))


def ranks_against_threads(shrink: int, machine: Machine) -> Figures:
    if not shutil.which("mpirun") or not importlib.util.find_spec("mpi4py"):
        return Figures(summary="Not measured: MPI or mpi4py is not installed.")
    command = ["mpirun", "-n", "2", sys.executable, "-m", "mpi4py", "-m", "bench.mpi", str(shrink)]
    environment = loopback_environment() | {"PYTHONPATH": os.pathsep.join([str(_ROOT), *sys.path])}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode != 0:
        return Figures(failure=done.stderr.strip())
    rows: list[Row] = json.loads(done.stdout)
    ratios = [row["Ranks over threads"] for row in rows]
    return Figures(
        rows, f"Two ranks are {min(ratios):.2f} to {max(ratios):.2f} times as fast as two threads."
    )


def _on_a_rank(shrink: int) -> None:
    from mpi4py import MPI

    from axfold import mpi

    world = MPI.COMM_WORLD

    def meet() -> None:
        """Asleep, so as to leave both cores to the rank that has threads."""
        arrival = world.Ibarrier()
        while not arrival.Test():
            time.sleep(2e-3)
        world.Barrier()

    elements = max(_ELEMENTS // shrink, 1 << 17)
    data = np.random.default_rng(0).random(elements, np.float32)
    rows: list[Row] = []
    for stream in STREAMS:
        x = stream.shaped(data, stream.rows_in(elements) - 1 | 1)
        share = np.array_split(x, 2)[world.rank]
        by_threads = functools.partial(getattr(af, stream.stat), x, stream.axis, threads=2)
        by_ranks = functools.partial(mpi.allreduce, stream.stat, share, stream.axis, threads=1)
        if by_ranks().tobytes() != by_threads().tobytes():
            sys.exit(f"{stream.name}: the bits are not the single call's")
        samples = []
        for _ in range(_REPEATS):
            threads = host_clock(by_threads, 1, False) if world.rank == 0 else 0
            meet()
            samples.append((threads, host_clock(by_ranks, 1, False)))
        threads, ranks = map(statistics.median, zip(*samples, strict=True))
        rows.append(
            {
                "Stream": stream.name,
                "Two threads (GB/s)": threads and x.nbytes / threads / 1e9,
                "Ranks over threads": threads / ranks,
            }
        )
    if world.rank == 0:
        print(json.dumps(rows))


if __name__ == "__main__":
    _on_a_rank(int(sys.argv[1]))
