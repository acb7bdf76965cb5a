"""Runs clang-tidy over the project's sources, and the headers they include.

usage: tidy.py BUILD_DIRECTORY [PART_OF_A_PATH...] [--OPTION_OF_CLANG_TIDY...]

Most of clang-tidy's time goes in parsing headers, so a folder's sources are included in one batch
that reads them once. A source whose private names clash with those before it goes in another.
Before version 22 it also searched the system's headers, which took four times as long.
CUDA sources are left to nvcc's warnings: clang 19 cannot parse the headers of CUDA 13.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ("bench", "examples", "include", "python", "src", "tests")
# Offsets within a block are 32-bit on purpose, and each kernel is a program of its own.
KERNEL_CHECKS = "-bugprone-implicit-widening-of-multiplication-result,-misc-definitions-in-headers"
COMMON_FLAGS = ("-std=c++20", "-Wall", "-Wextra")
# Those that change what the parser sees. Asserts stay in, to be checked too.
PARSER_FLAG = re.compile(r"-(I|isystem|m(?!stringop)|D(?!NDEBUG$))")
COMPILE_ERROR = "[clang-diagnostic-error]"
# Shows most clashes, in a twentieth of the time.
QUICK_PARSE = ["clang++-22", "-fsyntax-only", "-w", "-Xclang", "-skip-function-bodies"]


@dataclass
class Group:
    """Sources that can share their flags."""

    sources: list[Path] = field(default_factory=list)
    flags: list[str] = field(default_factory=lambda: list(COMMON_FLAGS))
    options: tuple[str, ...] = ()


def compiled_sources(build: Path) -> Iterator[tuple[Path, str]]:
    """Each source with a command that compiles it, AVX2's first."""
    entries = json.loads((build / "compile_commands.json").read_text())
    for entry in sorted(entries, key=lambda entry: "AXFOLD_TARGET=avx2" not in entry["command"]):
        unit = Path(entry["file"])
        is_unity = unit.parent.name == "Unity"
        for name in re.findall(r'#include "(.*)"', unit.read_text()) if is_unity else [unit]:
            yield Path(name).resolve(), entry["command"]


def compiled_groups(build: Path) -> list[Group]:
    """A source that is compiled for several instruction sets is checked for one of them."""
    groups: dict[tuple[str, ...], Group] = {}
    seen = set()
    for source, command in compiled_sources(build):
        is_ours = any(source.is_relative_to(ROOT / folder) for folder in FOLDERS)
        if source.suffix != ".cpp" or not is_ours or source in seen:
            continue
        seen.add(source)
        words = shlex.split(command.replace("-isystem ", "-isystem"))
        flags = [word for word in words if PARSER_FLAG.match(word)]
        folder = source.parent.relative_to(ROOT).parts
        folder = folder[:2] if folder[0] == "src" else folder
        group = groups.setdefault((*folder, *(f for f in flags if f.startswith("-m"))), Group())
        group.sources.append(source)
        group.flags += [flag for flag in flags if flag not in group.flags]
    return list(groups.values())


def kernels_group() -> Group:
    """No source includes the GPU's kernels, so they are checked as the emulator sees them."""
    flags = [*COMMON_FLAGS, f"-I{ROOT}/include", f"-include{ROOT}/tests/emulator/prelude.hpp"]
    headers = sorted((ROOT / "include/axfold/detail/gpu").rglob("*.hpp"))
    return Group(headers, flags, (f"--checks={KERNEL_CHECKS}",))


def run_on(batch: list[Path], before: list[str], after: list[str]) -> tuple[bool, str]:
    """Runs a command on a file that includes the sources. Returns its success and its output."""
    with tempfile.NamedTemporaryFile("w", prefix="batch", suffix=".cpp") as unit:
        unit.writelines(f'#include "{s}"  // NOLINT(bugprone-suspicious-include)\n' for s in batch)
        unit.flush()
        command = [*before, unit.name, *after, "-ferror-limit=0"]
        run = subprocess.run(command, capture_output=True, text=True)
    return run.returncode == 0, run.stdout + run.stderr


def without_clashes(batch: list[Path], log: str) -> list[Path]:
    """Drops the sources that have errors, or else the later half, but never the first."""
    errors = [line for line in log.splitlines() if "-warnings-as-errors]" not in line]
    faulty = re.findall(r"^(.+?):[\d:]+ error: ", "\n".join(errors), re.MULTILINE)
    kept = [batch[0], *(source for source in batch[1:] if str(source) not in faulty)]
    return kept if kept != batch else batch[: len(batch) // 2]


def check_some(batch: list[Path], group: Group, options: list[str]) -> tuple[list[Path], bool, str]:
    """Checks the sources that compile with the first. Returns them, the verdict and the output."""
    if len(batch) > 1:
        parses, log = run_on(batch, QUICK_PARSE, group.flags)
        batch = batch if parses else without_clashes(batch, log)
    headers = f"--header-filter=^{re.escape(str(ROOT))}/({'|'.join(FOLDERS)})/"
    command = ["clang-tidy-22", "--quiet", f"--config-file={ROOT}/.clang-tidy", headers]
    while True:
        clean, log = run_on(batch, [*command, *group.options, *options], ["--", *group.flags])
        if len(batch) == 1 or COMPILE_ERROR not in log:
            return batch, clean, log
        batch = without_clashes(batch, log)


def passes(group: Group, options: list[str]) -> bool:
    all_clean = True
    waiting = group.sources
    while waiting:
        start = time.perf_counter()
        batch, clean, log = check_some(waiting, group, options)
        all_clean &= clean
        names = " ".join(str(source.relative_to(ROOT)) for source in batch)
        details = f"\n{log}" if options or not clean else ""
        print(f"{time.perf_counter() - start:4.0f} s {names}{details}", flush=True)
        waiting = [source for source in waiting if source not in batch]
    return all_clean


def main(build: Path, arguments: list[str]) -> int:
    options = [argument for argument in arguments if argument.startswith("--")]
    parts = [argument for argument in arguments if argument not in options] or [""]
    groups = [*compiled_groups(build), kernels_group()]
    for group in groups:
        group.sources = [s for s in group.sources if any(part in str(s) for part in parts)]
    if not any(group.sources for group in groups):
        sys.exit(f"{build} has no sources to check")
    groups.sort(key=lambda group: -len(group.sources))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(lambda group: passes(group, options), groups))) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
