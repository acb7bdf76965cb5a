"""The benchmark's native programs."""

import csv
import subprocess
import sys
from pathlib import Path

from bench.machine import Machine
from bench.results import Figures, Row

_MAX_SECONDS = 120


def find(name: str) -> Path:
    """The build has its benchmarks' folder beside that of the Python package."""
    for folder in sys.path:
        if (path := Path(folder).parent / "bench" / f"axfold_bench_{name}").is_file():
            return path.resolve()
    raise FileNotFoundError(f"axfold_bench_{name} was not built")


def run(name: str, *arguments: str, environment: dict[str, str] | None = None) -> str:
    """What it printed, on both streams. Raises if it failed."""
    done = subprocess.run(
        [find(name), *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=environment,
        timeout=_MAX_SECONDS,
    )
    if done.returncode != 0:
        raise RuntimeError(f"{name} ended with status {done.returncode}:\n{done.stdout[-2000:]}")
    return done.stdout


def _cell(text: str) -> int | float | str:
    try:
        return int(text) if text.isdigit() else float(text)
    except ValueError:
        return text


def table(name: str, *arguments: str) -> list[Row]:
    """For a program that prints CSV."""
    rows = csv.DictReader(run(name, *arguments).splitlines())
    return [{key: _cell(text) for key, text in row.items()} for row in rows]


def custom_reducer(_: Machine) -> Figures:
    return Figures(output=run("custom_reducer"))


def custom_functor(_: Machine) -> Figures:
    return Figures(output=run("custom_functor"))


def interface_against_cub(_: Machine) -> Figures:
    return Figures(table("interface_against_cub"), "axfold's speed over CUB's, on float32.")


def scan_against_cub(_: Machine) -> Figures:
    (row,) = table("scan_against_cub")
    share = row["CUB"] / row["Plan"]
    return Figures([row], f"Microseconds for 1 GiB of float32: {share:.0%} of CUB's speed.")
