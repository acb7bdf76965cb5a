"""Each operation as a user of each library would write it.

A formula takes the operands and returns one array, or a tuple of them for several statistics.
"""

import functools
import math
import operator
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeAlias

import axfold as af
from bench.results import UnsupportedError
from bench.workloads import DESCRIBE, EXPRESSIONS, Array, Workload

Formula: TypeAlias = Callable[..., Any]


def _axis(workload: Workload) -> int | tuple[int, ...] | None:
    if len(workload.axes) == len(workload.shape):
        return None
    return workload.axes[0] if len(workload.axes) == 1 else workload.axes


def _argmax_over_several_axes(workload: Workload, move_axes: Formula) -> Formula:
    last = tuple(range(-len(workload.axes), 0))
    return lambda x: move_axes(x, workload.axes, last).reshape(-1, workload.length).argmax(-1)


def _first_greatest(left: Any, right: Any) -> tuple[af.Expr, af.Expr]:
    later = right[0] > left[0]
    return af.where(later, right[0], left[0]), af.where(later, right[1], left[1])


def _expression(op: str, xp: Any) -> Formula:
    """What is reduced, in the functions of `xp`."""
    expressions: dict[str, Formula] = {
        "sqdiff": lambda a, b: (a - b) ** 2,
        "product": operator.mul,
        "abserr": lambda a, b: abs(a - b),
        "finite": xp.isfinite,
        "entropy": lambda p: p * xp.log(p),
        "positive": lambda x: x > 0,
    }
    return expressions[op]


def _through_axfold(workload: Workload, function: Formula, threads: int | None) -> Formula:
    options: dict[str, Any] = {"axis": _axis(workload)}
    if threads:
        options["threads"] = threads
    if workload.op.startswith("nan"):
        options["skipna"] = True
    if workload.op in EXPRESSIONS:
        expression = _expression(workload.op, af)
        return lambda x, *rest: function(expression(af.lazy(x), *rest), **options)
    if workload.option:
        return lambda x, other: function(x, **options, **{workload.option: other})
    return functools.partial(function, **options)


def _names(workload: Workload) -> tuple[str, ...]:
    return tuple("vector_norm" if stat == "norm" else stat for stat in workload.stats)


def for_axfold(workload: Workload, threads: int | None = None) -> Formula:
    names = _names(workload)

    def several(x: Array, **options: Any) -> tuple[Array, ...]:
        return tuple(af.stats(x, names, **options))

    def traced(x: Array, **options: Any) -> Array:
        return af.reduce((x, af.index(x, *workload.axes)), _first_greatest, **options)[1]

    function = traced if workload.traced else several if names[1:] else getattr(af, names[0])
    return _through_axfold(workload, function, threads)


def explain(workload: Workload, operands: list[Array], threads: int | None = None) -> str:
    if workload.traced:
        return ""
    tell = functools.partial(af.explain, _names(workload))
    return str(_through_axfold(workload, tell, threads)(*operands))


def _as_product(workload: Workload, xp: Any) -> Formula:
    """Through the BLAS, where it has the operation."""
    if len(workload.shape) == 1 or workload.broadcast == (0,):
        return lambda a, b: a @ b.reshape(-1)
    if workload.broadcast == (1,):
        return lambda a, b: b.reshape(-1) @ a
    return lambda a, b: xp.einsum("ij,ij->i", a, b)


def _by_hand(workload: Workload, total: Formula) -> Formula:
    """A sum, mean or variance with a mask or weights. total(x, keepdims) is the library's sum."""
    repeats = math.prod(
        workload.shape[axis] for axis in workload.axes if axis in workload.broadcast
    )

    def mean(x: Array, weights: Array, keepdims: bool = False) -> Array:
        return total(x * weights, keepdims) / (total(weights, keepdims) * repeats)

    formulas: dict[str, Formula] = {
        "sum": lambda x, weights: total(x * weights, False),
        "mean": mean,
        "var": lambda x, weights: mean((x - mean(x, weights, True)) ** 2, weights),
    }
    return formulas[workload.op]


def _composed(workload: Workload, xp: Any, statistic: Callable[[str], Formula]) -> Formula:
    """For a workload without an option."""
    if workload.op == "product":
        return _as_product(workload, xp)
    prefix = "nan" * workload.op.startswith("nan")
    each = [statistic(prefix + stat) for stat in workload.stats]
    if workload.op in EXPRESSIONS:
        expression = _expression(workload.op, xp)
        return lambda *operands: each[0](expression(*operands))
    return (lambda x: tuple(formula(x) for formula in each)) if each[1:] else each[0]


def for_numpy_like(workload: Workload, xp: ModuleType) -> Formula:
    """For NumPy, CuPy and jax.numpy."""
    axis = _axis(workload)

    def logsumexp(x: Array) -> Array:
        x = x.astype(xp.float32) if x.dtype.kind in "iu" else x
        top = xp.max(x, axis=axis, keepdims=True)
        return xp.log(xp.sum(xp.exp(x - top), axis=axis)) + xp.squeeze(top, axis=axis)

    def statistic(name: str) -> Formula:
        match name:
            case "norm" if isinstance(axis, int):
                return functools.partial(xp.linalg.norm, axis=axis)
            case "norm":
                return lambda x: xp.sqrt(xp.sum(x * x, axis=axis))
            case "logsumexp":
                return logsumexp
            case "argmax" if isinstance(axis, tuple):
                return _argmax_over_several_axes(workload, xp.moveaxis)
            case _:
                return functools.partial(getattr(xp, name), axis=axis)

    if workload.option:
        return _by_hand(workload, lambda x, keepdims: xp.sum(x, axis=axis, keepdims=keepdims))
    return _composed(workload, xp, statistic)


@functools.cache
def for_jax(workload: Workload) -> Formula:
    """Takes contiguous operands: JAX has no views, so the slicing is compiled in."""
    import jax

    jax.config.update("jax_enable_x64", True)
    formula = for_numpy_like(workload, jax.numpy)
    if workload.op == "logsumexp":
        formula = functools.partial(jax.nn.logsumexp, axis=_axis(workload))
    jitted: Formula = jax.jit(lambda *operands: formula(*map(workload.viewed, operands)))
    return jitted


def for_torch(workload: Workload) -> Formula:
    import torch

    dim = workload.axes
    axis = _axis(workload)
    # It has no mean of integers.
    real: Formula = lambda x: x if x.is_floating_point() or x.is_complex() else x.float()  # noqa: E731
    formulas: dict[str, Formula] = {
        "sum": lambda x: x.sum(dim),
        "mean": lambda x: real(x).mean(dim),
        "min": lambda x: x.amin(dim),
        "max": lambda x: x.amax(dim),
        "argmax": lambda x: x.argmax(axis),
        "all": lambda x: x.all(dim),
        "count_nonzero": lambda x: x.count_nonzero(dim),
        "var": lambda x: real(x).var(dim, correction=0),
        "std": lambda x: real(x).std(dim, correction=0),
        "norm": lambda x: torch.linalg.vector_norm(real(x), dim=dim),
        "logsumexp": lambda x: real(x).logsumexp(dim),
        "nansum": lambda x: x.nansum(dim),
        "nanmean": lambda x: x.nanmean(dim),
        "nanmax": lambda x: x.nan_to_num(-math.inf).amax(dim),
        "nanvar": lambda x: ((x - x.nanmean(dim, keepdim=True)) ** 2).nanmean(dim),
        "describe": lambda x: (
            x.amin(dim),
            x.amax(dim),
            *torch.var_mean(x, dim, correction=0)[::-1],
        ),
        "mean+std": lambda x: torch.std_mean(real(x), dim, correction=0)[::-1],
    }
    if isinstance(axis, tuple):
        formulas["argmax"] = _argmax_over_several_axes(workload, torch.movedim)
    elif axis is None:
        formulas["min+max"] = lambda x: tuple(x.aminmax())
    if workload.option:
        return _by_hand(workload, lambda x, keepdims: x.sum(dim, keepdims))
    return formulas.get(workload.op) or _composed(workload, torch, formulas.__getitem__)


def for_bottleneck(workload: Workload) -> Formula:
    import bottleneck

    op = workload.op.removeprefix("nan")
    if workload.dtype not in ("float32", "float64", "int32"):
        raise UnsupportedError(f"hands {workload.dtype} to NumPy")
    if workload.option:
        raise UnsupportedError(f"takes no {workload.option}")
    if op not in ("norm", "describe") and not hasattr(bottleneck, f"nan{op}"):
        raise UnsupportedError(f"has no {op}")
    functions: dict[str, Formula] = {
        "norm": lambda x, axis: bottleneck.ss(x, axis) ** 0.5,
        "describe": lambda x, axis: tuple(
            getattr(bottleneck, f"nan{s}")(x, axis) for s in DESCRIBE
        ),
    }
    function: Formula = functions.get(op) or getattr(bottleneck, f"nan{op}")

    if not isinstance(axis := _axis(workload), tuple):
        return lambda x: function(x, axis)
    if shape := workload.as_three_axes():
        return lambda x: function(x.reshape(shape), 1)
    raise UnsupportedError("reduces one axis or all")
