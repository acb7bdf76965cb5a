"""Whatever NumPy users pass gives NumPy's answer."""

import array
import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import axfold as af

GRID = np.arange(12, dtype=np.float32).reshape(3, 4)
MASK = np.array([[0, 1, 1, 0], [0, 1, 0, 0], [1, 1, 0, 0]], bool)


def assert_same(result, expected):
    assert type(result) is type(expected)
    assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize(
    "x",
    [
        3,
        2.5,
        True,
        1 + 2j,
        np.float16(2),
        np.uint8(7),
        np.array(4.0),
        [],
        [1, 2],
        ((1.5, 2), (3, 4)),
    ],
    ids=repr,
)
def test_scalars_and_sequences(x):
    assert_same(af.sum(x), np.sum(x))


@pytest.mark.parametrize("x", [range(5), array.array("h", [1, 2]), memoryview(b"ab")], ids=type)
def test_ranges_and_buffers(x):
    assert_same(af.sum(x), np.sum(x))


@pytest.mark.parametrize("code", "?bBhHiIlLqQefdFD")
def test_every_builtin_type_in_both_byte_orders(code):
    x = GRID.astype(code)
    expected = x.sum(axis=0)
    assert_same(af.sum(x, axis=0), expected)
    assert_same(af.sum(x.astype(x.dtype.newbyteorder()), axis=0), expected)


def test_byte_swapped_options():
    swapped = np.dtype(np.float32).newbyteorder()
    weights = np.array([[1], [0], [3]], swapped)
    assert_same(af.mean(GRID, axis=0, weights=weights), np.float32([6, 7, 8, 9]))
    assert af.sum(GRID, initial=np.array(4, swapped)) == 70
    with pytest.raises(TypeError, match=r"^sum: out is byte-swapped"):
        af.sum(GRID, axis=0, out=np.zeros(4, swapped))
    with pytest.raises(TypeError, match=r"^sum: dtype .* byte order"):
        af.sum(GRID, dtype=swapped)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats(name):
    x = np.array([[1, 2], [4, -0.5]]).astype(getattr(ml_dtypes, name))
    result_type = ml_dtypes.bfloat16 if name == "bfloat16" else np.float32
    assert_same(af.sum(x, axis=0), np.array([5, 1.5], result_type))
    assert_same(af.sum(x), result_type(6.5))


def test_unaligned_and_read_only():
    x = np.frombuffer(b"." + GRID.tobytes(), np.float32, offset=1).reshape(3, 4)
    assert not x.flags.aligned and not x.flags.writeable
    assert_same(af.sum(x, axis=1), GRID.sum(axis=1))


def test_memory_mapped(tmp_path):
    np.save(tmp_path / "x.npy", GRID)
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert_same(af.sum(x, axis=1), GRID.sum(axis=1))
    assert_same(af.max(x), GRID.max())


@pytest.mark.parametrize(
    "axis", [np.int8(-1), np.uint64(1), np.array(1), (np.int32(1),), [1], range(1, 2)], ids=repr
)
def test_forms_of_axis(axis):
    assert_same(af.sum(GRID, axis), GRID.sum(axis=1))


@pytest.mark.parametrize("dtype", [float, "float64", "f8", np.float64, np.dtype("d")], ids=repr)
def test_forms_of_dtype(dtype):
    assert_same(af.sum(GRID, dtype=dtype), np.float64(66))


@pytest.mark.parametrize("where", [True, False, np.True_, [1, 0, 0, 1], ~MASK], ids=repr)
def test_forms_of_where(where):
    assert_same(af.sum(GRID, axis=1, where=where), GRID.sum(axis=1, where=where))


def test_where_true_is_no_mask():
    assert af.min([3, 2], where=True) == 2


def test_initial_keeps_every_bit():
    assert af.max(np.int64([0]), initial=2**63 - 1) == 2**63 - 1
    assert af.max(np.uint64([0]), initial=2**64 - 1) == 2**64 - 1
    assert af.sum([1.0], initial=2**70) == 2.0**70
    assert af.sum([1j], initial=2 + 1j) == 2 + 2j
    assert af.sum([1.0], initial=np.float16(2)) == 3


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("name", ["sum", "mean", "argmax"])
def test_matrix(name, axis):
    x = np.matrix(GRID)
    assert_same(getattr(af, name)(x, axis), getattr(x, name)(axis))


class Tagged(np.ndarray):
    def __array_finalize__(self, source):
        self.tag = getattr(source, "tag", None)


@pytest.mark.parametrize("axis", [None, 0])
@pytest.mark.parametrize("name", ["sum", "mean", "any", "argmax"])
def test_subclass_keeps_its_class(name, axis):
    x = GRID.view(Tagged)
    assert_same(getattr(af, name)(x, axis), getattr(x, name)(axis))
    assert_same(af.stats(x, (name,), axis)[0], getattr(x, name)(axis))


@pytest.mark.filterwarnings("ignore:__array_wrap__ must accept")
def test_subclass_wraps_a_result_of_rank_0_in_its_own_way():
    class Terse(Tagged):
        def __array_wrap__(self, array, context=None):
            return super().__array_wrap__(array)

    for cls in (Tagged, Terse):
        x = GRID.view(cls)
        x.tag = "metres"
        assert (type(af.sum(x)), af.sum(x).tag, af.sum(x)) == (cls, "metres", 66)


@pytest.mark.parametrize("dtype", [np.float64, np.int16, np.uint8, bool])
@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("name", ["sum", "prod", "min", "max", "any", "all", "mean", "var"])
def test_masked_array(name, axis, dtype):
    x = np.ma.array(GRID.astype(dtype), mask=MASK)
    result, expected = getattr(af, name)(x, axis), getattr(x, name)(axis)
    assert_array_equal(np.ma.getmaskarray(result), np.ma.getmaskarray(expected))
    np.testing.assert_allclose(np.ma.filled(result, 0), np.ma.filled(expected, 0), rtol=1e-14)


def test_masked_array_with_nothing_left():
    x = np.ma.array([1, 2], mask=True)
    assert af.min(x) is np.ma.masked
    assert af.count(x) == 0
    assert af.argmax(x) == -1
    assert af.sum(x, initial=5) == 5


def test_mask_combines_with_where():
    x = np.ma.array(GRID, mask=MASK)
    assert af.sum(x, axis=0, where=[[True], [False], [True]]).tolist() == [0, None, 10, 14]
    assert af.sum(np.ma.array(GRID), where=MASK) == GRID[MASK].sum()
    with pytest.raises(ValueError, match=r"^sum: where has shape \(5,\)"):
        af.sum(x, where=np.ones(5, bool))


def test_masked_integer_stats():
    x = np.ma.array(GRID.astype(np.int8), mask=MASK)
    result = af.stats(x, ("min", "max", "var", "count"), axis=0, ddof=0)
    assert [each.tolist() for each in result] == [
        [0, None, 6, 3],
        [4, None, 10, 11],
        [4, None, 4, pytest.approx(32 / 3)],
        [2, 0, 2, 3],
    ]


def test_masked_out_gets_the_mask():
    out = np.ma.zeros(4, np.float32)
    assert af.sum(np.ma.array(GRID, mask=MASK), axis=0, out=out) is out
    assert out.tolist() == [4, None, 16, 21]


def test_masked_options_leave_elements_out():
    hidden = [False, True, False]
    assert af.mean([1.0, 9.0, 3.0], weights=np.ma.array([1, 1, 1], mask=hidden)) == 2
    assert af.sum([1, 9, 3], where=np.ma.array([True] * 3, mask=hidden)) == 4


def test_a_stored_pickle_of_stats_loads():
    stored = b"caxfold._stats\nmake_result\n((Vmin\nVmax\nt(I1\nI2\nttR."
    assert pickle.loads(stored)._asdict() == {"min": 1, "max": 2}


def test_stats_is_a_named_tuple_that_pickles():
    result = pickle.loads(pickle.dumps(af.stats(GRID, ["count", "max"])))
    assert result == (12, 11)
    assert (result.count, result.max) == (12, 11)
    assert result._asdict() == {"count": 12, "max": 11}


def test_each_statistic_may_have_its_own_initial():
    x, keep = np.array([[4, 9, 6], [1, 2, 3]]), np.array([[True, False, True], [False] * 3])
    for low in (5, 3):
        s = af.stats(x, ("min", "max", "count"), 1, where=keep, initial={"min": low, "max": -7})
        assert [list(result) for result in s] == [[min(4, low), low], [6, -7], [2, 0]]
    with pytest.raises(ValueError, match="stats: initial has a value for sum"):
        af.stats(x, ("min", "max"), initial={"sum": 0})


def test_masked_integers_with_a_narrower_dtype():
    assert af.min(np.ma.array([3, 2], mask=[0, 1]), dtype="int8") == 3


def test_a_bad_where_beside_a_masked_array_writes_nothing():
    out = (np.array(-1), np.array(-1))
    with pytest.raises(ValueError, match="where has shape"):
        af.stats(np.ma.array([1, 2, 3]), ("min", "max"), where=np.ones(2, bool), out=out)
    assert out == (-1, -1)
