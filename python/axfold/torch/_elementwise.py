"""Pointwise operators, each as one expression in float32 or float64 that is rounded once."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

import axfold as af
from axfold._types import Array

# As literals, since the platform's logarithm may round otherwise.
_LN_2, _LN_10 = 0.6931471805599453, 2.302585092994046
_GELU_SLOPE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def accumulator_of(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype is torch.float64 else torch.float32


def is_one_ieee_operation(name: str, operands: tuple[Any, ...], options: dict[str, Any]) -> bool:
    """Whether every device computes this `add`, `sub`, `mul` or `div` as IEEE 754 has it."""
    a, b, *alpha = operands
    if not isinstance(a, torch.Tensor) or a.layout is not torch.strided:
        return False
    if alpha or options.get("alpha", 1) != 1 or options.get("rounding_mode"):
        return False
    # CUDA divides by a number on the host through its reciprocal.
    if isinstance(b, torch.Tensor):
        is_alike = a.dtype is b.dtype and b.layout is torch.strided
        return is_alike and a.is_floating_point() and (name != "div" or a.device == b.device)
    # Some kernels round a number to 16 bits first, and others do not.
    return name != "div" and a.dtype in (torch.float32, torch.float64) and type(b) is not complex


def evaluate(formula: Callable[..., af.Expr], *operands: Any, **options: Any) -> Array:
    """The formula of tensors and numbers, with the type and strides that PyTorch would give."""
    tensors = [each for each in operands if isinstance(each, torch.Tensor)]
    if not tensors:
        return evaluate(formula, torch.tensor(operands[0]), *operands[1:], **options)
    dtype = tensors[0].dtype
    if not dtype.is_floating_point or len({each.dtype for each in tensors}) > 1:
        kind = ELEMENTWISE_TYPE_PROMOTION_KIND.INT_TO_FLOAT
        dtype = elementwise_dtypes(*tensors, type_promotion_kind=kind)[1]

    def widened(each: Any) -> Any:
        if not isinstance(each, torch.Tensor):
            return each
        if each.ndim == 0:  # on the CPU, it may stand beside tensors of a GPU
            each = each.to(next((x.device for x in tensors if not x.is_cpu), each.device))
        lazy = af.lazy(each)
        return lazy if each.dtype is dtype else lazy.astype(accumulator_of(dtype))

    values = formula(*map(widened, operands), **options).astype(dtype)
    if all(map(torch.Tensor.is_contiguous, tensors)):
        return values.compute()
    like = next((each for each in tensors if each.shape == values.shape), None)
    if like is None or like.is_contiguous():
        return values.compute()
    return values.compute(torch.empty_like(like, dtype=dtype))


def _times(factor: Any, x: Any) -> Any:
    return x if factor == 1 else x * factor


def _divide(a: Any, b: Any, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode == "trunc":
        size = abs(quotient := a / b)
        whole = af.where(quotient < 0, -(size // 1), quotient // 1)
        return af.where(af.isfinite(quotient), whole, quotient)
    if rounding_mode not in (None, "floor"):
        raise ValueError(f"div: rounding_mode is {rounding_mode!r}; expected 'trunc' or 'floor'")
    return a // b if rounding_mode else a / b


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, af.Expr):
        return base**exponent
    if abs(exponent) == 0.5:
        return af.sqrt(base) if exponent > 0 else af.rsqrt(base)
    # Longer chains of products lose more than `pow` does.
    return base ** (int(exponent) if exponent in range(-2, 5) else float(exponent))


def _clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    if min is None and max is None:
        raise RuntimeError("clamp: min and max are both None; expected at least one")
    x = x if min is None else af.maximum(x, min)
    return x if max is None else af.minimum(x, max)


def _fmod(a: Any, b: Any) -> Any:
    size = abs(a) % abs(b)
    return af.where(a < 0, -size, af.where(a > 0, size, a * size))


def _unless_nan(choose: Any, a: Any, b: Any) -> Any:
    return af.where(af.isnan(a), b, af.where(af.isnan(b), a, choose(a, b)))


def _cosh(x: Any) -> Any:
    root = af.exp(abs(x) * 0.5)  # exp(x) overflows before the result does
    return root * 0.5 * root + 0.5 / root / root


def _lerp(start: Any, end: Any, weight: Any) -> Any:
    """From the nearer end, so that weights of 0 and 1 are exact."""
    near, far = start + (end - start) * weight, end - (end - start) * (1 - weight)
    if isinstance(weight, af.Expr):
        return af.where(abs(weight) < 0.5, near, far)
    return near if abs(weight) < 0.5 else far


def _gelu_step(x: Any, approximate: str) -> Any:
    """From -1 to 1."""
    if approximate == "tanh":
        return af.tanh((x + x**3 * _GELU_CUBIC) * _GELU_SLOPE)
    if approximate != "none":
        raise ValueError(f"gelu: approximate is {approximate!r}; expected 'none' or 'tanh'")
    return af.erf(x * math.sqrt(0.5))


def _gelu_backward(grad: Any, x: Any, *, approximate: str = "none") -> Any:
    step = _gelu_step(x, approximate)
    if approximate == "tanh":
        slope = (1 - step * step) * (1 + x * x * (3 * _GELU_CUBIC))
    else:
        slope = af.exp(x * x * -0.5)
    return grad * ((1 + step + x * slope * _GELU_SLOPE) * 0.5)


_FORMULAS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, alpha=1: a + _times(alpha, b),
    "sub": lambda a, b, alpha=1: a - _times(alpha, b),
    "rsub": lambda a, b, alpha=1: b - _times(alpha, a),
    "mul": lambda a, b: a * b,
    "div": _divide,
    "floor_divide": lambda a, b: a // b,
    "remainder": lambda a, b: a % b,
    "fmod": _fmod,
    "reciprocal": lambda x: 1 / x,
    "addcmul": lambda x, a, b, value=1: x + _times(value, a * b),
    "addcdiv": lambda x, a, b, value=1: x + _times(value, a / b),
    "lerp": _lerp,
    "pow": _power,
    # PyTorch's own choose between -0 and +0 by the instruction that they happen to use.
    "maximum": af.maximum,
    "minimum": af.minimum,
    "fmax": functools.partial(_unless_nan, af.maximum),
    "fmin": functools.partial(_unless_nan, af.minimum),
    "clamp": _clamp,
    "clamp_min": af.maximum,
    "clamp_max": af.minimum,
    "relu": lambda x: af.maximum(x, 0),
    **{name: getattr(af, name) for name in ("sqrt", "rsqrt", "exp", "expm1", "log", "log1p")},
    **{name: getattr(af, name) for name in ("sin", "cos", "tanh", "sigmoid", "erf")},
    "exp2": lambda x: 2.0**x,
    "log2": lambda x: af.log(x.astype("float64")) / _LN_2,
    "log10": lambda x: af.log(x.astype("float64")) / _LN_10,
    "tan": lambda x: af.sin(x) / af.cos(x),
    "cosh": _cosh,
    "sinh": lambda x: af.tanh(x) * _cosh(x),
    "gelu": lambda x, approximate="none": x * 0.5 * (1 + _gelu_step(x, approximate)),
    "silu": lambda x: x * af.sigmoid(x),
    "gelu_backward": _gelu_backward,
    "silu_backward": lambda grad, x: grad * af.sigmoid(x) * (1 + x * (1 - af.sigmoid(x))),
    "sigmoid_backward": lambda grad, y: grad * (1 - y) * y,
    "tanh_backward": lambda grad, y: grad * (1 - y * y),
}


def _arange(*limits: float, dtype: torch.dtype | None = None, **placement: Any) -> Array:
    start, end, step = (0, *limits, 1) if len(limits) == 1 else (*limits, 1)[:3]
    count = len(torch.arange(start, end, step, dtype=torch.float64, device="meta"))
    steps = af.lazy(torch.arange(count, **placement)).astype("float64")
    return (steps * step + start).compute().to(dtype or torch.get_default_dtype())


RULES: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(evaluate, formula) for name, formula in _FORMULAS.items()},
    "arange": _arange,
}
