"""Cumulative sums against a copy and their peers, and rolling statistics likewise."""

import functools
import itertools
import math
from typing import Any

import numpy as np

import axfold as af
from bench.machine import Machine
from bench.results import Figures, Row
from bench.rows import median_seconds, spread
from bench.timing import Call
from bench.workloads import Array

BYTES = {"cpu": 256 << 20, "cuda": 1 << 30}
_WIDTHS = (7, 30, 365)


def _layouts(flat: Array) -> dict[str, tuple[Array, int]]:
    side = 1 << (len(flat).bit_length() - 1) // 2
    return {
        "one row": (flat, 0),
        "many rows": (flat.reshape(-1, side), 1),
        "rows of 16": (flat.reshape(-1, 16), 1),
        "wide columns": (flat.reshape(-1, side), 0),
        "4 columns": (flat.reshape(-1, 4), 0),
    }


def _data(size: int, dtype: str, machine: Machine) -> tuple[Array, Array, Call]:
    """An input, room for as many results, and a copy from one to the other on every thread."""
    import torch

    flat = machine.random(dtype, size // np.dtype(dtype).itemsize)
    source = torch.as_tensor(flat)
    if machine.device == "cpu":
        room = np.zeros_like(flat)
        return flat, room, functools.partial(torch.as_tensor(room).copy_, source)
    target = torch.zeros_like(source)
    return source, target, functools.partial(target.copy_, source)


def cumulative_sums(size: int, machine: Machine) -> Figures:
    import torch

    peer, library = ("NumPy", np) if machine.device == "cpu" else ("PyTorch", torch)
    rows: list[Row] = []
    for dtype in ("float32", "float64"):
        flat, room, copy = _data(size, dtype, machine)
        for name, (x, axis) in _layouts(flat).items():
            out = room.reshape(x.shape)
            ours = functools.partial(af.cumulative_sum, x, axis, out=out, threads=machine.threads)
            # On a GPU, PyTorch gives each column one thread, which would take many seconds.
            parts = 64 if name == "4 columns" and machine.device != "cpu" else 1
            rest = len(x) // parts
            theirs = functools.partial(library.cumsum, x[:rest], axis, out=out[:rest])
            last = torch.as_tensor(ours()).select(axis, -1)
            torch.testing.assert_close(last, torch.as_tensor(af.sum(x, axis)), rtol=0, atol=0)
            seconds = median_seconds(machine, {"copy": copy, "axfold": ours, "peer": theirs})
            rows.append(
                {
                    "Shape": f"{name} {dtype}",
                    "Copy (GB/s)": 2 * size / seconds["copy"] / 1e9,
                    "Share": seconds["copy"] / seconds["axfold"],
                    f"Over {peer}": parts * seconds["peer"] / seconds["axfold"],
                }
            )
    return Figures(
        rows,
        f"In geometric mean, on {size >> 20} MiB, `cumulative_sum` has "
        f"{spread([row['Share'] for row in rows], '.0%')} of a copy's speed, and is "
        f"{spread([row[f'Over {peer}'] for row in rows])} times as fast as {peer}.",
    )


def _window_row(
    stat: str, x: Array, width: int, axis: int, room: Array, copy: Call, machine: Machine
) -> Row:
    shape = [n - (width - 1) * (i == axis) for i, n in enumerate(x.shape)]
    if machine.device != "cpu":
        ours = functools.partial(af.rolling, stat, x, width, axis)
        out = room[: math.prod(shape)].reshape(shape)
        seconds = median_seconds(machine, {"copy": copy, "axfold": lambda: ours(out=out)})
        moved = (x.nbytes + out.nbytes) / (2 * x.nbytes)
        return {"Share": moved * seconds["copy"] / seconds["axfold"]}

    import bottleneck

    # It takes no `out`, so both allocate.
    calls: dict[str, Any] = {
        "axfold": functools.partial(af.rolling, stat, x, width, axis, threads=1),
        "peer": functools.partial(getattr(bottleneck, f"move_{stat}"), x, width, axis=axis),
    }
    found, expected = (call().take(-1, axis) for call in calls.values())
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)
    seconds = median_seconds(machine, calls)
    return {
        "ns an element": seconds["axfold"] / x.size * 1e9,
        "Over bottleneck": seconds["peer"] / seconds["axfold"],
    }


def rolling_statistics(size: int, machine: Machine) -> Figures:
    dtype = "float64" if machine.device == "cpu" else "float32"
    flat, room, copy = _data(size, dtype, machine)
    cases = itertools.product(("mean", "std", "max"), _WIDTHS, _layouts(flat).items())
    rows: list[Row] = [
        {
            "Windows": f"{stat} {width}, {name}",
            **_window_row(stat, x, width, axis, room, copy, machine),
        }
        for stat, width, (name, (x, axis)) in cases
        if width <= x.shape[axis]
    ]
    if machine.device == "cpu":
        lead = spread([row["Over bottleneck"] for row in rows])
        verdict = f"on one thread is {lead} times as fast as bottleneck"
    else:
        verdict = f"has {spread([row['Share'] for row in rows], '.0%')} of a copy's speed"
    return Figures(rows, f"In geometric mean, on {size >> 20} MiB of {dtype}, `rolling` {verdict}.")
