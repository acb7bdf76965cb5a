"""Derivatives of the operations that give a result for each element.

Each rule gives, by role, a function from that operand's tangent to its part of the result's. With
`transposed`, the function goes from the result's cotangent to the operand's.
"""

import math
from collections.abc import Callable
from typing import Any

from axfold._operators.call import Call
from axfold._operators.chain_rule import Masked
from axfold._operators.deferred import apply, cast, of_array
from axfold._operators.sequences import Sequences

Linear = dict[str, Callable[[Any], Masked]]


def _compute(s: Sequences, y: Any, transposed: bool) -> Linear:
    return {"input": Masked}


def _softmax(s: Sequences, y: Any, transposed: bool) -> Linear:
    return {"input": lambda t: Masked(y * (t - s.fold("sum", y * t, s.kept)), s.kept)}


def _log_softmax(s: Sequences, y: Any, transposed: bool) -> Linear:
    share = apply("exp", y)
    if transposed:
        return {"input": lambda t: Masked(t - share * s.fold("sum", t, s.kept), s.kept)}
    return {"input": lambda t: Masked(t - s.fold("sum", share * t, s.kept), s.kept)}


def _reciprocal_of_hypotenuse(sides: list[Any]) -> Any:
    """In an array. No square leaves the range."""
    longest = abs(sides[0])
    for side in sides[1:]:
        longest = apply("maximum", longest, abs(side))
    unit = apply("stop_gradient", longest)
    squares = sum(((side / unit) ** 2 for side in sides[1:]), (sides[0] / unit) ** 2)
    reciprocal = apply("divide", apply("rsqrt", squares), unit)
    return of_array(Call(("compute",), {"input": reciprocal}).run()[0])


def _norm(s: Sequences, y: Any, transposed: bool) -> Linear:
    is_centred = s.call.names == ("layer_norm",)
    moments = s.folding(("mean", "std"), s.call.operands["input"], None).run()
    mean, std = map(of_array, moments)
    floor = cast(math.sqrt(s.number("eps", 1e-5 if is_centred else 1e-6)), s.dtype)
    scale = _reciprocal_of_hypotenuse([std, floor] if is_centred else [std, mean, floor])
    # In halves, a deviation cannot overflow.
    rough = (s.x * 0.5 - mean * 0.5) * (scale * 2) if is_centred else s.x * scale
    weight, length = s.option("weight"), cast(s.length(), s.dtype)
    residuals: list[Any] = []  # the mean of `rough`, which is what rounding took from `mean`

    def means(*values: Any) -> list[Any]:
        return [of_array(each) / length for each in s.sums(values, s.call.axes)]

    def normalized() -> Any:
        return rough - (residuals or means(rough))[0] if is_centred else rough

    def of_normalized(t: Any) -> Any:
        if not is_centred:
            return (t - rough * means(t * rough)[0]) * scale
        residual, offset, product = means(rough, t, t * rough)
        residuals.append(residual)
        slope = product - residual * offset
        return (t - (offset - residual * slope) - rough * slope) * scale

    def of_input(t: Any) -> Masked:
        if weight is None:
            return Masked(of_normalized(t))
        return Masked(of_normalized(t * weight) if transposed else of_normalized(t) * weight)

    return {"input": of_input, "weight": lambda t: Masked(t * normalized()), "bias": Masked}


RULES: dict[str, Callable[[Sequences, Any, bool], Linear]] = {
    "compute": _compute,
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "layer_norm": _norm,
    "rms_norm": _norm,
}
