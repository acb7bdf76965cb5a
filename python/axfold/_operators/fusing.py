"""Makes one call of folds along rows and the map that uses them. A GPU then reads each array once.

The call is named `steps`. Its input is the map, in which a node `step` stands for the result of a
sum, a max or a compute. The results that are needed later follow the map's, by the role `written`.
"""

from collections.abc import Container, Sequence
from typing import Any

from axfold._operators.call import Call, Encoded, decode
from axfold._operators.deferred import DeferredExpr, ordered

_FOLDS = {"sum": "sum", "sums": "sum", "max": "max"}


def _is_plain_fold(call: Call, first: Call) -> bool:
    dtype = first.operands["input"]._dtype
    return (
        all(name in _FOLDS for name in call.names)
        and len(call.names) == len(call.operands)
        and all(role.startswith("input") and x._dtype == dtype for role, x in call.operands.items())
        and (call.axes, call.input_shape()) == (first.axes, first.input_shape())
        and (call.keepdims, call.skipna, call.dtype or dtype) == (True, False, dtype)
        and dtype in ("float32", "float64")
    )


def fusable_count(calls: Sequence[Encoded]) -> int:
    """How many of the first calls are such steps, with their map. 0 if there is none."""
    decoded = [decode(each)[0] for each in calls]
    for count, call in enumerate(decoded, 1):
        first, values = decoded[0], call.operands["input"]
        if count == 1 or call.names != ("compute",):
            if not _is_plain_fold(call, first):
                break
        elif values.shape == first.input_shape() != first.result_shape():
            return count
        elif (values.shape, values._dtype) != (
            first.result_shape(),
            first.operands["input"]._dtype,
        ):
            break
    return 0


def fused(
    calls: Sequence[Encoded], results: Sequence[Sequence[Any]], needed_later: Container[Any]
) -> tuple[Call, list[Any]]:
    """The one call, and which of the calls' results it gives."""
    steps: dict[Any, DeferredExpr] = {}
    for encoded, own in zip(calls, results, strict=True):
        call = decode(encoded._replace(arrays=[steps.get(x, x) for x in encoded.arrays]))[0]
        for name, values, result in zip(call.names, call.operands.values(), own, strict=True):
            steps[result] = DeferredExpr(("step", _FOLDS.get(name, name)), [values], values._dtype)
    last, of_map = steps.popitem()
    wanted = {step: result for result, step in steps.items() if result in needed_later}
    written = [x for x in ordered([of_map, *wanted]) if x in wanted]
    operands = {"input": of_map._operands[0], **{f"written.{i}": x for i, x in enumerate(written)}}
    return Call(("steps",), operands, decode(calls[0])[0].axes), [last, *map(wanted.get, written)]
