"""Derivatives of cumulative sums, and of rolling sums and means. Each is another of its kind."""

from typing import Any

from axfold._operators.call import Call
from axfold._operators.chain_rule import Masked
from axfold._operators.deferred import DeferredExpr, apply, cast, defer, of_array
from axfold._operators.sequences import Sequences
from axfold._types import Array


def has_slices(call: Call) -> bool:
    return "width" in call.operands or "reverse" in call.operands


def has_rule(call: Call, name: str) -> bool:
    names = ("sum", "mean") if "width" in call.operands else ("sum",)
    return name in names and "weights" not in call.operands


def _along(s: Sequences, name: str, values: Any, **operands: Any) -> DeferredExpr:
    given = {role: defer(x) for role, x in {"input": values, **operands}.items()}
    dtype = s.dtype if name == "sum" else None
    return of_array(Call((name,), given, s.call.axes, dtype=dtype, threads=s.call.threads).run()[0])


def _sums(s: Sequences, values: Masked) -> DeferredExpr:
    """Of the call's own slices."""
    given = s.call.operands
    slices = {
        role: given[role] for role in ("width", "reverse", "include_initial") if role in given
    }
    return _along(s, "sum", apply("expand", values.filled(), *s.shape), **slices)


def _scaled(s: Sequences, name: str, t: Any) -> Any:
    """From each slice's sum to its result. One with too few elements has a slope of 0."""
    given = s.call.operands
    if "width" not in given or (name == "sum" and s.kept is None):
        return t
    if s.kept is None:
        return t / given["width"]
    count = _sums(s, Masked(cast(1, s.dtype), s.kept))
    enough = (count >= given["min_count"]) & (count > 0)
    return Masked(t / count if name == "mean" else t, enough).filled()


def push_forward(s: Sequences, name: str, tangent: Masked) -> Any:
    return _scaled(s, name, _sums(s, tangent.within(s.kept)))


def pull_back(s: Sequences, name: str, cotangent: Array) -> Masked:
    """Each element gets the sum over the slices that hold it."""
    given, (axis,), t = s.call.operands, s.call.axes, of_array(cotangent)
    if "width" in given:
        t = _scaled(s, name, cast(t, s.dtype))
        t = t if t._form is None else _along(s, "compute", t)
        missing = s.shape[axis] - t.shape[axis]  # the width less 1, unless there is no window
        padded = _along(s, "pad", t, before=missing, after=missing)
        return Masked(_along(s, "sum", padded, width=missing + 1), s.kept)
    reverse = given["reverse"]._form
    if given["include_initial"]._form:
        t = _along(s, "pad", t, before=0 if reverse else -1, after=-1 if reverse else 0)
    return Masked(_along(s, "sum", t, reverse=not reverse, include_initial=False), s.kept)
