"""torch.compile as a peer. It takes seconds for each workload, so many processes share the work."""

import functools
import multiprocessing
import os
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from typing import Any, TypeAlias

import torch

from bench import formulas
from bench.workloads import DESCRIBE, Array, Workload

# Or each process would start a pool of its own, which would still be starting up during timings.
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")


# Gives a formula and operands for it on a device, whose values do not matter.
Preparation: TypeAlias = Callable[[str], tuple[formulas.Formula, list[Array]]]


def compile_formula(shared: Any, backend: Any = "inductor") -> formulas.Formula:
    # Dynamo keeps its variants with the code object, and gives up on one that has a few.
    own = types.FunctionType(
        shared.__code__.replace(), shared.__globals__, closure=shared.__closure__
    )
    formula: formulas.Formula = torch.compile(own, backend=backend, dynamic=False, fullgraph=True)
    return formula


@functools.cache
def compiled(workload: Workload) -> formulas.Formula:
    return compile_formula(formulas.for_torch(workload))


def preparation(workload: Workload, device: str) -> tuple[formulas.Formula, list[Array]]:
    dtype = getattr(torch, workload.dtype)
    buffer = torch.empty(workload.buffer_elements, dtype=dtype, device=device)
    operands = workload.operands_in(buffer)
    if workload.option == "where":
        operands[1] = torch.empty_like(operands[1], dtype=torch.bool)
    return formulas.for_torch(workload), list(map(workload.viewed, operands))


def _fill_disk_cache(prepare: Preparation, device: str) -> None:
    """Runs no kernel: Inductor would tune it on a busy card, and remember the poor choice."""

    def compile_only(graph: Any, inputs: Any) -> formulas.Formula:
        from torch._inductor import compile

        compile(graph, inputs)
        return lambda *_: [None] * len(DESCRIBE)

    torch.cuda.empty_cache()
    formula, operands = prepare(device)
    compile_formula(formula, compile_only)(*operands)


def compile_in_background(named: Mapping[str, Preparation], device: str) -> Iterator[str]:
    """Starts at once. The iterator gives each name when its kernels are in the disk cache."""
    processes = max(1, min(14, len(os.sched_getaffinity(0)) - 2))
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))
    jobs = {pool.submit(_fill_disk_cache, prepare, device): name for name, prepare in named.items()}

    def finished() -> Iterator[str]:
        with pool:
            for job in as_completed(jobs):
                if error := job.exception():
                    reason = " ".join(str(error).split())[:200]
                    print(f"{jobs[job]} was not compiled ahead: {reason}", file=sys.stderr)
                else:
                    yield jobs[job]

    return finished()
