"""Accumulators from Python: libraries, options, bytes, and the example."""

import ast
import copy
import hashlib
import itertools
import os
import pickle
import struct
import subprocess
import sys
import threading
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import axfold as af

ROOT = Path(__file__).parents[2]


def rough(shape, dtype="float32", seed=0):
    random = np.random.default_rng(seed)
    return (random.standard_normal(shape) * 10 ** random.uniform(0, 2, shape)).astype(dtype)


def bits(result, library=None):
    if isinstance(result, tuple):
        return [bits(each, library) for each in result]
    array = library.get(result) if library else np.asarray(result)
    return array.dtype, array.shape, array.tobytes()


def spans(*cuts):
    return [slice(*pair) for pair in itertools.pairwise(cuts)]


@pytest.mark.parametrize(
    ("names", "dtype", "axis", "options"),
    [
        (("var", "argmax", "logsumexp"), "float32", (0, 2), {"ddof": 1, "keepdims": True}),
        (("sum", "max"), "uint8", 0, {"initial": {"max": 7}}),
        (("mean",), "float16", None, {"skipna": True, "dtype": "float64"}),
    ],
)
def test_chunks_give_the_single_calls_bits_and_types(library, names, dtype, axis, options):
    x = np.abs(rough((301, 4, 7))).astype(dtype)
    accumulator = af.Accumulator(names, axis, **options)
    for rows in spans(0, 0, 1, 130, 130, 301):
        accumulator.update(library.put(x[rows]))
    result = accumulator.result()
    assert result._fields == names
    assert bits(result, library) == bits(af.stats(library.put(x), names, axis, **options), library)


def test_chunks_may_come_from_any_mix_of_libraries(library):
    x = rough((1000, 3))
    accumulator, later = af.Accumulator("std", 0), af.Accumulator("std", -2, start=701)
    accumulator.update(x[:10])
    accumulator.update(library.put(x[10:555]))
    assert bits(accumulator.result(), library) == bits(af.std(x[:555], 0))
    accumulator.update(x[555:701])
    later.update(library.put(x[701:]))
    accumulator.merge(later)
    assert (accumulator.start, accumulator.stop) == (0, 1000)
    assert bits(accumulator.result()) == bits(af.std(x, 0))


def test_where_weights_and_expressions_come_with_each_chunk(library):
    x, weights = rough((200, 5), "float16"), np.abs(rough((200, 1), seed=1))
    keep = rough((200, 5), seed=2) > 0
    weighted, evenly, error = (af.Accumulator(name, 0) for name in ("var", "mean", "sum"))
    for rows in spans(0, 77, 200):
        chunk = library.put(x[rows])
        weighted.update(chunk, where=library.put(keep[rows]), weights=library.put(weights[rows]))
        evenly.update(chunk, weights=0.1)
        error.update((af.lazy(chunk) - 1) ** 2)
    assert bits(weighted.result(), library) == bits(af.var(x, 0, where=keep, weights=weights))
    assert bits(evenly.result(), library) == bits(af.mean(x, 0, weights=0.1))
    assert bits(copy.copy(pickle.loads(pickle.dumps(evenly))).result()) == bits(
        af.mean(x, 0, weights=0.1)
    )
    assert bits(error.result(), library) == bits(af.sum((af.lazy(x) - 1) ** 2, 0))


@pytest.mark.libraries("jax-cpu", "jax-cuda")
def test_a_result_follows_jaxs_present_width(library):
    accumulator = af.Accumulator(("argmax", "sum"), 0)
    accumulator.update(library.put(np.int32([[1, 9, 1], [5, 2, 7]])))
    with library.module.enable_x64(False):
        narrow = accumulator.result()
    assert bits(narrow, library) == bits((np.int32([1, 0, 1]), np.int32([6, 11, 8])))
    assert bits(accumulator.result(), library) == bits((np.int64([1, 0, 1]), np.int64([6, 11, 8])))


def compose(left, right):
    return left[0] * right[0], left[1] * right[0] + right[1]


def test_a_join_streams_and_merges(library):
    u, v = 1 + rough((3, 500)) / 1000, rough((3, 500), seed=1)
    first, later = (af.Accumulator(compose, 1, initial=(1.0, 0.5), start=s) for s in (0, 333))
    for accumulator, rows in zip((first, first, later), spans(0, 21, 333, 500), strict=True):
        accumulator.update((library.put(u[:, rows]), library.put(v[:, rows])))
    first.merge(later)
    assert bits(first.result(), library) == bits(af.reduce((u, v), compose, 1, initial=(1.0, 0.5)))


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "complex64"])
def test_a_join_of_one_operand_keeps_its_type(dtype):
    x = rough((70, 3)).astype(dtype)
    join = (lambda a, b: a ^ b) if dtype == "bool" else (lambda a, b: a - b)
    accumulator = af.Accumulator(join, 0)
    for rows in spans(0, 3, 50, 70):
        accumulator.update(x[rows])
    assert bits(accumulator.result()) == bits(af.reduce(x, join, 0))


def test_other_joins_do_not_merge_and_none_pickles():
    x = rough(4)
    first = af.Accumulator(lambda a, b: a + b * 2)
    later = af.Accumulator(lambda a, b: a + b * 3, start=4)
    first.update(x)
    later.update(x)
    for earlier in (first, af.Accumulator(lambda a, b: a + b * 2, start=4)):
        with pytest.raises(TypeError, match="merge: the later accumulator has another join"):
            earlier.merge(later)
    alike = af.Accumulator(lambda a, b: a + b * 3, start=4)
    alike.merge(later)
    assert alike.result() == later.result()
    with pytest.raises(TypeError, match="to_bytes: the accumulator is for a join"):
        pickle.dumps(first)
    assert copy.deepcopy(first).result() == first.result()


@pytest.mark.parametrize("shape", [(0, 3), (5, 0), (5, 3, 0)])
def test_empty_arrays(shape):
    x = np.zeros(shape, "float32")
    axis = (0, 2) if len(shape) == 3 else 0
    accumulator, joined = (
        af.Accumulator(("sum", "mean"), axis),
        af.Accumulator(af.maximum, axis, initial=2),
    )
    for _ in range(2):
        accumulator.update(x)
        joined.update(x)
    assert bits(pickle.loads(pickle.dumps(accumulator)).result()) == bits(
        af.stats(x, ("sum", "mean"), axis)
    )
    assert bits(joined.result()) == bits(af.reduce(x, af.maximum, axis, initial=2))


@pytest.mark.parametrize(
    ("error", "message", "act"),
    [
        (
            ValueError,
            "update: the chunk has float32 of shape .n, 2.",
            lambda a: a.update(rough((1, 2))),
        ),
        (TypeError, "update: the chunk has float64", lambda a: a.update([[1.0, 2.0, 3.0]])),
        (
            TypeError,
            "update: the chunk has float32 with where",
            lambda a: a.update(np.ma.ones((1, 3), "f4")),
        ),
        (np.exceptions.AxisError, "update: axis 0", lambda a: a.update(np.float32(1))),
        (
            ValueError,
            "merge: .* leaves a gap",
            lambda a: a.merge(af.Accumulator("sum", 0, start=9)),
        ),
        (ValueError, "merge: .* overlaps", lambda a: a.merge(a)),
        (
            ValueError,
            "merge: .* is for mean",
            lambda a: a.merge(af.Accumulator("mean", 0, start=5)),
        ),
        (ValueError, "merge: .* over axes", lambda a: a.merge(af.Accumulator("sum", start=5))),
        (TypeError, "merge: later is a int", lambda a: a.merge(1)),
        (TypeError, "Accumulator: start is 1.5", lambda a: af.Accumulator("sum", start=1.5)),
        (ValueError, "Accumulator: start is 1", lambda a: af.Accumulator("sum", start=2**70)),
        (ValueError, "Accumulator: start is 4", lambda a: af.Accumulator("sum", start=2**62 + 1)),
        (
            ValueError,
            r"merge: .* over axes \(0,\); expected axes \(1,\)$",
            lambda a: af.Accumulator("sum", 1).merge(a),
        ),
        (TypeError, "Accumulator: .* with a join", lambda a: af.Accumulator(compose, skipna=True)),
    ],
)
def test_a_refusal_changes_nothing(error, message, act):
    accumulator = af.Accumulator("sum", 0)
    accumulator.update(rough((5, 3)))
    before = accumulator.to_bytes()
    with pytest.raises(error, match=message):
        act(accumulator)
    assert accumulator.to_bytes() == before


def test_size_counts_the_states():
    accumulator = af.Accumulator("sum", 0)
    assert sys.getsizeof(accumulator) < 1000
    accumulator.update(rough((7, 10_000)))
    assert 3 * 40_000 <= sys.getsizeof(accumulator) < 6 * 40_000


def test_masked_chunks_may_have_no_mask():
    x = np.ma.masked_greater(rough((30, 3)), 5)
    x[10:20] = 1.1
    accumulator = af.Accumulator(("mean", "var"), 0)
    for chunk in (x[:10], np.ma.array(x.data[10:20]), x[20:20], x[20:]):
        accumulator.update(chunk)
    assert bits(accumulator.result()) == bits(af.stats(x, ("mean", "var"), 0))


def test_copies_are_independent_and_threads_take_turns():
    ones = np.ones(5000, "int32")
    accumulator = af.Accumulator("sum")
    accumulator.update(ones)
    snapshot = copy.copy(accumulator)
    threads = [
        threading.Thread(target=lambda: [accumulator.update(ones) for _ in range(50)])
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (accumulator.result(), snapshot.result()) == (201 * 5000, 5000)


def test_counts_and_positions_pass_32_bits_in_small_chunks_and_few_states():
    chunk = np.broadcast_to(np.uint8(1), 2**26 + 1)
    names = ("count_nonzero", "argmax")
    accumulators = [af.Accumulator(name) for name in names]
    for accumulator in accumulators:
        for _ in range(32):
            accumulator.update(chunk)
        accumulator.update(np.array([0, 2], "uint8"))
        assert len(accumulator.to_bytes()) < 200
    assert [accumulator.result() for accumulator in accumulators] == [2**31 + 33] * 2


# It must open for good: nanvar and argmax with correction 1 over axis 0, of SAMPLE_ROWS[:3].
VERSION_1 = bytes.fromhex(
    "6178666f6c64414301000000020bffff05ffff01000100010000000000000000000000000000f03f00000000"
    "00000040000000000000000003000000000000000dff00000200000000000000000200000000000000000080"
    "3f0000c03f0000904002000000000000000000a0400000008000000080010000000000000000008040010000"
    "000000000002000000000000000000a040000000000000000001000000000000000000004000000080000000"
    "8001000000000000000000104100000080000000800100000000000000000000400000000000000000010000"
    "000000000000001041000000000000000001000000000000003246679b"
)
SAMPLE_ROWS = np.array([[1, 5], [4, np.nan], [2, 9], [8, 3], [0.5, 7]], "float32")


def test_both_versions_are_as_documented():
    accumulator = af.Accumulator.from_bytes(VERSION_1)
    upgraded = accumulator.to_bytes()
    accumulator.update(SAMPLE_ROWS[3:])
    expected = af.stats(SAMPLE_ROWS, ("var", "argmax"), 0, correction=1, skipna=True)
    assert bits(accumulator.result()) == bits(expected)

    settings = b"axfoldAC" + struct.pack(
        "<IB6B4BBqdd", 1, 2, 11, 255, 255, 5, 255, 255, 1, 0, 1, 0, 1, 0, 1, 2
    )
    form = struct.pack("<qq4BBqq", 0, 3, 13, 255, 0, 0, 2, 0, 2)
    var, argmax = struct.Struct("<fffq").pack, struct.Struct("<fqq").pack
    rows_0_and_1 = var(1, 1.5, 4.5, 2) + var(5, -0.0, -0.0, 1) + argmax(4, 1, 2) + argmax(5, 0, 1)
    row_2 = var(2, -0.0, -0.0, 1) + var(9, -0.0, -0.0, 1) + argmax(2, 0, 1) + argmax(9, 0, 1)
    assert sealed(settings + form + rows_0_and_1 + row_2) == VERSION_1

    def safe_var(*fields):
        return var(*fields) + bytes(28)  # its wide half is unused

    rows_0_and_1 = safe_var(1, 1.5, 4.5, 2) + safe_var(5, -0.0, -0.0, 1) + rows_0_and_1[40:]
    row_2 = safe_var(2, -0.0, -0.0, 1) + safe_var(9, -0.0, -0.0, 1) + row_2[40:]
    assert sealed(b"axfoldAC\2" + settings[9:] + form + rows_0_and_1 + row_2) == upgraded


def test_a_state_out_of_range_is_as_documented():
    norm = af.Accumulator("vector_norm")
    norm.update(np.float32([3 * 2.0**100, 4 * 2.0**100]))
    data = norm.to_bytes()
    assert data[-16:-4] == struct.pack("<ffi", np.inf, 25 / 16, 204)
    with pytest.raises(ValueError, match="a state holds 2147483647"):
        af.Accumulator.from_bytes(sealed(data[:-8] + struct.pack("<i", 2**31 - 1)))


# Of the bytes for every type, plain, masked and weighted. A reducer's state is part of the format,
# and so are the places in Stat and DType.
VERSION_2_DIGESTS = {
    "sum": "243b9b1e90a1c236",
    "prod": "bfb2740e22e3f119",
    "min": "f0048aa291eed5a2",
    "max": "719790dcb5f816c0",
    "argmin": "d178088182ea8f1e",
    "argmax": "0b0844f81220a511",
    "any": "dde5e167e819e779",
    "all": "9824f234fa51d348",
    "count": "e0a2df6d5a9999e4",
    "count_nonzero": "8c7f7bc81ad7a063",
    "mean": "98cdb7a046f0193b",
    "var": "54cf65c00711837d",
    "std": "c5d4872375d984bc",
    "vector_norm": "3b24e4a3b40d033a",
    "logsumexp": "92b295d96343c893",
}
VERSION_2_TYPES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float8_e4m3fn float8_e5m2 float16 "
    "bfloat16 float32 float64 complex64 complex128"
)


@pytest.mark.parametrize("stat", VERSION_2_DIGESTS)
def test_version_2_has_the_same_states_for_good(stat):
    values = (np.arange(21).reshape(7, 3) * 5 % 8).astype("float32")
    keep = (values != 2) & [True, True, False]
    operands = [{}, {"where": keep}]
    if stat in ("mean", "var", "std", "logsumexp"):
        operands.append({"weights": values[::-1]})
    is_ordered = stat in ("min", "max", "argmin", "argmax", "logsumexp")
    settings = [{"ord": order} for order in (1, 2, np.inf)] if stat == "vector_norm" else [{}]
    settings = [{"initial": 1}] if stat in ("min", "max") else settings
    digest = hashlib.sha256()
    for name, given, options in itertools.product(VERSION_2_TYPES.split(), operands, settings):
        if "complex" in name and is_ordered:
            continue
        x = values - 1j * values[::-1] if "complex" in name else values
        accumulator = af.Accumulator(stat, 0, start=1, **options)
        accumulator.update(x.astype(getattr(ml_dtypes, name, name)), **given)
        data = accumulator.to_bytes()
        assert bits(af.Accumulator.from_bytes(data).result()) == bits(accumulator.result())
        digest.update(data)
    assert digest.hexdigest()[:16] == VERSION_2_DIGESTS[stat]


def sealed(body):
    return body + struct.pack("<I", zlib.crc32(body))


def test_damaged_bytes_are_refused():
    damaged = [VERSION_1[:size] for size in range(len(VERSION_1))] + [VERSION_1 + b"\0"]
    for at, bit in itertools.product(range(len(VERSION_1)), range(8)):
        damaged.append(VERSION_1[:at] + bytes([VERSION_1[at] ^ 1 << bit]) + VERSION_1[at + 1 :])
    for data in damaged:
        with pytest.raises(ValueError, match=r"^from_bytes: the (bytes|checksum)"):
            af.Accumulator.from_bytes(data)
    with pytest.raises(ValueError, match="version 3 of the format; expected 1 to 2"):
        af.Accumulator.from_bytes(sealed(VERSION_1[:8] + b"\3" + VERSION_1[9:-4]))
    # With a right checksum, it claims 2^40 outputs.
    with pytest.raises(ValueError, match="160 bytes of states do not suit"):
        af.Accumulator.from_bytes(
            sealed(VERSION_1[:-172] + struct.pack("<q", 2**40) + VERSION_1[-164:-4])
        )


@pytest.mark.parametrize(
    ("at", "message"),
    [(19, "not marked as a list"), (22, "though all are"), (66, "of no type"), (69, "has rows")],
)
def test_what_no_accumulator_writes_is_refused(at, message):
    body = VERSION_1[:at] + bytes([VERSION_1[at] ^ 1]) + VERSION_1[at + 1 : -4]
    with pytest.raises(ValueError, match=f"^from_bytes: .*{message}"):
        af.Accumulator.from_bytes(sealed(body))


def test_bytes_from_cpp_may_repeat_a_statistic():
    x = rough((5, 3))
    accumulator = af.Accumulator(("var", "std"), 0)
    accumulator.update(x)
    body = bytearray(accumulator.to_bytes()[:-4])
    body[16] = body[13]  # std has the states of var
    assert bits(af.Accumulator.from_bytes(sealed(body)).result()) == bits((af.var(x, 0),) * 2)


def test_the_example_reduces_a_file_larger_than_its_memory(tmp_path):
    cap_mib, path = 128, tmp_path / "large.npy"
    block = rough((100_003, 7))
    x = np.lib.format.open_memmap(path, "w+", "float32", (70 * len(block), 7))
    for i, part in enumerate(np.split(x, 70)):
        part[:] = block + i
    x.flush()
    assert x.nbytes > 1.4 * (cap_mib << 20)

    def run(*arguments):
        # Each thread's stack counts against the cap.
        few = {"OPENBLAS_NUM_THREADS": "1", "AXFOLD_NUM_THREADS": "2"}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, env=os.environ | few, capture_output=True, text=True)

    streamed = run(ROOT / "examples/large_file.py", path, "--cap", cap_mib)
    assert streamed.stderr == ""
    lines = dict(line.split(" ", 1) for line in streamed.stdout.splitlines()[1:])
    expected = af.stats(np.asarray(x), tuple(lines), 0)
    assert [ast.literal_eval(values) for values in lines.values()] == [e.tolist() for e in expected]
    assert len(lines) == 4

    capped = f"import resource as r, numpy; r.setrlimit(r.RLIMIT_DATA, ({cap_mib << 20},) * 2)"
    assert "MemoryError" in run("-c", f"{capped}; numpy.load({str(path)!r})").stderr
    path.unlink()


@pytest.mark.parametrize("shape", [(64, 32), (4096, 1)])
def test_a_nan_weight_hides_no_zero_weight_from_the_bytes(shape):
    x, weights = np.ones((2, *shape), np.float32)
    weights.flat[0], weights.flat[32] = 0, np.nan

    def saved(*cuts):
        accumulator = af.Accumulator("sum", 0)
        for start, end in itertools.pairwise(cuts):
            accumulator.update(x[start:end], weights=weights[start:end])
        return accumulator.to_bytes()

    assert saved(0, len(x)) == saved(0, 1, len(x))
