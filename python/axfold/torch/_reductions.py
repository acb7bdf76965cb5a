"""Reductions, scans, rows and products, with ATen's signatures."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

import axfold as af
from axfold._products import multiply
from axfold._types import Array
from axfold.torch._elementwise import accumulator_of, evaluate

Dims = int | Sequence[int] | None


def _axes(x: Array, dim: Dims) -> Any:
    """To ATen, no dimensions mean all, and a tensor of rank 0 has a dimension 0."""
    if isinstance(dim, int):
        return dim if x.ndim or dim not in (0, -1) else None
    return tuple(dim) if dim and (x.ndim or list(dim) not in ([0], [-1])) else None


def _reduce(
    statistic: Callable[..., Array], x: Array, dim: Dims = None, keepdim: bool = False, *,
    dtype: torch.dtype | None = None, **options: Any,
) -> Array:  # fmt: skip
    x = x if dtype is None else x.to(dtype)
    return statistic(x, _axes(x, dim), keepdims=keepdim, **options)


def _spread(
    statistic: Callable[..., Array], x: Array, dim: Dims = None, *,
    correction: float | None = None, keepdim: bool = False,
) -> Array:  # fmt: skip
    return _reduce(statistic, x, dim, keepdim, correction=1 if correction is None else correction)


def _spread_and_mean(statistic: Any, x: Array, dim: Dims = None, **options: Any) -> Any:
    mean = _reduce(af.mean, x, dim, options.get("keepdim", False))
    return _spread(statistic, x, dim, **options), mean


def _vector_norm(x: Array, ord: float = 2, *axes: Any, dtype: torch.dtype | None = None) -> Array:
    if ord in (1, 2, math.inf):
        return _reduce(af.vector_norm, x, *axes, dtype=dtype, ord=ord)
    dtype = dtype or x.dtype
    sizes = abs(af.lazy(x.to(dtype)))
    if ord == -math.inf:
        return _reduce(af.min, sizes, *axes).to(dtype)
    if ord == 0:
        return _reduce(af.count_nonzero, sizes, *axes).to(dtype)
    total = _reduce(af.sum, sizes ** float(ord), *axes)
    return (af.lazy(total) ** (1 / ord)).astype(dtype).compute()


def _extreme(name: str, x: Array, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return getattr(af, name)(x)
    return tuple(_reduce(getattr(af, each), x, dim, keepdim) for each in (name, f"arg{name}"))


def _scan(name: str, x: Array, dim: int, *, dtype: torch.dtype | None = None) -> Array:
    return af.scan(name, torch.atleast_1d(x.to(dtype or x.dtype)), dim).view(x.shape)


def _sort(x: Array, dim: int = -1, descending: bool = False, *, stable: Any = None) -> Any:
    """Equal elements keep their order, which each device would otherwise choose."""
    if not x.is_floating_point():
        return tuple(torch.sort(x, stable=True, dim=dim, descending=descending))
    # A GPU sorts long rows by their bits, and so by the signs of NaNs and zeros.
    keys = torch.where(x.isnan(), math.nan, x + 0.0)
    positions = torch.sort(keys, stable=True, dim=dim, descending=descending).indices
    return x.gather(dim, positions), positions


def _topk(x: Array, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    ordered = _sort(x, dim, largest)
    return tuple(each.narrow(dim, 0, k).contiguous() for each in ordered) if x.ndim else ordered


def _kthvalue(x: Array, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    ordered = _sort(torch.atleast_1d(x), dim)
    if not 1 <= k <= ordered[0].shape[dim]:
        raise RuntimeError(f"kthvalue: k is {k}; expected 1 to {ordered[0].shape[dim]}")
    found = (each.narrow(dim, k - 1, 1).clone() for each in ordered)
    return tuple(each if keepdim and x.ndim else each.squeeze(dim) for each in found)


def _median(x: Array, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower one, or a NaN if there is any. Those are sorted last."""
    if dim is None:
        return _median(x.flatten(), 0)[0] if x.numel() else x.new_full((), math.nan)
    length = torch.atleast_1d(x).shape[dim]
    middle, last = (_kthvalue(x, k, dim, keepdim) for k in ((length + 1) // 2, length))
    return tuple(torch.where(last[0].isnan(), *pair) for pair in zip(last, middle, strict=True))


def _softmax(function: Callable[..., Array], x: Array, dim: int, half_to_float: bool) -> Array:
    return function(x, _axes(x, dim), dtype=torch.float32 if half_to_float else None)


def _safe_softmax(x: Array, dim: int, dtype: torch.dtype | None = None) -> Array:
    """Attention's, which gives zeros for a row with no key."""
    x = x.to(dtype or x.dtype)
    if x.is_cpu and x.ndim and x.numel():  # there a mask costs as much again, and looking is free
        y = af.softmax(x, dim)
        if not y.select(dim, 0).isnan().any():
            return y
    return af.softmax(x, _axes(x, dim), where=af.lazy(x) != -math.inf)


def _softmax_backward(grad: Array, y: Array, dim: int, dtype: torch.dtype) -> Array:
    total = af.sum(af.lazy(grad) * y, _axes(y, dim), keepdims=True)
    return ((af.lazy(grad) - total) * y).astype(dtype).compute()


def _log_softmax_backward(grad: Array, y: Array, dim: int, dtype: torch.dtype) -> Array:
    total = af.sum(af.lazy(grad), _axes(y, dim), keepdims=True)
    return (grad - af.exp(af.lazy(y)) * total).astype(dtype).compute()


def _layer_norm(x: Array, shape: Sequence[int], weight: Array, bias: Array, eps: float) -> Any:
    axes, wide = tuple(range(-len(shape), 0)), accumulator_of(x.dtype)
    if list(x.shape[-len(shape) :]) != list(shape):
        raise RuntimeError(f"layer_norm: the shape is {list(x.shape)}; expected it to end {shape}")
    mean, var = af.stats(x.to(wide), ("mean", "var"), axes, keepdims=True)
    rstd = af.rsqrt(af.lazy(var) + eps).compute()
    return af.layer_norm(x, axes, weight, bias, eps), mean, rstd


def _checked_layer_norm(x: Array, shape: Sequence[int], *rest: Any) -> Any:
    for each in rest[:2]:
        if each is not None and list(each.shape) != list(shape):
            raise RuntimeError(f"layer_norm: weight or bias has {each.shape}; expected {shape}")
    return _layer_norm(x, shape, *rest)


def _group_norm(
    x: Array, weight: Array, bias: Array, batch: int, channels: int, area: int, groups: int,
    eps: float,
) -> Any:  # fmt: skip
    row = (channels // groups, area)
    affine = [each if each is None else each.reshape(1, groups, -1, 1) for each in (weight, bias)]
    y, mean, rstd = _layer_norm(x.reshape(batch, groups, *row), row, affine[0], affine[1], eps)
    return y.view(x.shape), mean.view(batch, groups), rstd.view(batch, groups)


def _product(ranks: tuple[int, int], a: Array, b: Array) -> Array:
    if (a.ndim, b.ndim) != ranks or (a.ndim == 3 and a.shape[0] != b.shape[0]):
        raise RuntimeError(
            f"matmul: the shapes are {list(a.shape)} and {list(b.shape)}; expected ranks {ranks}, "
            "and batches of one size"
        )
    if a.dtype is not b.dtype:
        raise RuntimeError(f"matmul: the types are {a.dtype} and {b.dtype}; expected one type")
    # A masked key adds a zero of either sign, which would show in a sum that is -0 without it.
    return multiply(a, b, initial=0)


def _add_product(
    ranks: tuple[int, int], x: Array, a: Array, b: Array, *, beta: float = 1, alpha: float = 1
) -> Array:
    """The product is rounded first, since `linear` is this or `matmul` and `add`, by strides."""
    if ranks[1] == 1 and x.ndim == 0:  # only addmv converts a number
        x = x.to(a.dtype)
    if x.dtype is not a.dtype:
        raise RuntimeError(f"matmul: the bias has type {x.dtype}; expected {a.dtype}")
    product = _product(ranks, a, b)
    if alpha == 0:  # even if it has NaN
        product.zero_()
    if beta == 0:  # even if x has NaN
        return evaluate(lambda product: product * alpha, product)
    if alpha == beta == 1:
        return product.add_(x)
    return evaluate(lambda product, x: product * alpha + x * beta, product, x.expand_as(product))


# Even of integers, for the positions of equal elements.
BY_SORTING: dict[str, Callable[..., Any]] = {
    "sort": _sort, "topk": _topk, "kthvalue": _kthvalue, "median": _median,
}  # fmt: skip
_PRODUCTS = {"mm": (2, 2), "bmm": (3, 3), "mv": (2, 1), "dot": (1, 1), "vdot": (1, 1)}
_ADDED_PRODUCTS = {"addmm": (2, 2), "baddbmm": (3, 3), "addmv": (2, 1)}

RULES: dict[str, Callable[..., Any]] = {
    # From +0, so that zeros at the right change no bit.
    "sum": functools.partial(_reduce, af.sum, initial=0),
    "nansum": functools.partial(_reduce, af.nansum, initial=0),
    **{
        name: functools.partial(_reduce, getattr(af, name))
        for name in ("mean", "prod", "argmax", "argmin")
    },
    "logsumexp": lambda x, *axes: _reduce(af.logsumexp, x, *axes, dtype=torch.result_type(x, 1.0)),
    "amax": functools.partial(_reduce, af.max),
    "amin": functools.partial(_reduce, af.min),
    "max": functools.partial(_extreme, "max"),
    "min": functools.partial(_extreme, "min"),
    "var": functools.partial(_spread, af.var),
    "std": functools.partial(_spread, af.std),
    "var_mean": functools.partial(_spread_and_mean, af.var),
    "std_mean": functools.partial(_spread_and_mean, af.std),
    "linalg_vector_norm": _vector_norm,
    "cumsum": functools.partial(_scan, "sum"),
    "cumprod": functools.partial(_scan, "prod"),
    "logcumsumexp": functools.partial(_scan, "logsumexp"),
    **BY_SORTING,
    "_softmax": functools.partial(_softmax, af.softmax),
    "_log_softmax": functools.partial(_softmax, af.log_softmax),
    "_safe_softmax": _safe_softmax,
    "_softmax_backward_data": _softmax_backward,
    "_log_softmax_backward_data": _log_softmax_backward,
    "native_layer_norm": _checked_layer_norm,
    "native_group_norm": _group_norm,
    **{name: functools.partial(_product, ranks) for name, ranks in _PRODUCTS.items()},
    **{name: functools.partial(_add_product, ranks) for name, ranks in _ADDED_PRODUCTS.items()},
}
