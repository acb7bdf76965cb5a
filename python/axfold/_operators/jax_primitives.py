"""Two primitives: a call, and its derivative at given arrays, which is linear in their tangents.

JAX would transpose the second by its own rules. Here it is `pull_back`, with PyTorch's bits.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax._src import core as _jax_core
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from axfold import _core, _jax, _numpy
from axfold._operators.batching import run_batch
from axfold._operators.call import Encoded, decode, result_dtypes
from axfold._operators.derivatives import Derivative, refuse_without_a_rule
from axfold._types import Array

for _platform, _handler in _core.xla_handlers().items():
    jax.ffi.register_ffi_target("axfold_call", _handler, _platform)

# Inside shard_map, makes all vary over the same axes of the mesh. It was renamed in JAX 0.10.
_varying_alike = (
    getattr(_jax_core, "auto_insert_reshard", None) or vars(_jax_core)["standard_insert_pvary"]
)


def run(encoded: Encoded) -> Sequence[Array]:
    results: Sequence[Array] = _call.bind(
        *_varying_alike(*encoded.arrays), text=encoded.with_numbers()
    )
    return results


def from_host(array: Array, like: Array, role: str) -> Array:
    if role == "labels":  # narrowed, one of no group could name one
        array = array.astype("int64").clip(-1, 2**31 - 1)
    elif role != "offsets":
        _jax.require_type(array.dtype.name, role)
    return jnp.array(array)


def _primitive(name: str, function: Callable[..., Sequence[Array]]) -> Primitive:
    def result_types(*types: Any, **settings: Any) -> Any:
        return jax.make_jaxpr(functools.partial(function, **settings))(*types).out_avals

    primitive = Primitive(name)
    primitive.multiple_results = True
    primitive.def_impl(function)
    primitive.def_abstract_eval(result_types)
    mlir.register_lowering(primitive, mlir.lower_fun(function))
    return primitive


def _custom_call(*arrays: Array, text: str) -> Sequence[Array]:
    encoded = Encoded(text, _as_arrays(arrays))
    dtypes, call = result_dtypes(_jax.route.library(), encoded), decode(encoded)[0]
    shape = call.result_shape()
    if call.names == ("pad",):
        ends = [(0, 0, 0)] * len(shape)
        ends[call.axes[0]] = (call.operands["before"]._form, call.operands["after"]._form, 0)
        return [jax.lax.pad(arrays[0], jnp.zeros((), arrays[0].dtype), ends)]
    if call.names == ("spread",):
        (values, cuts), (axis,) = arrays, call.axes
        padded = jnp.pad(values, [(int(i == axis),) * 2 for i in range(-values.ndim, 0)])
        if "labels" in call.operands:
            places = cuts.astype(int).clip(-1, values.shape[axis]) + 1
        else:
            places = jnp.searchsorted(cuts, jnp.arange(shape[axis]), side="right")
        return [jnp.take(padded, places, axis, mode="clip")]
    for dtype in dtypes:
        _jax.require_type(dtype, "the result")
    types = [jax.ShapeDtypeStruct(shape, _numpy.dtype_named(dtype)) for dtype in dtypes]
    results = jax.ffi.ffi_call("axfold_call", types)(*arrays, call=text)
    return list(_varying_alike(*results, arrays[0]))[:-1]


def _is_inexact(array: Array) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.inexact))


def _as_arrays(values: Sequence[Any]) -> list[Any]:
    """JAX hands its rules NumPy's arrays and Python's numbers as they came."""
    return [x if x is None or ad.is_undefined_primal(x) else jnp.asarray(x) for x in values]


def _filled_in(items: Sequence[Any], is_given: Sequence[bool]) -> list[Any]:
    remaining = iter(items)
    return [next(remaining) if flag else None for flag in is_given]


def _derivative(
    operands: Sequence[Array], text: str, varies: Sequence[bool]
) -> tuple[Derivative, Sequence[Array], Sequence[Array]]:
    """The operands are the call's arrays, its results, and the tangents of those that vary."""
    operands, end = _as_arrays(operands), len(operands) - sum(varies)
    if any(jax.export.is_symbolic_dim(n) for x in operands[: len(varies)] for n in x.shape):
        raise TypeError("axfold: a derivative has a symbolic shape; export it with fixed lengths")
    arrays, results = operands[: len(varies)], operands[len(varies) : end]
    return Derivative(Encoded(text, arrays), results), results, operands[end:]


def _push_forward(*operands: Array, text: str, varies: Sequence[bool]) -> list[Array]:
    """The tangents of the inexact results."""
    derivative, results, tangents = _derivative(operands, text, varies)
    found = zip(derivative.push_forward(_filled_in(tangents, varies)), results, strict=True)
    return [jnp.zeros_like(y) if t is None else t for t, y in found if _is_inexact(y)]


def _pull_back(given: Sequence[Any], *operands: Any, text: str, varies: Sequence[bool]) -> Any:
    derivative, results, tangents = _derivative(operands, text, varies)
    cotangents = _as_arrays([None if isinstance(each, ad.Zero) else each for each in given])
    wanted = [bool(flag) for flag in _filled_in([*map(ad.is_undefined_primal, tangents)], varies)]
    found = derivative.pull_back(_filled_in(cotangents, [*map(_is_inexact, results)]), wanted)
    of_tangents = [gradient for gradient, flag in zip(found, varies, strict=True) if flag]
    for i, (gradient, tangent) in enumerate(zip(of_tangents, tangents, strict=True)):
        if gradient is not None and any(tangent.aval.sharding.spec):  # with explicit axes
            of_tangents[i] = jax.sharding.reshard(gradient, tangent.aval.sharding)
    return [None] * (len(operands) - len(tangents)) + of_tangents


def _jvp_of_call(arrays: Sequence[Array], tangents: Sequence[Any], text: str) -> Any:
    arrays = _as_arrays(arrays)
    results = _call.bind(*arrays, text=text)
    varies = tuple(
        _is_inexact(a) and not isinstance(t, ad.Zero) for a, t in zip(arrays, tangents, strict=True)
    )
    refuse_without_a_rule(Encoded(text, arrays), varies)
    given = _as_arrays([t for t, flag in zip(tangents, varies, strict=True) if flag])
    found = _linear.bind(*_varying_alike(*arrays, *results, *given), text=text, varies=varies)
    pairs = zip(_filled_in(found, [*map(_is_inexact, results)]), results, strict=True)
    return results, [ad.Zero(jax.typeof(y).to_tangent_aval()) if t is None else t for t, y in pairs]


def _batch_of_calls(given: Sequence[Array], axes: Sequence[int | None], text: str) -> Any:
    is_batched = [axis is not None for axis in axes]
    pairs = zip(_as_arrays(given), axes, strict=True)
    arrays = [array if axis is None else jnp.moveaxis(array, axis, 0) for array, axis in pairs]

    def member(own: Sequence[Array | None]) -> Sequence[Array]:
        return run(Encoded(text, [b if a is None else a for a, b in zip(own, arrays, strict=True)]))

    results = run_batch(_jax.route.library(), Encoded(text, arrays), is_batched) or jax.lax.map(
        member, [array if flag else None for array, flag in zip(arrays, is_batched, strict=True)]
    )
    return results, [0] * len(results)


def _jvp_of_linear(operands: Sequence[Array], tangents: Sequence[Any], **settings: Any) -> Any:
    varies = [not isinstance(each, ad.Zero) for each in tangents]

    def of_varying(*varying: Array) -> list[Array]:
        pairs = zip(_filled_in(varying, varies), operands, strict=True)
        return _push_forward(*(b if a is None else a for a, b in pairs), **settings)

    chosen = [i for i, flag in enumerate(varies) if flag]
    return jax.jvp(of_varying, [operands[i] for i in chosen], [tangents[i] for i in chosen])


def _batch_of_linear(operands: Sequence[Array], axes: Sequence[Any], **settings: Any) -> Any:
    results = jax.vmap(functools.partial(_push_forward, **settings), tuple(axes))(*operands)
    return results, [0] * len(results)


_call = _primitive("axfold_call", _custom_call)
_linear = _primitive("axfold_derivative", _push_forward)
ad.primitive_jvps.update({_call: _jvp_of_call, _linear: _jvp_of_linear})
ad.primitive_transposes[_linear] = _pull_back
batching.primitive_batchers[_call] = _batch_of_calls
batching.primitive_batchers[_linear] = _batch_of_linear
