"""The benchmark's sizes and checks. Nothing here depends on a time."""

import json
import math
import operator
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("ml_dtypes")
ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT))

from bench import formulas, programs, publish, report, small_calls, sweep, workloads  # noqa: E402
from bench.cpu import Cpu  # noqa: E402
from bench.machine import find_native  # noqa: E402
from bench.measure import Method, measure  # noqa: E402
from bench.results import Entry, Result, Run  # noqa: E402
from bench.sections import Probe  # noqa: E402
from bench.session import Session  # noqa: E402

needs_ceiling = pytest.mark.skipif(
    not find_native("ceiling"), reason="built without -DAXFOLD_BUILD_BENCH=ON"
)
BY_NAME = {workload.name: workload for workload in workloads.load()}


def run_bench(*arguments):
    command = [sys.executable, "-m", "bench", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_smaller_sizes():
    assert BY_NAME["few_long_rows"].quartered().shape == (8, 8388609)
    assert BY_NAME["batchnorm_nchw"].shrunk(64).shape == (32, 32, 56, 56)
    assert BY_NAME["odd_rows"].shrunk(4096).shape == (512, 127)
    assert BY_NAME["few_long_rows"].grown(3).shape == (8, 100663299)


def test_bytes_count_the_view_every_operand_and_every_result():
    assert BY_NAME["grid_interior"].input_bytes == 510**3 * 8
    assert BY_NAME["squared_error"].input_bytes == 2 * 131072 * 1024 * 4
    assert BY_NAME["describe_columns"].output_bytes == 4 * 128 * 4
    assert BY_NAME["class_argmax"].output_bytes == 26843545 * 8


def run_with(series, rates, hardware="a card"):
    """Each rate is in GB/s, beside a ceiling of 100 and a peer with 40."""

    def entry(rate):
        return Entry(gb_per_s=rate, seconds=1 / rate)

    results = [
        Result(BY_NAME[name], entry(100), entry(rate), {"jax": entry(40)}, series=series)
        for name, rate in rates.items()
    ]
    method = {"peers": ["jax"], "has_ceiling": True, "checks": True}
    return Run("cuda", hardware, methods={series: method}, results=results)


def test_the_traced_workload_is_in_no_mean_and_is_published_once():
    text = publish.markdown(run_with("workloads", {"traced_argmax": 20, "total_argmax": 80}))
    assert [line for line in text.splitlines() if line.startswith("| ")][1:] == [
        "| total_argmax | 100 | 80.0 | 80% | 2.00 | 40.0 |",
        "| **Geometric mean** |  |  | **80.0%** | **2.00** | 40.0% |",
        "| traced_argmax | 100 | 20.0 | 20% | 0.50 | 40.0 |",
    ]
    assert sum(not workload.traced for workload in BY_NAME.values()) == 34


def test_a_sweep_is_summed_up_by_its_share_of_good_points_and_its_worst():
    run = run_with("sweep", {"total_f32": 90, "centroid": 44, "odd_rows": 76, "head_max": 75})
    text = " ".join(report.findings(run, "sweep"))
    assert "50.0% of the points are above 75%" in text
    assert "the lowest are `centroid` 44%, `head_max` 75%" in text


def test_later_runs_replace_the_series_that_they_have_on_the_same_hardware(tmp_path):
    paths = [tmp_path / name for name in "abcd"]
    run_with("workloads", {"total_f32": 10, "centroid": 10}).save(paths[0])
    run_with("sweep", {"odd_rows": 20}).save(paths[1])
    run_with("workloads", {"total_f32": 30}).save(paths[2])
    run_with("sweep", {}, "another card").save(paths[3])
    merged = publish.merge(paths[:3])["cuda"].results
    assert [(r.workload, r.share) for r in merged] == [
        (BY_NAME["odd_rows"], 0.2),
        (BY_NAME["total_f32"], 0.3),
    ]
    with pytest.raises(ValueError, match="another card"):
        publish.merge(paths)


def test_a_native_program_is_found_and_its_status_counts(tmp_path, monkeypatch):
    path = tmp_path / "bench" / "axfold_bench_mine"
    path.parent.mkdir()
    path.write_text("#!/bin/sh\necho Floats,ns\necho 100,2.5\nexit $1\n")
    path.chmod(0o700)
    monkeypatch.syspath_prepend(tmp_path / "python")
    assert programs.table("mine", "0") == [{"Floats": 100, "ns": 2.5}]
    with pytest.raises(RuntimeError, match="status 3"):
        programs.table("mine", "3")


def test_sweep_points_are_large_and_distinct():
    points = sweep.points(256 << 20)
    assert len({point.name for point in points}) == len(points)
    assert all(256 << 20 <= point.input_bytes <= 768 << 20 for point in points)
    assert {2, 127, 129, 1543, 2**24} <= {point.length for point in points}


@needs_ceiling
@pytest.mark.parametrize("wrong_by", [1e-3, math.nan])
def test_one_wrong_element_fails_the_workload(monkeypatch, wrong_by):
    def nearly_sum(x):
        sums = x.sum(1, dtype=np.float64)
        sums[-1] += wrong_by
        return sums

    monkeypatch.setattr(formulas, "for_axfold", lambda *_: nearly_sum)
    machine = Cpu()
    result = measure(machine, BY_NAME["odd_rows"].shrunk(4096), Method(("numpy",), repeats=1))
    assert result.failed
    assert result.axfold.status == "wrong"
    assert result.peers["numpy"].status == "ok"


@needs_ceiling
def test_every_workload_is_right_at_a_small_size(tmp_path):
    path = tmp_path / "results.json"
    run = run_bench("l2", "--repeats", 1, "--json", path)
    assert run.returncode == 0, run.stdout + run.stderr
    results = {row["workload"]["name"]: row for row in json.loads(path.read_text())["results"]}
    assert results.keys() == BY_NAME.keys()
    assert results["column_sum"]["share_of_ceiling"] > 0
    # NumPy adds bfloat16 in bfloat16.
    assert results["token_sum"]["peers"]["numpy"]["status"] == "wrong"
    assert results["token_sum"]["ratio_to_best_peer"] is None


@needs_ceiling
@pytest.mark.parametrize("section", ["everyday", "random"])
def test_other_calls_are_right_at_a_small_size(section, tmp_path):
    path = tmp_path / "results.json"
    options = ["--shrink", 2048, "--sample", 42, "--repeats", 1, "--threads", 1, "--peers", "numpy"]
    run = run_bench(section, *options, "--json", path)
    assert run.returncode == 0, run.stdout + run.stderr
    results = Run.load(path).results
    assert len(results) == 42
    assert {result.peers["numpy"].status for result in results} <= {"ok", "wrong"}


@needs_ceiling
def test_sweep_records_each_plan(tmp_path):
    path = tmp_path / "sweep.json"
    run = run_bench("sweep", "--shrink", 256, "--sample", 6, "--repeats", 1, "--json", path)
    assert run.returncode == 0, run.stdout + run.stderr
    assert [bool(row["explain"]) for row in json.loads(path.read_text())["results"]] == [True] * 6


@needs_ceiling
def test_the_other_sections_give_their_figures(tmp_path):
    path = tmp_path / "figures.json"
    sections = ["calls", "threads", "growth", "segments", "ensemble", "data"]
    run = run_bench(*sections, "--shrink", 64, "--json", path)
    assert run.returncode == 0, run.stdout + run.stderr
    figures = Run.load(path).figures
    assert [len(each.rows) for each in figures.values()] == [5, 2, 2, 3, 1, 1, 9, 12]
    assert figures["Growth with size"].rows[0]["Result's MiB"] == 5


@needs_ceiling
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it decodes x86-64's instructions")
def test_instructions_are_counted(tmp_path):
    path = tmp_path / "figures.json"
    run = run_bench("arithmetic", "entropy", "--shrink", 64, "--json", path)
    assert run.returncode == 0, run.stdout + run.stderr
    ((row,),) = (each.rows for each in Run.load(path).figures.values())
    # A logarithm takes some thirty, and 64 bytes are one or two vectors.
    assert 20 < row["Instructions for 64 bytes"] < 200


@needs_ceiling
def test_chunks_and_ranks_give_their_figures(tmp_path):
    path = tmp_path / "figures.json"
    run = run_bench("streaming", "mpi", "--shrink", 256, "--json", path)
    assert run.returncode == 0, run.stdout + run.stderr
    chunks, ranks = Run.load(path).figures.values()
    assert len(chunks.rows) == 7
    assert len(ranks.rows) == 7 or "not installed" in ranks.summary


@needs_ceiling
def test_dask_arrays_give_their_figures(tmp_path):
    pytest.importorskip("dask")
    path = tmp_path / "figures.json"
    run = run_bench("dask", "--shrink", 256, "--json", path)
    assert run.returncode == 0, run.stdout + run.stderr
    assert [len(each.rows) for each in Run.load(path).figures.values()] == [4]


@needs_ceiling
def test_rows_and_operators_give_their_figures(tmp_path):
    pytest.importorskip("torch")
    pytest.importorskip("jax")
    path = tmp_path / "figures.json"
    run = run_bench("rows", "operators", "rms_norm float32 4096", "--shrink", 256, "--json", path)
    assert run.returncode == 0, run.stdout + run.stderr
    assert [len(each.rows) for each in Run.load(path).figures.values()] == [1, 8, 1, 4]


@needs_ceiling
def test_a_section_that_fails_is_recorded_and_the_next_one_runs(tmp_path):
    steps = [
        Probe("broken", operator.methodcaller("no_such_method"), None),
        Probe("sound", small_calls.python_call, None),
    ]
    assert not Session("cpu", tmp_path / "run.json").run(steps)
    figures = Run.load(tmp_path / "run.json").figures
    assert "no_such_method" in figures["broken"].failure
    assert figures["sound"].rows


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--shrink", "3"], "power of two"),
        (["--peers", "cub"], "unknown peer 'cub'"),
        (["no_such_workload"], "no_such_workload"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    run = run_bench(*arguments)
    assert run.returncode == 2
    assert message in run.stderr
