"""Products from Python. The C++ tests cover types and layouts."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import axfold as af
from differentiable import assert_same_bits, cotangent_for, derivatives


def rough(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


def by_definition(a, b):
    return af.sum(a[..., None] * b[..., None, :, :], axis=-2)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((300, 530), (530, 270)),
        ((3, 40), (40, 2100)),
        ((2, 1, 19, 64), (3, 64, 33)),
        ((2, 5, 70), (70, 40)),
    ],
)
def test_each_output_is_the_sum_of_its_rounded_products(library, a, b):
    a, b = rough(*a), rough(*b)
    found = af.matmul(library.put(a), library.put(b))
    assert_same_bits([library.get(found)], [by_definition(a, b)])


def test_a_row_ignores_the_others():
    a, b = rough(70, 300), rough(90, 300).T
    whole = af.matmul(a, b)
    assert_same_bits([af.matmul(a[5], b), af.matmul(a[5:8], b)], [whole[5], whole[5:8]])
    assert_same_bits([af.matmul(a, b[:, 7]), af.vecdot(a, b[:, 7])], [whole[:, 7]] * 2)


@pytest.mark.parametrize("dtypes", ["b b", "h i", "e e", "e d", "f l", "F F"])
@pytest.mark.parametrize(
    ("a", "b"), [((3,), (3,)), ((3,), (2, 3, 4)), ((2, 4, 3), (3,)), ((2, 0), (0, 3))]
)
def test_shapes_and_types_are_numpys(a, b, dtypes):
    pairs = zip((a, b), dtypes.split(), strict=True)
    a, b = ((rough(*shape) * 9).round().astype(dtype) for shape, dtype in pairs)
    assert_array_equal(af.matmul(a, b), a @ b, strict=True)


def test_a_wider_dtype_widens_the_products():
    a = np.full((2, 2), 100, "int8")
    assert_array_equal(af.matmul(a, a, dtype="int32"), np.full((2, 2), 20000, "int32"), strict=True)
    assert af.vecdot(np.float32([2.0**100]), np.float32([2.0**100]), dtype="float64") == 2.0**200
    assert af.vecdot([True, True], [True, True], dtype="int8") == 2


def test_which_sums_get_the_kernel(monkeypatch):
    def has_it(a, b):
        return "kernel: matmul" in af.explain("matmul", (a, b))

    def repeated(*shape):
        return np.broadcast_to(np.float32(1), shape)

    monkeypatch.setenv("AXFOLD_NUM_THREADS", "16")
    assert has_it(repeated(64, 50), rough(50, 64))  # as the gradient of a total is
    tall = np.empty((1 << 18, 32), "float32")
    assert not has_it(tall.T[0], tall)
    assert not has_it(tall.T[:8], tall[:, :8])


def test_vecdot_conjugates_and_takes_expressions():
    assert af.vecdot([2j], [2j]) == 4
    assert af.vecdot(af.lazy([[1, 2], [3, 4]]) + 1, [[1], [10]], axis=0).tolist() == [42, 53]


@pytest.mark.libraries("torch-cpu", "torch-cuda", "jax-cpu")
def test_gradients_are_products_too(library):
    a, b = rough(2, 20, 50), rough(50, 30)
    result, of_a, of_b = derivatives(library, af.matmul, (a, b), forward=False)
    t = cotangent_for(result)
    expected = [af.matmul(t, b.T), af.matmul(a.reshape(40, 50).T, t.reshape(40, 30))]
    assert_same_bits([of_a, of_b], expected)


def test_plans_can_be_asked_about():
    a, b = rough(64, 500), rough(500, 64)
    assert "kernel: matmul" in af.explain("matmul", (a, b))
    workspace = np.empty(af.workspace_bytes("matmul", (a, b), threads=1), np.uint8)
    out = af.matmul(a, b, out=np.empty((64, 64), "float32").T, threads=1, workspace=workspace)
    assert_same_bits([out], [by_definition(a, b)])
    assert "64 sequences of 500" in af.explain("vecdot", (a, a))
    with pytest.raises(TypeError, match="matmul: the input is no pair"):
        af.explain("matmul", a[:2])
    with pytest.raises(TypeError, match="matmul: 'axis' is not an option"):
        af.explain("matmul", (a, b), 0)


def test_the_workspace_is_for_the_layout_of_out():
    a, b, out = rough(118, 85), rough(85, 257), np.empty((118, 257), "float32", order="F")
    workspace = np.empty(af.workspace_bytes("matmul", (a, b), out=out, threads=1), np.uint8)
    af.matmul(a, b, out=out, threads=1, workspace=workspace)
    assert_same_bits([out], [by_definition(a, b)])


def test_refusals():
    column = np.ones((3, 1))
    for error, message, call in [
        (ValueError, r"matmul: .* \(3, 1\) and \(3, 1\)", lambda: af.matmul(column, column)),
        (ValueError, r"matmul: .* \(\) and \(3, 1\)", lambda: af.matmul(2, column)),
        (
            ValueError,
            r"\(2, 1, 3\) and \(3, 3, 1\)",
            lambda: af.matmul([column.T] * 2, [column] * 3),
        ),
        (ValueError, "vecdot: .* same length", lambda: af.vecdot(column, np.ones(3))),
        (ValueError, "^vecdot: .*broadcast", lambda: af.vecdot(column, column[:2])),
        (ValueError, "^vecdot: .*broadcast", lambda: af.vecdot(column, [[1], [2]])),
        (np.exceptions.AxisError, "vecdot: axis 0", lambda: af.vecdot(column, np.ones(3), 0)),
        (TypeError, "matmul: .* compute", lambda: af.matmul(af.lazy(column), column.T)),
        (TypeError, "matmul: .* integer dtype", lambda: af.matmul([True], [True])),
        (TypeError, "^matmul: dtype is int32", lambda: af.matmul([1.0], [1.0], dtype="int32")),
        (ValueError, "^vecdot: out has shape", lambda: af.vecdot(column, column, out=np.ones(2))),
        (TypeError, "masked", lambda: af.matmul(np.ma.array([1.0], mask=True), column.T)),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("shape", [(52, 362), (100, 1000), (53, 1590)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_reversed_rows_have_the_bits_of_their_copy(shape, dtype):
    a, b = np.random.default_rng(0).standard_normal((2, *shape)).astype(dtype)
    for x, y in [(a[::-1], b), (b, a[::-1]), (a[::-1], b[0, ::-1])]:
        assert af.vecdot(x, y).tobytes() == af.vecdot(x.copy(), y.copy()).tobytes()
