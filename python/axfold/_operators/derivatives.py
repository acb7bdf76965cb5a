"""A call's derivatives in both directions, from the rules of its operation and its expressions."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from axfold._operators import chain_rule, row_rules, slice_rules, statistic_rules
from axfold._operators.call import BY_THE_FRAMEWORK, Call, Encoded, decode, input_role, names_in
from axfold._operators.chain_rule import Masked, total
from axfold._operators.deferred import DeferredExpr, apply, cast, defer, dtype_of, of_array
from axfold._operators.sequences import Sequences
from axfold._types import Array

# A framework keeps no more than the rules read, so that the rest may be overwritten or freed.
READ_THEIR_RESULT = ("min", "max", "std", "vector_norm", "softmax", "log_softmax")
_IGNORE_THEIR_INPUT = (["sum"], ["mean"], ["softmax"], ["log_softmax"])


@functools.lru_cache(maxsize=512)
def reads_first_array(text: str) -> bool:
    header, first, *others = (part.split(" ") for part in text.split(";"))
    roles = dict(word.split("=") for word in header if "=" in word)
    uses = [role for role, place in roles.items() if place == "0"]
    uses += [node[0] for node in others if "0" in node[1:]]
    ignores = names_in(text) in _IGNORE_THEIR_INPUT and "skipna" not in header
    return not (ignores and "weights" not in roles and (first, uses) == (["array"], ["input"]))


def refuse_without_a_rule(encoded: Encoded, is_wanted: Sequence[bool]) -> None:
    names, header = names_in(encoded.text), encoded.text.partition(";")[0]
    if names != ["reduce"] and " width=" not in header and " reverse=" not in header:
        return
    call, leaves = decode(encoded)
    varies = chain_rule.varying(call.operands.values(), itertools.compress(leaves, is_wanted))
    if varies.isdisjoint(call.operands.values()):
        return
    remedy = "stop the gradient there, as with tensor.detach() or jax.lax.stop_gradient"
    if names == ["reduce"]:
        raise RuntimeError(
            f"reduce: an operand needs a gradient, and a join has none; {remedy}, or write it with "
            "the statistics"
        )
    for name in names:
        if name in statistic_rules.RULES and not slice_rules.has_rule(call, name):
            raise RuntimeError(
                f"{name}: an operand needs a gradient, and of scans and windows only sums and "
                f"rolling means without weights have one; {remedy}"
            )


def _broadcast_axes(x: DeferredExpr, shape: tuple[int, ...]) -> tuple[int, ...]:
    own = (1,) * len(shape) + x.shape
    return tuple(axis for axis in range(-len(shape), 0) if own[axis] != shape[axis])


def _times(t: Any, partial: Any) -> Any:
    return t if partial is None else t * partial


class Derivative:
    """At the arrays of an encoded call. A result may be None unless the rules read it."""

    def __init__(self, encoded: Encoded, results: Sequence[Array | None]) -> None:
        self._call, self._leaves = decode(encoded)
        self._results = results
        self._name = self._call.names[0] if len(self._call.names) == 1 else "stats"

    def _start(self, is_wanted: Sequence[bool], others: Sequence[Array | None]) -> Sequences:
        """The accumulator is wide if any array is, but for one that may stand for a number."""
        wanted = itertools.compress(self._leaves, is_wanted)
        operands = self._call.operands
        self._varies = chain_rule.varying(operands.values(), wanted)
        self._roles = [role for role, x in operands.items() if x in self._varies]
        if any(role.startswith("initial") for role in self._roles):
            raise RuntimeError(f"{self._name}: initial needs a gradient; join it to the result")
        dtypes = [x._dtype for x in (*self._varies, *self._leaves, operands["input"])]
        if any("complex" in dtype for dtype in dtypes):
            raise TypeError(
                f"{self._name}: a gradient is needed of complex numbers; expected real ones: pass "
                "the real and imaginary parts as arrays"
            )
        arrays = [leaf._like for leaf in self._leaves if leaf.ndim > 0]
        stored = [dtype_of(x) for x in (*arrays, *others) if x is not None]
        is_wide = "float64" in stored or self._call.dtype == "float64"
        return Sequences(self._call, self._results, "float64" if is_wide else "float32")

    def _linear(self, s: Sequences, transposed: bool) -> list[tuple[str, Any]]:
        y = None if self._results[0] is None else cast(of_array(self._results[0]), s.dtype)
        rule = row_rules.RULES[self._name](s, y, transposed)
        return [(role, rule[role]) for role in self._roles]

    def _partials(self, s: Sequences, name: str) -> Iterator[tuple[str, Masked]]:
        partials = statistic_rules.RULES[name](s)
        return ((role, partials[role]()) for role in self._roles)

    def pull_back(
        self, cotangents: Sequence[Array | None], is_wanted: Sequence[bool]
    ) -> list[Array | None]:
        """The gradient of each wanted array. Throughout, None stands for zeros."""
        if self._name == "reduce":  # whose operands do not vary
            return [None] * len(self._leaves)
        call, s = self._call, self._start(is_wanted, cotangents)
        seeds: list[tuple[str, Masked]] = []
        for i, (name, cotangent) in enumerate(zip(call.names, cotangents, strict=True)):
            if cotangent is None or not self._roles:
                continue
            if name == "spread":
                operands = {"input": of_array(cotangent), **s.cuts}
                return [*Call(("sum",), operands, call.axes).run(), None]
            if name == "pad":
                ends = {role: defer(-call.operands[role]._form) for role in ("before", "after")}
                return [*call._replace(operands={"input": of_array(cotangent), **ends}).run()]
            if name == "sums":
                seeds.append((input_role(i), Masked(of_array(cotangent))))
            elif name in row_rules.RULES:
                t = cast(of_array(cotangent), s.dtype)
                seeds += [(role, linear(t)) for role, linear in self._linear(s, True)]
            elif name in statistic_rules.RULES and slice_rules.has_slices(call):
                seeds.append(("input", slice_rules.pull_back(s, name, cotangent)))
            elif name in statistic_rules.RULES:
                t, inside = cast(s.spread(cotangent), s.dtype), s.in_a_slice()
                seeds += [
                    (role, Masked(_times(t, value), kept).within(inside))
                    for role, (value, kept) in self._partials(s, name)
                ]
        found = chain_rule.pull_back([(call.operands[r], t) for r, t in seeds], self._varies)
        # Sums come last, so that a map follows the folds that it uses.
        leaves = sorted(self._leaves, key=lambda leaf: bool(_broadcast_axes(leaf, s.shape)))
        parts = {leaf: found[leaf].filled() for leaf in leaves if leaf in found}
        pair = self._weight_and_bias(s, parts)
        made = {x: self._gradient(s, x, part, False) for x, part in parts.items() if x not in pair}
        if pair:
            sums = s.sums([*pair.values()], _broadcast_axes(call.operands["bias"], s.shape))
            made |= {
                x: self._gradient(s, x, each, True) for x, each in zip(pair, sums, strict=True)
            }
        return [made.get(leaf) for leaf in self._leaves]

    def _weight_and_bias(self, s: Sequences, parts: dict[Any, Any]) -> dict[Any, Any]:
        """If their sums can share a pass."""
        weight, bias = (self._call.operands.get(role) for role in ("weight", "bias"))
        if weight is None or bias is None or not {weight, bias} <= parts.keys():
            return {}
        if weight is bias or weight.shape != bias.shape or not _broadcast_axes(weight, s.shape):
            return {}
        return {weight: parts[weight], bias: parts[bias]}

    def _gradient(self, s: Sequences, leaf: DeferredExpr, part: Any, is_summed: bool) -> Array:
        """Sums an expression over the axes along which the leaf is broadcast, and rounds once."""
        is_typed = not is_summed and part._dtype == leaf._dtype
        if is_summed:
            is_rounded = dtype_of(part) == leaf._dtype
            array = part if is_rounded else self._computed(of_array(part), leaf._dtype)
        elif axes := _broadcast_axes(leaf, s.shape):
            summing = Call(("sum",), {"input": apply("expand", part, *s.shape)}, axes)
            (array,) = summing._replace(dtype=leaf._dtype, threads=self._call.threads).run()
        elif slice_rules.has_slices(self._call) and part._form is None and is_typed:
            array = part._like
        else:
            array = self._computed(apply("expand", part, *s.shape), leaf._dtype)
        return array if tuple(array.shape) == leaf.shape else array.reshape(leaf.shape)

    def _computed(self, values: DeferredExpr, dtype: str) -> Array:
        inputs = {"input": cast(values, dtype)}
        return Call(("compute",), inputs, threads=self._call.threads).run()[0]

    def push_forward(self, tangents: Sequence[Array | None]) -> list[Array | None]:
        """The tangent of each result, all of which must have been given."""
        if self._name == "reduce":
            return [None] * len(self._results)
        call, s = self._call, self._start([t is not None for t in tangents], self._results)
        if self._name in BY_THE_FRAMEWORK:
            operands = {**call.operands, "input": of_array(tangents[0])}
            return list(call._replace(operands=operands).run())
        pairs = zip(self._leaves, tangents, strict=True)
        given = {leaf: cast(t, s.dtype) for leaf, t in pairs if t is not None}
        found = chain_rule.push_forward(call.operands.values(), given)
        of_role = {role: found[call.operands[role]] for role in self._roles}

        if call.names[0] == "sums":
            inputs = [of_role.get(role) for role in call.operands]
            return [None if t is None else s.sums([t.filled()], call.axes)[0] for t in inputs]

        def of_result(name: str, dtype: str) -> Array | None:
            if not of_role or "float" not in dtype:
                return None
            if name in row_rules.RULES:
                parts = [linear(of_role[role].filled()) for role, linear in self._linear(s, False)]
                return self._computed(apply("expand", total(parts).filled(), *s.shape), dtype)
            if name not in statistic_rules.RULES:
                return None
            if slice_rules.has_slices(call):
                return self._computed(slice_rules.push_forward(s, name, of_role["input"]), dtype)
            parts = [
                Masked(_times(of_role[role].value, value), kept).within(of_role[role].kept)
                for role, (value, kept) in self._partials(s, name)
            ]
            summing = s.folding(("sum",), total(parts).filled(), None)
            return summing._replace(keepdims=call.keepdims, dtype=dtype).run()[0]

        results = zip(call.names, self._results, strict=True)
        return [of_result(name, dtype_of(result)) for name, result in results]
