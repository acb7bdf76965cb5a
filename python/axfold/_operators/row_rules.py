"""Derivatives of the operations that give a result for each element.

Each rule gives, by role, a function from that operand's tangent to its part of the result's. With
`transposed`, the function goes from the result's cotangent to the operand's.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from axfold._operators.call import Call
from axfold._operators.chain_rule import Masked, where
from axfold._operators.deferred import apply, cast, of_array
from axfold._operators.sequences import Sequences

Linear = dict[str, Callable[[Any], Masked]]
_LEAST_NORMAL = {"float32": 2.0**-126, "float64": 2.0**-1022}


class _Moments(NamedTuple):
    """Of a norm's scaled rows."""

    deviation: Any
    offset: Any  # the rough deviations' own mean, which is what rounding took from the row's
    factor: Any  # from a deviation to the normalized element
    scale: Any  # the same, before scaling


def _compute(s: Sequences, y: Any, transposed: bool) -> Linear:
    return {"input": Masked}


def _softmax(s: Sequences, y: Any, transposed: bool) -> Linear:
    return {"input": lambda t: Masked(y * (t - s.fold("sum", y * t, s.kept)), s.kept)}


def _log_softmax(s: Sequences, y: Any, transposed: bool) -> Linear:
    share = apply("exp", y)
    if transposed:
        return {"input": lambda t: Masked(t - share * s.fold("sum", t, s.kept), s.kept)}
    return {"input": lambda t: Masked(t - s.fold("sum", share * t, s.kept), s.kept)}


def _stored(s: Sequences, values: Any) -> Any:
    """A number for each row, in an array, so that no element's work repeats it."""
    return of_array(Call(("compute",), {"input": values}, threads=s.call.threads).run()[0])


def _norm(s: Sequences, y: Any, transposed: bool) -> Linear:
    """With plain sums and maxima alone, which a GPU fuses."""
    is_centred = s.call.names == ("layer_norm",)
    weight, length = s.option("weight"), cast(s.length(), s.dtype)
    eps, least = s.number("eps", 1e-5 if is_centred else 1e-6), _LEAST_NORMAL[s.dtype]

    def means(*values: Any) -> list[Any]:
        return [of_array(each) / length for each in s.sums(values, s.call.axes)]

    # Scaled by a power of two to about 1, no square leaves the range.
    magnitude = abs(apply("stop_gradient", s.x))
    largest = s.fold("max", magnitude, None, initial=0 if s.length() == 0 else None)
    size = apply("minimum", apply("maximum", largest, max(math.sqrt(eps), least)), 1 / least)
    unit = _stored(s, 1 / apply("binade", size))
    rough = s.x * unit - _stored(s, means(s.x * unit)[0]) if is_centred else s.x * unit
    moments: list[_Moments] = []

    def with_moments(*values: Any) -> tuple[_Moments, list[Any]]:
        """The means of the values. Only the first call takes the moments, in the same pass."""
        if moments:
            return moments[0], means(*values) if values else []
        found = means(*values, rough * rough, *[rough] * is_centred)
        variance, offset = found[len(values)], found[-1] if is_centred else None
        if is_centred:
            variance = apply("maximum", variance - offset * offset, 0)
        spread = variance + unit * eps * unit
        # Beside a large constant row, nothing is left of eps.
        factor = _stored(s, apply("rsqrt", apply("maximum", spread, least) if eps else spread))
        scale = where(spread < least, eps**-0.5, factor * unit) if eps else factor * unit
        moments.append(_Moments(rough - offset if is_centred else rough, offset, factor, scale))
        return moments[0], found

    def normalized() -> Any:
        row = with_moments()[0]
        return row.deviation * row.factor

    def of_normalized(t: Any) -> Any:
        row, (product, *rest) = with_moments(t * rough, *[t] * is_centred)
        if is_centred:
            t, product = t - rest[0], product - row.offset * rest[0]
        return (t - row.deviation * (product * row.factor * row.factor)) * row.scale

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
