"""JAX's compiler and transforms give the bits of the plain call."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import axfold as af
from differentiable import ALL, CALLS, COMPILED, SOME, assert_same_bits, derivatives, operands

jax = pytest.importorskip("jax")
jnp = jax.numpy
pytestmark = pytest.mark.libraries("jax-cpu", "jax-cuda")


def arrays(library, **options):
    return [library.put(each) for each in operands("float32", **options)]


@pytest.mark.parametrize("name", COMPILED)
def test_jit_and_vmap(library, name):
    if library.device == "cuda" and name not in SOME:
        pytest.skip("the rules are the same on all devices")
    call, (x, w) = ALL[name], arrays(library, batch=(2,))
    assert_same_bits([jax.jit(call)(x[0], w[0])], [call(x[0], w[0])])
    found = jax.jit(jax.vmap(call, (2, None)))(jnp.moveaxis(x, 0, 2), w[0])
    assert_same_bits(found, [call(each, w[0]) for each in x])
    assert_same_bits(jax.jit(jax.vmap(call, (None, 0)))(x[0], w), [call(x[0], each) for each in w])


@pytest.mark.parametrize("name", [name for name in SOME if name in CALLS])
@pytest.mark.parametrize("x64", [False, True])
def test_derivatives_under_jit_and_checkpoint(library, name, x64):
    given = operands("float32")
    expected = derivatives(library, CALLS[name], given)
    with jax.enable_x64(x64):
        found = derivatives(library, jax.jit(jax.checkpoint(CALLS[name])), given)
    assert_same_bits([each + 0 for each in found], [each + 0 for each in expected])


@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize("inner", [jax.jacfwd, jax.jacrev])
def test_transforms_nest(library, outer, inner):
    x = library.put(operands()[0][0])
    found = jax.jit(outer(inner(af.logsumexp)))(x)
    assert_allclose(found, jax.hessian(jax.nn.logsumexp)(x), rtol=1e-12)


def test_scan(library):
    x, w = arrays(library)

    def step(state, row):
        state = af.rms_norm(af.lazy(state) + row, weight=w[0])
        return state, af.argmax(state)

    def looped(state):
        for row in x:
            state, _ = step(state, row)
        return af.var(state)

    found = jax.jit(jax.value_and_grad(lambda state: af.var(jax.lax.scan(step, state, x)[0])))(w[1])
    assert_same_bits(found, jax.value_and_grad(looped)(w[1]))


def test_a_custom_call_and_nothing_else(library):
    text = (
        jax.jit(lambda x: af.var(af.lazy(x) * 2, axis=0))
        .lower(arrays(library)[0])
        .compile()
        .as_text()
    )
    assert 'custom_call_target="axfold_call"' in text
    assert "callback" not in text
    assert " copy(" not in text


def test_subnormals_and_traced_numbers(library):
    x = library.put(np.float32([1e-40, 3e-40]))
    for number in (3, 0.1):
        found = jax.jit(lambda x, number: af.sum(af.lazy(x) * number * 1e-1))(x, number)
        assert_same_bits([found], [af.sum(af.lazy(x) * number * 1e-1)])
        assert np.asarray(found) != 0


def test_a_traced_number_does_not_wrap(library):
    x = library.put(np.int8([1, 2, 3]))
    calls = jax.jit(lambda number: (af.sum(af.lazy(x) / number), af.sum(af.lazy(x) < number)))
    assert calls(256) == (6 / 256, 3)


@pytest.mark.libraries("jax-cpu")
def test_derivatives_at_numpys_arrays_and_pythons_numbers(library):
    with jax.default_device(library.jax_device):
        x = operands("float32")[0]
        assert_same_bits([jax.grad(af.var)(x)], [jax.grad(af.var)(jnp.asarray(x))])
        assert jax.jvp(af.sum, (x,), (x,))[1] == af.sum(x)
        assert jax.vjp(af.softmax, x)[1](x)[0].shape == x.shape
        gradient = jax.grad(lambda x, scale: af.logsumexp(af.lazy(x) * scale), (0, 1))
        assert_same_bits(jax.jit(gradient)(x, 0.3), gradient(x, 0.3))
        assert_same_bits(
            gradient(x, 0.3)[:1], [jax.grad(lambda x: af.logsumexp(af.lazy(x) * 0.3))(x)]
        )


def test_errors(library):
    x = arrays(library)[0]
    with pytest.raises(ValueError, match="vector_norm: ord"):
        jax.jit(lambda x: af.vector_norm(x, ord=3))(x)
    with jax.enable_x64(False), pytest.raises(TypeError, match="weights has type float64"):
        jax.jit(lambda x: af.mean(x, weights=[0.1] * 7))(x[0])
    symbolic = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 8"), "float32")
    with pytest.raises(TypeError, match="a derivative has a symbolic shape"):
        jax.export.export(jax.jit(jax.grad(af.var)))(symbolic)
    if library.device == "cpu":
        with pytest.raises(Exception, match=r"axfold: .*offsets"):
            jax.jit(af.segment_reduce, static_argnums=0)(
                "sum", x, jnp.array([2, 1])
            ).block_until_ready()


@pytest.mark.libraries("jax-cuda")
def test_shard_map_on_a_gpu(library):
    x, rows = arrays(library)[0], jax.sharding.PartitionSpec("rows")
    mesh = jax.sharding.Mesh([library.jax_device], "rows")
    found = jax.jit(jax.shard_map(af.softmax, mesh=mesh, in_specs=rows, out_specs=rows))(x)
    assert_same_bits([found], [af.softmax(x)])


def test_shards():
    code = """if True:
        import sys, jax, numpy as np, axfold as af
        from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
        mesh = Mesh(jax.devices(), "rows")
        x = jax.numpy.sin(jax.numpy.arange(48.0)).reshape(8, 6)
        spread = jax.device_put(x, NamedSharding(mesh, P("rows")))
        own = lambda x, w: af.var(af.layer_norm(x, weight=w), axis=1)
        mapped = jax.shard_map(own, mesh=mesh, in_specs=(P("rows"), P()), out_specs=P("rows"))
        for function in (mapped, jax.jit(mapped), jax.jit(own)):
            np.testing.assert_array_equal(function(spread, np.asarray(x[0])), own(x, x[0]))
        assert "all-gather" not in jax.jit(mapped).lower(spread, x[0]).compile().as_text()
        found, expected = (
            jax.jit(jax.grad(lambda x, w: f(x, w).sum(), (0, 1)))(x, x[0]) for f in (mapped, own)
        )
        np.testing.assert_array_equal(found[0], expected[0])
        np.testing.assert_allclose(found[1], expected[1], rtol=1e-5)  # JAX adds the shards' own
        if hasattr(jax, "set_mesh"):
            explicit = jax.make_mesh((4,), ("rows",), (jax.sharding.AxisType.Explicit,))
            with jax.set_mesh(explicit):
                found = jax.jit(jax.grad(af.var))(jax.device_put(np.asarray(x), P("rows")))
            np.testing.assert_array_equal(found, jax.grad(af.var)(x))
        assert "torch" not in sys.modules"""
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    subprocess.run([sys.executable, "-c", code], check=True, timeout=200, env=os.environ | settings)
