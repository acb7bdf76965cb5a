"""Each statistic's derivative by an element of its sequence, and by that element's weight."""

import math
from collections.abc import Callable
from typing import Any

from axfold._operators.chain_rule import Masked, both, sign, where
from axfold._operators.deferred import apply, cast
from axfold._operators.sequences import Sequences

# By role. They are made on demand, since some take further calls.
Partials = dict[str, Callable[[], Masked]]


def _weighted(s: Sequences, value: Any) -> Masked:
    return Masked(value if s.weights is None else value * s.weights, s.kept)


def _of_weight(s: Sequences, value: Any) -> Masked:
    """A weight of 0 has a derivative too, unless what it leaves out is no number."""
    return Masked(value, both(s.allowed, (s.weights != 0) | apply("isfinite", value)))


def _sum(s: Sequences) -> Partials:
    """None stands for 1. Without that factor, a product's gradient is a product too."""
    return {"input": lambda: Masked(s.weights, s.kept), "weights": lambda: _of_weight(s, s.x)}


def _mean(s: Sequences) -> Partials:
    return {
        "input": lambda: _weighted(s, 1 / s.total_weight),
        "weights": lambda: _of_weight(s, s.centred(s.x, s.result("mean")) / s.total_weight),
    }


def _divisor(s: Sequences) -> Any:
    divisor = s.total_weight - s.number("correction", 0)
    return where(divisor > 0, divisor, math.nan)


def _var(s: Sequences) -> Partials:
    deviation, divisor = s.centred(s.x, s.result("mean")), _divisor(s)
    return {
        "input": lambda: _weighted(s, deviation * (2 / divisor)),
        "weights": lambda: _of_weight(s, (deviation * deviation - s.result("var")) / divisor),
    }


def _std(s: Sequences) -> Partials:
    std, divisor = s.result("std"), _divisor(s)
    scale = where(std > 1, cast(0.5, s.dtype), 1)  # or a deviation could overflow
    score = s.centred(s.x * scale, s.result("mean") * scale) / (std * scale)
    return {
        "input": lambda: _weighted(s, score * (1 / divisor)).within(std != 0),
        "weights": lambda: _of_weight(s, std * ((score**2 - 1) / (2 * divisor))).within(std != 0),
    }


def _shared_by_ties(s: Sequences, values: Any, extreme: Any) -> Masked:
    ties = both(s.kept, (values == extreme) | apply("isnan", values))
    return Masked(1 / s.count(ties), ties)


def _extreme(name: str) -> Callable[[Sequences], Partials]:
    return lambda s: {"input": lambda: _shared_by_ties(s, s.x, s.result(name))}


def _vector_norm(s: Sequences) -> Partials:
    if s.number("ord", 2) == 1:
        return {"input": lambda: Masked(sign(s.x), s.kept)}
    norm = s.result("vector_norm")
    if s.number("ord", 2) == 2:
        return {"input": lambda: Masked(s.x / norm, both(s.kept, norm != 0))}
    share, ties = _shared_by_ties(s, abs(s.x), norm)
    return {"input": lambda: Masked(sign(s.x) * share, ties)}


def _logsumexp(s: Sequences) -> Partials:
    """Not exp(x - result): rounding a large result would scale every term."""
    largest = apply("stop_gradient", s.fold("max", s.x, s.kept, initial=-math.inf))
    term = apply("exp", where((s.x == largest) & (abs(largest) == math.inf), 0, s.x - largest))
    share = term / s.fold("sum", _weighted(s, term).value, s.kept)
    counts = s.x != -math.inf
    return {
        "input": lambda: _weighted(s, share).within(counts),
        "weights": lambda: _of_weight(s, share).within(counts),
    }


def _prod(s: Sequences) -> Partials:
    """The product of the others, from the largest such: that without the element nearest 0."""
    position = cast(s.position(), "int32" if s.length() < 2**31 else "int64")

    def first(among: Any) -> Any:
        return position == s.fold("min", position, both(s.kept, among), initial=s.length())

    def product_without(left_out: Any) -> Any:
        return s.fold("prod", s.x, both(s.kept, ~left_out), initial=s.initial("prod"))

    is_least = first(abs(s.x) == s.fold("min", abs(s.x), s.kept, initial=math.inf))
    least, rest = s.fold("sum", s.x, is_least), product_without(is_least)
    usual = where(abs(s.x) > 1, rest / s.x * least, rest * (least / s.x))
    # Beside a second 0 all are 0, but this has the right derivative.
    is_second = first((s.x == 0) & ~is_least)
    others = product_without(is_least | is_second)
    of_zero = where(is_second & (abs(others) != math.inf), others * least, 0)
    return {"input": lambda: Masked(where(is_least, rest, where(s.x == 0, of_zero, usual)), s.kept)}


# The other statistics give positions, counts and truths.
RULES: dict[str, Callable[[Sequences], Partials]] = {
    "sum": _sum,
    "prod": _prod,
    "mean": _mean,
    "var": _var,
    "std": _std,
    "min": _extreme("min"),
    "max": _extreme("max"),
    "vector_norm": _vector_norm,
    "logsumexp": _logsumexp,
}
