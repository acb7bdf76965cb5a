"""The accessor gives xarray's labels, shapes and types, and the bits of the plain axfold call."""

import doctest
import importlib
import re
import runpy
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import axfold as af
from manual import ROOT

xr = pytest.importorskip("xarray")
accessor = importlib.import_module("axfold.xarray")

STATISTICS = ("sum", "prod", "mean", "var", "std", "min", "max", "count", "any", "all")
WINDOWED = STATISTICS[:-2]

rng = np.random.default_rng(0)
TIME = np.datetime64("2000-11-01", "ns") + np.arange(23) * np.timedelta64(19, "D")
VALUES = rng.uniform(0.5, 1.5, (5, 23, 3)).astype(np.float32)
VALUES[rng.random(VALUES.shape) < 0.2] = VALUES[0, :, 0] = np.nan
SST = xr.DataArray(
    VALUES,
    dims=("lat", "time", "lon"),
    coords={
        "time": TIME,
        "lat": ("lat", [60.0, 30, 0, -30, -60], {"units": "degrees_north"}),
        "depth": 5,
        "ship": ("time", rng.choice(["Meteor", "Beagle", "Fram"], 23), {"kind": "name"}),
        "launch": ("time", rng.choice(np.array(["2001", "NaT", "1999"], "M8[s]"), 23)),
        "basin": (("lat", "lon"), rng.integers(7, 10, (5, 3))),
    },
    name="sst",
    attrs={"units": "K"},
)
AREA = np.cos(np.deg2rad(SST.lat)).rename("area")
CASTS = (SST.fillna(0) * 2).astype(np.int32).rename("casts")
DATASET = xr.Dataset(
    {"sst": SST, "casts": CASTS, "area": AREA, "tide": SST.isel(lat=1, lon=1, drop=True)},
    attrs={"title": "survey"},
)
OBJECTS = {"floats": SST, "integers": CASTS, "dataset": DATASET}

each_object = pytest.mark.parametrize("obj", OBJECTS.values(), ids=OBJECTS)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, of empty slices


@pytest.fixture(autouse=True)
def plain_xarray():
    with xr.set_options(use_flox=False, use_numbagg=False, use_bottleneck=False):
        yield


def dates_of(sst):
    return sst.copy(data=np.where(np.isnan(sst.data), np.datetime64("NaT"), TIME[:, None]))


def assert_like(found, expected):
    """Identical, but for rounding."""
    xr.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
    xr.testing.assert_identical(found.isnull(keep_attrs=True), expected.isnull(keep_attrs=True))
    assert found.attrs == expected.attrs
    assert types_of(found) == types_of(expected)


def types_of(obj):
    dataset = obj if isinstance(obj, xr.Dataset) else obj.to_dataset(name="data")
    return {name: variable.dtype for name, variable in dataset.variables.items()}


def assert_bits(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tobytes() == expected.tobytes()


def compare(obj, call):
    assert_like(call(obj.axfold), call(obj))


@each_object
@pytest.mark.parametrize("stat", STATISTICS)
def test_statistics(obj, stat):
    for dim in (None, "time", ("lon", "lat"), ()):
        compare(obj, lambda x, dim=dim: getattr(x, stat)(dim))


@each_object
@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.mean(..., skipna=False),
        lambda x: x.std("time", ddof=1, keep_attrs=False),
        lambda x: x.sum("time", min_count=18),
        lambda x: x.prod("time", min_count=18, skipna=True),
        lambda x: x.sum("time", min_count=30, skipna=False),
        lambda x: x.cumsum("time"),
        lambda x: x.cumsum(("lon", "lat"), skipna=False, keep_attrs=False),
        lambda x: x.cumprod("lat"),
        lambda x: x.cumsum(),
        lambda x: x.groupby("time.season").sum(min_count=4, keep_attrs=False),
        lambda x: x.groupby("time.year").var(("lon", "time"), ddof=1),
        lambda x: x.groupby(["time.month"]).mean(),
        lambda x: x.groupby("ship").max(..., skipna=False),
        lambda x: x.rolling({"lat": 3}).std(ddof=1, keep_attrs=False),
        lambda x: x.rolling(lon=8, min_periods=2, center=True).sum(),
    ],
)
def test_options(obj, call):
    compare(obj, call)


def test_keep_attrs_follows_xarrays_option():
    with xr.set_options(keep_attrs=False):
        assert SST.axfold.mean().attrs == {}


def test_positions():
    compare(SST[1:], lambda x: x.argmin("time"))
    compare(SST, lambda x: x.argmax("lon", skipna=False))
    assert SST.axfold.argmax("time")[0, 0] == -1
    assert SST[1, :, 1].axfold.argmax() == np.nanargmax(VALUES[1, :, 1])


@pytest.mark.parametrize("stat", STATISTICS)
def test_scalars(stat):
    for obj in SST[0, 0, 0], CASTS[1, 1, 1], DATASET.assign(gap=np.nan, crew=np.int8(2)):
        compare(obj, lambda x: getattr(x, stat)())
        compare(obj, lambda x: x.sum(min_count=2, skipna=True))


@pytest.mark.parametrize("dtype", [str, object])
def test_text_in_a_dataset(dtype):
    obj = DATASET.reset_coords("ship")
    obj["ship"] = obj.ship.astype(dtype)
    compare(obj, lambda x: x.mean("time"))
    compare(obj, lambda x: x.mean("lat"))
    compare(obj, lambda x: x.groupby("ship").mean())


@pytest.mark.parametrize("origin", [TIME[0], np.timedelta64(0, "D")], ids=["datetime", "timedelta"])
def test_times(origin):
    obj, day = dates_of(SST) - TIME[0] + origin, np.timedelta64(1, "D")
    compare(obj, lambda x: x.count("lat"))
    compare(obj, lambda x: x.min("lat"))
    for call in (
        lambda x: x.max("lat", skipna=True),
        lambda x: x.groupby("ship").min(skipna=True),
        lambda x: x.rolling(time=4, min_periods=3, center=True).max(),
    ):
        xr.testing.assert_equal((call(obj.axfold) - origin) / day, call((obj - origin) / day))


@pytest.mark.parametrize("stat", ["sum", "mean", "var", "std"])
def test_weights(stat):
    members = xr.DataArray([1.0, 3.0], {"member": ["a", "b"]})
    for obj, weights, dim in [
        (SST, AREA, ("lat", "lon")),
        (SST[1:], AREA[::-1], None),
        (SST, AREA * members, "lat"),
        (DATASET, AREA, "lat"),
        (SST.drop_vars("lat"), AREA.assign_coords(zone=("lat", list("abcde")), year=1), "time"),
    ]:
        expected = getattr(obj.astype(float).weighted(weights), stat)(dim, keep_attrs=True)
        assert_like(getattr(obj.axfold, stat)(dim, weights=weights), expected)


def test_weights_that_cancel():
    x, weights = xr.DataArray([[1, 2, np.nan], [1, 2, 4]]), xr.DataArray([-1.0, 1, 2], dims="dim_1")
    assert_like(x.axfold.mean("dim_1", weights=weights), x.weighted(weights).mean("dim_1"))
    narrow = weights.copy(data=np.float32([1e8, 1, -1e8]))  # they cancel only in float32
    assert x[1].axfold.mean("dim_1", weights=narrow) == -299999998


def test_dim_sets_the_sequence():
    square = xr.DataArray(np.float32([[1e8, 1], [-1e8, 1]]), dims=("y", "x"))
    assert [square.axfold.sum(dim) for dim in (None, ("y", "x"), ("x", "y"))] == [0, 0, 2]
    assert square.T.axfold.sum(("y", "x")) == 0
    found = SST.axfold.std(("lon", "lat"), weights=AREA)
    assert_bits(found, af.nanstd(VALUES.T, (0, 2), weights=AREA.values[None, None]))
    assert_bits(SST.axfold.cumsum("time"), af.cumulative_sum(VALUES, 1, skipna=True))


@each_object
@pytest.mark.parametrize("group", ["time.month", "ship", "launch", "basin", SST.lat > 0])
def test_groups(obj, group):
    compare(obj, lambda x: x.groupby(group).std())


@pytest.mark.parametrize("lat", [[5, 4, 3, 2, 1], [2, 1, 2, np.nan, 1]])
def test_groups_of_a_dimensions_own_labels(lat):
    compare(SST.drop_vars("basin").assign_coords(lat=lat), lambda x: x.groupby("lat").sum())


@pytest.mark.parametrize("stat", STATISTICS)
def test_statistics_of_groups(stat):
    compare(DATASET, lambda x: getattr(x.groupby("time.year"), stat)())


def test_groups_over_more_dimensions_take_no_label_for_each_element():
    days = np.arange("2020", "2022", dtype="datetime64[D]")
    zeros = pytest.importorskip("dask.array").zeros((len(days), 180, 360), chunks=(100, -1, -1))
    sst = xr.DataArray(zeros, {"time": days}, ("time", "lat", "lon"))
    area = xr.DataArray(np.ones(180), dims="lat")
    tracemalloc.start()
    sst.axfold.groupby("time.year").mean(("time", "lat", "lon"), weights=area)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < sst.size


def test_bits_of_groups():
    days = SST.time.dt.days_in_month
    for dim in ("time", ("lon", "time"), ("time", "lat")):
        found = SST.axfold.groupby("ship").mean(dim, weights=days * AREA)
        for ship in found.ship.values:
            own = SST.isel(time=SST.ship == ship)
            assert_bits(found.sel(ship=ship), own.axfold.mean(dim, weights=days * AREA))


@each_object
@pytest.mark.parametrize("stat", WINDOWED)
def test_windows(obj, stat):
    if stat == "count":  # xarray mistakes a variable that lacks the dimension for its own count
        obj = obj.drop_vars("area", errors="ignore")
    compare(obj, lambda x: getattr(x.rolling(time=3), stat)())
    compare(obj, lambda x: getattr(x.rolling(time=6, min_periods=4, center=True), stat)())


@pytest.mark.parametrize(("center", "behind", "ahead"), [(False, 11, 0), (True, 6, 5)])
def test_bits_of_windows_even_where_short(center, behind, ahead):
    found = SST.axfold.rolling(time=12, min_periods=1, center=center).mean()
    for i in range(23):
        assert_bits(found[:, i], af.nanmean(VALUES[:, max(i - behind, 0) : i + ahead + 1], 1))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.axfold.std(("lon", "time", "lat"), weights=AREA),
        lambda x: x.axfold.sum("time", min_count=18),
        lambda x: x.axfold.argmax("time"),
        lambda x: x.axfold.cumsum("time"),
        lambda x: x.axfold.groupby("time.month").var(weights=SST.time.dt.days_in_month),
        lambda x: x.axfold.groupby("basin").mean(),
        lambda x: x.axfold.rolling(time=12, min_periods=2, center=True).mean(),
        lambda x: x.axfold.rolling(time=1).max(),
        lambda x: x.axfold.rolling(lon=8, min_periods=1).count(),
        lambda x: SST.axfold.mean("time", weights=x.fillna(0)),
        lambda x: dates_of(x).axfold.max(skipna=True),
        lambda x: dates_of(x).axfold.groupby("ship").min(skipna=True),
    ],
)
def test_dask_is_lazy_and_has_the_same_bits(call):
    dask = pytest.importorskip("dask")
    expected = call(SST)
    for chunks in ({"time": 5}, {"lat": 2, "time": 9, "lon": 2}):
        chunked = SST.chunk(chunks).assign_coords(basin=SST.basin, ship=SST.ship)  # in memory
        with dask.config.set(scheduler=lambda *_, **__: pytest.fail("it computed")):
            found = call(chunked)
        assert found.chunks is not None
        assert found.dtype == expected.dtype
        found = found.compute(scheduler="synchronous")
        xr.testing.assert_identical(found, expected)
        assert_bits(found, expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.mean("height"), ValueError, "mean: dim is 'height'; expected some of"),
        (lambda x: x.mean(["lat", "lat"]), ValueError, "each once"),
        (lambda x: x.mean({"lat", "lon"}), TypeError, "dim is a set"),
        (lambda x: x.argmax(["lat", "lon"]), ValueError, "expected one of"),
        (lambda x: x.mean(weights=AREA.values), TypeError, "expected a DataArray"),
        (lambda x: x.mean(weights=AREA[1:]), ValueError, "lacks some .* labels along 'lat'"),
        (lambda x: x.mean(weights=xr.DataArray([1], dims="lon")), ValueError, "'lon'"),
        (lambda x: x.groupby(["ship", "basin"]), TypeError, "expected a name or a DataArray"),
        (lambda x: x.groupby(SST.ship[::-1]), ValueError, "cannot align"),
        (lambda x: x.groupby(SST.ship.rename(None)), ValueError, "name is None"),
        (lambda x: x.groupby(SST.ship.rename("lat")), ValueError, "name is 'lat'"),
        (lambda x: x.groupby("depth"), ValueError, r"has dimensions \(\)"),
        (lambda x: x.groupby("ship").mean("lat"), ValueError, "to hold the group's"),
        (lambda x: x.rolling(time=2, lat=2), ValueError, "a width for one of"),
        (lambda x: x.rolling(time=2, min_periods=3), ValueError, "1 <= min_periods <= width"),
        (lambda x: x.rolling(time=2, center={"time": False}), TypeError, "center is"),
        (
            lambda _: DATASET.assign(seen=dates_of(SST)).axfold.mean(),
            TypeError,
            "datetime64.*'seen'",
        ),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(SST.axfold)


def test_docstring():
    assert doctest.testmod(accessor, extraglobs={"np": np, "xr": xr}) == (0, 2)


def test_axfold_alone_does_not_import_xarray():
    code = "import sys, axfold; sys.exit('xarray' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_example(tmp_path, monkeypatch, capsys):
    for module in ("dask", "matplotlib", "zarr"):
        pytest.importorskip(module)
    store, plot = tmp_path / "sst.zarr", tmp_path / "plot.png"
    SST.reset_coords(drop=True).to_zarr(store, zarr_format=2)
    monkeypatch.setattr(sys, "argv", ["climatology.py", str(store), "sst", "--plot", str(plot)])
    runpy.run_path(str(ROOT / "examples/climatology.py"), run_name="__main__")
    rows = re.findall(r"(?m)^([0-9a-f]{12})  ([0-9a-f]{12})", capsys.readouterr().out)
    ours, xarrays = zip(*rows, strict=True)
    assert (len(ours), len(set(ours))) == (4, 1)
    assert len(set(xarrays)) > 1
    assert plot.read_bytes().startswith(b"\x89PNG")
