"""Reductions by unsorted labels, against libraries that keep no order and against sorting first."""

import functools
import itertools
from collections.abc import Callable

import numpy as np

import axfold as af
from bench.machine import Machine
from bench.results import Figures, Row
from bench.rows import median_seconds, spread
from bench.timing import Call
from bench.workloads import Array

_UNORDERED = ("numpy_groupies", "numbagg")


def _cpu_peers(stat: str, x: Array, labels: Array, groups: int) -> dict[str, Call]:
    """Each gives a group's results along the last axis."""
    import flox
    import numbagg
    import numpy_groupies
    import pandas

    table = x.reshape(len(x), -1).T.squeeze()
    ddof = {"ddof": 0} if stat == "var" else {}
    numbers = np.arange(groups)
    frame = pandas.DataFrame(table.T, copy=False)
    of_numbagg = getattr(numbagg, f"group_nan{stat}")
    return {
        "pandas": lambda: getattr(frame.groupby(labels), stat)(**ddof).to_numpy().T,
        "flox": lambda: flox.groupby_reduce(table, labels, func=stat, expected_groups=numbers)[0],
        "numpy_groupies": lambda: numpy_groupies.aggregate(
            labels, table, stat, size=groups, axis=-1
        ),
        "numbagg": lambda: of_numbagg(table, labels, axis=-1, num_labels=groups, **ddof),
    }


def against_cpu_peers(shrink: int, machine: Machine) -> Figures:
    generator = np.random.default_rng(0)
    values = machine.random("float64", 5_000_000 // shrink)
    cases = [
        (f"{len(values)} rows in {groups}", values, generator.permutation(len(values)) % groups)
        for groups in (12, 1000, 100_000 // shrink)
    ]
    days = np.datetime64("2000-01-01") + np.arange(3650)
    grid = machine.random("float32", 3650 * 64 * 64 // shrink).reshape(3650, 64, -1)
    months = days.astype("datetime64[M]").astype(int) % 12
    cases.append((f"3650 x 64 x {grid.shape[2]} by month", grid, months))

    rows: list[Row] = []
    for (name, x, labels), stat in itertools.product(cases, ("sum", "mean", "var")):
        groups = int(labels.max()) + 1
        ours = functools.partial(
            af.group_reduce, stat, x, labels, 0, groups, threads=machine.threads
        )
        peers = _cpu_peers(stat, x, labels, groups)
        for peer in peers.values():
            expected = np.reshape(peer(), (-1, groups)).T
            np.testing.assert_allclose(ours().reshape(groups, -1), expected, rtol=1e-3, atol=1e-3)
        seconds = median_seconds(machine, {"axfold": ours, **peers})
        rows.append(
            {
                "Groups": f"{stat}, {name}",
                "axfold (ms)": seconds["axfold"] * 1e3,
                **{f"Over {peer}": seconds[peer] / seconds["axfold"] for peer in peers},
            }
        )
    unordered = [min(row[f"Over {peer}"] for peer in _UNORDERED) for row in rows]
    return Figures(
        rows,
        f"In geometric mean, axfold is {spread([row['Over pandas'] for row in rows])} times as "
        f"fast as pandas, {spread([row['Over flox'] for row in rows])} as flox, and "
        f"{spread(unordered)} as the faster of numpy_groupies and numbagg.",
    )


def against_sorting(shrink: int, machine: Machine) -> Figures:
    import torch

    def by_sorting(x: Array, labels: Array, groups: int) -> Array:
        keys, order = torch.sort(labels, stable=True)
        offsets = torch.searchsorted(keys, torch.arange(groups + 1, device=x.device))
        return af.segment_reduce("sum", x[order], offsets)

    def by_atomics(x: Array, labels: Array, groups: int) -> Array:
        return x.new_zeros((groups, *x.shape[1:])).index_add_(0, labels, x)

    flat = torch.as_tensor(machine.random("float32", (1 << 28) // shrink))
    cases = [(flat[: len(flat) // 4], groups) for groups in (12, 1000, 1 << 20)]
    cases += [(flat.view(-1, width), 1000) for width in (128, 1024)]
    rows: list[Row] = []
    for x, groups in cases:
        labels = torch.randint(groups, (len(x),), device=x.device)
        ways: dict[str, Callable[..., Array]] = {
            "axfold": lambda x, labels, groups: af.group_reduce("sum", x, labels, 0, groups),
            "sorting": by_sorting,
            "index_add_": by_atomics,
            "a plain sum": lambda x, labels, groups: af.sum(x),
        }
        calls: dict[str, Call] = {
            name: functools.partial(way, x, labels, groups) for name, way in ways.items()
        }
        torch.testing.assert_close(calls["axfold"](), calls["sorting"](), rtol=0, atol=0)
        seconds = median_seconds(machine, calls)
        ours = seconds.pop("axfold")
        rows.append(
            {
                "Groups": f"{' x '.join(map(str, x.shape))} in {groups}",
                "axfold (ms)": ours * 1e3,
                **{f"Over {name}": theirs / ours for name, theirs in seconds.items()},
            }
        )
    lead = spread([row["Over sorting"] for row in rows])
    return Figures(rows, f"Float32 sums are {lead} times as fast as by sorting first.")
