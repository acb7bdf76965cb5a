"""Each library's arrays go in without a copy, and its own arrays come out."""

import os
import re
import subprocess
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import axfold as af

GRID = np.arange(12, dtype=np.float32).reshape(3, 4)
MUTABLE = pytest.mark.libraries("numpy", "torch-cpu", "torch-cuda", "cupy")
TORCH = pytest.mark.libraries("torch-cpu", "torch-cuda")
JAX = pytest.mark.libraries("jax-cpu", "jax-cuda")


def check(library, result, expected):
    assert_array_equal(library.get(result), expected, strict=True)


def run_python(code, **environment):
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | environment)


@pytest.mark.parametrize(
    "view",
    [GRID, GRID.T, GRID[::-1, 1::2], np.broadcast_to(GRID[1], (2, 4)), GRID[:0], GRID[:, :0]],
)
def test_views(library, view):
    check(library, af.sum(library.put(view), axis=0), view.sum(axis=0))


def test_results_of_rank_0_and_large_ones(library):
    check(library, af.sum(library.put(GRID)), np.float32(66))
    check(library, af.sum(library.put(np.float32(3))), np.float32(3))
    large = np.arange(2**18, dtype=np.float32).reshape(2, -1)
    first, second = (af.sum(library.put(x), axis=0) for x in (large, -large))
    check(library, first, large.sum(axis=0))
    check(library, second, -large.sum(axis=0))


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats(library, name):
    x = library.put(np.array([[1, 2], [4, -0.5]]).astype(getattr(ml_dtypes, name)))
    expected = np.array([5, 1.5], ml_dtypes.bfloat16 if name == "bfloat16" else np.float32)
    check(library, af.sum(x, axis=0), expected)


def test_integer_sums_follow_the_library(library):
    x = library.put(np.uint8([200, 200]))
    check(library, af.sum(x), library.get(x.sum()))


def test_dtype_in_each_spelling(library):
    x = library.put(GRID)
    for dtype in (
        library.module.numpy.float64 if "jax" in library.name else library.module.float64,
        np.float64,
        "float64",
    ):
        check(library, af.sum(x, dtype=dtype), np.float64(66))


def test_operands_in_the_library_or_in_python(library):
    x = library.put(GRID)
    kept = [True, False, False, True]
    for where in (kept, library.put(np.array(kept))):
        check(library, af.sum(x, axis=1, where=where), np.float32([3, 11, 19]))
    for initial in (4, np.float32(4), library.put(np.float32(4))):
        check(library, af.sum(x, initial=initial), np.float32(70))
    check(library, af.sum(x, where=False), np.float32(0))
    weights = [[1.0], [0.0], [3.0]]
    check(library, af.mean(x, axis=0, weights=weights), np.float64([6, 7, 8, 9]))
    check(
        library, af.mean(x, 0, weights=library.put(np.float32(weights))), np.float32([6, 7, 8, 9])
    )


def test_python_weights_are_weak(library):
    x = library.put(np.float16([1, 3]))
    check(library, af.mean(x, weights=2.0**-40), np.float16(2))
    check(library, af.var(x, weights=2, correction=2), np.float16(2))
    check(library, af.mean(x, weights=np.float64(2)), np.float64(2))


def test_stats(library):
    result = af.stats(library.put(GRID), ("argmax", "mean"), axis=1, dtype="float64")
    check(library, result.argmax, np.int64([3, 3, 3]))
    check(library, result.mean, np.float64([1.5, 5.5, 9.5]))


def test_explain(library):
    text = af.explain("sum", library.put(GRID), axis=0)
    assert re.search(rf"sum on {library.device}.*4 sequences of 3", text)


@MUTABLE
def test_out(library):
    x, both = library.put(GRID), library.put(np.zeros((4, 2), np.float32))
    out = both[:, 0]
    assert af.sum(x, axis=0, out=out) is out
    check(library, both, np.float32([[12, 0], [15, 0], [18, 0], [21, 0]]))
    outs = [library.put(np.zeros(3, np.float32)) for _ in range(2)]
    assert af.stats(x, ("min", "max"), axis=1, out=outs).max is outs[1]
    check(library, outs[0], GRID[:, 0])
    check(library, outs[1], GRID[:, 3])


@MUTABLE
def test_input_is_read_in_place(library):
    """Only the input's own memory can overlap a view of it."""
    x = library.put(GRID.T)
    with pytest.raises(ValueError, match="overlaps the input"):
        af.sum(x, axis=0, out=x[0])


def test_numpy_allocates_only_the_result():
    x = np.ones((1024, 2048), ml_dtypes.bfloat16)[::-1, ::2].T
    af.sum(x, axis=0)
    tracemalloc.start()
    try:
        af.sum(x, axis=0)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes // 100
    finally:
        tracemalloc.stop()


def test_no_framework_is_imported():
    run_python(
        "import sys, axfold; axfold.stats([1.0], ('min', 'var'));"
        "assert not {'torch', 'jax', 'cupy', 'ml_dtypes'} & sys.modules.keys()"
    )


@TORCH
def test_torch_gradients(library):
    torch = library.module
    parameter = torch.nn.Parameter(library.put(GRID))
    assert af.sum(parameter).requires_grad
    assert af.mean(parameter.detach(), weights=parameter).requires_grad
    with torch.no_grad():
        check(library, af.sum(parameter), np.float32(66))


@TORCH
def test_torch_lazy_bits_are_resolved(library):
    conjugated = library.put(np.complex64([1 + 2j, 3 + 4j])).conj()
    assert conjugated.is_conj() and conjugated.imag.is_neg()
    check(library, af.sum(conjugated), np.complex64(4 - 6j))
    check(library, af.sum(conjugated.imag), np.float32(-6))
    with pytest.raises(ValueError, match=r"^sum: out is a conjugated"):
        af.sum(conjugated, out=library.put(np.complex64(0)).conj())


@TORCH
def test_torch_notices_a_write_to_out(library):
    torch = library.module
    saved = library.put(np.ones(4, np.float32))
    loss = (torch.ones_like(saved, requires_grad=True) * saved).sum()
    af.sum(library.put(GRID), axis=0, out=saved)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()
    with torch.inference_mode():
        check(library, af.sum(library.put(GRID), 0, out=torch.empty_like(saved)), GRID.sum(0))


@pytest.mark.libraries("torch-cpu")
def test_torch_tensors_without_strided_data(library):
    x = library.put(GRID)
    refused = {
        "nested": library.module.nested.as_nested_tensor(x),
        "sparse_coo": x.to_sparse(),
        "float8_e5m2fnuz": x.to(library.module.float8_e5m2fnuz),
    }
    for named, tensor in refused.items():
        with pytest.raises(TypeError, match=rf"^sum: the input .*{named}"):
            af.sum(tensor)


def python_functions_run_by(call):
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        call()
    finally:
        sys.setprofile(None)
    return names


@TORCH
@pytest.mark.parametrize("name", af._core.dtype_names)
def test_torch_short_cuts_agree_with_the_adapter(library, name):
    """The adapter alone is what an older PyTorch gets."""
    from axfold import _torch

    x = library.put(np.arange(24).astype(getattr(ml_dtypes, name, name)).reshape(2, 3, 4)).mT[1:]
    quick = af.sum(x, axis=1, keepdims=True)
    slow = af._core.adapted_library(_torch._Adapter()).reduce("sum", x, axis=1, keepdims=True)
    assert quick.untyped_storage().resizable()
    check(library, quick, library.get(slow))
    assert type(quick) is type(slow) and quick.stride() == slow.stride()
    if hasattr(x, "__dlpack_c_exchange_api__"):
        assert python_functions_run_by(lambda: af.sum(x, 1, keepdims=True)) == [
            "<lambda>",
            "sum",
            "route_of",
        ]


@TORCH
def test_torch_subclasses_and_running_out_of_memory(library):
    class Tagged(library.module.Tensor):
        pass

    assert type(af.sum(library.put(GRID).as_subclass(Tagged))) is Tagged
    rows = 2**54 if library.device == "cpu" else 2**35  # a host may promise more than it has
    with pytest.raises(RuntimeError, match="allocate"):
        af.sum(library.put(GRID[0]).expand(rows, 4), axis=())


@JAX
def test_jax_without_x64(library):
    jax = library.module
    jax.config.update("jax_enable_x64", False)
    try:
        x = library.put(np.uint8([200, 201]))
        check(library, af.sum(x), np.uint32(401))
        check(library, af.argmax(x), np.int32(1))
        check(library, af.mean(x), np.float32(200.5))
        with pytest.raises(TypeError, match=r"^sum: .*int64.*jax_enable_x64"):
            af.sum(x, dtype="int64")
    finally:
        jax.config.update("jax_enable_x64", True)
    check(library, af.sum(x), np.uint64(401))


@pytest.mark.libraries("jax-cpu")
def test_jax_count_that_might_not_fit(library):
    jax = library.module
    jax.config.update("jax_enable_x64", False)
    try:
        with pytest.raises(ValueError, match=r"^count: .*int32"):
            af.count(jax.numpy.zeros((0, 2**31), bool), axis=1)
    finally:
        jax.config.update("jax_enable_x64", True)


@JAX
def test_jax_refusals(library):
    jax = library.module
    x = library.put(GRID)
    with pytest.raises(RuntimeError, match=r"^update: .* is a JAX tracer"):
        jax.jit(af.Accumulator("sum").update)(x)
    with pytest.raises(TypeError, match=r"^sum: out .*immutable"):
        af.sum(x, out=library.put(np.float32(0)))
    with pytest.raises(TypeError, match=r"^sum: the input has type key"):
        af.sum(jax.random.key(0))
    x.delete()
    with pytest.raises(ValueError, match=r"^sum: the input has been deleted"):
        af.sum(x)


@JAX
def test_jax_column_major_layout(library):
    from jax.experimental.layout import Format, Layout

    x = library.put(GRID)
    x = library.module.device_put(x, Format(Layout(major_to_minor=(1, 0)), x.sharding))
    check(library, af.sum(x, axis=0), GRID.sum(axis=0))


@JAX
def test_jax_concrete_array_under_a_trace(library):
    x = library.put(GRID)
    check(library, library.module.jit(lambda y: y + af.sum(x))(x), GRID + 66)


@JAX
def test_jax_pending_and_donated_input(library):
    step = library.module.jit(lambda x: x + 1, donate_argnums=0)
    x, totals = library.put(np.zeros(2**20, np.float32)), []
    for _ in range(8):
        x = step(x)
        totals.append(af.sum(x))
    assert [library.get(total) for total in totals] == [n * 2**20 for n in range(1, 9)]


@JAX
def test_jax_donates_an_array_of_a_live_expression(library):
    x = library.put(GRID) + 1
    expression, address = af.lazy(x) * 2, x.unsafe_buffer_pointer()
    check(library, af.sum(expression), np.float32(156))
    stepped = library.module.jit(lambda x: x + 1, donate_argnums=0)(x)
    assert x.is_deleted() and stepped.unsafe_buffer_pointer() == address
    for use in (af.sum, af.Accumulator("sum").update, lambda e: af.reduce(e, af.maximum)):
        with pytest.raises(ValueError, match="an operand has been deleted or donated"):
            use(expression)


@JAX
@pytest.mark.parametrize("level", ["disallow", "disallow_explicit"])
@pytest.mark.parametrize("length", [3, 2**17])
def test_jax_transfer_guard(library, level, length):
    x = library.put(np.ones((2, length), np.float32))
    with library.module.transfer_guard(level):
        total = af.sum(x, axis=0)
    check(library, total, np.full(length, 2, np.float32))


@JAX
def test_jax_explicit_64_bit_types(library):
    jax = library.module
    fine, large = library.put(np.float64([1, 2**-40])), library.put(np.int64([2**40, 1]))
    small, many = library.put(np.int32([1, 3])), library.put(np.full((2, 2**16), 0.1))
    accumulator = af.Accumulator("sum")
    accumulator.update(fine)
    jax.config.update("jax_explicit_x64_dtypes", "allow")
    try:
        with jax.enable_x64(False):
            for total in (af.sum(fine), af.sum(af.lazy(fine) * 1), accumulator.result()):
                check(library, total, np.float64(1 + 2**-40))
            check(library, af.reduce(fine, af.minimum), np.float64(2**-40))
            check(library, af.sum(many, axis=0), np.full(2**16, 0.2))
            check(library, af.sum(large), np.int64(2**40 + 1))
            check(library, af.mean(small, weights=fine), np.average([1, 3], weights=[1, 2**-40]))
            check(library, af.sum(small, dtype="int64"), np.int64(4))
            check(library, af.sum(small), np.int32(4))
            check(library, af.mean(small, weights=2.0), np.float32(2))
            check(library, af.argmin(fine), np.int32(1))
    finally:
        jax.config.update("jax_explicit_x64_dtypes", "warn")


@pytest.mark.libraries("jax-cpu")
def test_jax_on_several_devices(library):
    run_python(
        """
import axfold, jax, numpy, pytest
first, second = jax.devices()
result = axfold.sum(jax.device_put(numpy.ones(4), second))
assert result.devices() == {second} and result.committed
assert not axfold.sum(jax.numpy.ones(4)).committed
mesh = jax.sharding.Mesh([first, second], "x")
sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("x"))
with pytest.raises(TypeError, match="^sum: the input is sharded over 2 devices"):
    axfold.sum(jax.device_put(numpy.ones(4), sharding))
wide = jax.numpy.ones((2, 2**17))
with jax.set_mesh(mesh):
    result = axfold.sum(wide, axis=0)
    assert result.devices() == {first} and (result == 2).all()
    assert (jax.jit(lambda y: y + axfold.sum(wide, axis=0))(result) == 4).all()
""",
        JAX_PLATFORMS="cpu",
        JAX_NUM_CPU_DEVICES="2",
    )
