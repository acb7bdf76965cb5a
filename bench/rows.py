"""Softmax, the norms and `compute`, on PyTorch's tensors, against its own and against a copy."""

import functools
import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import axfold as af
from bench.machine import Machine
from bench.results import Figures, Row
from bench.timing import Call, interleave
from bench.workloads import Array

ELEMENTS = {"cpu": 1 << 25, "cuda": 1 << 27}
_OPERATIONS = ("softmax", "log_softmax", "layer_norm", "rms_norm")
_LENGTHS = (32, 768, 1000, 4096, 50257, 151936)
TYPES = ("float32", "bfloat16")
_FEW_ROWS = 8


@dataclass(frozen=True)
class Case:
    operation: str
    dtype: str
    shape: tuple[int, int]
    axis: int

    @property
    def name(self) -> str:
        rows = "axis 0" if self.axis == 0 else self.shape[1]
        return f"{self.operation} {self.dtype} {rows}"

    def operands(self, flat: Array) -> list[Array]:
        """The input, then any weight and bias."""
        others = {"layer_norm": 2, "rms_norm": 1}.get(self.operation, 0)
        length = self.shape[self.axis]
        x = flat[: math.prod(self.shape)].view(self.shape)
        return [x, *(flat[i * length :][:length].clone() for i in range(others))]

    def ours(self, operands: list[Array], **options: Any) -> Call:
        x, *others = operands
        return functools.partial(getattr(af, self.operation), x, self.axis, *others, **options)

    def theirs(self) -> Callable[..., Array]:
        import torch

        function, axis = getattr(torch.nn.functional, self.operation), self.axis
        if "softmax" in self.operation:
            return lambda x: function(x, axis)
        eps, row = 1e-5 if self.operation == "layer_norm" else 1e-6, (self.shape[axis],)
        if axis == 0:
            return lambda x, *others: function(x.T, row, *others, eps=eps).T
        return lambda x, *others: function(x, row, *others, eps=eps)

    def for_inductor(self, device: str) -> tuple[Callable[..., Array], list[Array]]:
        import torch

        flat = torch.empty(math.prod(self.shape), dtype=getattr(torch, self.dtype), device=device)
        return self.theirs(), self.operands(flat)


def cases(elements: int) -> list[Case]:
    side = math.isqrt(elements) // 64 * 64
    layouts = [((max(elements // n, _FEW_ROWS), n), 1) for n in _LENGTHS] + [((side, side), 0)]
    return [
        Case(name, dtype, *layout)
        for name, dtype, layout in itertools.product(_OPERATIONS, TYPES, layouts)
    ]


def median_seconds(
    machine: Machine, calls: dict[str, Call], sample_seconds: float = 3e-3
) -> dict[str, float]:
    for call in calls.values():
        call()  # which may compile
    timers = {name: machine.timer(name, call) for name, call in calls.items()}
    interleave(timers.values(), 5, machine.budget_seconds, sample_seconds)
    return {name: timer.median for name, timer in timers.items()}


def random_tensor(machine: Machine, dtype: str, count: int) -> Array:
    import torch

    return torch.as_tensor(machine.random("float32", count)).to(getattr(torch, dtype))


def _measure(
    case: Case, flat: Array, compiled: Callable[..., Array] | None, machine: Machine
) -> Row:
    import torch

    operands = case.operands(flat)
    x, others = operands[0], operands[1:]
    few = [x.narrow(1 - case.axis, 0, _FEW_ROWS), *others]
    exact = case.theirs()(*(each.double() for each in few))
    found = case.ours(operands)().narrow(1 - case.axis, 0, _FEW_ROWS)
    torch.testing.assert_close(found, exact.to(x.dtype))

    out = torch.empty_like(x)
    calls: dict[str, Call] = {
        "copy": functools.partial(out.copy_, x),
        "into": case.ours(operands, out=out),
        "axfold": case.ours(operands),
        "torch": functools.partial(case.theirs(), *operands),
    }
    if compiled:
        calls["compiled"] = functools.partial(compiled, *operands)
    large = median_seconds(machine, calls)
    row: Row = {
        "Rows": case.name,
        "Copy (GB/s)": 2 * x.nbytes / large["copy"] / 1e9,
        "Share": large["copy"] / large["into"],
        "Over PyTorch": large["torch"] / large["axfold"],
    }
    if compiled:
        row["Over torch.compile"] = large["compiled"] / large["axfold"]
    row |= {"8 rows (us)": "", "8 rows over PyTorch": ""}
    if case.axis == 1:
        small = median_seconds(
            machine, {"axfold": case.ours(few), "torch": functools.partial(case.theirs(), *few)}
        )
        row |= {
            "8 rows (us)": small["axfold"] * 1e6,
            "8 rows over PyTorch": small["torch"] / small["axfold"],
        }
    return row


def spread(ratios: Sequence[float], form: str = ".2f") -> str:
    return f"{statistics.geometric_mean(ratios):{form}} (at least {min(ratios):{form}})"


def row_operations(chosen: Sequence[Case], compiles: bool, machine: Machine) -> Figures:
    compiled = {}
    if compiles:
        from bench import inductor

        list(
            inductor.compile_in_background(
                {case.name: case.for_inductor for case in chosen}, machine.device
            )
        )
        compiled = {case: inductor.compile_formula(case.theirs()) for case in chosen}
    count = max(math.prod(case.shape) for case in chosen)
    data = {dtype: random_tensor(machine, dtype, count) for dtype in TYPES}
    rows = [_measure(case, data[case.dtype], compiled.get(case), machine) for case in chosen]
    leads = [min(row["Over PyTorch"], row.get("Over torch.compile", math.inf)) for row in rows]
    summary = (
        f"In geometric mean, on {count / 1e6:.0f} million elements, axfold has "
        f"{spread([row['Share'] for row in rows], '.0%')} of a copy's speed, and is "
        f"{spread(leads)} times as fast as "
        f"{'the better of PyTorch and torch.compile' if compiles else 'PyTorch'}."
    )
    if few := [row["8 rows over PyTorch"] for row in rows if row["8 rows over PyTorch"]]:
        summary += f" With 8 rows it is {spread(few)} times as fast as PyTorch."
    return Figures(rows, summary)


def maps(elements: int, machine: Machine) -> Figures:
    import torch

    side = math.isqrt(elements) // 64 * 64
    rows: list[Row] = []
    for dtype in TYPES:
        a, b, c = random_tensor(machine, dtype, 3 * side * side).view(3, side, side)
        out = torch.empty_like(a)
        # With the number of whole arrays that each reads.
        expressions = {
            "a * b + c": (af.lazy(a) * b + c, 3),
            "a * row + column": (af.lazy(a) * b[0] + c[0][:, None], 1),
            "a + b.T": (af.lazy(a) + b.T, 2),
            "tanh(a)": (af.tanh(a), 1),
        }
        for name, (expression, arrays) in expressions.items():
            seconds = median_seconds(
                machine,
                {
                    "copy": functools.partial(out.copy_, a),
                    "axfold": functools.partial(expression.compute, out),
                },
            )
            ours, copy = (arrays + 1) * a.nbytes / seconds["axfold"], 2 * a.nbytes / seconds["copy"]
            rows.append(
                {"Expression": f"{name} {dtype}", "Copy (GB/s)": copy / 1e9, "Share": ours / copy}
            )
    return Figures(rows, f"`a * b + c` in float32 has {rows[0]['Share']:.0%} of a copy's speed.")
