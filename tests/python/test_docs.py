"""Runs the manual's Python and its uses of the command. tests/docs compiles its C++ and CUDA.

A page's blocks run in order, in one namespace. A comment that starts like a value or an exception
states what its line gives or raises, and is checked; a remark may follow a value after a colon.
"""

import ast
import contextlib
import importlib.util
import io
import re
import shlex
import shutil
import subprocess
import sys
import tokenize

import numpy as np
import pytest

import axfold as af
from command import Command
from manual import DOCS, FENCED, PAGES, ROOT, Block, blocks_in, examples_of

sys.path.insert(0, str(ROOT))

VALUE = re.compile(r"""# ((?:[-\d[("]|(?:True|False|nan|inf)\b).*?)(?:: .*)?""")
EXCEPTION = re.compile(r"# (\w+Error): (.*)")
# These build, test or time the project, so no test can run them.
PROJECT_COMMAND = re.compile(r"\./dev (\w+)|cmake |ctest |pip |python -m bench|build/")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def pages_with(wanted):
    pages = [page for page in PAGES if any(map(wanted, blocks_in(page)))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def is_as_stated(value, stated):
    if isinstance(value, tuple):
        return len(value) == len(stated) and all(map(is_as_stated, value, stated))
    value = np.asarray(value)
    is_float = value.dtype.kind == "f"
    return np.array_equal(value, np.asarray(stated, value.dtype if is_float else None), is_float)


def run_python(block, names):
    source = "\n" * (block.line - 1) + block.code  # so that errors point to the page
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    comments = {token.start[0]: token.string for token in tokens if token.type == tokenize.COMMENT}

    def evaluate(expression):
        return eval(compile(ast.unparse(expression), block.path, "eval"), names)

    for statement in ast.parse(source).body:
        comment = comments.pop(statement.end_lineno, "")
        place = f"{block.path.name}:{statement.end_lineno}"
        code = compile(ast.Module([statement], []), block.path, "exec")
        if stated := EXCEPTION.fullmatch(comment):
            with pytest.raises(Exception, match=f"^{re.escape(stated[2])}") as raised:
                exec(code, names)
            assert raised.typename == stated[1], place
        elif stated := VALUE.fullmatch(comment):
            if isinstance(statement, ast.Expr):
                value = evaluate(statement.value)
            else:
                exec(code, names)
                value = evaluate(statement.targets[0])
            assert is_as_stated(value, eval(stated[1], vars(np).copy())), f"{place} gives {value!r}"
        else:
            exec(code, names)
    unchecked = [c for c in comments.values() if VALUE.fullmatch(c) or EXCEPTION.fullmatch(c)]
    assert not unchecked, "a result can be stated only at the end of a statement, outside any other"


def run_console(block, command):
    for session in re.split(r"(?m)^\$ ", block.code)[1:]:
        line, _, stated = session.partition("\n")
        program, *arguments = shlex.split(line)
        assert program == "axfold"
        assert command.output(*arguments) == stated


@contextlib.contextmanager
def skipping_without(*optional):
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in optional:
            raise
        pytest.skip(f"{error.name} is not installed")


@pages_with(lambda block: block.language in ("python", "console"))
def test_examples(page, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    names = {"af": af, "np": np}
    for block in examples_of(page, "python", "console"):
        if block.language == "console":
            run_console(block, Command(capfd))
        elif not block.uses("mpi"):
            with skipping_without("dask", "jax", "pandas", "torch", "xarray"):
                run_python(block, names)


@pages_with(lambda block: block.language == "python" and block.uses("mpi"))
def test_examples_on_two_ranks(page):
    from bench.mpi import loopback_environment

    if not shutil.which("mpirun") or not importlib.util.find_spec("mpi4py"):
        pytest.skip("MPI or mpi4py is not installed")
    command = ["mpirun", "-n", "2", sys.executable, "-m", "mpi4py", __file__, page.name]
    subprocess.run(command, env=loopback_environment(), check=True, timeout=300)


@each_page
def test_no_block_escapes(page):
    assert not re.search(r"```|~~~", FENCED.sub("", page.read_text())), (
        "a fence is indented or open"
    )
    usage = subprocess.run([ROOT / "dev", "help"], capture_output=True, text=True).stdout
    for block in blocks_in(page):
        place = f"{page.name}:{block.line}"
        if block.language == "cmake":
            assert page.name == "install.md", f"{place}: tests/install runs only that page's CMake"
        else:
            assert block.language in ("python", "console", "cpp", "cuda", "sh", "text"), place
        for line in block.code.splitlines() if block.language == "sh" else ():
            found = PROJECT_COMMAND.match(line)
            assert found, f"{place}: nothing runs this; write it as a console block"
            assert not found[1] or f"\n  {found[1]} " in usage, place


def test_readme_prints_what_it_says():
    pytest.importorskip("torch")
    code = "".join(block.code for block in examples_of(ROOT / "README.md", "python"))
    # In a process of its own, since it sets PyTorch's threads.
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.splitlines() == re.findall(r"(?m)^print.*  # (.*)", code)


@pytest.mark.parametrize("page", [*sorted(ROOT.glob("*.md")), *PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`.*?`", "", FENCED.sub("", page.read_text()))
    for file, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[.*?\]\(docs/(.*?)\)", (ROOT / "README.md").read_text())
    assert sorted(listed) == [page.name for page in PAGES]


@pytest.mark.parametrize(
    "code",
    [
        "af.sum([1, 2])  # 3.5",
        "a, b = af.stats([1, 2], ('min', 'max'))  # 1, 1: a remark",
        "af.sum([[1, 2]], axis=1)  # 3",
        "af.sum([1], axis=1)  # TypeError: sum",
        "af.sum([1], axis=1)  # AxisError: mean",
        "for x in [1]:\n    af.sum(x)  # 1\n    pass",
    ],
)
def test_a_false_or_unchecked_statement_fails(code):
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        run_python(Block(DOCS / "none.md", 1, "python", code), {"af": af})


if __name__ == "__main__":
    names = {"af": af, "np": np}
    for block in examples_of(DOCS / sys.argv[1], "python"):
        run_python(block, names)
