"""Derivatives of the operations that give a result for each element.

Each rule gives, by role, a function from that operand's tangent to its part of the result's. With
`transposed`, the function goes from the result's cotangent to the operand's.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from axfold._operators.chain_rule import Masked, where
from axfold._operators.deferred import apply, cast, of_array
from axfold._operators.sequences import Sequences

Linear = dict[str, Callable[[Any], Masked]]
_LEAST_NORMAL = {"float32": 2.0**-126, "float64": 2.0**-1022}
# Below this, the derivative of rsqrt overflows.
_LEAST_SPREAD = {"float32": 2.0**-80, "float64": 2.0**-670}


def _compute(s: Sequences, y: Any, transposed: bool) -> Linear:
    return {"input": Masked}


def _softmax(s: Sequences, y: Any, transposed: bool) -> Linear:
    return {"input": lambda t: Masked(y * (t - s.fold("sum", y * t, s.kept)), s.kept)}


def _log_softmax(s: Sequences, y: Any, transposed: bool) -> Linear:
    share = apply("exp", y)
    if transposed:
        return {"input": lambda t: Masked(t - share * s.fold("sum", t, s.kept), s.kept)}
    return {"input": lambda t: Masked(t - s.fold("sum", share * t, s.kept), s.kept)}


class _NormRows:
    """Scaled by a power of two to about 1, so that no square leaves the range.

    It takes only plain sums and maxima, which are fused. A row's numbers are computed into
    arrays, so that no element's work repeats them.
    """

    def __init__(self, s: Sequences) -> None:
        self._s, self._is_centred = s, s.call.names == ("layer_norm",)
        self._eps = s.number("eps", 1e-5 if self._is_centred else 1e-6)
        self._least = least = _LEAST_NORMAL[s.dtype]
        magnitude = abs(apply("stop_gradient", s.x))
        largest = s.fold("max", magnitude, None, initial=0 if s.length() == 0 else None)
        size = apply("maximum", largest, max(math.sqrt(self._eps), least))
        power: Any = apply("binade", apply("minimum", size, 1 / least))
        self._unit: Any = s.call.computed(1 / power)
        self._rough = s.x * self._unit
        if self._is_centred:
            self._rough -= s.call.computed(self._means(x=self._rough)["x"])
        self._normalized: Any = None

    def _means(self, **values: Any) -> dict[str, Any]:
        s = self._s
        sums = zip(values, s.sums([*values.values()], s.call.axes), strict=True)
        return {name: of_array(each) / cast(s.length(), s.dtype) for name, each in sums}

    def _normalize(self, **others: Any) -> dict[str, Any]:
        """Finds the moments, and gives the means of other values from the same pass."""
        rough, unit, eps = self._rough, self._unit, self._eps
        # The deviations' own mean is what rounding took from the row's.
        offset = {"offset": rough} if self._is_centred else {}
        means = self._means(square=rough * rough, **offset, **others)
        variance = means["square"]
        if self._is_centred:
            variance -= means["offset"] * means["offset"]
            rough, variance = rough - means["offset"], where(variance < 0, 0, variance)
        spread = variance + unit * eps * unit
        # In a large constant row, scaling leaves too little of eps.
        has_lost_eps = (variance == 0) & (spread < _LEAST_SPREAD[self._s.dtype] if eps else False)
        of_eps = eps**-0.5 if eps else 0.0
        largest_factor = apply("minimum", of_eps / unit, self._least**-0.5)
        factor = where(has_lost_eps, largest_factor, apply("rsqrt", spread))
        self._factor = self._s.call.computed(factor)
        self._unscaled_factor = where(has_lost_eps, of_eps, self._factor * unit)
        self._normalized = rough * self._factor
        return means

    def normalized(self) -> Any:
        if self._normalized is None:
            self._normalize()
        return self._normalized

    def derivative(self, t: Any) -> Any:
        """Of `normalized`. It is its own transpose."""
        means = self._normalize(product=t * self._rough, **{"t": t} if self._is_centred else {})
        product = means["product"]
        if self._is_centred:
            t, product = t - means["t"], product - means["offset"] * means["t"]
        return (t - self._normalized * (product * self._factor)) * self._unscaled_factor


def _norm(s: Sequences, y: Any, transposed: bool) -> Linear:
    rows, weight = functools.cache(lambda: _NormRows(s)), s.option("weight")

    def of_input(t: Any) -> Masked:
        if weight is None:
            return Masked(rows().derivative(t))
        return Masked(
            rows().derivative(t * weight) if transposed else rows().derivative(t) * weight
        )

    return {"input": of_input, "weight": lambda t: Masked(t * rows().normalized()), "bias": Masked}


RULES: dict[str, Callable[[Sequences, Any, bool], Linear]] = {
    "compute": _compute,
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "layer_norm": _norm,
    "rms_norm": _norm,
}
