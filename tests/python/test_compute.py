"""Expr.compute, the functions of floats, and expressions as options."""

import math
import weakref

import numpy as np
import pytest

import axfold as af

GRID = np.arange(12, dtype=np.float32).reshape(3, 4)


def test_a_reduction_within_an_expression(library):
    x = library.put(GRID.T)
    centred = (af.lazy(x) - af.mean(x, axis=0)).compute()
    assert library.get(centred).tolist() == (GRID.T - GRID.T.mean(axis=0)).tolist()


@pytest.mark.libraries("numpy", "torch-cpu", "torch-cuda", "cupy")
@pytest.mark.parametrize("dtype", ["float16", "float32", "int8"])
def test_in_place(library, dtype):
    x = library.put(GRID.astype(dtype))
    assert (af.lazy(x) * x + 1).compute(x) is x
    assert library.get(x).tolist() == (GRID * GRID + 1).tolist()
    with pytest.raises(ValueError, match=r"^compute: out overlaps an input"):
        (af.lazy(x) + x[0]).compute(x)


def test_scalars_and_empty_arrays():
    assert (af.lazy(2) * 3).compute() == 6
    assert (af.lazy(np.ones((0, 1))) + np.ones(3)).compute().shape == (0, 3)


@pytest.mark.libraries("jax-cpu")
def test_jax_without_64_bits(library):
    with library.module.enable_x64(False):
        assert (af.lazy(library.put(np.int32([1]))) / 2).compute().dtype == np.float32


@pytest.mark.parametrize(
    "name", ["expm1", "log1p", "sin", "cos", "tanh", "erf", "rsqrt", "sigmoid"]
)
def test_functions(name):
    others = {"rsqrt": lambda x: x**-0.5, "sigmoid": lambda x: 1 / (1 + math.exp(-x))}
    exact = others.get(name) or getattr(math, name)
    x = [1e-9, 0.3, 2.5, 700]
    np.testing.assert_allclose(getattr(af, name)(x).compute(), [*map(exact, x)], rtol=5e-16)
    with pytest.raises(TypeError, match=f"^{name}: .*complex128"):
        getattr(af, name)([1j])


def test_real_powers(library):
    x = af.lazy(library.put(np.float32([-2, 4])))
    assert library.get((x**3.0).compute()).tolist() == [-8, 64]
    assert library.get((2**x).compute()).tolist() == [0.25, 16]
    assert library.get((x**x).compute()).tolist() == [0.25, 256]
    assert np.array_equal(library.get((x**0.5).compute()), [np.nan, 2], equal_nan=True)


def test_the_type_of_a_power():
    assert (af.lazy(GRID) ** 0.5).dtype == (GRID ** af.lazy(GRID)).dtype == np.float32
    assert (af.lazy(GRID) ** np.float64(2)).dtype == (af.lazy([1]) ** 0.5).dtype == np.float64


def test_where_and_weights(library):
    x = library.put(GRID)
    lazy = af.lazy(x)
    assert library.get(af.sum(x, axis=1, where=lazy > 5)).tolist() == [0, 13, 38]
    found = af.var(lazy * 2, axis=0, weights=lazy + 1, where=library.put(GRID > 1))
    assert (
        library.get(found).tolist()
        == af.var(GRID * 2, 0, weights=GRID + 1, where=GRID > 1).tolist()
    )


def test_options_in_segments_chunks_and_masked_arrays():
    x = np.float32([1, 2, 3, 4])
    large = af.lazy(x) > 1
    assert af.segment_reduce("sum", x, [0, 2, 4], where=large).tolist() == [2, 7]
    accumulator = af.Accumulator("mean")
    accumulator.update(x, weights=large.astype("float32"))
    assert accumulator.result() == 3
    masked = np.ma.array(x, mask=[0, 0, 0, 1])
    assert af.sum(masked, where=large) == 5
    assert af.mean(masked, weights=af.lazy(x) - x) is np.ma.masked


def test_a_kept_plan_takes_new_scalars_and_keeps_no_array():
    mask = np.float32([1, 2, 3])
    alive = weakref.ref(mask)
    assert [af.sum(np.ones(3), where=af.lazy(mask) > limit) for limit in (0, 2)] == [3, 1]
    assert af.softmax(np.ones(3), where=af.lazy(mask) > 2)[2] == 1
    del mask
    assert alive() is None


@pytest.mark.libraries("torch-cpu")
def test_an_option_that_comes_to_need_a_gradient(library):
    x = library.put(GRID)
    weights = af.lazy(learned := x.clone()) + 1
    learned.requires_grad_()
    assert af.mean(x, weights=weights).requires_grad


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int64"])
@pytest.mark.parametrize("offset", [0, 1, 24])
def test_results_that_bypass_the_caches(dtype, offset):
    """Rows of 16 MiB in all, at any address, with a gap between them. They are written in place."""
    size = np.dtype(dtype).itemsize
    rows, length = 41, 420_001 // size
    memory = np.zeros(rows * (length + 3) * size + offset, np.uint8)
    whole = memory[offset:].view(dtype).reshape(rows, length + 3)
    x = whole[:, :length]
    x[:] = np.random.default_rng(0).integers(-9, 9, x.shape, np.int8)
    special = np.nan if x.dtype.kind == "f" else 0
    row, x[5, 5000] = x[0].copy(), -special
    expected = whole.copy()
    expected[:, :length] = x * row + row
    expected[np.isnan(expected)] = special
    (af.lazy(x) * row + row).compute(x)
    assert whole.tobytes() == expected.tobytes()
