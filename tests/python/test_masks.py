"""No mask, null or device is lost on the way to a NumPy array."""

import collections
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import axfold as af

STATISTICS = (
    *("sum", "prod", "min", "max", "argmin", "argmax", "any", "all", "count", "count_nonzero"),
    *("mean", "var", "std", "vector_norm", "logsumexp"),
)
GAPS = np.ma.array([4, 99, 6, 99, 99, 1], mask=[0, 1, 0, 1, 1, 0])


class Holder:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


def netcdf_variable(x, folder):
    netcdf = pytest.importorskip("netCDF4")
    dataset = netcdf.Dataset(folder / f"{len(list(folder.iterdir()))}.nc", "w")
    axes = [dataset.createDimension(f"axis{i}", length) for i, length in enumerate(x.shape)]
    variable = dataset.createVariable("x", "i1" if x.dtype == bool else x.dtype, axes)
    variable[...] = x
    return variable


def arrow_array(x, _=None):
    return pytest.importorskip("pyarrow").array(x.data, mask=np.ma.getmaskarray(x))


def chunked_array(x, _):
    whole = arrow_array(x)
    return sys.modules["pyarrow"].chunked_array([whole[:1], whole[1:1], whole[1:]])


def run_end_encoded(x, _):
    return pytest.importorskip("pyarrow.compute").run_end_encode(arrow_array(x))


def foreign_arrow(x, _):
    export = staticmethod(arrow_array(x).__arrow_c_array__)
    return type("Foreign", (Holder,), {"__arrow_c_array__": export})(x.data)


FORMS = {
    "holder": lambda x, _: Holder(x),
    "holder of a holder": lambda x, _: Holder(Holder(x)),
    "list": lambda x, _: list(x),
    "deque": lambda x, _: collections.deque(x),
    "tuple of rank 0": lambda x, _: tuple(x[i, ...] for i in range(len(x))),
    "netcdf": netcdf_variable,
    "arrow": arrow_array,
    "chunked": chunked_array,
    "dictionary": lambda x, _: arrow_array(x).dictionary_encode(null_encoding="encode"),
    "run ends": run_end_encoded,
    "foreign arrow": foreign_arrow,
}


@pytest.fixture(params=FORMS)
def form(request, tmp_path):
    """Gives a masked array of rank 1 in another form."""
    return lambda x: FORMS[request.param](x, tmp_path)


def assert_same(result, expected):
    assert type(result) is type(expected)
    assert_array_equal(np.ma.getmaskarray(result), np.ma.getmaskarray(expected))
    assert_array_equal(np.ma.filled(result, 0), np.ma.filled(expected, 0), strict=True)


@pytest.mark.parametrize("dtype", ["int16", "int64", "float32"])
def test_as_the_input(form, dtype):
    masked = GAPS.astype(dtype)
    x = form(masked)
    assert af.stats(x, ("count", "sum", "argmin")) == (3, 11, 5)
    for name in STATISTICS:
        assert_same(getattr(af, name)(x), getattr(af, name)(masked))
    assert af.segment_reduce("max", x, [0, 3, 5, 6]).tolist() == [6, None, 1]
    assert af.reduce_runs("sum", x, [7, 7, 7, 8, 8, 9])[1].tolist() == [10, None, 1]
    assert af.explain("sum", x) == af.explain("sum", masked)


def test_large_integers_stay_exact(form):
    assert af.max(form(np.ma.array([2**62 + 1, 0], mask=[0, 1]))) == 2**62 + 1


def test_as_weights(form):
    x, weights = np.arange(6.0), form(GAPS)
    accumulator = af.Accumulator("mean")
    accumulator.update(x, weights=weights)
    assert af.mean(x, weights=weights) == accumulator.result() == 17 / 11
    assert af.mean(af.lazy(x), weights=weights) == 17 / 11
    assert af.mean(np.ma.masked_equal(x, 5), weights=weights) == 1.2


@pytest.mark.parametrize("name", [name for name in FORMS if name != "netcdf"])  # it has no bool
def test_as_where(name):
    where = FORMS[name](np.ma.array([True, True, False], mask=[0, 1, 0]), None)
    assert af.sum([1, 2, 4], where=where) == af.sum(np.ma.array([1, 2, 4]), where=where) == 1


def test_a_list_with_a_gap_follows_any_input(library):
    x = library.put(np.float64([1, 2, 4]))
    assert library.get(af.sum(x, where=[True, np.ma.masked, True])) == 5
    assert library.get(af.mean(x, weights=[1, np.ma.masked, 1])) == 2.5


def test_as_a_chunk(form):
    accumulator = af.Accumulator(("sum", "argmax", "count"))
    accumulator.update(form(GAPS))
    accumulator.update(form(GAPS + 1), where=[True] * 5 + [False])
    assert accumulator.result() == (23, 8, 5)


def test_an_empty_group_or_prefix_is_masked():
    for x in (np.ma.array([4, 6, 1]), np.ma.array([4, 6, 1], mask=False)):
        least = af.group_reduce("min", x, [2, 0, 2])
        assert least.tolist() == [6, None, 1]
        assert af.scan("min", x, include_initial=True).tolist() == [None, 4, 4, 1]
    assert af.group_reduce("sum", GAPS, [0, 1, 0, 1, 1, 2]).tolist() == [10, None, 1]


NEED_PLAIN_ARRAYS = {
    "lazy": lambda x: af.sum(af.lazy(x)),
    "operator": lambda x: af.sum(af.lazy(np.zeros(3, int)) + x),
    "join": lambda x: af.reduce((x,), lambda a, b: (a[0] + b[0],))[0],
    "offsets": lambda x: af.segment_reduce("sum", np.full(3, 2), x).sum() - 2,
    "keys": lambda x: af.reduce_runs("sum", np.ones(3), x)[0].sum(),
}


@pytest.mark.parametrize("call", NEED_PLAIN_ARRAYS.values(), ids=NEED_PLAIN_ARRAYS)
def test_refused_where_nothing_can_be_left_out(form, call):
    with pytest.raises(TypeError, match=r"has masked or null elements.*\.filled.*\.fill_null"):
        call(form(np.ma.array([0, 1, 3], mask=[0, 1, 0])))
    assert call(form(np.ma.array([0, 1, 3], mask=False))) == 4


def test_initial(tmp_path):
    for initial in (Holder(np.ma.masked), netcdf_variable(np.ma.array(1.0, mask=True), tmp_path)):
        with pytest.raises(ValueError, match=r"^sum: initial is masked"):
            af.sum([1.0], initial=initial)
        with pytest.raises(ValueError, match=r"^Accumulator: initial is masked"):
            af.Accumulator("sum", initial=initial)
    assert af.sum([1.0], initial=netcdf_variable(np.ma.array(2.0), tmp_path)) == 3


def test_nested_lists(tmp_path):
    first, second = np.ma.array([1, 7], mask=[0, 1]), np.ma.array([3, 5])
    assert af.mean([first, second]) == 3
    nested = [(first, [2, np.ma.masked]), [netcdf_variable(first, tmp_path), arrow_array(first)]]
    assert_same(af.sum(nested, axis=(0, 1)), np.ma.array([5, 0], mask=[0, 1]))
    assert af.sum([np.ma.masked, np.ma.masked]) is np.ma.masked


def test_a_list_that_holds_itself():
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match=r"^sum: .*dimension"):
        af.sum(endless)


def test_arrow_tables_and_nulls_alone():
    pyarrow = pytest.importorskip("pyarrow")
    columns = {"a": [1, None, None], "b": [2, 3, None]}
    for table in (pyarrow.table(columns), pyarrow.record_batch(columns)):
        assert_same(af.sum(table, axis=1), np.ma.array([3, 3, 0], mask=[0, 0, 1]))
        assert_same(af.sum(table[:1], axis=0), np.array([1, 2]))
    assert af.mean(pyarrow.nulls(2)) is np.ma.masked
    assert np.isnan(af.sum(pyarrow.array([np.nan, None])))


@pytest.mark.parametrize("name", ["mean", "var", "std", "nanmean"])
def test_a_weighted_statistic_of_nothing_is_masked(name):
    statistic = getattr(af, name)
    x = np.ma.array([[1.0, 2], [3, 4]], mask=[[0, 1], [0, 0]])
    assert statistic(x[0], weights=[0, 1]) is np.ma.masked
    assert statistic(x, 1, weights=[[0, 1]]).mask.tolist() == [True, False]
    assert statistic(x, 1, weights=[[1, 0]], where=[[True], [False]]).mask.tolist() == [False, True]
    assert statistic(np.ma.array([1.0]), weights=0) is np.ma.masked
    assert statistic(x[1], weights=np.ma.array([1, 0], mask=[1, 0])) is np.ma.masked


def test_weights_of_nothing_in_stats_and_segments():
    x = np.ma.array([1, np.nan, 3, 4], mask=[0, 0, 1, 0])
    weights = [0, 1, 1, 0]
    assert af.nanmean(x, weights=weights) is np.ma.masked
    assert np.isnan(af.mean(x, weights=weights))
    assert af.stats(x, ("mean", "std"), weights=weights, skipna=True).std is np.ma.masked
    means = af.segment_reduce("mean", x, [0, 1, 2, 4], weights=weights)
    assert means.mask.tolist() == [True, False, True]


@pytest.mark.parametrize("name", ["sum", "prod", "min", "max", "mean", "var", "std"])
def test_a_result_of_nans_left_out_is_masked(name):
    nan_form = getattr(af, f"nan{name}")
    for x in (np.ma.array([np.nan, 1], mask=[0, 1]), np.ma.array([np.nan])):
        assert nan_form(x) is af.stats(x, (name,), skipna=True)[0] is np.ma.masked
        assert np.isnan(getattr(af, name)(x))
    assert nan_form(np.ma.array([[np.nan], [1]]), axis=1).mask.tolist() == [True, False]


@pytest.mark.parametrize("dtype", [int, float])
@pytest.mark.parametrize("mask", [np.ma.nomask, False])
@pytest.mark.parametrize("name", ["sum", "all", "min", "mean", "logsumexp"])
def test_a_result_of_an_empty_array_is_masked(name, mask, dtype):
    x = np.ma.array(np.zeros((0, 2), dtype), mask=mask)
    assert getattr(af, name)(x) is np.ma.masked
    assert getattr(af, name)(x, axis=0).tolist() == [None, None]
    assert (af.count(x), af.sum(x, initial=5)) == (0, 5)
    assert np.isnan(af.max(x.astype(float), axis=0, out=np.zeros(2))).all()


def test_out_loses_its_old_mask(form):
    x = form(np.ma.array([4, 6], mask=False))
    total, count, position = (np.ma.masked_all(1, int) for _ in range(3))
    af.sum(x, keepdims=True, out=total)
    af.stats(x, ("count", "argmax"), keepdims=True, out=(count, position))
    assert [total.tolist(), count.tolist(), position.tolist()] == [[10], [2], [1]]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
@pytest.mark.parametrize("name", ["sum", "prod", "argmax"])
@pytest.mark.parametrize("base", [np.ndarray, np.matrix, type("Base", (np.ndarray,), {})])
def test_a_masked_array_keeps_its_classes(base, name, axis):
    data = np.arange(6).reshape(2, 3).view(base)
    x = type("Derived", (np.ma.MaskedArray,), {})(data, mask=[[0, 0, 1], [1, 0, 0]])
    result, expected = getattr(af, name)(x, axis), getattr(x, name)(axis)
    assert_array_equal(result, expected, strict=True)
    if axis is not None:
        assert_same(result, expected)
    if base is not np.matrix:
        assert type(np.ma.getdata(result)) is type(np.ma.getdata(expected))
    assert af.segment_reduce("sum", x, [0, 1]).tolist() == [[0, 1, None]]


def test_an_out_without_a_mask_gets_no_made_up_integer():
    x, out = np.ma.array([[1, 2], [3, 4]], mask=[[0, 1], [0, 1]]), np.zeros(2, int)
    with pytest.raises(TypeError, match=r"^min: out has no mask.*initial"):
        af.min(x, axis=0, out=out)
    with pytest.raises(TypeError, match=r"^stats: out has no mask"):
        af.stats(x, ("sum", "max"), axis=0, out=(out, out.copy()))
    assert out.tolist() == [0, 0]
    assert af.min(x, axis=1, out=out).tolist() == [1, 3]
    assert af.min(x, axis=0, out=np.ma.array(out)).tolist() == [1, None]


USES = {
    "input": af.sum,
    "where": lambda x: af.sum(np.ones(2), where=x),
    "weights": lambda x: af.mean(np.ma.ones(2), weights=x),
    **NEED_PLAIN_ARRAYS,
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_an_unknown_array_on_a_gpu_is_not_copied(use):
    on_gpu = type("DeviceArray", (Holder,), {"__cuda_array_interface__": {}})(np.ones(2))
    for x in (on_gpu, [on_gpu]):
        with pytest.raises(ValueError, match=r"DeviceArray on a GPU.*cupy\.asarray"):
            use(x)


@pytest.mark.libraries("torch-cpu", "jax-cpu", "torch-cuda", "cupy", "jax-cuda")
@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_list_of_a_librarys_arrays(library, use):
    one = library.put(np.int64(1))
    for x in ([one, one], (1, one), [[one], [one]]):
        with pytest.raises(TypeError, match=r"an item of .*\.stack\(\)"):
            use(x)
