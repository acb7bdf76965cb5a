"""Results as text."""

from collections.abc import Callable, Sequence

from bench import sweep
from bench.results import Entry, Figures, Result, Run, geometric_mean, ratio
from bench.workloads import Workload

TITLES = {
    "axfold": "axfold",
    "numpy": "NumPy",
    "torch": "PyTorch",
    "torch.compile": "torch.compile",
    "jax": "JAX",
    "cupy": "CuPy",
    "cub": "CUB",
    "bottleneck": "bottleneck",
    "eigen": "Eigen",
}

# Too many points to list.
SWEEPS = ("sweep", "random")

_WORST_POINTS = 20
_WORST_NAMED = 4


def show(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def speed(entry: Entry | None, as_rate: bool = True) -> str:
    """GB/s, or else microseconds."""
    if entry and entry.status == "failed":
        return "failed"
    if not entry or entry.gb_per_s is None or entry.seconds is None:
        return "-"
    value = entry.gb_per_s if as_rate else entry.seconds * 1e6
    return f"{value:.{0 if value >= 100 else 1}f}{'!' if entry.status == 'wrong' else ''}"


def counted(results: Sequence[Result]) -> list[Result]:
    """Those that go into means."""
    return [result for result in results if not result.workload.traced]


def mean_share(results: Sequence[Result], library: str) -> float | None:
    """Of the ceiling, over the workloads that the library ran."""
    return geometric_mean(
        ratio(r.axfold if library == "axfold" else r.peers.get(library), r.ceiling)
        for r in counted(results)
    )


def mean_lead(results: Sequence[Result]) -> float | None:
    return geometric_mean(result.lead for result in counted(results))


class Table:
    """A row for each workload, printed as it comes: in GB/s if there is a ceiling, else in us."""

    def __init__(
        self, peers: Sequence[str], workloads: Sequence[Workload], has_ceiling: bool = True
    ) -> None:
        self._peers = peers
        self._has_ceiling = has_ceiling
        self._name_width = max([len("geometric mean"), *(len(w.name) for w in workloads)])
        self._columns = ["axfold", "spread"]
        if has_ceiling:
            self._columns = ["ceiling", "axfold", "us", "spread", "share"]
        if peers:
            self._columns += ["vs best", *peers]

    def _line(self, name: str, cells: dict[str, str]) -> str:
        aligned = (cells.get(column, "").rjust(max(7, len(column))) for column in self._columns)
        return " ".join([name.ljust(self._name_width), *aligned])

    def header(self) -> str:
        return self._line("GB/s" if self._has_ceiling else "us", {c: c for c in self._columns})

    def row(self, result: Result) -> str:
        cells = {
            "ceiling": speed(result.ceiling),
            "axfold": speed(result.axfold, self._has_ceiling),
            "us": speed(result.axfold, as_rate=False),
            "spread": show(result.axfold.spread, ".1%"),
            "share": show(result.share, ".0%"),
            "vs best": show(result.lead, ".2f"),
        }
        peers = {name: speed(result.peers.get(name), self._has_ceiling) for name in self._peers}
        return self._line(result.workload.name, cells | peers)

    def footer(self, results: Sequence[Result]) -> str:
        cells = {name: show(mean_share(results, name), ".1%") for name in self._peers}
        cells["share"] = show(mean_share(results, "axfold"), ".1%")
        cells["vs best"] = show(mean_lead(results), ".2f")
        return self._line("geometric mean", cells)

    def worst(self, results: Sequence[Result]) -> list[str]:
        timed = sorted((r for r in results if r.share), key=lambda r: r.share or 0)
        return [
            "The worst points ([n] is a reduced axis; +1 starts one element off alignment):",
            self.header(),
            *map(self.row, timed[:_WORST_POINTS]),
        ]


def notes(results: Sequence[Result]) -> list[str]:
    lines = [f"{r.workload.name} is not in the mean." for r in results if r.workload.traced]
    if any(entry.status == "wrong" for r in results for entry in r.peers.values()):
        lines.append("! marks a wrong result, which does not count as the best peer's.")
    for result in results:
        shown = {name: e for name, e in result.peers.items() if e.status == "failed"}
        if result.axfold.status != "ok":
            shown["axfold"] = result.axfold
        for name, entry in shown.items():
            reason = " ".join(entry.note.split())[:200]
            lines.append(f"{result.workload.name}: {name} {entry.status}: {reason}")
    return lines


def _lowest(results: Sequence[Result], figure: Callable[[Result], float | None], form: str) -> str:
    known = sorted((value, r.workload.name) for r in results if (value := figure(r)))
    return ", ".join(f"`{name}` {value:{form}}" for value, name in known[:_WORST_NAMED])


def findings(run: Run, series: str) -> list[str]:
    """A series in a few sentences."""
    everything = run.series(series)
    results = counted(everything)
    lines = []
    if shares := sorted(share for result in results if (share := result.share)):
        lines.append(
            f"{geometric_mean(shares):.1%} of the ceiling in geometric mean over {len(shares)}; "
            f"the lowest are {_lowest(results, lambda r: r.share, '.0%')}."
        )
    if shares and series in SWEEPS:
        good = sweep.GOOD_SHARE[run.device]
        ranks = (f"p{p} {shares[(len(shares) - 1) * p // 100]:.0%}" for p in (0, 5, 25, 50, 75))
        lines.append(
            f"{sum(share > good for share in shares) / len(results):.1%} of the points are above "
            f"{good:.0%} of the ceiling ({', '.join(ranks)})."
        )
    if leads := [lead for result in results if (lead := result.lead)]:
        peers = run.methods[series]["peers"]
        lines.append(
            f"{geometric_mean(leads):.2f} times {'the best peer' if peers[1:] else peers[0]} in "
            f"geometric mean over {len(leads)}; the lowest are "
            f"{_lowest(results, lambda r: r.lead, '.2f')}."
        )
    if failures := sum(result.failed for result in everything):
        lines.append(f"axfold failed or was wrong on {failures}.")
    if broken := {n for r in results for n, entry in r.peers.items() if entry.status == "failed"}:
        lines.append(f"Peers that failed on some: {', '.join(sorted(broken))}.")
    if not run.methods[series]["checks"]:
        lines.append("The results were not checked.")
    return lines


def conclusion(figures: Figures) -> str:
    return f"FAILED: {figures.failure.strip()}" if figures.failure else figures.summary


def figures_as_text(figures: Figures) -> list[str]:
    lines = figures.output.splitlines()
    if figures.rows:
        grid = [list(figures.rows[0]), *([*map(cell, row.values())] for row in figures.rows)]
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        lines += ["  ".join(map(str.rjust, row, widths)) for row in grid]
    return [*lines, conclusion(figures)]


def summary(run: Run) -> list[str]:
    lines = [f"{series}: {line}" for series in run.methods for line in findings(run, series)]
    for title, figures in run.figures.items():
        lines += [f"{title}: {conclusion(figures)}", *figures.output.splitlines()]
    return lines
