"""Derivatives through expressions. Each step scales elements, so one rule serves both modes."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from axfold._operators.deferred import DeferredExpr, apply, cast, ordered


class Masked(NamedTuple):
    """A value that is 0 outside `kept`. The mask is applied last, since 0 times infinity is NaN."""

    value: Any
    kept: Any = None

    def filled(self) -> Any:
        return self.value if self.kept is None else where(self.kept, self.value, 0)

    def within(self, kept: Any) -> "Masked":
        return Masked(self.value, both(self.kept, kept))


def where(condition: Any, if_true: Any, if_false: Any) -> DeferredExpr:
    return apply("where", condition, if_true, if_false)


def both(first: Any, second: Any) -> Any:
    """Of masks, where None keeps all."""
    return second if first is None else first if second is None else first & second


def total(parts: Sequence[Masked]) -> Masked:
    masks = list({part.kept: None for part in parts})
    values = [part.value if len(masks) == 1 else part.filled() for part in parts]
    kept = None if any(mask is None for mask in masks) else functools.reduce(operator.or_, masks)
    return Masked(functools.reduce(operator.add, values), kept)


def sign(x: Any) -> Any:
    return where(x > 0, 1, where(x < 0, -1, x * 0))


def _if_chosen(t: Any, y: Any, own: Any, other: Any) -> Masked:
    return Masked(where(own == other, t * 0.5, t), (own == y) | apply("isnan", own))


# By operation, for each operand: its tangent t times the derivative of the result y. None if that
# is 0.
_RULES: dict[str, tuple[Callable[..., Any] | None, ...]] = {
    "add": (lambda t, y, a, b: t,) * 2,
    "subtract": (lambda t, y, a, b: t, lambda t, y, a, b: -t),
    "multiply": (lambda t, y, a, b: t * b, lambda t, y, a, b: t * a),
    "divide": (lambda t, y, a, b: t / b, lambda t, y, a, b: -t * (y / b)),
    "floor_divide": (None, None),
    "remainder": (lambda t, y, a, b: t, lambda t, y, a, b: -t * (a // b)),
    "power": (
        lambda t, y, a, b: Masked(t * (b * a ** (b - 1)), (b != 0) | apply("isfinite", 1 / a)),
        lambda t, y, a, b: Masked(t * (y * apply("log", a)), (a != 0) | (b < 0)),
    ),
    "integer_power": (lambda t, y, a, n: t * (n * a ** (n - 1)) if n else t * 0,),
    "minimum": (_if_chosen, lambda t, y, a, b: _if_chosen(t, y, b, a)),
    "maximum": (_if_chosen, lambda t, y, a, b: _if_chosen(t, y, b, a)),
    "where": (
        None,
        lambda t, y, c, a, b: Masked(t, c != 0),
        lambda t, y, c, a, b: Masked(t, c == 0),
    ),
    "negative": (lambda t, y, a: -t,),
    "abs": (lambda t, y, a: t * sign(a),),
    "sqrt": (lambda t, y, a: t * 0.5 / y,),
    "rsqrt": (lambda t, y, a: t * -0.5 * (y / a),),
    "exp": (lambda t, y, a: t * y,),
    "expm1": (lambda t, y, a: t * apply("exp", a),),
    "log": (lambda t, y, a: t / a,),
    "log1p": (lambda t, y, a: t / (a + 1),),
    "sin": (lambda t, y, a: t * apply("cos", a),),
    "cos": (lambda t, y, a: -t * apply("sin", a),),
    "tanh": (lambda t, y, a: t * (1 - y * y),),
    "sigmoid": (lambda t, y, a: t * (y * (1 - y)),),
    "erf": (lambda t, y, a: t * (2 / math.sqrt(math.pi) * apply("exp", -a * a)),),
    "real": (lambda t, y, a: t,),
    "conj": (lambda t, y, a: t,),
    "imag": (None,),
    "binade": (None,),
    "astype": (lambda t, y, *_: t,),
    "expand": (lambda t, y, *_: t,),
    "stop_gradient": (None,),
}


def _steps(y: DeferredExpr) -> Iterable[tuple[DeferredExpr, Callable[..., Any]]]:
    if not y._operands or not y._dtype.startswith(("float", "bfloat", "complex")):
        return ()
    rules = _RULES[y._form if isinstance(y._form, str) else y._form[0]]
    return [(x, rule) for x, rule in zip(y._operands, rules, strict=False) if rule]


def _through(y: DeferredExpr, rule: Callable[..., Any], t: Masked) -> Masked:
    dtype = "float64" if y._dtype == "float64" else "float32"
    setting = () if isinstance(y._form, str) else y._form[1:]
    scaled = rule(t.value, y, *(cast(x, dtype) for x in y._operands), *setting)
    return (scaled if isinstance(scaled, Masked) else Masked(scaled)).within(t.kept)


def varying(roots: Iterable[DeferredExpr], leaves: Iterable[DeferredExpr]) -> set[DeferredExpr]:
    """The parts of the roots that have a derivative by the leaves."""
    found = set(leaves)
    for y in ordered(roots):
        if any(x in found for x, _ in _steps(y)):
            found.add(y)
    return found


def pull_back(
    seeds: Sequence[tuple[DeferredExpr, Masked]], varies: set[DeferredExpr]
) -> dict[DeferredExpr, Masked]:
    """From the cotangents of some expressions, those of all their parts that vary."""
    parts: dict[DeferredExpr, list[Masked]] = {}
    for y, cotangent in seeds:
        parts.setdefault(y, []).append(cotangent)
    cotangents = {}
    for y in reversed(ordered(parts)):
        if y in parts:
            cotangents[y] = total(parts[y])
            for x, rule in _steps(y):
                if x in varies:
                    parts.setdefault(x, []).append(_through(y, rule, cotangents[y]))
    return cotangents


def push_forward(
    roots: Iterable[DeferredExpr], of_leaves: dict[DeferredExpr, DeferredExpr]
) -> dict[DeferredExpr, Masked]:
    """From the tangents of some leaves, those of all the parts that vary."""
    tangents = {leaf: Masked(tangent) for leaf, tangent in of_leaves.items()}
    for y in ordered(roots):
        if parts := [_through(y, rule, tangents[x]) for x, rule in _steps(y) if x in tangents]:
            tangents[y] = total(parts)
    return tangents
