"""Includes point one way, as docs/architecture.md draws them."""

import graphlib
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PUBLIC = "include/axfold"
DETAIL = f"{PUBLIC}/detail"

# Public headers that are templates over detail/. The others are what the library implements.
TEMPLATES = ["fold.hpp", "fold_accumulator.hpp", "typed_view.hpp", "mpi.hpp", "*.cuh"]

# What each layer may include, along with whatever that may.
MAY_INCLUDE = {
    "core": [],
    "reducers": ["core"],
    "gpu": ["reducers"],
    "public": ["core"],
    "host": ["public"],
    "functor": ["host"],
    "nvcc": ["gpu", "functor"],
    "templates": ["nvcc"],
    "src/base": ["reducers", "host"],
    "src/plan": ["src/base"],
    "src/expr": ["src/plan"],
    "src/cpu/kernels": ["src/plan"],
    "src/cpu/simd": ["src/cpu/kernels"],
    "src/cpu/tasks": ["src/cpu/kernels"],
    "src/cpu/tiles": ["src/cpu/kernels"],
    "src/cpu/axes": ["src/cpu/tiles", "src/cpu/tasks"],
    "src/cpu/segments": ["src/cpu/tiles", "src/cpu/tasks"],
    "src/cpu/map": ["src/cpu/tiles", "src/cpu/tasks"],
    "src/cpu/matmul": ["src/cpu/tiles", "src/cpu/tasks"],
    "src/cpu/scan": ["src/cpu/tiles", "src/cpu/tasks"],
    "src/cpu/functor": ["src/cpu/segments", "functor"],
    "src/cpu": [
        "src/cpu/axes",
        "src/cpu/segments",
        "src/cpu/map",
        "src/cpu/matmul",
        "src/cpu/scan",
    ],
    "src/gpu/driver": ["src/base"],
    "src/gpu": ["src/gpu/driver", "src/expr", "gpu"],
    "src/gpu/map": ["src/gpu"],
    "src/gpu/scan": ["src/gpu"],
    "src/api": ["src/cpu", "src/gpu/map", "functor"],
    "src/chunks": ["src/api"],
    "python/src": ["src/chunks"],
}


def layer_of(path):
    path = Path(path)
    if path.name in ("floats.hpp", "export.hpp"):
        return "core"
    if path.is_relative_to(DETAIL):
        return path.relative_to(DETAIL).parts[0]
    if path.is_relative_to(PUBLIC):
        assert path.parent == Path(PUBLIC), f"{path} is neither public nor under detail/"
        return "templates" if any(map(path.match, TEMPLATES)) else "public"
    if path.is_relative_to("src/gpu/driver"):
        return "src/gpu/driver"
    return str(path.parent)


def visible_from(layer):
    return {layer}.union(*map(visible_from, MAY_INCLUDE[layer]))


def breaches(path, text):
    """The files that `text` includes and may not."""
    found = []
    for name in re.findall(r'^#\s*include (?:"|<(?=axfold/))(\S+)[">]', text, re.MULTILINE):
        places = (ROOT / folder / name for folder in (Path(path).parent, "include", "src"))
        included = next(place for place in places if place.is_file()).resolve().relative_to(ROOT)
        if layer_of(included) not in visible_from(layer_of(path)):
            found.append(f"{path} includes {name}")
    return found


def sources():
    for folder in ("include", "src", "python/src"):
        for path in sorted((ROOT / folder).rglob("*")):
            if path.suffix in (".hpp", ".cpp", ".cuh"):
                yield path.relative_to(ROOT)


def test_includes_keep_to_the_layers():
    graphlib.TopologicalSorter(MAY_INCLUDE).prepare()  # raises on a cycle
    assert {layer_of(path) for path in sources()} == set(MAY_INCLUDE)
    assert [
        found for path in sources() for found in breaches(path, (ROOT / path).read_text())
    ] == []


@pytest.mark.parametrize(
    ("path", "include"),
    [
        ("src/cpu/segments/new.cpp", '"cpu/axes/schedule.hpp"'),
        ("src/cpu/tiles/new.cpp", '"../axes/schedule.hpp"'),
        ("src/plan/new.cpp", '"expr/term.hpp"'),
        ("src/gpu/driver/cuda/new.cpp", '"plan/problem.hpp"'),
        (f"{DETAIL}/gpu/new.hpp", "<axfold/view.hpp>"),
        (f"{DETAIL}/functor/new.hpp", '"axfold/fold.hpp"'),
    ],
)
def test_a_breach_is_found(path, include):
    assert len(breaches(path, f"#include {include}\n")) == 1


HEADERS = sorted(path.name for path in (ROOT / PUBLIC).glob("*.hpp"))


def compile_alone(header, *options):
    command = ["c++", "-fsyntax-only", "-xc++", f"-I{ROOT}/include", *options, "-"]
    source = f"#include <axfold/{header}>"
    return subprocess.run(command, input=source, capture_output=True, text=True)


@pytest.mark.parametrize("header", sorted({*HEADERS} - {"eigen.hpp", "mpi.hpp"}))
def test_a_public_header_can_be_included_alone(header):
    done = compile_alone(header, "-std=c++20")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("header", HEADERS)
def test_cpp17_gets_one_error(header, tmp_path):
    # Stand-ins for the other projects' headers, which come first.
    for name in ("mpi.h", "Eigen/Core", "unsupported/Eigen/CXX11/ThreadPool"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    done = compile_alone(header, "-std=c++17", f"-I{tmp_path}")
    (error,) = re.findall(r"error: .*", done.stderr)
    assert "axfold needs C++20" in error
