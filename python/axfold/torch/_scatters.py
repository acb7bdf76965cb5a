"""Operators that send several values to one place. Each place folds its own in their order."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

import axfold as af
from axfold._types import Array
from axfold.torch._elementwise import evaluate

_REDUCTIONS = {name: name for name in ("sum", "prod", "mean", "max", "min")}
_REDUCTIONS |= {"amax": "max", "amin": "min"}


def _places(x: Array) -> Array:
    """Indexing these, as an operator would index `x`, has PyTorch check the indices."""
    return torch.arange(x.numel(), device=x.device).view(x.shape)


def _fold_into(
    x: Array, axis: int, labels: Array, values: Array, statistic: str = "sum",
    include_self: bool = True,
) -> Array:  # fmt: skip
    if x.dtype is not values.dtype:
        raise RuntimeError(f"the source has type {values.dtype}; expected {x.dtype}")
    own = torch.arange(x.shape[axis], device=x.device)
    labels = torch.cat([own if include_self else own.index_fill(0, labels, -1), labels])
    return af.group_reduce(statistic, torch.cat([x, values], axis), labels, axis, len(own))


def _scatter_reduce(
    x: Array, dim: int, index: Array, source: Array, reduce: str = "sum", *,
    include_self: bool = True,
) -> Array:  # fmt: skip
    if reduce not in _REDUCTIONS:
        raise RuntimeError(
            f"scatter_reduce: reduce is {reduce!r}; expected one of {[*_REDUCTIONS]}"
        )
    labels = _places(x).gather(dim, index).flatten()
    values = source[tuple(map(slice, index.shape))].flatten()
    return _fold_into(x.flatten(), 0, labels, values, _REDUCTIONS[reduce], include_self).view_as(x)


def _index_add(x: Array, dim: int, index: Array, source: Array, *, alpha: float = 1) -> Array:
    rows, source = torch.atleast_1d(x, source)
    labels = torch.arange(rows.shape[dim], device=x.device).index_select(0, index)
    if source.shape[dim] != len(labels):
        raise RuntimeError(
            f"index_add: the source has {source.shape}; expected {len(labels)} slices"
        )
    values = source if alpha == 1 else evaluate(lambda each: each * alpha, source)
    return _fold_into(rows, dim, labels, values).view_as(x)


def _index_put(
    x: Array, indices: Sequence[Array], values: Array, accumulate: bool = False,
    unsafe: bool = False,
) -> Array:  # fmt: skip
    """Only with `accumulate`: without, it is a copy."""
    labels = torch.ops.aten.index(_places(x), indices)
    values = values.to(x.device).expand_as(labels)
    return _fold_into(x.flatten(), 0, labels.flatten(), values.flatten()).view_as(x)


def _embedding_backward(
    grad: Array, indices: Array, rows: int, padding: int, scale_by_frequency: bool
) -> Array:
    labels = indices.masked_fill(indices == padding, -1).flatten()
    values = grad.reshape(len(labels), grad.shape[-1])
    if scale_by_frequency:
        counts = torch.bincount(indices.flatten())[indices.flatten(), None]
        values = evaluate(lambda each, count: each / count, values, counts)
    return af.group_reduce("sum", values, labels, 0, rows)


RULES: dict[str, Callable[..., Any]] = {
    "scatter_add": _scatter_reduce,
    "scatter_reduce": _scatter_reduce,
    "index_add": _index_add,
    "index_put": _index_put,
    "_index_put_impl": _index_put,
    "embedding_dense_backward": _embedding_backward,
}
