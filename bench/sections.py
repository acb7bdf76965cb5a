"""What each section of the benchmark measures."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

from bench import (
    arithmetic,
    dask_arrays,
    groups,
    kinds_of_data,
    models,
    mpi,
    operators,
    products,
    programs,
    rows,
    scaling,
    scans,
    segments,
    small_calls,
    streaming,
    sweep,
    workloads,
)
from bench.machine import Machine
from bench.measure import Method
from bench.results import Figures
from bench.workloads import Workload

SECTIONS = {
    "cpu": (
        "workloads",
        "everyday",
        "rows",
        "operators",
        "scans",
        "groups",
        "products",
        "models",
        "dask",
        "l2",
        "calls",
        "custom",
        "threads",
        "cores",
        "arithmetic",
        "streaming",
        "mpi",
        "sweep",
        "random",
        "growth",
        "segments",
        "data",
    ),
    "cuda": (
        "workloads",
        "everyday",
        "rows",
        "operators",
        "scans",
        "groups",
        "products",
        "models",
        "smaller",
        "calls",
        "custom",
        "segments",
        "streaming",
        "sweep",
        "random",
        "data",
    ),
}
HELP = """\
sections:
  workloads  the workloads beside the ceiling and the peers (the default)
  everyday   the same for calls with integers, views, masks, weights and expressions
  rows       softmax, the norms and compute, against a copy and PyTorch
  operators  forward and backward passes against PyTorch, and calls under jax.jit
  scans      cumulative sums and rolling statistics, against a copy and their peers
  groups     reductions by unsorted labels, against pandas, flox and numbagg, or against sorting
  products   matrix products, against PyTorch's BLAS
  models     GPT-2 under axfold.torch.reproducible(), against eager PyTorch
  sweep      a sample from a grid of shapes, beside the ceiling
  random     calls of a random statistic, type, layout and option, beside the ceiling and the peers
  calls      small calls from C++ and Python; on a GPU also first calls, and kernels compiled
  custom     a user's own C++ reducer, against Eigen or CUB
  streaming  an accumulator against the single call
  data       zeros, constants, NaNs and data out of range, against random data
  smaller    GPU: the workloads at 1/64 and 1/4096 of their size, against the peers
  l2         CPU: the workloads at about 256 KiB on one thread, against NumPy
  dask       CPU: statistics of Dask arrays, against Dask's own
  threads    CPU: all threads against one, over sizes and patterns
  cores      CPU: the everyday calls on all threads against a quarter, and after a PyTorch call
  arithmetic x86-64: the everyday calls that compute most, against their count of instructions
  mpi        CPU: two ranks of one thread against two threads
  growth     CPU: time and peak memory at 1, 3 and 10 times the size
  segments   segments and runs of keys, against numpy.add.reduceat or CUB
  all        every section of the device
"""
SWEEP_POINTS = 300
RANDOM_CALLS = 100

_SWEEP_BYTES = {"cpu": 64 << 20, "cuda": 256 << 20}
_L2_DIVISOR = 1024
_Named = TypeVar("_Named", Workload, rows.Case)


@dataclass(frozen=True)
class Series:
    """Workloads that are measured in the same way."""

    name: str
    workloads: Sequence[Workload]
    method: Method
    threads: int | None


@dataclass(frozen=True)
class Probe:
    title: str
    measure: Callable[[Machine], Figures]
    threads: int | None


Step: TypeAlias = Series | Probe


@dataclass(frozen=True)
class Request:
    """The command line's choices."""

    device: str
    peers: tuple[str, ...]
    name_parts: Sequence[str]
    shrink: int
    threads: int | None
    repeats: int | None
    sample: int | None
    seed: int
    checks: bool

    def steps(self, sections: Sequence[str]) -> list[Step]:
        steps = [step for section in sections for step in self._steps_of(section)]
        known: list[Workload | rows.Case] = [
            *workloads.load(),
            *(workloads.load("everyday") if {"cores", "arithmetic"} & set(sections) else ()),
            *(rows.cases(1) if "rows" in sections else ()),
            *(operators.cases(1) if "operators" in sections else ()),
            *(w for s in steps if isinstance(s, Series) for w in s.workloads),
        ]
        for part in self.name_parts:
            if not any(part in workload.name for workload in known):
                raise ValueError(
                    f"{part!r} is no section on {self.device}, nor part of a workload's name; "
                    "--help and --list print them"
                )
        return steps

    def _named(self, candidates: list[_Named]) -> list[_Named]:
        return [w for w in candidates if any(part in w.name for part in self.name_parts or [""])]

    def _sweep_points(self) -> list[Workload]:
        return sweep.points(_SWEEP_BYTES[self.device] // self.shrink)

    def _workloads(self, divisor: int = 1, source: str = "workloads") -> list[Workload]:
        named = self._named(workloads.load(source))
        sized = (w.quartered() if self.device == "cpu" else w for w in named)
        return [w.shrunk(self.shrink * divisor) for w in sized]

    def _series(self, name: str, chosen: list[Workload], method: Method) -> Series:
        method = replace(method, repeats=self.repeats or method.repeats, checks=self.checks)
        return Series(name, chosen, method, 1 if name == "l2" else self.threads)

    def _probes(self, probes: dict[str, Callable[[Machine], Figures]]) -> list[Step]:
        return [Probe(title, measure, self.threads) for title, measure in probes.items()]

    def _steps_of(self, section: str) -> list[Step]:
        match section, self.device:
            case "workloads" | "everyday", "cpu":
                return [self._series(section, self._workloads(1, section), Method(self.peers, 9))]
            case "workloads" | "everyday", _:
                # A sample pays once for starting and waiting, which JAX is slow at.
                method = Method(self.peers, 5, 25e-3 if "jax" in self.peers else 8e-3)
                return [self._series(section, self._workloads(1, section), method)]
            case "rows", _:
                elements = rows.ELEMENTS[self.device] // self.shrink
                chosen_rows = self._named(rows.cases(elements))
                probe = functools.partial(
                    rows.row_operations, chosen_rows, "torch.compile" in self.peers
                )
                return self._probes(
                    {
                        "Row operations": probe,
                        "Computed expressions": functools.partial(rows.maps, elements),
                    }
                )
            case "operators", _:
                elements = rows.ELEMENTS[self.device] // self.shrink
                passes = functools.partial(
                    operators.gradients,
                    self._named(operators.cases(elements)),
                    "torch.compile" in self.peers,
                )
                jit = functools.partial(operators.under_jit, elements)
                return self._probes({"Forward and backward": passes, "Under jax.jit": jit})
            case "scans", _:
                size = scans.BYTES[self.device] // self.shrink
                return self._probes(
                    {
                        "Cumulative sums": functools.partial(scans.cumulative_sums, size),
                        "Rolling statistics": functools.partial(scans.rolling_statistics, size),
                        **(
                            {"A scan against CUB": programs.scan_against_cub}
                            if "cub" in self.peers
                            else {}
                        ),
                    }
                )
            case "groups", _:
                against = (
                    groups.against_cpu_peers if self.device == "cpu" else groups.against_sorting
                )
                return self._probes({"Groups": functools.partial(against, self.shrink)})
            case "products", _:
                probe = functools.partial(products.against_blas, self.shrink)
                return self._probes({"Matrix products": probe})
            case "models", _:
                probe = functools.partial(models.against_eager, self.shrink)
                return self._probes({"A language model": probe})
            case "dask", _:
                probe = functools.partial(dask_arrays.against_dask, self.shrink)
                return self._probes({"Dask arrays": probe})
            case "random", _:
                size = _SWEEP_BYTES[self.device] // self.shrink
                calls = sweep.random_calls(size, self.sample or RANDOM_CALLS, self.seed)
                return [self._series(section, self._named(calls), Method(self.peers, 3, 3e-3))]
            case "smaller", _:
                method = Method(self.peers, 5, 5e-3, has_ceiling=False)
                return [self._series(f"1/{n}", self._workloads(n), method) for n in (64, 4096)]
            case "l2", _:
                return [self._series(section, self._workloads(_L2_DIVISOR), Method(("numpy",), 9))]
            case "sweep", _:
                points = self._named(self._sweep_points())
                chosen = sweep.sample(points, self.sample or SWEEP_POINTS, self.seed)
                return [self._series(section, chosen, Method((), 3, 3e-3))]
            case "calls", "cpu":
                return self._probes(
                    {
                        "A sum from a C++ plan": small_calls.cpu_plan,
                        "C++ calls without a plan": small_calls.cpu_without_plan,
                        "A call from Python": small_calls.python_call,
                        "Expressions and stats from Python": small_calls.python_forms,
                    }
                )
            case "calls", _:
                return self._probes(
                    {
                        "A sum from a C++ plan": small_calls.gpu_plan,
                        "A call from Python": small_calls.python_call,
                        "Expressions and stats from Python": small_calls.python_forms,
                        "A first call": small_calls.first_call,
                        "Kernels for row lengths 1 to 5000": small_calls.kernel_count,
                    }
                )
            case "custom", "cpu":
                return self._probes({"A user's reducer": programs.custom_reducer})
            case "custom", _:
                return self._probes({"A user's functor": programs.custom_functor})
            case "segments", "cpu":
                probe = functools.partial(
                    segments.against_reduceat, segments.ELEMENTS // self.shrink
                )
                return self._probes({"Segments against reduceat": probe})
            case "streaming", _:
                probe = functools.partial(streaming.streaming, self.shrink)
                return self._probes({"Chunks against a single call": probe})
            case "data", _:
                probe = functools.partial(kinds_of_data.kinds_of_data, self.shrink)
                return self._probes({"Kinds of data": probe})
            case "mpi", _:
                probe = functools.partial(mpi.ranks_against_threads, self.shrink)
                return self._probes({"Ranks against threads": probe})
            case "segments", _:
                return self._probes(
                    {
                        "Segments against CUB": segments.against_cub,
                        "CUB's interface, by size": programs.interface_against_cub,
                    }
                )
            case "cores", _:
                probe = functools.partial(scaling.cores, self._workloads(1, "everyday"))
                return self._probes({"Many cores": probe})
            case "arithmetic", _:
                chosen = [w for w in self._workloads(1, "everyday") if w.name in arithmetic.CALLS]
                probe = functools.partial(arithmetic.against_instructions, chosen)
                return self._probes({"Where arithmetic is the limit": probe})
            case "threads", _:
                chosen = [
                    w for w in self._workloads() if self.name_parts or w.name in scaling.PATTERNS
                ]
                probe = functools.partial(scaling.threads, chosen)
                return self._probes({"All threads against one": probe})
            case _:
                probe = functools.partial(scaling.growth, self._workloads())
                return self._probes({"Growth with size": probe})
