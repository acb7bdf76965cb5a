"""Brings a derivative within the limits of an expression, by computing a part into an array."""

from collections.abc import Callable

from axfold._operators.chain_rule import Masked, pull_back, varying, where
from axfold._operators.deferred import DeferredExpr, apply, ordered

Operands = dict[str, DeferredExpr]


def shortened(operands: Operands, computed: Callable[[DeferredExpr], DeferredExpr]) -> Operands:
    """With the same bits. The part is the one that divides the work most evenly."""
    roots = operands.values()
    whole = ordered(roots)
    part = min(
        (x for x in whole if x._operands and x._like is not None),
        key=lambda x: max(len(ordered([x])), len(ordered(roots, leaf=x))),
    )
    # A further derivative must still pass over the part's left-out elements, which may be NaN.
    varies = varying(roots, [part])
    seeds = [(x, Masked(1.0, operands.get("where"))) for x in roots if x in varies]
    kept = pull_back(seeds, varies).get(part, Masked(None)).kept
    if kept is not None and kept._like is not None:
        kept = computed(kept)
    guarded = part if kept is None else where(kept, part, apply("stop_gradient", part))

    made = {part: computed(guarded)}
    for x in whole:
        if isinstance(x._form, tuple) and x._form[0] == "index":  # the mask may widen the part
            made[x] = apply(x._form, apply("expand", 0, *x._operands[0].shape))
        elif not made.keys().isdisjoint(x._operands) and x is not part:
            made[x] = apply(x._form, *(made.get(each, each) for each in x._operands))
    return {role: made.get(x, x) for role, x in operands.items()}
