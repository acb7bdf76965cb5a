"""Results as text and as JSON."""

import json
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bench.measure import Entry, Result, ratio

_WORST_POINTS = 20


def _geometric_mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value]
    return statistics.geometric_mean(known) if known else None


def _show(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _rate(entry: Entry | None) -> str:
    if entry and entry.status == "failed":
        return "failed"
    if not entry or entry.gb_per_s is None:
        return "-"
    digits = 0 if entry.gb_per_s >= 100 else 1
    return f"{entry.gb_per_s:.{digits}f}{'!' if entry.status == 'wrong' else ''}"


class Table:
    """A row for each workload, printed as it comes."""

    def __init__(self, peers: Sequence[str], name_width: int) -> None:
        self._peers = peers
        self._name_width = max(name_width, len("geometric mean"))
        self._columns = ["ceiling", "axfold", "us", "spread", "share"]
        if peers:
            self._columns += ["vs best", *peers]

    def _line(self, name: str, cells: Sequence[str]) -> str:
        pairs = zip(cells, self._columns, strict=False)
        aligned = (cell.rjust(max(7, len(column))) for cell, column in pairs)
        return " ".join([name.ljust(self._name_width), *aligned])

    def header(self) -> str:
        return self._line("GB/s", self._columns)

    def row(self, result: Result) -> str:
        own = result.axfold
        cells = [
            _rate(result.ceiling),
            _rate(own),
            _show(own.seconds and own.seconds * 1e6, ".1f"),
            _show(own.spread, ".1%"),
            _show(ratio(own, result.ceiling), ".0%"),
            _show(ratio(own, result.best_peer), ".2f"),
            *(_rate(result.peers.get(name)) for name in self._peers),
        ]
        return self._line(result.workload.name, cells)

    def footer(self, results: Sequence[Result]) -> str:
        """Shares of the ceiling, each over the workloads that the library ran."""
        results = [r for r in results if not r.workload.traced]
        share = _geometric_mean(ratio(r.axfold, r.ceiling) for r in results)
        lead = _geometric_mean(ratio(r.axfold, r.best_peer) for r in results)
        cells = ["", "", "", "", _show(share, ".1%"), _show(lead, ".2f")]
        for name in self._peers:
            shares = (ratio(r.peers.get(name), r.ceiling) for r in results)
            cells.append(_show(_geometric_mean(shares), ".1%"))
        return self._line("geometric mean", cells)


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


def sweep_summary(results: Sequence[Result], table: Table, good_share: float) -> list[str]:
    timed = [(share, r) for r in results if (share := ratio(r.axfold, r.ceiling))]
    if not timed:
        return []
    timed.sort(key=lambda pair: pair[0])
    shares = [share for share, _ in timed]
    percentiles = (
        f"p{p} {shares[(len(shares) - 1) * p // 100]:.0%}" for p in (0, 1, 5, 25, 50, 75, 100)
    )
    good = sum(share > good_share for share in shares) / len(shares)
    return [
        "The worst points ([n] is a reduced axis; +1 starts one element off alignment):",
        table.header(),
        *(table.row(result) for _, result in timed[:_WORST_POINTS]),
        f"Share of the ceiling over {len(shares)} points: {', '.join(percentiles)}",
        f"Geometric mean {_geometric_mean(shares):.1%}; {good:.1%} are above {good_share:.0%}",
    ]


def write_json(path: Path, about: dict[str, Any], results: Sequence[Result]) -> None:
    def finite(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        return {key: None if value == math.inf else value for key, value in fields}

    rows = [
        asdict(result, dict_factory=finite)
        | {
            "share_of_ceiling": ratio(result.axfold, result.ceiling),
            "ratio_to_best_peer": ratio(result.axfold, result.best_peer),
        }
        for result in results
    ]
    path.write_text(json.dumps(about | {"results": rows}, indent=1) + "\n")
