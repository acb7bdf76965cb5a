"""Measures in a child process, so that a crash or a GPU fault costs one workload and no more."""

import functools
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from operator import methodcaller
from typing import TypeVar

from bench.machine import Machine, Settings
from bench.measure import Result, measure
from bench.workloads import Workload

T = TypeVar("T")

# A new child takes seconds to start, and so many faults have a common cause.
_MOST_RESTARTS = 4


@functools.cache
def _machine(settings: Settings) -> Machine:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the card
    if settings.device == "cpu":
        from bench.cpu import Cpu

        return Cpu(settings)
    from bench.gpu import Gpu

    return Gpu(settings)


def _on_machine(settings: Settings, job: Callable[[Machine], T]) -> T:
    return job(_machine(settings))


class Worker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._restarts = 0
        self._child = self._start()

    def close(self) -> None:
        self._child.shutdown(cancel_futures=True)

    def hardware(self) -> str:
        return str(self._run(methodcaller("hardware")))

    def measure_all(self, workloads: Sequence[Workload]) -> Iterator[Result]:
        try:
            self._run(methodcaller("prepare", workloads))
        except Exception as error:
            print(f"Going on without a warm-up, which failed: {error}", file=sys.stderr)
            self._recover()
        for workload in workloads:
            try:
                yield self._run(functools.partial(measure, workload=workload))
            except Exception as error:
                result = Result(workload)
                result.axfold.record_failure(error)
                yield result
                self._recover()

    @staticmethod
    def _start() -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def _run(self, job: Callable[[Machine], T]) -> T:
        if self._restarts > _MOST_RESTARTS:
            raise BrokenExecutor(f"not run, after {self._restarts} faults")
        return self._child.submit(_on_machine, self._settings, job).result()

    def _recover(self) -> None:
        if self._restarts > _MOST_RESTARTS:
            return
        try:
            self._run(methodcaller("check_usable"))
        except Exception:
            self.close()
            self._restarts += 1
            self._child = self._start()
