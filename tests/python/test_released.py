"""What version 0.1.0 stored still opens, and what it got right keeps its bits."""

import hashlib
import itertools
import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import axfold as af
from random_cases import MOMENTS, NORMS, REDUCERS, assert_same_bits, takes_type

# Version 0.1.0 wrote these for each of `stored_cases`, from its first STORED_ROWS.
STORED = Path(__file__).parent / "data" / "accumulators_version_1.npz"
STORED_ROWS = 11
TYPES = ("int16", "int64", "uint64", "bfloat16", "float32", "float64", "complex64", "complex128")


def rough(shape, type_name, seed=0):
    """Near 1 in magnitude, with every digit in use; the same with any NumPy."""
    count = np.arange(seed + 1, seed + 1 + 2 * np.prod(shape), dtype=np.uint64).reshape(2, *shape)
    re, im = (count * count * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(11)) / 2**53 + 0.55
    if "int" in type_name:
        return (re * 3000).astype(type_name)
    return (re + 1j * (im - 1) if "complex" in type_name else re).astype(
        getattr(ml_dtypes, type_name, type_name)
    )


def stored_cases(reducer):
    """Each has a key, the statistic, its settings, the rows, and the operands beside them."""
    stat = "vector_norm" if reducer in NORMS else reducer
    settings = {"ord": NORMS[reducer]} if reducer in NORMS else {}
    settings = {"initial": 1} if stat in ("min", "max") else settings
    weights = rough((30, 4), "float32", 7)
    weights[:STORED_ROWS, 3] = 0
    options = {"plain": {}, "where": {"where": weights > 0.9}}
    if stat in MOMENTS:
        options["weights"] = {"weights": weights}
    for type_name, (option, operands) in itertools.product(TYPES, options.items()):
        if takes_type(reducer, type_name):
            x = rough((30, 4), type_name)
            x[:STORED_ROWS, 2] = 0
            yield f"{reducer} {type_name} {option}", stat, settings, x, operands


@pytest.mark.parametrize("reducer", REDUCERS)
def test_stored_accumulators_resume(reducer):
    stored = np.load(STORED)
    for key, stat, settings, x, operands in stored_cases(reducer):
        assert stored[key].tobytes().startswith(b"axfoldAC\1\0\0\0")
        accumulator = af.Accumulator.from_bytes(stored[key].tobytes())
        for stop in (STORED_ROWS, len(x)):
            rows = slice(accumulator.stop, stop)
            accumulator.update(x[rows], **{name: v[rows] for name, v in operands.items()})
            accumulator = af.Accumulator.from_bytes(accumulator.to_bytes())
            so_far = {name: v[:stop] for name, v in operands.items()}
            got, expected = (
                accumulator.result(),
                getattr(af, stat)(x[:stop], 0, **settings, **so_far),
            )
            if stat == "logsumexp" or (stat in ("var", "std") and "weights" in operands):
                # These two round differently since.
                ulps = 4 * float(ml_dtypes.finfo(got.dtype).eps)
                np.testing.assert_allclose(
                    got.astype(float), expected.astype(float), ulps, 0, err_msg=key
                )
            else:
                assert_same_bits(got, expected, key)


def test_a_stored_pickle_resumes_even_out_of_range():
    accumulator = pickle.loads(np.load(STORED)["pickle of std and mean of [1e19, 3]"].tobytes())
    accumulator.update(np.float32([3e38, -3e38, 3e38]))
    expected = af.stats(np.float32([1e19, 3, 3e38, -3e38, 3e38]), ("std", "mean"))
    assert np.all(np.isfinite(expected))
    assert_same_bits(accumulator.result(), expected)


def test_a_stored_weighted_mean_resumes_even_out_of_range():
    stored = np.load(STORED)["mean of [2e38, 1e38, 2e38] with weights of 1"].tobytes()
    assert af.Accumulator.from_bytes(stored).result() == af.mean(np.float32([2e38, 1e38, 2e38]))


def test_stored_integers_at_the_ends_of_their_range_resume():
    for dtype in (np.int64, np.uint64):
        stored = np.load(STORED)[f"std of the largest {dtype.__name__}"].tobytes()
        accumulator = af.Accumulator.from_bytes(stored)
        accumulator.update(dtype([0]))
        assert accumulator.result() == (np.iinfo(dtype).max + 1) / 2


DIGESTS = {
    "prod": "310ae06d43396784",
    "mean": "59178ef30c4051ce",
    "var": "8c811415b9416e3b",
    "std": "2f30e83b5c300b17",
    "vector_norm": "fb0ab80237257cb5",
}


def digest_of(stat):
    digest = hashlib.sha256()
    for type_name in TYPES:
        x, weights = rough((24, 101), type_name), rough((24, 101), "float32", 7)
        options = [{}, {"where": weights > 0.9}, *[{"weights": weights}] * (stat == "mean")]
        for axis, given in itertools.product((0, 1), options):
            digest.update(getattr(af, stat)(x, axis, **given).tobytes())
    return digest.hexdigest()[:16]


@pytest.mark.parametrize("stat", DIGESTS)
def test_results_that_stay_in_range_keep_their_bits(stat):
    assert digest_of(stat) == DIGESTS[stat]
