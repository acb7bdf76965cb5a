"""The benchmark's sizes and checks. Nothing here depends on a time."""

import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("ml_dtypes")
ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT))

from bench import formulas, report, sweep, workloads  # noqa: E402
from bench.cpu import Cpu  # noqa: E402
from bench.machine import Settings, find_native  # noqa: E402
from bench.measure import Entry, Result, measure  # noqa: E402
from bench.programs import Program  # noqa: E402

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


def test_bytes_count_the_view_every_operand_and_every_result():
    assert BY_NAME["grid_interior"].input_bytes == 510**3 * 8
    assert BY_NAME["squared_error"].input_bytes == 2 * 131072 * 1024 * 4
    assert BY_NAME["describe_columns"].output_bytes == 4 * 128 * 4
    assert BY_NAME["class_argmax"].output_bytes == 26843545 * 8


def test_the_traced_workload_is_in_no_mean():
    results = [
        Result(BY_NAME[name], Entry(gb_per_s=100), Entry(gb_per_s=rate))
        for name, rate in (("total_argmax", 80), ("traced_argmax", 20))
    ]
    assert report.Table((), 20).footer(results).split()[-1] == "80.0%"
    assert sum(not workload.traced for workload in BY_NAME.values()) == 34


@pytest.mark.parametrize("status", [0, 1])
def test_a_native_program_is_found_and_its_status_counts(tmp_path, monkeypatch, status):
    path = tmp_path / "bench" / "axfold_bench_mine"
    path.parent.mkdir()
    path.write_text(f"#!/bin/sh\necho figures\nexit {status}\n")
    path.chmod(0o700)
    monkeypatch.syspath_prepend(tmp_path / "python")
    entry = Program("mine", "eigen").run()
    assert (entry["output"], entry["failed"]) == ("figures\n", bool(status))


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
    machine = Cpu(Settings("cpu", peers=("numpy",), threads=None, repeats=1))
    result = measure(machine, BY_NAME["odd_rows"].shrunk(4096))
    assert result.failed
    assert result.axfold.status == "wrong"
    assert result.peers["numpy"].status == "ok"


@needs_ceiling
def test_every_workload_is_right_at_a_small_size(tmp_path):
    path = tmp_path / "results.json"
    run = run_bench("--shrink", 1024, "--repeats", 1, "--peers", "numpy", "--json", path)
    assert run.returncode == 0, run.stdout + run.stderr
    results = {row["workload"]["name"]: row for row in json.loads(path.read_text())["results"]}
    assert results.keys() == BY_NAME.keys()
    assert results["column_sum"]["share_of_ceiling"] > 0
    # NumPy adds bfloat16 in bfloat16.
    assert results["token_sum"]["peers"]["numpy"]["status"] == "wrong"
    assert results["token_sum"]["ratio_to_best_peer"] is None


@needs_ceiling
def test_sweep_records_each_plan(tmp_path):
    path = tmp_path / "sweep.json"
    run = run_bench("sweep", "--shrink", 256, "--sample", 6, "--repeats", 1, "--json", path)
    assert run.returncode == 0, run.stdout + run.stderr
    assert [bool(row["explain"]) for row in json.loads(path.read_text())["results"]] == [True] * 6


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
