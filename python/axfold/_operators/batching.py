"""vmap: a batch is one more axis in front, so each member keeps the bits of its own call."""

from collections.abc import Sequence

from axfold import _core
from axfold._operators.call import Encoded, Placeholder, decode, result_dtypes
from axfold._operators.deferred import apply, ordered
from axfold._types import Array


def run_batch(
    library: _core.Library, encoded: Encoded, is_batched: Sequence[bool]
) -> list[Array] | None:
    """Batches are on axis 0, as are the results'. None if each member needs a call of its own."""
    pairs = list(zip(encoded.arrays, is_batched, strict=True))
    members = [Placeholder(tuple(array.shape[flag:]), array.dtype) for array, flag in pairs]
    result_dtypes(library, encoded._replace(arrays=members))  # in a batch, a bad axis might pass
    member, leaves = decode(encoded._replace(arrays=members))
    shared = ordered(
        x
        for role, x in member.operands.items()
        if role.startswith(("offsets", "labels", "initial"))
    )
    if not set(shared).isdisjoint(x for x, flag in zip(leaves, is_batched, strict=True) if flag):
        return None

    ones = (1,) * len(member.input_shape())
    size = next(array.shape[0] for array, flag in pairs if flag)
    aligned = [
        array.reshape((size, *ones[array.ndim - 1 :], *array.shape[1:])) if flag else array
        for array, flag in pairs
    ]
    call, _ = decode(encoded._replace(arrays=aligned))
    for role, x in call.operands.items():
        needs_the_axis = role.startswith("input") or (role == "weights" and x.ndim > 0)
        if needs_the_axis and x.ndim <= len(ones):
            call.operands[role] = apply("expand", x, size, *ones)
    return call.run()
