"""datetime64 and timedelta64 give what floats of the same order give, with NaT for NaN."""

import numpy as np
import pytest

import axfold as af

EXTREMES = ("min", "max", "argmin", "argmax")
# Neighbours that float64 cannot tell apart, and both ends of the range.
TICKS = np.array([1 - 2**63, 2 - 2**63, -1, 0, 2**60, 2**60 + 1, 2**63 - 2, 2**63 - 1, -(2**63)])
DATES = np.array(["2001-03-04", "NaT", "1969-12-31"], "M8[D]")

rng = np.random.default_rng(0)
RANKS = rng.choice([*range(8), np.nan, np.nan], (40, 6))
RANKS[0] = np.nan
WHERE = rng.random(RANKS.shape) < 0.4

CALLS = {
    "whole": lambda stat, x, **options: getattr(af, stat)(x, **options),
    "rows": lambda stat, x, **options: getattr(af, stat)(x, 1, keepdims=True, **options),
    "no axis": lambda stat, x, **options: getattr(af, stat)(x, (), **options),
    "stats": lambda stat, x, **options: getattr(
        af.stats(x, (*EXTREMES, "count"), 1, **options), stat
    ),
    "segments": lambda stat, x, **options: af.segment_reduce(stat, x, [0, 2, 2, 6], 1, **options),
    "groups": lambda stat, x, **options: af.group_reduce(
        stat, x, [3, 0, -1, 3, 1, 0], 1, **options
    ),
    "scan": lambda stat, x, **options: af.scan(stat, x, 1, reverse=True, **options),
    "rolling": lambda stat, x, **options: af.rolling([stat], x, 3, min_count=2, **options)[0],
}


def times_of(ranks, dtype="M8[ns]"):
    return TICKS[np.nan_to_num(ranks, nan=-1).astype(int)].astype(dtype)


def assert_same(found, of_ranks, dtype="M8[ns]"):
    expected = times_of(of_ranks, dtype) if of_ranks.dtype.kind == "f" else of_ranks
    assert type(found) is type(expected)
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("stat", [*EXTREMES, "count"])
def test_as_floats(call, stat):
    for dtype in ("M8[ns]", "m8[D]"):
        for skipna in (False, True):
            for where in (None, WHERE):
                found = call(stat, times_of(RANKS, dtype), skipna=skipna, where=where)
                assert_same(found, call(stat, RANKS, skipna=skipna, where=where), dtype)


@pytest.mark.parametrize("stat", EXTREMES)
def test_nan_forms(stat):
    function = getattr(af, f"nan{stat}")
    assert_same(function(times_of(RANKS), 1), function(RANKS, 1))


@pytest.mark.parametrize("function", [af.min, af.max, af.nanmin, af.nanmax])
@pytest.mark.parametrize("initial", [0, 4, 7, np.nan])
def test_initial(function, initial):
    found = function(times_of(RANKS), 1, where=WHERE, initial=times_of(initial))
    assert_same(found, function(RANKS, 1, where=WHERE, initial=initial))


def test_initial_in_another_unit_and_for_one_statistic():
    found = af.stats(DATES, ("min", "max"), skipna=True, initial={"max": np.datetime64("2020")})
    assert found == (DATES[2], np.datetime64("2020-01-01"))


def test_other_forms_of_input(tmp_path):
    np.save(tmp_path / "x.npy", DATES)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for x in (list(DATES), DATES.astype(">M8[D]"), DATES[0], np.array(DATES[0]), mapped):
        assert af.nanmax(x) == DATES[0]
    assert np.isnat(af.max([np.datetime64("NaT")]))


def test_a_mask_in_dask_chunks_is_not_dropped():
    da = pytest.importorskip("dask.array")
    masked = da.from_array(np.ma.array(DATES, mask=[0, 0, 1]), 2)
    with pytest.raises(TypeError, match="an unmasked array"):
        af.nanmin(masked)
    with pytest.raises(TypeError, match="a chunk has masked elements"):
        af.count(masked.map_blocks(np.ma.asanyarray, meta=np.array((), DATES.dtype))).compute()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: af.mean(DATES), TypeError, r"mean: .*datetime64\[D\], which has only min, max"),
        (lambda: af.stats(DATES, ("min", "std")), TypeError, "stats: .* has only min, max"),
        (lambda: af.cumulative_sum(DATES - DATES), TypeError, "cumulative_sum: .* only min, max"),
        (lambda: af.min(np.ma.array(DATES)), TypeError, "min: .* an unmasked array"),
        (lambda: af.min(DATES, dtype="int64"), TypeError, "min: .* takes no dtype"),
        (lambda: af.min(DATES, out=DATES[0, ...]), TypeError, "min: .* takes no out"),
        (lambda: af.min(DATES, initial=0), TypeError, "min: initial is"),
        (lambda: af.min(DATES, initial=np.datetime64("2000-01-01T12")), TypeError, "min: initial"),
        (lambda: af.nanmin(DATES, where=np.ones(3)), TypeError, "nanmin: where has type"),
        (lambda: af.max(DATES[:0]), ValueError, "max: "),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=f"^{message}") as raised:
        call()
    assert raised.value.__context__ is None or raised.value.__suppress_context__
