"""Softmax and the norms: values, documented formulas, and what leaves their bits alone."""

import numpy as np
import pytest

import axfold as af
from conftest import numpy_dtype

OPERATIONS = ("softmax", "log_softmax", "layer_norm", "rms_norm")
each_operation = pytest.mark.parametrize("name", OPERATIONS)


def normal(shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(numpy_dtype(dtype))


def exact(name, x, axis=-1, eps=None):
    x = x.astype(np.longdouble)
    if "softmax" in name:
        shifted = x - x.max(axis, keepdims=True)
        logarithm = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
        return np.exp(logarithm) if name == "softmax" else logarithm
    if name == "layer_norm":
        x = x - x.mean(axis, keepdims=True)
    eps = {"layer_norm": 1e-5, "rms_norm": 1e-6}[name] if eps is None else eps
    return x / np.sqrt((x * x).mean(axis, keepdims=True) + eps)


def assert_same(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tobytes() == expected.tobytes()


@each_operation
@pytest.mark.parametrize(("shape", "axis"), [((5, 768), -1), ((70, 3, 90), (0, 2)), ((300, 40), 0)])
def test_values_in_each_library(library, name, shape, axis):
    x = 3 * normal(shape)
    found = library.get(getattr(af, name)(library.put(x), axis))
    np.testing.assert_allclose(found, exact(name, x, axis), rtol=3e-6, atol=3e-7 * ("norm" in name))
    assert_same(found, getattr(af, name)(x, axis))


def test_the_documented_formulas():
    x, weight, bias = normal((6, 1001)), normal(1001, seed=1), normal(1001, seed=2)

    def total(values):
        return af.lazy(af.sum(values, axis=1, keepdims=True))

    d = af.lazy(x) - af.max(x, axis=1, keepdims=True)
    assert_same(af.softmax(x), (af.exp(d) * (1 / total(af.exp(d)))).compute())
    ties = total((d == 0).astype("float32"))
    assert_same(
        af.log_softmax(x),
        (d - af.log1p(total(af.where(d == 0, 0, af.exp(d))) + (ties - 1))).compute(),
    )
    d = x - total(x) / 1001
    c = total(d) / 1001
    normalized = (d - c) * af.rsqrt(af.maximum(total(d * d) / 1001 - c * c, 0) + 1e-5)
    assert_same(af.layer_norm(x, -1, weight, bias), (normalized * weight + bias).compute())
    scale = af.rsqrt(total(af.lazy(x) * x) / 1001 + 1e-6)
    assert_same(af.rms_norm(x, -1, weight), (x * scale * weight).compute())


@each_operation
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_types_round_once(library, name, dtype):
    x = normal((4, 100), dtype)
    wide = getattr(af, name)(x.astype(np.float32))
    assert_same(library.get(getattr(af, name)(library.put(x))), wide.astype(x.dtype))
    assert_same(getattr(af, name)(x, dtype="float32"), wide)


def test_large_equal_logits_in_bfloat16():
    assert af.softmax(np.array([1000, 1000], numpy_dtype("bfloat16"))).tolist() == [0.5, 0.5]


@each_operation
def test_a_row_ignores_its_batch(library, name):
    x = normal((300, 1000))
    whole = library.get(getattr(af, name)(library.put(x)))
    assert_same(library.get(getattr(af, name)(library.put(x[17]))), whole[17])


@pytest.mark.parametrize("function", [af.softmax, af.log_softmax])
@pytest.mark.parametrize("padded", [40, 5000, 600_000])
def test_padding_at_the_right_changes_no_bit(library, function, padded):
    x = normal((2, 37))
    empty = function(np.float32([0, -np.inf]))[1]
    expected = np.pad(function(x), ((0, 0), (0, padded - 37)), constant_values=empty)
    infinite, junk = (
        library.put(np.pad(x, ((0, 0), (0, padded - 37)), constant_values=value))
        for value in (-np.inf, np.nan)
    )
    assert_same(library.get(function(infinite)), expected)
    assert_same(library.get(function(junk, where=af.index(junk, 1) < 37)), expected)


def test_a_row_that_is_left_out_whole(library):
    x, keep = library.put(np.float32([[np.nan, 1], [2, 2]])), [[False], [True]]
    assert library.get(af.softmax(x, where=keep)).tolist() == [[0, 0], [0.5, 0.5]]
    assert library.get(af.log_softmax(x, where=keep))[0].tolist() == [-np.inf] * 2


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("eps", [0, 1e-5])
def test_norms_at_any_scale(library, name, dtype, eps):
    limits = np.finfo(dtype)
    powers = np.linspace(limits.minexp - limits.nmant + 4, limits.maxexp - 4, 200).astype(int)
    x = np.ldexp(normal((200, 64), dtype) + 2, powers[:, None])
    found, expected = (
        library.get(getattr(af, name)(library.put(x), eps=eps)),
        exact(name, x, eps=eps),
    )
    scale = np.abs(expected).max(axis=1, keepdims=True)
    assert np.all(np.abs(found - expected) <= 4 * limits.eps * scale + limits.smallest_subnormal)


def test_digits_that_plain_formulas_lose():
    x = normal(4097) + np.float32(1e6)
    np.testing.assert_allclose(af.layer_norm(x), exact("layer_norm", x), atol=1e-6)
    assert not af.layer_norm(np.float32([[0.1], [3e38], [1e-44]]).repeat(1001, axis=1)).any()
    np.testing.assert_allclose(af.log_softmax(np.float32([0, -50]))[0], -np.exp(-50), rtol=1e-6)
    assert af.softmax(np.float32([3e38, -3e38])).tolist() == [1, 0]


def test_a_weight_lies_along_the_rows():
    x, weight = normal((3, 3, 3)), np.float32([1, 2, 4])
    assert_same(af.rms_norm(x, 0, weight), af.rms_norm(x, 0) * weight[:, None, None])
    assert_same(af.rms_norm(x, (0, 1), weight), af.rms_norm(x, (0, 1)) * weight[:, None])
    assert_same(af.rms_norm(x, 0, weight[None]), af.rms_norm(x, 0) * weight)
    assert_same(af.layer_norm(x, weight=2, bias=1), af.layer_norm(x) * 2 + 1)


@each_operation
def test_empty_and_single_elements(name):
    function = getattr(af, name)
    assert function(np.ones((0, 3))).shape == (0, 3)
    assert function(np.ones((3, 0))).shape == (3, 0)
    assert function(2.0, axis=None) == function([2.0])[0]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda x: af.softmax(x.astype(int), out=x),
            TypeError,
            "softmax: the input has type int64",
        ),
        (lambda x: af.softmax(np.ma.array(x)), TypeError, "softmax: .* masked.*where=~mask"),
        (
            lambda x: af.softmax(x, where=[True] * 2, out=x),
            ValueError,
            r"softmax: where has shape \(2,\)",
        ),
        (lambda x: af.log_softmax(x, 2), np.exceptions.AxisError, "log_softmax: axis 2"),
        (lambda x: af.rms_norm(x, eps=-1, out=x), ValueError, "rms_norm: eps is -1"),
        (
            lambda x: af.rms_norm(x, weight=af.lazy(x)),
            TypeError,
            r"rms_norm: weight .*\.compute\(\)",
        ),
        (
            lambda x: af.layer_norm(x, bias=[1, 2], out=x),
            ValueError,
            r"layer_norm: bias has shape \(2,\)",
        ),
        (lambda x: af.layer_norm(x, out=x[::-1]), ValueError, "layer_norm: out overlaps an input"),
    ],
)
def test_refusals(call, error, message):
    x = np.ones((2, 3))
    with pytest.raises(error, match=message):
        call(x)
    assert (x == 1).all()


@pytest.mark.parametrize("role", ["weight", "bias"])
def test_a_weight_or_bias_is_neither_out_nor_masked(role):
    x, given = normal(101), np.ones(101, np.float32)
    with pytest.raises(ValueError, match=f"out overlaps {role}"):
        af.layer_norm(x, out=given, **{role: given})
    assert (given == 1).all()
    with pytest.raises(TypeError, match=f"{role} is a masked array"):
        af.layer_norm(x, **{role: np.ma.masked_less(x, 0)})


def test_a_number_as_weight_has_the_accumulators_type():
    assert af.rms_norm(np.float32([1, 1]), weight=0.1, eps=0, dtype="float64")[0] == 0.1


@pytest.mark.parametrize("axis", [0, 1])
def test_the_limit_on_arrays_ignores_the_layout(axis):
    twelve = sum((af.lazy(normal((100, 100))) for _ in range(11)), af.lazy(normal((100, 100))))
    assert af.layer_norm(twelve, axis).shape == (100, 100)
    with pytest.raises(ValueError, match="more than 12 arrays"):
        af.layer_norm(twelve + normal(100), axis)


@pytest.mark.libraries("jax-cpu")
def test_jax_without_64_bits_narrows_the_result(library):
    with library.module.enable_x64(False):
        x = library.put(normal(5))
        assert af.softmax(af.lazy(x) + af.index(x, 0) * 0.5).dtype == np.float32


def test_the_workspace_has_a_few_numbers_for_each_row():
    def needed(shape, axis):
        return af.workspace_bytes("layer_norm", np.empty(shape, np.float32), axis, threads=2)

    assert needed((4000, 4096), 1) == needed((400, 4096), 1)
    assert max(needed((8000, 4096), 0), needed((2**25,), 0)) < 2**22
    assert af.explain("softmax", np.ones((4, 5))).startswith("softmax on cpu: 4 rows of 5")


@pytest.mark.libraries("torch-cuda")
@pytest.mark.parametrize("length", [768, 50257, 300_000])
@pytest.mark.parametrize("own_workspace", [False, True])
def test_in_a_graph_on_a_stream(library, length, own_workspace):
    torch = library.module
    x, weight = library.put(normal((3, length))), library.put(normal(length))
    size = af.workspace_bytes("layer_norm", x, weight=weight)
    scratch = torch.empty(size, dtype=torch.uint8, device="cuda") if own_workspace else None

    def forward():
        normalized = af.layer_norm(x, weight=weight, workspace=scratch)
        return af.softmax(af.tanh(normalized).compute(normalized))

    forward()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = forward()
    for seed in (1, 2):
        values = normal((3, length), seed=seed)
        x.copy_(library.put(values))
        graph.replay()
        expected = af.softmax(af.tanh(af.layer_norm(values, weight=normal(length))).compute())
        assert_same(library.get(result), expected)
