"""Bad arguments raise an error that names the operation and the value."""

import numpy as np
import pytest
from numpy.exceptions import AxisError

import axfold as af

X = np.ones((2, 3), np.float32)


@pytest.mark.parametrize(
    ("x", "named"),
    [
        ("text", "strings"),
        (np.array([b"a"]), "byte strings"),
        (np.array([1], object), "object"),
        (None, "NoneType"),
        ({1, 2}, "set"),
        ((n for n in range(2)), "generator"),
        ([2**70], "object"),
        (np.array(["2020-01-01"], "M8[D]"), "datetime64"),
        (np.array([1], "m8[s]"), "timedelta64"),
        (np.ones(2, np.longdouble), "longdouble"),
        (np.ones(2, np.clongdouble), "clongdouble"),
        (np.zeros(2, [("field", "f4")]), "field"),
        (np.ma.zeros(2, [("field", "f4")]), "field"),
        (np.array(["a"], np.dtypes.StringDType()), "StringDType"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_elements(x, named):
    with pytest.raises(TypeError, match=rf"^nansum: the input has type .*{named}"):
        af.nansum(x)


def test_unsupported_narrow_float():
    import ml_dtypes

    with pytest.raises(TypeError, match=r"^sum: .*float8_e4m3fnuz"):
        af.sum(np.ones(2, ml_dtypes.float8_e4m3fnuz))


def never_loaded(*args, **kwargs):
    raise AssertionError("the array was loaded")


@pytest.mark.parametrize(
    ("module", "hooks", "remedy"),
    [
        ("dask.array.core", ["__array_function__"], "compute"),
        ("xarray.core.dataarray", ["__array_ufunc__"], "axfold accessor"),
        ("pandas.core.series", [], r"pyarrow\.array\(column\).*keep nulls"),
        ("polars.series.series", [], r"to_arrow\(\), which keeps nulls"),
        ("elsewhere", ["__array_function__"], "asarray"),
    ],
)
def test_lazy_and_labelled_arrays(module, hooks, remedy):
    members = dict.fromkeys(["__array__", *hooks], never_loaded) | {"__module__": module}
    lazy = type("Lazy", (), members)()
    with pytest.raises(TypeError, match=rf"^sum: the input is a \w+\.Lazy.*{remedy}"):
        af.sum(lazy)
    with pytest.raises(TypeError, match=rf"^mean: weights is a \w+\.Lazy.*{remedy}"):
        af.mean(X, weights=lazy)


def test_subclass_with_its_own_arithmetic():
    class Quantity(np.ndarray):
        __array_ufunc__ = never_loaded

    with pytest.raises(TypeError, match=r"^sum: .*Quantity.*asarray"):
        af.sum(X.view(Quantity))
    wrapper = type("Wrapper", (), {"__array__": lambda _: X.view(Quantity)})()
    for call in (af.sum, af.lazy, lambda w: af.sum([w]), lambda w: af.mean(X, weights=w)):
        with pytest.raises(TypeError, match=r"Quantity.*asarray"):
            call(wrapper)


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("sum", {"axis": 2}, AxisError, "2"),
        ("nanmax", {"axis": -3}, AxisError, "-3"),
        ("sum", {"axis": 2**80}, AxisError, "axis"),
        ("sum", {"axis": (1, -1)}, ValueError, "axis"),
        ("sum", {"axis": (0,) * 40}, ValueError, "32"),
        ("sum", {"axis": 1.0}, TypeError, "axis is 1.0"),
        ("sum", {"axis": True}, TypeError, "axis is True"),
        ("sum", {"axis": (0, None)}, TypeError, r"axis is \(0, None\)"),
        ("sum", {"dtype": "nonsense"}, TypeError, "nonsense"),
        ("sum", {"dtype": object}, TypeError, "object"),
        ("sum", {"dtype": int}, TypeError, "int64"),
        ("sum", {"threads": -1}, ValueError, "threads is -1"),
        ("sum", {"threads": 1.5}, TypeError, "threads is 1.5"),
        ("sum", {"where": np.ones(3)}, TypeError, "where has type float64"),
        ("sum", {"where": [True, False]}, ValueError, r"where .*\(2,\)"),
        ("sum", {"initial": "1"}, TypeError, "initial has type"),
        ("sum", {"initial": 1j}, TypeError, "initial has type complex"),
        ("sum", {"initial": [1, 2]}, ValueError, r"initial has shape \(2,\)"),
        ("sum", {"initial": 10**400}, ValueError, "too large"),
        ("sum", {"initial": np.ma.masked}, ValueError, "initial is masked"),
        ("sum", {"out": [0.0]}, TypeError, "out is a list"),
        ("sum", {"out": np.zeros((), np.float64)}, TypeError, "out has type float64"),
        ("sum", {"out": np.zeros(1, np.float32)}, ValueError, r"out has shape \(1,\)"),
        ("sum", {"out": np.broadcast_to(np.float32(0), ())}, ValueError, "read-only"),
        ("sum", {"axis": 0, "out": X[0]}, ValueError, "overlaps"),
        ("sum", {"workspace": np.zeros(8)[::2]}, ValueError, "contiguous"),
        ("mean", {"weights": 1j}, TypeError, "complex"),
        ("mean", {"weights": [1, 2, 3]}, ValueError, r"weights has shape \(3,\)"),
        ("var", {"correction": 1, "ddof": 1}, ValueError, "both"),
        ("std", {"ddof": "1"}, TypeError, "ddof is '1'"),
        ("vector_norm", {"ord": 3}, ValueError, "ord is 3"),
        ("stats", {"names": ()}, ValueError, "0 statistics"),
        ("stats", {"names": ("min", "min")}, ValueError, "twice"),
        ("stats", {"names": ("min", "median")}, ValueError, "median"),
        ("stats", {"names": ("nanmin",)}, ValueError, "skipna"),
        ("stats", {"names": (1,)}, TypeError, "is 1"),
        ("stats", {"names": 1}, TypeError, "is 1"),
        ("stats", {"names": ("min", "max"), "out": X}, TypeError, "tuple"),
        ("stats", {"names": ("min", "max"), "out": (X,)}, ValueError, "out has 1"),
    ],
)
def test_bad_option(name, options, error, message):
    with pytest.raises(error, match=rf"^{name}: .*{message}"):
        getattr(af, name)(X, **options)
    assert (X == 1).all()


def test_rank_above_32():
    with pytest.raises(ValueError, match=r"^sum: .*32"):
        af.sum(np.ones((1,) * 33))


def test_result_too_large_for_memory():
    with pytest.raises(MemoryError):
        af.sum(np.broadcast_to(np.float32(1), (2**55,)), axis=())


def test_explain_checks_its_arguments():
    with pytest.raises(ValueError, match="median"):
        af.explain("median", X)
    with pytest.raises(TypeError, match=r"^sum: 'axes' is not an option"):
        af.explain("sum", X, axes=0)
    with pytest.raises(ValueError, match=r"^max: .*weights"):
        af.explain("max", X, weights=2)
    with pytest.raises(TypeError, match=r"^reduce: 'where' is not an option"):
        af.explain(af.maximum, X, where=True)


@pytest.mark.parametrize("name", ["nanany", "nancount", "nanvector_norm", "nanlogsumexp"])
def test_only_functions_names_take_the_nan_prefix(name):
    with pytest.raises(ValueError, match=f"'{name}'; expected .* skipna=True"):
        af.explain(name, X)


def test_an_array_in_the_place_of_names():
    # Too large to make a tuple of.
    x = np.broadcast_to(np.float32(1), (2**40, 2))
    for swapped in (lambda: af.stats(("min", "max"), x), lambda: af.explain(x, "sum")):
        with pytest.raises(TypeError, match=r"^stats: a statistic is array.*; expected a name"):
            swapped()


@pytest.mark.parametrize(
    "call",
    [
        lambda stat: af.segment_reduce(stat, X, [0, 1]),
        lambda stat: af.explain(stat, X),
        lambda stat: af.Accumulator(stat).update(X),
    ],
)
@pytest.mark.parametrize("name", ["sum", "nanmax"])
def test_a_function_in_the_place_of_its_name(call, name):
    with pytest.raises(TypeError, match=f"the statistic axfold.{name}; expected .* or '{name}'"):
        call(getattr(af, name))
