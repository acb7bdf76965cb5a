"""What the rules of derivatives are written with: a call's sequences, and folds along them."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from axfold._operators.call import Call, input_role
from axfold._operators.chain_rule import both
from axfold._operators.deferred import DeferredExpr, apply, cast, defer, dtype_of, of_array
from axfold._types import Array


def cuts_of(call: Call) -> dict[str, DeferredExpr]:
    """The operands that make segments or groups, if it has any."""
    return {role: x for role, x in call.operands.items() if role in ("offsets", "labels", "groups")}


class Sequences:
    """Its values have the accumulator's type, and broadcast to the input."""

    def __init__(self, call: Call, results: Sequence[Array | None], dtype: str) -> None:
        self.call, self.dtype, self.shape = call, dtype, call.input_shape()
        self._results = dict(zip(call.names, results, strict=True))
        self.x = cast(call.operands["input"], dtype)
        self.allowed = call.operands.get("where")  # whatever the weights
        if call.skipna:
            self.allowed = both(self.allowed, ~apply("isnan", self.x))
        self.weights = self.option("weights")
        self.cuts = cuts_of(call)
        self.kept = both(self.allowed, None if self.weights is None else self.weights != 0)

    def option(self, role: str) -> Any:
        given = self.call.operands.get(role)
        return None if given is None else cast(given, self.dtype)

    def number(self, role: str, default: float) -> float:
        given = self.call.operands.get(role)
        return default if given is None else float(given._form)

    def initial(self, name: str) -> DeferredExpr | None:
        return self.call.operands.get(f"initial.{name}", self.call.operands.get("initial"))

    def folding(self, names: tuple[str, ...], values: Any, kept: Any, **options: Any) -> Call:
        """A call along the same axes, segments or groups."""
        given = self.call.operands
        whole = values if values is given["input"] else apply("expand", values, *self.shape)
        operands = {"input": whole, "where": kept, **self.cuts, **options}
        return self.call._replace(
            names=names,
            operands={role: defer(x) for role, x in operands.items() if x is not None},
            keepdims=not self.cuts,
            skipna=False,
            dtype=None if "int" in values._dtype and names == ("min",) else self.dtype,
        )

    def fold(self, name: str, values: Any, kept: Any, **options: Any) -> Any:
        return self.spread(self.folding((name,), values, kept, **options).run()[0])

    def sums(self, values: Sequence[Any], axes: tuple[int, ...]) -> list[Array]:
        """They keep the axes, and have the accumulator's type."""
        whole = [apply("expand", cast(each, self.dtype), *self.shape) for each in values]
        inputs = {input_role(i): each for i, each in enumerate(whole)}
        return Call(("sums",) * len(whole), inputs, axes, True, threads=self.call.threads).run()

    def centred(self, values: Any, mean: Any) -> Any:
        """The deviations' own mean is what rounding took from `mean`."""
        rough = values - mean
        return rough - self.fold(
            "mean", rough, self.allowed, weights=self.call.operands.get("weights")
        )

    def spread(self, result: Array) -> Any:
        """Gives each element its sequence's entry, of an array that has one for each."""
        call, rank = self.call, len(self.shape)
        if self.cuts:
            length = defer(self.shape[call.axes[0]])
            operands = {"input": of_array(result), **self.cuts}
            (result,) = Call(("spread",), {**operands, "length": length}, call.axes).run()
        elif result.ndim != rank:
            result = result.reshape(call._replace(keepdims=True).result_shape())
        return of_array(result)

    def in_a_slice(self) -> Any:
        if not self.cuts:
            return None
        if "labels" in self.cuts:
            given = self.cuts["labels"]
            labels = of_array(given._like.reshape(given.shape + (1,) * (-1 - self.call.axes[0])))
            return (cast(labels, "int64") >= 0) & (cast(labels, "int64") < self.cuts["groups"])
        offsets = self.call.operands["offsets"]._like
        position = self.position()
        return (position >= of_array(offsets[:1])) & (position < of_array(offsets[-1:]))

    def position(self) -> Any:
        """Each element's place in the row-major order of the reduced axes."""
        everywhere = apply("expand", 0, *self.shape)
        position: Any = defer(0)
        for axis in sorted(self.call.axes):
            position = position * self.shape[axis] + apply(("index", axis), everywhere)
        return position

    def length(self) -> int:
        return math.prod(self.shape[axis] for axis in self.call.axes)

    def result(self, name: str) -> Any:
        """Of one of the statistics, with the call's options and before any rounding."""
        given, saved = self.call.operands, self._results.get(name)
        exact = (self.dtype, given["input"]._dtype if name in ("min", "max") else None)
        if saved is not None and dtype_of(saved) in exact:
            return cast(self.spread(saved), self.dtype)
        options = {
            "weights": given.get("weights"),
            "correction": given.get("correction") if name in ("var", "std") else None,
            "ord": given.get("ord") if name == "vector_norm" else None,
            "initial": self.initial(name) if name in ("min", "max") else None,
        }
        return self.fold(name, given["input"], self.allowed, **options)

    def count(self, kept: Any) -> Any:
        if not self.cuts and (kept is None or kept._like is None):
            return cast(self.length() * (1 if kept is None else kept), self.dtype)
        return self.fold("sum", cast(1, self.dtype), kept)

    @functools.cached_property
    def total_weight(self) -> Any:
        if self.weights is None:
            return self.count(self.kept)
        if self.weights._like is None:  # a call needs an array
            return self.count(self.kept) * self.weights
        return self.fold("sum", self.weights, self.kept)
