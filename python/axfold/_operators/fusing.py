"""Makes one call of folds along rows and the map that uses them, which reads each array once.

The call is named `steps`. Its input is the map, in which a node `step` stands for the result of a
sum, a mean, a max or a compute. The results that are needed later follow the map's, by the role
`written`. Then come the `summed` values, whose columns it sums over bands of rows.
"""

import math
from collections.abc import Container, Sequence
from typing import Any

from axfold._operators.call import Call, Encoded, decode, names_in
from axfold._operators.deferred import DeferredExpr, cast

_FOLDS = {"sum": "sum", "sums": "sum", "mean": "mean", "max": "max"}
# On a GPU. A band's rows are taken in turn, so fewer elements would leave much of it idle, and more
# columns, of all sums together, would leave shared memory for too few threads.
_FEWEST_IN_BANDS = 1 << 23
_MOST_COLUMNS = 8192


def _dtype_of_numbers(first: Call) -> str:
    return first.dtype or first.operands["input"]._dtype


def _is_plain(call: Call, first: Call) -> bool:
    """Whether it folds inputs of the first call's shape in that one's type, with no options."""
    dtype = _dtype_of_numbers(first)
    narrow = ("float16", "bfloat16") if call.dtype == dtype else ()
    return (
        all(name in _FOLDS for name in call.names)
        and all(role.startswith("input") for role in call.operands)
        and len(call.names) == len(call.operands)
        and all(x._dtype in (dtype, *narrow) for x in call.operands.values())
        and (call.input_shape(), call.skipna) == (first.input_shape(), False)
        and dtype in ("float32", "float64")
    )


def fusable_count(calls: Sequence[Encoded]) -> int:
    """How many of the first calls are such steps, with their map. 0 if there is none."""
    decoded = [decode(each)[0] for each in calls]
    for count, call in enumerate(decoded, 1):
        first, values = decoded[0], call.operands["input"]
        dtype = _dtype_of_numbers(first)
        if count == 1 or call.names != ("compute",):
            keeps_its_type = (call.dtype or dtype) == dtype
            is_along_rows = call.keepdims and call.axes == first.axes
            if not (_is_plain(call, first) and is_along_rows and keeps_its_type):
                break
        elif values.shape == first.input_shape() != first.result_shape():
            return count
        elif (values.shape, values._dtype) != (first.result_shape(), dtype):
            break
    return 0


def sums_columns(later: Encoded, first: Encoded, on_gpu: bool) -> bool:
    """Whether a call sums across all of the first one's rows, and should be fused too."""
    call, along = decode(later)[0], decode(first)[0]
    shape = along.input_shape()
    across = {axis for axis in range(-len(shape), 0) if axis not in along.axes and shape[axis] > 1}
    columns = len(call.names) * math.prod(shape[axis] for axis in along.axes)
    return (
        call.names[0] in ("sum", "sums")
        and _is_plain(call, along)
        and set(call.axes) == across
        # Or it would add in a wider type than the kernel does.
        and (call.dtype != "float64" or _dtype_of_numbers(along) == "float64")
        and (not on_gpu or (math.prod(shape) >= _FEWEST_IN_BANDS and columns <= _MOST_COLUMNS))
    )


def fused(
    calls: Sequence[Encoded],
    results: Sequence[Sequence[Any]],
    needed_later: Container[Any],
    summing: Encoded | None = None,
) -> tuple[Call, list[Any]]:
    """The one call, and which of the calls' results it gives before the sums of bands."""
    first, steps = decode(calls[0])[0], dict[Any, DeferredExpr]()

    def inputs_of(encoded: Encoded) -> list[DeferredExpr]:
        call = decode(encoded._replace(arrays=[steps.get(x, x) for x in encoded.arrays]))[0]
        if call.names == ("compute",):
            return [*call.operands.values()]
        return [cast(x, _dtype_of_numbers(first)) for x in call.operands.values()]

    for encoded, own in zip(calls, results, strict=True):
        for name, x, result in zip(names_in(encoded.text), inputs_of(encoded), own, strict=True):
            # Naming the one before keeps their order, in which a call's sums can share a pass.
            operands = [x, *[*steps.values()][-1:]]
            steps[result] = DeferredExpr(("step", _FOLDS.get(name, name)), operands, x._dtype)
    last, of_map = steps.popitem()
    written = [result for result in steps if result in needed_later]
    roles = {"input": of_map._operands[0]}
    roles |= {f"written.{i}": steps[result] for i, result in enumerate(written)}
    roles |= {f"summed.{i}": x for i, x in enumerate(inputs_of(summing) if summing else ())}
    return Call(("steps",), roles, first.axes, threads=first.threads), [last, *written]
