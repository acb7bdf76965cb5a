"""The public interface changes only on purpose, and the manual has all of it."""

import ast
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import axfold as af
from manual import DOCS, PAGES, ROOT

SHARED = "keepdims out where threads workspace"
NUMBER = f"{SHARED} dtype"
MOMENT = f"{NUMBER} weights correction ddof"
SLICES = "dtype out where weights initial correction ddof ord skipna threads workspace"
# Each function's parameters by position, and then those by keyword alone.
NAN_FORMS = {
    "sum": f"x axis * {NUMBER} initial weights",
    **dict.fromkeys(("prod", "min", "max"), f"x axis * {NUMBER} initial"),
    **dict.fromkeys(("argmin", "argmax"), f"x axis * {NUMBER}"),
    **dict.fromkeys(("var", "std"), f"x axis * {MOMENT}"),
    "mean": f"x axis * {NUMBER} weights",
}
FUNCTIONS = {
    **{f"nan{name}": parameters for name, parameters in NAN_FORMS.items()},
    **{name: f"{parameters} skipna" for name, parameters in NAN_FORMS.items()},
    **dict.fromkeys(("any", "all"), f"x axis * {SHARED} skipna"),
    **dict.fromkeys(("count", "count_nonzero"), f"x axis * {NUMBER} skipna"),
    "logsumexp": f"x axis * {NUMBER} skipna weights",
    "vector_norm": f"x axis * {NUMBER} ord skipna",
    "stats": f"x names axis * {MOMENT} initial ord skipna",
    "reduce": "operands join axis * initial keepdims out threads workspace",
    "segment_reduce": f"stat x offsets axis * {SLICES}",
    "group_reduce": f"stat x labels axis groups * {SLICES}",
    "scan": f"stat x axis * {SLICES} reverse include_initial",
    "rolling": f"stat x width axis * {SLICES} min_count",
    **dict.fromkeys(
        ("cumulative_sum", "cumulative_prod"),
        "x axis * dtype include_initial reverse out where initial skipna threads workspace",
    ),
    "reduce_runs": "stat x keys axis * options",
    **dict.fromkeys(("explain", "workspace_bytes"), "stat x axis * options"),
    **dict.fromkeys(("lazy", "abs", "sqrt", "exp", "log", "isnan", "isfinite"), "_ *"),
    **dict.fromkeys(("rsqrt", "expm1", "log1p", "sin", "cos", "tanh", "sigmoid", "erf"), "_ *"),
    **dict.fromkeys(("softmax", "log_softmax"), "x axis * where dtype out threads workspace"),
    "layer_norm": "x axis weight bias eps * dtype out threads workspace",
    "matmul": "a b * dtype out threads workspace",
    "vecdot": "a b axis * dtype out threads workspace",
    "rms_norm": "x axis weight eps * dtype out threads workspace",
    **dict.fromkeys(("minimum", "maximum"), "_ _ *"),
    "where": "_ _ _ *",
    "index": "_ axis *",
    "Accumulator": "stat axis * start keepdims dtype initial correction ddof ord skipna threads",
}
MEMBERS = {
    "Accumulator": {"update", "merge", "result", "start", "stop", "to_bytes", "from_bytes"},
    "Expr": {"shape", "ndim", "dtype", "real", "imag", "conj", "astype", "compute"},
}
MODULES = {"mpi", "torch", "xarray"}
MPI = {"allreduce", "reduce"}
HEADERS = [path for path in (ROOT / "include/axfold").iterdir() if path.is_file()]


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_names():
    assert sorted(af.__all__) == sorted({*FUNCTIONS, *MEMBERS})
    assert public(vars(af)) - MODULES == set(af.__all__)
    assert {name: public(dir(getattr(af, name))) for name in MEMBERS} == MEMBERS


def test_modules():
    assert public(module.name for module in pkgutil.iter_modules(af.__path__)) == MODULES
    # Importing it would start MPI.
    module = ast.parse(Path(af.__path__[0], "mpi.py").read_text())
    assert public(getattr(statement, "name", "_") for statement in module.body) == MPI


@pytest.mark.parametrize("name", FUNCTIONS)
def test_parameters(name):
    parameters = inspect.signature(getattr(af, name)).parameters.values()
    by_position = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    first, rest = (part.split() for part in FUNCTIONS[name].split("*"))
    assert ["_" if p.kind == p.POSITIONAL_ONLY else p.name for p in by_position] == first
    assert {p.name for p in parameters if p not in by_position} == set(rest)


def words_in_code(*pages):
    spans = (span for page in pages for span in re.findall(r"`([^`\n]+)`", page.read_text()))
    return set(re.findall(r"\w+", " ".join(spans)))


def test_python_reference_is_complete():
    assert {*FUNCTIONS, *MPI}.union(MEMBERS, *MEMBERS.values()) <= words_in_code(DOCS / "python.md")


def declared_in(header):
    """A header's public names. It goes by indentation, which clang-format keeps."""
    text = re.sub(
        r"(?ms)^namespace (detail\S*) \{$.*?^\}  // namespace \1$", "", header.read_text()
    )
    text = re.sub(r"(?m)//.*|^ *template <.*|^ *requires.*|AXFOLD_API ", "", text)
    yield from re.findall(r"(?m)^(?:class|struct|enum class|concept|using|#define) (\w+)", text)
    yield from re.findall(r"(?m)^\w[^(=\n]* (\w+)(?:\(| =)", text)
    opening = r"^(?:(?:struct|enum) [^;{]*\{| public:)$"
    for body in re.findall(rf"(?ms){opening}(.*?)^(?: private:|\}};)", text):
        yield from re.findall(
            r"(?m)^  (?!friend|static_|.*operator)(?=\S).*?(\w+)(?:[(;,]| =)", body
        )


def test_cpp_reference_is_complete():
    names = {name for header in HEADERS for name in declared_in(header)}
    assert {"nansum", "kMaxRank", "keepdims", "to_vector", "complex64", "block_fold"} <= names
    assert names - words_in_code(*PAGES) == set()


def test_every_header_is_listed_or_part_of_another():
    text = "".join(path.read_text() for path in [*HEADERS, DOCS / "cpp.md"])
    mentioned = set(re.findall(r'(?:`|#include "axfold/)(\w+\.\w+)', text))
    assert {header.name for header in HEADERS} <= mentioned
