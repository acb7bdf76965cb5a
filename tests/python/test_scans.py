"""Scans and windows from Python. The C++ tests cover types, layouts and options."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import axfold as af
from differentiable import assert_same_bits

NAN = np.nan


def rough(*shape, dtype="float32"):
    generator = np.random.default_rng(0)
    return (generator.normal(size=shape) * 10 ** generator.uniform(-2, 2, shape)).astype(dtype)


def prefix_sums(x):
    """Along axis 0, from the order's definition: the longest subtree, joined to the rest."""
    if len(x) == 1:
        return x
    half = 1 << (len(x) - 1).bit_length() - 1
    left = prefix_sums(x[:half])
    return np.concatenate([left, left[-1] + prefix_sums(x[half:])])


@pytest.mark.parametrize("shape", [(1,), (20_011,), (1100, 3), (70, 1030), (5, 40)])
def test_every_prefix_has_the_order(library, shape):
    x = rough(*shape)
    expected = prefix_sums(x)
    found = af.cumulative_sum(library.put(x), axis=0)
    rows = af.cumulative_sum(library.put(x.T.copy()), axis=-1)
    back = af.cumulative_sum(library.put(x[::-1].copy()), axis=0, reverse=True)
    assert_same_bits(map(library.get, (found, rows, back)), [expected, expected.T, expected[::-1]])
    assert_same_bits([expected[-1]], [af.sum(x, axis=0)])


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("columns", [slice(None), slice(32), slice(None, None, 2)])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_whole_tiles_are_scanned_with_and_without_gaps(dtype, columns, axis):
    x = (rough(128, 64) * 1000).astype(dtype)[:, columns]
    expected = np.moveaxis(prefix_sums(np.moveaxis(x, axis, 0)), 0, axis)
    assert_same_bits([af.cumulative_sum(x, axis)], [expected])


@pytest.mark.parametrize("width", [1, 2, 7, 64, 365, 3000])
def test_every_window_has_the_bits_of_its_own_call(library, width):
    x, names = rough(3000, 2), ("mean", "std", "argmax")
    found = af.rolling(names, library.put(x), width, ddof=1)
    expected = af.stats(sliding_window_view(x, width, axis=0), names, axis=-1, ddof=1)
    assert found._fields == names
    assert_same_bits([library.get(each) for each in found[:2]], expected[:2])
    assert_array_equal(library.get(found.argmax), expected.argmax)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_sums_of_non_negative_values_never_decrease(dtype):
    x = abs(rough(300_000, dtype=dtype)) / 1000
    x[::3] = 0
    assert (np.diff(af.cumulative_sum(x)) >= 0).all()


@pytest.mark.parametrize("intruder", [NAN, np.inf, 1e37])
def test_a_value_affects_only_the_windows_that_hold_it(library, intruder):
    x = rough(200)
    clean = af.rolling("std", x, 10)
    x[100] = intruder
    found = library.get(af.rolling("std", library.put(x), 10))
    assert_same_bits([found[:91], found[101:]], [clean[:91], clean[101:]])
    assert_allclose(found[91:101], 3e36 if intruder == 1e37 else NAN, rtol=1e-6)


def test_a_product_returns_to_the_range(library):
    x = library.put(np.float32([2.0**100, 2.0**100, 2.0**-120, 2.0**-120, 2.0**-120, 2.0**127]))
    found = library.get(af.cumulative_prod(x))
    assert_array_equal(found, [2.0**100, np.inf, 2.0**80, 2.0**-40, 0, 2.0**-33])


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int64", "float32", "complex64"])
@pytest.mark.parametrize("include_initial", [False, True])
@pytest.mark.parametrize("name", ["cumulative_sum", "cumulative_prod"])
def test_as_the_array_api_has_them(name, include_initial, dtype):
    for shape, axis in [((4,), None), ((2, 3), -1), ((0, 3), 0), ((0, 3), 1)]:
        x = (np.arange(np.prod(shape)) % 3 + 1).reshape(shape).astype(dtype)
        options = {"axis": axis, "include_initial": include_initial}
        assert_same_bits([getattr(af, name)(x, **options)], [getattr(np, name)(x, **options)])


def test_min_count(library):
    x = library.put(np.float32([1, NAN, NAN, NAN, 5, 6]))
    found = af.rolling(("sum", "argmax", "count"), x, 3, skipna=True, min_count=2)
    for each, expected in zip(found, ([NAN] * 3 + [11], [-1] * 3 + [2], [1, 0, 1, 2]), strict=True):
        assert_array_equal(library.get(each), expected)
    assert_array_equal(library.get(af.rolling("nansum", x, 3)), [1, 0, 5, 11])


def test_joins_and_expressions(library):
    def compose(left, right):
        return left[0] * right[0], left[1] * right[0] + right[1]

    a, b = np.arange(600).reshape(2, 300) % 3 - 1, np.arange(600).reshape(2, 300) % 7
    a, b = a.astype("int32"), b.astype("int32")
    expected, state = np.empty_like(b), 0
    for i in range(300):
        expected[:, i] = state = a[:, i] * state + b[:, i]
    given = library.put(a), library.put(b)
    assert_array_equal(library.get(af.scan(compose, given, axis=1)[1]), expected)
    found = af.rolling(lambda left, right: left, af.lazy(given[1]) + 1, 21, axis=1)
    assert_array_equal(library.get(found), b[:, :280] + 1)
    places = af.index(given[0], 1).astype("int32")
    found = af.scan("min", af.where(af.lazy(given[0]) == 1, places, 999), 1, reverse=True)
    assert_array_equal(library.get(found)[0, :6], [2, 2, 2, 5, 5, 5])


def test_masks_are_honoured():
    x = np.ma.array([9, 1, 2, 9, 9, 3], mask=[1, 0, 0, 1, 1, 0])
    assert af.cumulative_sum(x).tolist() == [None, 1, 3, 3, 3, 6]
    assert af.rolling("max", x, 2).tolist() == [1, 2, 2, None, 3]
    assert af.rolling("mean", x, 2, min_count=2).tolist() == [None, 1.5, None, None, None]


def test_plans_can_be_asked_about():
    x = np.ones((100_000, 2))
    assert "every window of 30" in af.explain("mean", x, width=30)
    assert "every prefix, from its end" in af.explain(af.maximum, x, reverse=True)
    workspace = np.empty(af.workspace_bytes("sum", x, reverse=False), np.uint8)
    assert af.cumulative_sum(x, 0, workspace=workspace)[-1].tolist() == [100_000] * 2


def test_extra_memory_is_a_small_share_of_a_large_input():
    x = np.empty(1 << 25)  # never touched
    for shape, axis in [((-1,), 0), ((-1, 4), 0), ((-1, 4096), 0), ((-1, 4096), 1)]:
        given = x.reshape(shape)
        for options in ({"reverse": False}, {"width": 365}):
            assert af.workspace_bytes("std", given, axis, threads=2, **options) < x.nbytes / 50


@pytest.mark.libraries("torch-cuda")
@pytest.mark.parametrize("own_workspace", [False, True])
def test_in_a_graph(library, own_workspace):
    torch, x = library.module, library.put(rough(100_000))
    size = max(
        af.workspace_bytes("sum", x, reverse=False), af.workspace_bytes("std", x, width=9000)
    )
    scratch = torch.empty(size, dtype=torch.uint8, device="cuda") if own_workspace else None

    def forward(x, workspace=None):
        return af.rolling(
            "std", af.cumulative_sum(x, workspace=workspace), 9000, workspace=workspace
        )

    forward(x, scratch)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = forward(x, scratch)
    for scale in (2, 3):
        x.copy_(library.put(rough(100_000) * scale))
        graph.replay()
        assert_same_bits([library.get(result)], [forward(rough(100_000) * scale)])


def test_refusals():
    x = np.ones((3, 2))
    assert af.rolling("max", x, 4).shape == af.rolling("argmax", x, 2**62).shape == (0, 2)
    for error, message, call in [
        (ValueError, "rolling: width is 0", lambda: af.rolling("sum", x, 0)),
        (TypeError, "rolling: width is 2.0", lambda: af.rolling("sum", x, 2.0)),
        (ValueError, "min_count is 3; .* width, 2", lambda: af.rolling("sum", x, 2, min_count=3)),
        (TypeError, "a join takes no min_count", lambda: af.rolling(af.maximum, x, 2, min_count=1)),
        (TypeError, "scan: a join takes no where", lambda: af.scan(af.maximum, x, where=x > 0)),
        (ValueError, "^cumulative_sum: 2 axes of an array of rank 2", lambda: af.cumulative_sum(x)),
        (np.exceptions.AxisError, "^rolling: axis 2", lambda: af.rolling("mean", x, 2, 2)),
        (ValueError, "out overlaps the input", lambda: af.cumulative_sum(x, 0, out=x)),
        (ValueError, "include_initial", lambda: af.scan(af.maximum, x, include_initial=True)),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert_array_equal(x, 1)


def test_only_the_librarys_errors_are_renamed():
    def join(left, right):
        raise ValueError("config: no key", 7)

    with pytest.raises(ValueError, match="config") as raised:
        af.scan(join, [1, 2])
    assert raised.value.args == ("config: no key", 7)
    with pytest.raises(np.exceptions.AxisError) as raised:
        af.cumulative_sum([1, 2], 4)
    assert raised.value.args[0].startswith("cumulative_sum: ")
