"""Runs clang-tidy over the project's sources, and the headers they include, once each.

usage: tidy.py BUILD_DIRECTORY [PART_OF_A_PATH...]
"""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ("bench", "examples", "include", "python", "src", "tests")
KERNELS = ROOT / "include/axfold/gpu/reduce.hpp"
# Offsets within a block are 32-bit on purpose, and each kernel is a program of its own.
KERNEL_CHECKS = "-bugprone-implicit-widening-of-multiplication-result,-misc-definitions-in-headers"


def one_command_each(build: Path) -> dict[Path, dict[str, str]]:
    """A source that is compiled for several instruction sets is checked for one of them."""
    entries = json.loads((build / "compile_commands.json").read_text())
    entries.sort(key=lambda entry: "AXFOLD_TARGET=avx2" not in entry["command"])
    chosen: dict[Path, dict[str, str]] = {}
    for entry in entries:
        source = Path(entry["file"]).resolve()
        if source.suffix == ".cpp" and any(source.is_relative_to(ROOT / f) for f in FOLDERS):
            chosen.setdefault(source, entry)
    return chosen


def kernels_command() -> dict[Path, dict[str, str]]:
    """No source includes the GPU's kernels, so they are checked as the emulator sees them."""
    prelude = ROOT / "tests/emulator/prelude.hpp"
    words = ["c++", "-std=c++20", "-Wall", "-Wextra", f"-I{ROOT}/include", f"-include{prelude}"]
    command = shlex.join([*words, str(KERNELS)])
    return {KERNELS: {"directory": str(ROOT), "file": str(KERNELS), "command": command}}


def main(build: Path, parts: list[str]) -> int:
    commands = one_command_each(build) | kernels_command()
    database = build / "tidy"
    database.mkdir(exist_ok=True)
    (database / "compile_commands.json").write_text(json.dumps(list(commands.values())))
    sources = [s for s in commands if not parts or any(part in str(s) for part in parts)]
    if not sources:
        sys.exit(f"{build} has no sources to check")

    def passes(source: Path) -> bool:
        start = time.perf_counter()
        headers = f"--header-filter=^{re.escape(str(ROOT))}/({'|'.join(FOLDERS)})/"
        command = ["clang-tidy-19", "--quiet", headers, "-p", str(database), str(source)]
        if source == KERNELS:
            command.append(f"--checks={KERNEL_CHECKS}")
        run = subprocess.run(command, capture_output=True, text=True)
        details = f"\n{run.stdout}{run.stderr}" if run.returncode else ""
        seconds = time.perf_counter() - start
        print(f"{seconds:4.0f} s {source.relative_to(ROOT)}{details}", flush=True)
        return run.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(passes, sources))) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
