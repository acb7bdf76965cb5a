"""Measures in a child process, so that a crash or a GPU fault costs one workload and no more."""

import functools
import multiprocessing
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from operator import methodcaller
from typing import TypeVar

from bench.machine import Machine
from bench.measure import Method, measure
from bench.results import Figures, Result
from bench.workloads import Workload

T = TypeVar("T")

# A new child takes seconds to start, and so many faults have a common cause.
_MAX_RESTARTS = 4


@functools.cache
def _machine(device: str, threads: int | None) -> Machine:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the card
    if device == "cpu":
        from bench.cpu import Cpu

        return Cpu(threads)
    from bench.gpu import Gpu

    return Gpu()


def _on_machine(device: str, threads: int | None, job: Callable[[Machine], T]) -> T:
    return job(_machine(device, threads))


class Worker:
    def __init__(self, device: str, threads: int | None) -> None:
        self._device, self._threads = device, threads
        self._restarts = 0
        self._child = self._start()

    def close(self) -> None:
        self._child.shutdown(cancel_futures=True)

    def hardware(self) -> str:
        return str(self._run(methodcaller("hardware")))

    def prepare(self, workloads: Sequence[Workload], peers: Sequence[str]) -> None:
        try:
            self._run(methodcaller("prepare", workloads, peers))
        except Exception as error:
            print(f"Going on without a warm-up, which failed: {error}", file=sys.stderr)
            self._recover()

    def measure(self, workload: Workload, method: Method) -> Result:
        try:
            return self._run(functools.partial(measure, workload=workload, method=method))
        except Exception as error:
            self._recover()
            result = Result(workload)
            result.axfold.record_failure(error)
            return result

    def probe(self, job: Callable[[Machine], Figures]) -> Figures:
        try:
            return self._run(job)
        except Exception as error:
            self._recover()
            return Figures(failure=f"{type(error).__name__}: {error}")

    @staticmethod
    def _start() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def _run(self, job: Callable[[Machine], T]) -> T:
        if self._restarts > _MAX_RESTARTS:
            raise BrokenExecutor(f"not run, after {self._restarts} faults")
        return self._child.submit(_on_machine, self._device, self._threads, job).result()

    def _recover(self) -> None:
        if self._restarts > _MAX_RESTARTS:
            return
        try:
            self._run(methodcaller("check_usable"))
        except Exception:
            self.close()
            self._restarts += 1
            self._child = self._start()
