"""axfold inside its frameworks: forward and backward in PyTorch, and a call under jax.jit."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import axfold as af
from bench.machine import Machine
from bench.results import Figures, Row
from bench.rows import TYPES, Case, median_seconds, random_tensor, spread
from bench.timing import Call
from bench.workloads import Array

_OPERATIONS = ("rms_norm", "layer_norm", "softmax", "var")
_LENGTHS = (1024, 4096)


@dataclass(frozen=True)
class _Variance(Case):
    def theirs(self) -> Callable[..., Array]:
        return lambda x: x.var(1, correction=0)


def cases(elements: int) -> list[Case]:
    return [
        (_Variance if name == "var" else Case)(name, dtype, (max(elements // n, 1), n), 1)
        for name in _OPERATIONS
        for dtype in TYPES
        for n in _LENGTHS
    ]


def _both_passes(case: Case, flat: Array, compiles: bool, machine: Machine) -> Row:
    import torch

    operands = [each.detach().requires_grad_() for each in case.operands(flat)]
    forwards: dict[str, Callable[[], Array]] = {
        "axfold": case.ours(operands),
        "torch": functools.partial(case.theirs(), *operands),
    }
    if compiles:
        from bench import inductor

        forwards["compiled"] = functools.partial(inductor.compile_formula(case.theirs()), *operands)
    cotangent = torch.randn_like(forwards["axfold"]())

    def passes(forward: Callable[[], Array]) -> Any:
        return torch.autograd.grad(forward(), operands, cotangent)

    found, expected = (passes(forwards[name])[0].float() for name in ("axfold", "torch"))
    if not (found - expected).norm() < expected.norm() / 50:
        raise ValueError(f"the gradient of {case.name} is not PyTorch's")
    del found, expected
    # Long samples, since the device idles while autograd's thread wakes for the first call.
    calls: dict[str, Call] = {k: functools.partial(passes, f) for k, f in forwards.items()}
    seconds = median_seconds(machine, calls, 20e-3)
    row: Row = {"Rows": case.name, "axfold (ms)": seconds["axfold"] * 1e3}
    row["Over PyTorch"] = seconds["torch"] / seconds["axfold"]
    if compiles:
        row["Over torch.compile"] = seconds["compiled"] / seconds["axfold"]
    return row


def gradients(chosen: list[Case], compiles: bool, machine: Machine) -> Figures:
    count = max(math.prod(case.shape) for case in chosen)
    data = {dtype: random_tensor(machine, dtype, count) for dtype in TYPES}
    rows = [_both_passes(case, data[case.dtype], compiles, machine) for case in chosen]
    leads = [
        f"{spread([row[key] for row in rows])} times as fast as {key[5:]}"
        for key in list(rows[0])[2:]
    ]
    size = f"{count / 1e6:.0f} million elements"
    return Figures(rows, f"In geometric mean, on {size}, axfold is {', and '.join(leads)}.")


def under_jit(elements: int, machine: Machine) -> Figures:
    import jax

    def waiting(function: Callable[[Array], Array]) -> Array:
        return function(x).block_until_ready()

    # Committed to the device, or jit would move it to a GPU if there is one.
    key = jax.device_put(jax.random.key(0), jax.devices(machine.device)[0])
    x = jax.random.normal(key, (max(elements // 4096, 1), 4096), "float32")
    rows: list[Row] = []
    for name in _OPERATIONS:
        direct = functools.partial(getattr(af, name), axis=1)
        calls = {"direct": direct, "jit": jax.jit(direct)}
        seconds = median_seconds(
            machine, {k: functools.partial(waiting, f) for k, f in calls.items()}
        )
        rows.append(
            {
                "Call": name,
                "jit (ms)": seconds["jit"] * 1e3,
                "Over direct": seconds["direct"] / seconds["jit"],
            }
        )
    lead = spread([row["Over direct"] for row in rows])
    return Figures(rows, f"Under jax.jit a call is {lead} times as fast as the direct one.")
