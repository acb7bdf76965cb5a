"""The classifier in examples/ ends with the same weights wherever it is trained."""

import os
import subprocess
import sys

import pytest

from manual import ROOT
from test_bits_cpu import machine_targets

PRINTED = "loss 0.2321, accuracy 93.8%, weights 1a1b2411\n"


def train(device, **settings):
    command = [sys.executable, ROOT / "examples/train_classifier.py", device]
    return subprocess.check_output(command, env=os.environ | settings, text=True, timeout=300)


@pytest.mark.libraries("torch-cpu")
@pytest.mark.parametrize("target", machine_targets())
@pytest.mark.parametrize("threads", ["1", "2"])
def test_on_the_cpu(library, target, threads):
    settings = {"AXFOLD_NUM_THREADS": threads, "AXFOLD_TEST_THREAD_ELEMENTS": "4096"}
    assert train("cpu", AXFOLD_CPU_TARGET=target, **settings) == PRINTED


@pytest.mark.libraries("torch-cuda")
def test_on_a_gpu(library):
    assert train("cuda") == PRINTED
