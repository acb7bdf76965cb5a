"""torch.compile as a peer. It takes seconds for each workload, so many processes share the work."""

import functools
import multiprocessing
import os
import sys
import types
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from typing import Any

import torch

from bench import formulas
from bench.workloads import DESCRIBE, Workload

# Or each process would start a pool of its own, which would still be starting up during timings.
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")


def _compile(workload: Workload, backend: Any) -> formulas.Formula:
    # Dynamo keeps its variants with the code object, and gives up on one that has a few.
    shared: Any = formulas.for_torch(workload)
    own = types.FunctionType(
        shared.__code__.replace(), shared.__globals__, closure=shared.__closure__
    )
    formula: formulas.Formula = torch.compile(own, backend=backend, dynamic=False, fullgraph=True)
    return formula


@functools.cache
def compiled(workload: Workload) -> formulas.Formula:
    return _compile(workload, "inductor")


def _fill_disk_cache(workload: Workload, device: str) -> None:
    """Runs no kernel: Inductor would tune it on a busy card, and remember the poor choice."""

    def compile_only(graph: Any, inputs: Any) -> formulas.Formula:
        from torch._inductor import compile

        compile(graph, inputs)
        return lambda *_: [None] * len(DESCRIBE)

    torch.cuda.empty_cache()
    dtype = getattr(torch, workload.dtype)
    buffer = torch.empty(workload.buffer_elements, dtype=dtype, device=device)
    operands = workload.operands_in(buffer)
    if workload.option == "where":
        operands[1] = torch.empty_like(operands[1], dtype=torch.bool)
    _compile(workload, compile_only)(*map(workload.viewed, operands))


def compile_in_background(workloads: Sequence[Workload], device: str) -> Iterator[Workload]:
    """Starts at once. The iterator gives each workload when its kernels are in the disk cache."""
    processes = max(1, min(14, len(os.sched_getaffinity(0)) - 2))
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))
    jobs = {pool.submit(_fill_disk_cache, workload, device): workload for workload in workloads}

    def finished() -> Iterator[Workload]:
        with pool:
            for job in as_completed(jobs):
                if error := job.exception():
                    reason = " ".join(str(error).split())[:200]
                    print(f"{jobs[job].name} was not compiled ahead: {reason}", file=sys.stderr)
                else:
                    yield jobs[job]

    return finished()
