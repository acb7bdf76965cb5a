"""PyTorch's decompositions, mended where they fall short of its kernels."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table

from axfold._types import Array

_REDUCE_BY_SUM = 2


def _of_probabilities(decomposed: Any, x: Array, target: Array, *rest: Any, **out: Any) -> Any:
    for role, each in (("input", x), ("target", target)):
        message = f"binary_cross_entropy: the {role} has a value outside [0, 1]"
        torch._assert_async(((each >= 0) & (each <= 1)).all(), message)  # no wait for a GPU
    return decomposed(x, target, *rest, **out)


def _even_if_empty(
    decomposed: Any, grad: Array, x: Array, target: Array, reduction: int, *rest: Any, **out: Any
) -> Any:
    return decomposed(grad, x, target, reduction if x.numel() else _REDUCE_BY_SUM, *rest, **out)


def _with_long_targets(decomposed: Any, *arguments: Any, **out: Any) -> Any:
    widened = (x.long() if getattr(x, "dtype", None) is torch.uint8 else x for x in arguments)
    return decomposed(*widened, **out)


def _linspace(decomposed: Any, start: Any, end: Any, steps: int, **options: Any) -> Any:
    if (out := options.get("out")) is not None:
        values = torch.linspace(start, end, steps, dtype=out.dtype, device=out.device)
        return out.resize_(steps).copy_(values)
    dtype = options.get("dtype")
    if dtype is None or dtype.is_floating_point or dtype.is_complex:
        return decomposed(start, end, steps, **options)
    # Backwards, since the kernel counts the middle element from the end.
    ends = (int(end if steps > 1 else start), int(start))
    return decomposed(*ends, steps, **options | {"dtype": torch.float64}).flip(0).to(dtype)


_MENDS: dict[str, Callable[..., Any]] = {
    "binary_cross_entropy": _of_probabilities,
    **{f"{name}_loss_backward": _even_if_empty for name in ("mse", "smooth_l1", "huber")},
    **dict.fromkeys(("nll_loss_forward", "nll_loss_backward"), _with_long_targets),
    "linspace": _linspace,
}


def decomposition_of(operator: Any, name: str) -> Callable[..., Any] | None:
    found: Callable[..., Any] | None = decomposition_table.get(operator)
    return functools.partial(_MENDS[name], found) if found and name in _MENDS else found
