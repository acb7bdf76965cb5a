"""The options of the `axfold` command, and what it prints and saves."""

import json
import math
import os
import sys
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import axfold as af
from axfold._cli.summary import STATISTICS
from command import Command

MATRIX = np.float32([[1, 2, 4, 1], [0, 3, 8, 5]])


@pytest.fixture
def axfold(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("x.npz", matrix=MATRIX, bias=np.float32([1, 3]))
    return Command(capfd)


def test_table_of_mixed_arrays(axfold):
    np.savez(
        "mixed.npz",
        gaps=np.array([1, np.nan, 3]),
        void=np.array([np.nan]),
        peak=np.float32([1, np.inf]),
        ids=np.array([2**24 + 1]),
        mask=np.array([True, False, False, False]),
        wave=np.array([1 + 2j, 3 + 2j]),
        none=np.zeros((0, 2)),
        名前=np.array(["abc"]),
    )
    assert axfold.output("mixed.npz") == textwrap.dedent("""\
        name  shape   type             min       max         mean       std  nans
        gaps  (3,)    float64            1         3            2         1     1
        void  (1,)    float64          nan       nan          nan       nan     1
        peak  (2,)    float32            1       inf          inf       nan     0
        ids   (1,)    int64       16777217  16777217  1.67772e+07         0     0
        mask  (4,)    bool           False      True         0.25  0.433013     0
        wave  (2,)    complex128         -         -         2+2j         1     0
        none  (0, 2)  float64            -         -          nan       nan     0
        名前  (1,)    U3                 -         -            -         -     -

        名前 has type U3, which axfold does not reduce.
        NaNs are left out of the statistics.
        """)


def test_narrow_and_huge_floats_keep_their_digits(axfold):
    half = np.random.default_rng(0).normal(1000, 300, 10_000).astype(np.float16)
    huge = np.float32([-3e38, -3e38, 0])
    np.savez("x.npz", half=half, huge=huge)
    arrays = axfold.arrays("x.npz", "--stats", "sum,mean,var,std,max")
    for name, x in {"half": half, "huge": huge}.items():
        for stat in ("sum", "mean", "var", "std", "max"):
            expected = getattr(x.astype(np.float64), stat)()
            assert arrays[name][stat] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("values", "printed"),
    [
        ([1700000000.5, 1700000900.5], "1700000000.5 1700000900.5 1700000450.5"),
        ([1700000000.1, 1700000000.102], "1700000000.1 1700000000.102 1700000000.101"),
        ([1, 1 + 2**-52], "1 1.0000000000000002 1"),
        ([0.1] * 3, "0.1 0.1 0.1"),
        ([-1e308, 1e308], "-1e+308 1e+308 0"),
    ],
)
def test_close_values_are_printed_apart(axfold, values, printed):
    np.save("x.npy", np.float64(values))
    assert axfold.output("x.npy", "--stats", "min,max,mean").split()[-3:] == printed.split()


def test_close_values_of_one_statistic_are_printed_apart(axfold):
    np.save("x.npy", [[1e9 + 1], [1e9 + 2]])
    assert "[1000000001 1000000002]" in axfold.output("x.npy", "--stats", "sum", "--axis", 1)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_integer_sums_and_products_never_wrap(axfold, dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    rows = [[2**62] * 3, [most, 1, 1], [most, least, 5], [least, least, 1], [2**32 + 1, 2**40, 3]]
    np.savez("x.npz", rows=np.array(rows, dtype), first=np.array(rows[0], dtype))
    arguments = ("x.npz", "--stats", "sum,prod", "--axis", -1)
    arrays = axfold.arrays(*arguments, "--save", "out.npz")
    assert arrays["rows"]["sum"] == [sum(row) for row in rows]
    products = [math.prod(row) for row in rows]
    assert arrays["rows"]["prod"] == [p if abs(p) < 2**106 else float(p) for p in products]
    assert f" {3 * 2**62} " in axfold.output(*arguments).splitlines()[2]
    with np.load("out.npz") as saved:
        assert saved["first/sum"] == 3 * 2**62


def test_saved_sums_are_exact_if_they_fit_uint64(axfold):
    rows = np.int64([[2**63 - 1, 2**63 - 1, 0], [2**62 + 1, 0, 0]])
    np.savez("x.npz", fits=rows, negative=-rows, large=np.full((1, 4), 2**62))
    axfold.output("x.npz", "--axis", 1, "--stats", "sum", "--save", "out.npz")
    with np.load("out.npz") as saved:
        assert saved["fits/sum"].tolist() == [2**64 - 2, 2**62 + 1]
        assert saved["negative/sum"].tolist() == [-(2.0**64), -(2.0**62)]
        assert saved["large/sum"].tolist() == [2.0**64]


def test_every_statistic_from_one_read(axfold, monkeypatch):
    calls = []
    stats = af.stats
    monkeypatch.setattr(af, "stats", lambda x, *a, **k: calls.append(x) or stats(x, *a, **k))
    np.save("x.npy", [0, np.nan, 4, 2])
    array = axfold.arrays("x.npy", "--stats", ",".join(STATISTICS), "--correction", 1)["x"]
    assert len(calls) == 1
    assert {name: array[name] for name in STATISTICS} == {
        "sum": 6,
        "prod": 0,
        "min": 0,
        "max": 4,
        "argmin": 0,
        "argmax": 2,
        "any": True,
        "all": False,
        "count": 3,
        "count_nonzero": 2,
        "nans": 1,
        "mean": 2,
        "var": 4,
        "std": 2,
        "vector_norm": math.sqrt(20),
        "logsumexp": pytest.approx(math.log(1 + math.exp(4) + math.exp(2))),
    }


def test_json_spells_what_it_has_no_number_for(axfold):
    np.savez("x.npz", real=[-np.inf, np.inf], wave=[complex(np.inf, 1)], ids=np.uint64([2**64 - 1]))
    arrays = axfold.arrays("x.npz", "--stats", "min,max,sum")
    assert [arrays["real"][name] for name in ("min", "max", "sum")] == [
        "-Infinity",
        "Infinity",
        "NaN",
    ]
    assert (arrays["wave"]["min"], arrays["wave"]["sum"]) == (None, {"real": "Infinity", "imag": 1})
    assert arrays["ids"]["max"] == 2**64 - 1


def test_axes(axfold):
    arrays = axfold.arrays("x.npz", "--axis", 1)
    assert arrays["matrix"]["mean"] == [2, 4]
    assert (arrays["bias"]["mean"], arrays["bias"]["note"]) == (None, "has no axis 1")
    assert axfold.arrays("x.npz", "--axis", -1)["bias"]["mean"] == 2
    assert axfold.arrays("x.npz", "--axis=-2,-1")["matrix"]["mean"] == 3
    assert "twice" in axfold.arrays("x.npz", "--axis", 0, "--axis", -1)["bias"]["note"]
    assert "no array can be reduced; matrix has no axis 2" in axfold.error("x.npz", "--axis", 2)


def test_a_note_that_fits_several_arrays_is_printed_once(axfold):
    np.savez("x.npz", matrix=MATRIX, a=[1], b=[2], c=[3])
    assert axfold.output("x.npz", "--axis", 1).endswith("\n\na, like 2 more, has no axis 1.\n")


def test_long_results_are_shortened_in_the_table(axfold):
    assert "[4 8]" in axfold.output("x.npz", "--stats", "max", "--axis", 1)
    out = axfold.output("x.npz", "--stats", "max", "--axis", 0)
    assert "[1 ... 5]" in out
    assert "--json and --save give every value" in out


def test_names_are_plain_text(axfold):
    name = "a\x1b[2J\n\x9b\u202eb"
    np.savez("x.npz", **{name: MATRIX, name + "!": np.array(["text"])})
    out = axfold.output("x.npz", "--save", "out.npz")
    assert all(line.isprintable() for line in out.split("\n"))
    assert out.count(r"a\x1b[2J\n\x9b\u202eb") == 3
    assert axfold.output("x.npz", "--json")[:-1].isprintable()
    assert name in axfold.arrays("x.npz")
    assert r"\x1b[2J\n" in axfold.error("x.npz", "--axis", 5)
    assert r"\x1b[2J\n" in axfold.error(name)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--stats", "median"], "got 'median'; expected one of sum"),
        (["--axis", "rows"], "expected integers"),
        (["--axis", "0,0"], "repeats an axis"),
        (["--device", "tpu"], "expected cpu, cuda or cuda:N"),
        (["--save", "out.csv"], "ends in .npz or .json"),
        (["--correction", "nan"], "expected a finite number"),
        (["--correction", "1", "--stats", "min"], "applies to var and std"),
        (["another.npz"], "unrecognized arguments"),
    ],
)
def test_a_wrong_command_line(axfold, arguments, message):
    assert message in axfold.error("x.npz", *arguments, status=2)


def test_save(axfold):
    assert "matrix" in axfold.output("x.npz", "--axis", 0, "--stats", "max,nans", "--save", "s.npz")
    with np.load("s.npz") as saved:
        results = {key: saved[key].tolist() for key in saved}
    assert results == {
        "matrix/max": [1, 3, 8, 5],
        "matrix/nans": [0, 0, 0, 0],
        "bias/max": 3,
        "bias/nans": 0,
    }
    printed = axfold.output("x.npz", "--json", "--save", "s.json")
    assert json.loads(Path("s.json").read_text()) == json.loads(printed)
    assert sorted(os.listdir()) == ["s.json", "s.npz", "x.npz"]


def test_save_takes_a_suffix_in_capitals(axfold):
    printed = axfold.output("x.npz", "--json", "--save", "O.JSON")
    assert Path("O.JSON").read_text() == printed
    axfold.output("x.npz", "--save", "O.NPZ")
    with np.load("O.NPZ") as saved:
        assert saved["bias/max"] == 3


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_save_keeps_a_files_permissions(axfold, mode):
    old = Path("s.json")
    old.touch()
    old.chmod(mode)
    os.utime(old, (0, 0))
    axfold.output("x.npz", "--save", old)
    assert old.stat().st_mode & 0o777 == mode
    assert old.stat().st_mtime > 0
    axfold.output("x.npz", "--save", "new.json")
    assert os.stat("new.json").st_mode == os.stat("x.npz").st_mode


def test_save_never_replaces_the_input(axfold):
    before = Path("x.npz").read_bytes()
    os.symlink("x.npz", "soft.npz")
    os.link("x.npz", "hard.npz")
    for name in ("x.npz", Path("x.npz").absolute(), "soft.npz", "hard.npz"):
        assert "it is the input" in axfold.error("x.npz", "--save", name)
    assert Path("x.npz").read_bytes() == before


def test_a_bad_destination_is_refused_before_the_input_is_read(axfold):
    os.mkdir("folder.npz")
    assert "there is no folder" in axfold.error("missing.npy", "--save", "nowhere/out.npz")
    assert "not a regular file" in axfold.error("missing.npy", "--save", "folder.npz")


def test_results_of_the_same_name_are_not_saved_over_each_other(axfold):
    np.savez("x.npz", **{"a.b": MATRIX, "a": np.zeros(2, [("b", "f4")])})
    assert "two arrays are named a.b" in axfold.error("x.npz", "--save", "out.npz")
    assert os.listdir() == ["x.npz"]


def test_a_gpu_without_a_library_to_reach_it(axfold, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setitem(sys.modules, "cupy", None)
    message = axfold.error("x.npz", "--device", "cuda")
    assert "PyTorch is not installed; CuPy is not installed" in message
    assert axfold.arrays("x.npz", "--device", "cpu")["bias"]["mean"] == 2


@pytest.mark.libraries("torch-cuda", "cupy")
@pytest.mark.parametrize("file", ["x.npz", "x.safetensors"])
def test_a_gpu_prints_what_the_cpu_does(axfold, library, file, monkeypatch):
    noise = np.random.default_rng(0).standard_normal((40, 3, 5), np.float32)
    noise[3, 1, 2] = np.nan
    records = np.zeros(9, [("tag", "S1"), ("value", "f4")])
    np.savez("x.npz", fortran=np.asfortranarray(noise), none=noise[:, :0], records=records)
    safetensors.numpy.save_file({"brain": noise.astype(ml_dtypes.bfloat16)}, "x.safetensors")
    arguments = (file, "--axis", 0, "--stats", "max,mean,nans")
    expected = axfold.arrays(*arguments)
    if library.name == "cupy":
        monkeypatch.setitem(sys.modules, "torch", None)
    assert axfold.arrays(*arguments, "--device", "cuda:0") == expected
    assert "CUDA devices" in axfold.error(file, "--device", "cuda:99")


def test_version(axfold):
    assert axfold.output("--version") == f"axfold {af.__version__}\n"
