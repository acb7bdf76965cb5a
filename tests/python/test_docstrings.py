"""Every public function, class and member has a docstring with an example, which is run."""

import doctest
import inspect
import operator
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import axfold as af
from manual import ROOT

CLASSES = [name for name in af.__all__ if inspect.isclass(getattr(af, name))]
MEMBERS = [f"{cls}.{name}" for cls in CLASSES for name in dir(getattr(af, cls)) if name[0] != "_"]


def check(name):
    text = inspect.getdoc(operator.attrgetter(name)(af)) or ""
    test = doctest.DocTestParser().get_doctest(text, {"af": af, "np": np}, name, None, None)
    assert name.split(".")[-1] in "".join(e.source for e in test.examples), f"{name} has no example"
    assert not doctest.DocTestRunner().run(test).failed


@pytest.mark.parametrize("name", [*af.__all__, *MEMBERS])
def test_example(name):
    check(name)


def test_examples_of_mpi():
    sys.path.insert(0, str(ROOT))
    from bench.mpi import loopback_environment

    if not shutil.which("mpirun") or not find_spec("mpi4py"):
        pytest.skip("MPI or mpi4py is not installed")
    command = ["mpirun", "-n", "1", sys.executable, __file__]
    subprocess.run(command, env=loopback_environment(), check=True, timeout=300)


if __name__ == "__main__":
    from axfold import mpi

    for name in mpi.__all__:
        check(f"mpi.{name}")
