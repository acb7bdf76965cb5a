"""examples/weight_statistics.py, run as a user runs it."""

import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

EXAMPLE = Path(__file__).parents[2] / "examples" / "weight_statistics.py"


def run_on(path):
    return subprocess.run([sys.executable, EXAMPLE, path], capture_output=True, text=True)


def test_reports_the_rows_and_columns_of_each_matrix(tmp_path):
    noise = np.random.default_rng(0).standard_normal((70, 33))
    tensors = {
        "small": np.float32([[1, 3], [5, 11]]),
        "half": noise.astype(np.float16),
        "brain": noise.astype(ml_dtypes.bfloat16),
        "diverged": np.float32([[np.nan, 1], [np.inf, 2]]),
        "bias": np.ones(3, np.float32),
        "positions": np.arange(6).reshape(2, 3),
    }
    save_file(tensors, tmp_path / "model.safetensors")
    done = run_on(tmp_path / "model.safetensors")
    assert done.returncode == 0, done.stdout + done.stderr
    lines = " ".join(done.stdout.split())
    assert "small rows 2.0000 to 8.0000 1.0000 to 3.0000" in lines
    assert "small columns 3.0000 to 7.0000 2.0000 to 4.0000" in lines
    assert "4 matrices agree with float64 NumPy" in lines


def test_a_disagreement_fails(tmp_path):
    overflows_float32 = np.float64([[1e300, 1e300], [1, 2]])
    save_file({"huge": overflows_float32}, tmp_path / "model.safetensors")
    done = run_on(tmp_path / "model.safetensors")
    assert done.returncode == 1
    assert "DO NOT agree" in done.stdout


def test_a_missing_file_gets_one_line(tmp_path):
    done = run_on(tmp_path / "missing.safetensors")
    assert done.returncode == 1
    assert done.stderr.startswith("cannot read")
    assert done.stderr.count("\n") == 1
