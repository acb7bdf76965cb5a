"""Runs clang-tidy over the project's sources, and the headers they include.

usage: tidy.py BUILD_DIRECTORY [PART_OF_A_PATH...] [--OPTION_OF_CLANG_TIDY...]

Most of clang-tidy's time goes in system headers, so a folder's sources are included in one batch
that reads them once. Private names that clash are renamed, or else their source goes in another.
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
PARSER_FLAG = re.compile(r"-(I|isystem|m|D(?!NDEBUG$))")
REDEFINED = re.compile(r"redefinition of '(?!main')(\w+)'")

# Sources, each with the names of its own that an earlier one has taken.
Batch = dict[Path, set[str]]


@dataclass
class Group:
    """Sources that can share their flags."""

    sources: list[Path] = field(default_factory=list)
    flags: list[str] = field(default_factory=lambda: list(COMMON_FLAGS))
    options: tuple[str, ...] = ()


def compiled_groups(build: Path) -> list[Group]:
    """A source that is compiled for several instruction sets is checked for one of them."""
    entries = json.loads((build / "compile_commands.json").read_text())
    entries.sort(key=lambda entry: "AXFOLD_TARGET=avx2" not in entry["command"])
    groups: dict[tuple[str, ...], Group] = {}
    seen = set()
    for entry in entries:
        source = Path(entry["file"]).resolve()
        is_ours = any(source.is_relative_to(ROOT / folder) for folder in FOLDERS)
        if source.suffix != ".cpp" or not is_ours or source in seen:
            continue
        seen.add(source)
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        flags = [word for word in words if PARSER_FLAG.match(word)]
        parts = source.relative_to(ROOT).parts
        folder = parts[:2] if parts[0] == "tests" else parts[:1]
        group = groups.setdefault((*folder, *(f for f in flags if f.startswith("-m"))), Group())
        group.sources.append(source)
        group.flags += [flag for flag in flags if flag not in group.flags]
    return list(groups.values())


def kernels_group() -> Group:
    """No source includes the GPU's kernels, so they are checked as the emulator sees them."""
    flags = [*COMMON_FLAGS, f"-I{ROOT}/include", f"-include{ROOT}/tests/emulator/prelude.hpp"]
    return Group([ROOT / "include/axfold/gpu/reduce.hpp"], flags, (f"--checks={KERNEL_CHECKS}",))


def run_on(batch: Batch, before: list[str], after: list[str]) -> tuple[bool, str]:
    """Runs a command on a file that includes the sources. Returns its success and its output."""
    with tempfile.NamedTemporaryFile("w", prefix="batch", suffix=".cpp") as unit:
        for number, (source, names) in enumerate(batch.items()):
            unit.writelines(f"#define {name} {name}_{number}\n" for name in names)
            unit.write(f'#include "{source}"  // NOLINT(bugprone-suspicious-include)\n')
            unit.writelines(f"#undef {name}\n" for name in names)
        unit.flush()
        run = subprocess.run([*before, unit.name, *after], capture_output=True, text=True)
    return run.returncode == 0, run.stdout + run.stderr


def largest_batch(sources: list[Path], flags: list[str]) -> Batch:
    """The first source, and those that parse together with it."""
    batch: Batch = {source: set() for source in sources}
    while len(batch) > 1:
        parses, log = run_on(batch, ["clang++-19", "-fsyntax-only", "-w", "-ferror-limit=0"], flags)
        if parses:
            break
        later = list(batch)[1:]
        errors = {s: re.findall(rf"{re.escape(str(s))}:[\d:]+ error: (.*)", log) for s in later}
        clashes = {s: set(REDEFINED.findall("\n".join(errors[s]))) - batch[s] for s in later}
        if any(clashes.values()):
            for source, names in clashes.items():
                batch[source] |= names
        else:
            for source in [s for s in later if errors[s]] or later[len(later) // 2 :]:
                del batch[source]
    return batch


def batches(group: Group) -> Iterator[Batch]:
    waiting = group.sources
    while waiting:
        batch = largest_batch(waiting, group.flags)
        yield batch
        waiting = [source for source in waiting if source not in batch]


def passes(group: Group, options: list[str]) -> bool:
    headers = f"--header-filter=^{re.escape(str(ROOT))}/({'|'.join(FOLDERS)})/"
    command = ["clang-tidy-19", "--quiet", f"--config-file={ROOT}/.clang-tidy", headers]
    all_clean = True
    start = time.perf_counter()
    for batch in batches(group):
        clean, log = run_on(batch, [*command, *group.options, *options], ["--", *group.flags])
        all_clean &= clean
        names = " ".join(str(source.relative_to(ROOT)) for source in batch)
        details = f"\n{log}" if options or not clean else ""
        print(f"{time.perf_counter() - start:4.0f} s {names}{details}", flush=True)
        start = time.perf_counter()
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
