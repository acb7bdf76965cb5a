"""Statistics of Dask arrays, against Dask's own."""

import functools
import math
from typing import Any

import numpy as np

import axfold as af
from bench.machine import Machine
from bench.results import Figures, Row
from bench.rows import median_seconds, spread

_GRID = (180, 360)
# By the steps in a chunk.
_CHUNKS = {365: 10, 1: 730}


def _compute(function: Any, x: Any, threads: int | None) -> Any:
    return function(x, axis=0).compute(scheduler="threads", num_workers=threads)


def against_dask(shrink: int, machine: Machine) -> Figures:
    """Over time, on a grid of float32 with NaNs. The times include making the graph."""
    import dask.array as da

    grid = (max(_GRID[0] // shrink, 1), _GRID[1])
    rows: list[Row] = []
    leads = []
    for steps, chunks in _CHUNKS.items():
        shape = (steps * chunks, *grid)
        x = machine.nan_above(machine.random("float32", math.prod(shape)), 1.5).reshape(shape)
        lazy = da.from_array(x, (steps, *grid), name=False).persist()
        ratios = []
        for stat in ("nanmean", "nanstd"):
            ours, theirs = (
                functools.partial(_compute, getattr(library, stat), lazy, machine.threads)
                for library in (af, da)
            )
            np.testing.assert_array_equal(ours(), getattr(af, stat)(x, axis=0))
            seconds = median_seconds(machine, {"axfold": ours, "peer": theirs})
            ratios.append(seconds["peer"] / seconds["axfold"])
            rows.append(
                {
                    "Statistic": f"{stat}, {chunks} chunks of {steps}",
                    "axfold (ms)": seconds["axfold"] * 1e3,
                    "Dask (ms)": seconds["peer"] * 1e3,
                    "Over Dask": ratios[-1],
                }
            )
        leads.append(spread(ratios))
    return Figures(
        rows,
        f"In geometric mean, on a grid of {grid[0]} by {grid[1]}, axfold is {leads[0]} times as "
        f"fast as Dask with chunks of 365 steps, and {leads[1]} times with chunks of one step.",
    )
