"""The operator `axfold::call`, with its rules for autograd, vmap and fake tensors."""

import contextlib
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from axfold._dynamo import is_compiling
from axfold._errors import WatchedError
from axfold._operators import replay
from axfold._operators.batching import run_batch
from axfold._operators.call import (
    BY_THE_FRAMEWORK,
    Encoded,
    Placeholder,
    decode,
    names_in,
    result_dtypes,
)
from axfold._operators.derivatives import (
    READ_THEIR_RESULT,
    Derivative,
    reads_first_array,
    refuse_without_a_rule,
)
from axfold._torch import library
from axfold._types import Array

_namespace = torch.library.Library("axfold", "DEF")
_namespace.define(
    "call(str text, Tensor[] arrays, SymInt[] integers, float[] reals) -> Tensor[]",
    tags=(torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout),
)
_call = torch.ops.axfold.call.default
_BUILT_IN_CLASSES = {torch.Tensor, torch.nn.Parameter}
_is_excluded = torch._C._dispatch_tls_is_dispatch_key_excluded
_AUTOGRAD = torch._C.DispatchKey.AutogradFunctionality  # which inference mode excludes


def _are_plain(arrays: Sequence[Array]) -> bool:
    """Whether nothing but autograd may be following them."""
    return not is_compiling(*arrays) and all(map(library.is_plain, arrays))


def run(encoded: Encoded) -> Sequence[Array]:
    """Without the dispatcher where it can, which would triple a call's time."""
    if not (is_compiling(*encoded.arrays) or torch.is_grad_enabled()):
        if _BUILT_IN_CLASSES.issuperset(map(type, encoded.arrays)):
            with contextlib.suppress(WatchedError):
                return _in_memory(encoded)
    elif _are_plain(encoded.arrays) and not _is_excluded(_AUTOGRAD):
        refuse_without_a_rule(encoded, [array.requires_grad for array in encoded.arrays])
        directly = functools.partial(_in_memory, encoded)
        return list(AxfoldCall.apply(encoded, directly, *encoded.arrays))
    results: Sequence[Array] = _call(*encoded)
    return results


def from_host(array: Array, like: Array, role: str) -> Array:
    return torch.as_tensor(array.copy(), device=like.device)


def _move_elements(encoded: Encoded) -> Array:
    call = decode(encoded)[0]
    values, axis = encoded.arrays[0], call.axes[0]
    if call.names == ("pad",):
        ends = [call.operands[role]._form for role in ("before", "after")]
        return torch.nn.functional.pad(values, [0, 0] * (-1 - axis) + ends).contiguous()
    padded = torch.nn.functional.pad(values, [0, 0] * (-1 - axis) + [1, 1])
    cuts = encoded.arrays[1]
    if "labels" in call.operands:
        return padded.index_select(axis, cuts.long().clamp(-1, values.shape[axis]) + 1)
    positions = torch.arange(call.result_shape()[axis], device=cuts.device)
    return padded.index_select(axis, torch.searchsorted(cuts.contiguous(), positions, right=True))


def _in_memory(encoded: Encoded) -> list[Array]:
    if names_in(encoded.text)[0] in BY_THE_FRAMEWORK:
        for array in encoded.arrays:
            library.check(array, "an operand")
        return [_move_elements(encoded)]
    return library.run_encoded(encoded.with_numbers(), list(encoded.arrays))


def _on_device(*arguments: Any) -> list[Array]:
    with torch.no_grad(), forward_ad._set_fwd_grad_enabled(False):
        return _in_memory(Encoded(*arguments))


def _on_fakes(*arguments: Any) -> list[Array]:
    encoded = Encoded(*arguments)
    if len(devices := {str(array.device) for array in encoded.arrays}) > 1:
        raise ValueError(
            f"axfold: the operands are on {' and '.join(sorted(devices))}; expected one device"
        )
    dtypes, shape = result_dtypes(library, encoded), decode(encoded)[0].result_shape()
    return [encoded.arrays[0].new_empty(shape, dtype=getattr(torch, name)) for name in dtypes]


def _on_batches(info: Any, axes: Sequence[Any], *arguments: Any) -> tuple[list[Array], int]:
    encoded, is_batched = Encoded(*arguments), [axis is not None for axis in axes[1]]
    pairs = zip(encoded.arrays, axes[1], strict=True)
    arrays = [array if axis is None else array.movedim(axis, 0) for array, axis in pairs]
    if results := run_batch(library, encoded._replace(arrays=arrays), is_batched):
        return results, 0
    size = len(arrays[is_batched.index(True)])
    if size == 0:
        raise ValueError(
            "axfold: vmap has an empty batch of offsets, labels or initial; expected a member"
        )
    members = [
        [a[i] if flag else a for a, flag in zip(arrays, is_batched, strict=True)]
        for i in range(size)
    ]
    found = [run(encoded._replace(arrays=member)) for member in members]
    return [torch.stack(each) for each in zip(*found, strict=True)], 0


def _on_legacy_batches(text: str, arrays: Sequence[Array], *numbers: Any) -> list[Array]:
    """For `is_grads_batched`, and what is built on it. A tensor does not tell its batch's level."""
    for level in range(1, 64):
        peeled = [torch._remove_batch_dim(array, level, 0, 0) for array in arrays]
        axes = [0 if len(each) > 0 else None for each in peeled]
        if 0 in axes:
            given = [arrays[i] if axis is None else peeled[i] for i, axis in enumerate(axes)]
            results, _ = _on_batches(None, (None, axes), text, given, *numbers)
            return [torch._add_batch_dim(each, 0, level) for each in results]
    raise ValueError("axfold: the batch of gradients is empty; expected a member")


class AxfoldCall(torch.autograd.function._SingleLevelFunction):  # type: ignore[misc]
    """It acts at one level of torch.func's transforms, as the built-in operators' rules do.

    Those of torch.library have no forward mode, and would drop a tangent.
    """

    @staticmethod
    def forward(ctx: Any, encoded: Encoded, redispatch: Any, *arrays: Array) -> tuple[Array, ...]:
        results = redispatch()
        ctx.encoded = encoded._replace(arrays=[Placeholder(a.shape, a.dtype) for a in arrays])
        ctx.set_materialize_grads(False)
        is_read = [reads_first_array(encoded.text), *[True] * (len(arrays) - 1)]
        is_read += [name in READ_THEIR_RESULT for name in names_in(encoded.text)]
        pairs = itertools.zip_longest((*arrays, *results), is_read)
        ctx.save_for_backward(*(each if flag else None for each, flag in pairs))
        if forward_ad._current_level >= 0:
            ctx.save_for_forward(*arrays, *results)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *cotangents: Array) -> tuple[Array, ...]:
        pairs = itertools.zip_longest(ctx.saved_tensors, ctx.encoded.arrays)
        given = [unread if saved is None else saved for saved, unread in pairs]
        given += [t.to_dense() if t is not None and t.is_sparse else t for t in cotangents]
        is_wanted = ctx.needs_input_grad[2:]
        tensors = [each for each in given if isinstance(each, torch.Tensor)]
        is_direct = not torch.is_grad_enabled() and _are_plain(tensors)
        on_gpu = is_direct and any(each.is_cuda for each in tensors)
        runner = replay.Runner(library, _in_memory if is_direct else run, is_direct, on_gpu)
        return None, None, *replay.pull_back(runner, ctx.encoded, given, is_wanted)

    @staticmethod
    def _compiled_autograd_key(ctx: Any) -> None:
        raise RuntimeError(
            "axfold: compiled autograd cannot follow a call made outside torch.compile; compile "
            "the forward pass, or turn compiled autograd off"
        )

    @staticmethod
    def jvp(ctx: Any, *tangents: Array) -> tuple[Array, ...]:
        with forward_ad._set_fwd_grad_enabled(True):  # for the transforms around this one
            primals = [forward_ad.unpack_dual(each).primal for each in ctx.saved_tensors]
            arrays, results = primals[: len(tangents) - 2], primals[len(tangents) - 2 :]
            derivative = Derivative(ctx.encoded._replace(arrays=arrays), results)
            found = derivative.push_forward(tangents[2:])
        pairs = zip(found, results, strict=True)
        return tuple(
            torch.zeros_like(y) if t is None and y.is_floating_point() else t for t, y in pairs
        )


def _with_autograd(keys: Any, *arguments: Any) -> list[Array]:
    encoded = Encoded(*arguments)
    records, follows = torch.is_grad_enabled(), forward_ad._is_fwd_grad_enabled()

    def redispatch() -> Any:
        with (
            torch.set_grad_enabled(records),
            forward_ad._set_fwd_grad_enabled(follows),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            return _call.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

    is_wanted = [
        (records and array.requires_grad) or forward_ad.unpack_dual(array).tangent is not None
        for array in encoded.arrays
    ]
    if not any(is_wanted):
        return list(redispatch())
    refuse_without_a_rule(encoded, is_wanted)
    with enable_single_level_autograd_function():
        return list(AxfoldCall.apply(encoded, redispatch, *encoded.arrays))


_namespace.impl("call", _on_device, "CompositeExplicitAutograd")
_namespace.impl("call", _on_legacy_batches, "Batched")
_namespace.impl("call", _with_autograd, "Autograd", with_keyset=True)
torch.library.register_fake(_call, _on_fakes, lib=_namespace)
torch.library.register_vmap(_call, _on_batches, lib=_namespace)
