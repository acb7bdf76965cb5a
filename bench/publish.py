"""Makes the manual's tables and charts from the JSON of runs. It needs no device."""

import argparse
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from bench import report
from bench.results import Figures, Result, Run

_HEADINGS = {
    "workloads": "Workloads",
    "everyday": "Everyday calls",
    "1/64": "At 1/64 of the size",
    "1/4096": "At 1/4096 of the size",
    "l2": "One thread, with the data in L2",
    "sweep": "Other shapes",
    "random": "Random calls",
}


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in (headings, *rows)]
    lines.insert(1, "|---" + "|--:" * (len(headings) - 1) + "|")
    return "\n".join(lines)


def _speeds(results: Sequence[Result], peers: Sequence[str], has_ceiling: bool) -> str:
    """In GB/s if there is a ceiling, else in microseconds."""

    def line(name: str, ceiling: str, own: str, share: str, lead: str, *rest: str) -> list[str]:
        cells = [ceiling, own, share] if has_ceiling else [own]
        return [name, *("" if cell == "-" else cell for cell in (*cells, lead, *rest))]

    def row(result: Result) -> list[str]:
        return line(
            result.workload.name,
            report.speed(result.ceiling),
            report.speed(result.axfold, has_ceiling),
            report.show(result.share, ".0%"),
            report.show(result.lead, ".2f"),
            *(report.speed(result.peers.get(peer), has_ceiling) for peer in peers),
        )

    def bold(value: float | None, form: str) -> str:
        return f"**{value:{form}}**" if value else ""

    means = line(
        "**Geometric mean**",
        "",
        "",
        bold(report.mean_share(results, "axfold"), ".1%"),
        bold(report.mean_lead(results), ".2f"),
        *(report.show(report.mean_share(results, peer), ".1%") for peer in peers),
    )
    titles = (report.TITLES.get(peer, peer) for peer in peers)
    corner = "GB/s" if has_ceiling else "Microseconds"
    return _table(
        line(corner, "Ceiling", "axfold", "Share", "Over best peer", *titles),
        [
            *map(row, report.counted(results)),
            means,
            *(row(result) for result in results if result.workload.traced),
        ],
    )


def _figures(figures: Figures) -> list[str]:
    blocks = [report.conclusion(figures)]
    if figures.rows:
        rows = ([*map(report.cell, row.values())] for row in figures.rows)
        blocks.append(_table(list(figures.rows[0]), rows))
    if figures.output:
        blocks.append(f"```\n{figures.output.rstrip()}\n```")
    return blocks


def markdown(run: Run) -> str:
    versions = (
        f"{report.TITLES.get(name := re.sub('-cuda.*', '', package), name)} {version}"
        for package, version in run.versions.items()
    )
    blocks = [f"# {run.hardware}", f"Written by `python -m bench.publish`. {', '.join(versions)}."]
    for series in filter(run.methods.__contains__, _HEADINGS):
        method, results = run.methods[series], run.series(series)
        blocks += [f"## {_HEADINGS[series]}", "\n".join(report.findings(run, series))]
        if series not in report.SWEEPS:
            blocks.append(_speeds(results, method["peers"], method["has_ceiling"]))
        blocks.append("\n".join(f"- {note}" for note in report.notes(results)))
    for title, figures in run.figures.items():
        blocks += [f"## {title}", *_figures(figures)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def merge(paths: Iterable[Path]) -> dict[str, Run]:
    """One run for each device."""
    runs: dict[str, Run] = {}
    for path in paths:
        run = Run.load(path)
        first = runs.setdefault(run.device, run)
        if first.hardware.partition(",")[0] != run.hardware.partition(",")[0]:
            raise ValueError(f"{path} is from {run.hardware}; expected {first.hardware}")
        first.update(run)
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.publish", description=__doc__)
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="JSON", help="a later one's sections take precedence"
    )
    parser.add_argument("--into", type=Path, default=Path("docs/performance"), metavar="FOLDER")
    arguments = parser.parse_args()
    try:
        runs = merge(arguments.runs)
    except (OSError, ValueError) as error:
        parser.error(str(error))

    from bench import charts

    arguments.into.mkdir(parents=True, exist_ok=True)
    for run in runs.values():
        stem = arguments.into / ("cpu" if run.device == "cpu" else "gpu")
        stem.with_suffix(".md").write_text(markdown(run))
        if run.series("workloads"):
            charts.save(charts.shares(run), Path(f"{stem}-shares.svg"))
        if run.series("sweep"):
            charts.save(charts.sweep_map(run), Path(f"{stem}-sweep.svg"))
        print(*sorted(arguments.into.glob(f"{stem.name}*")), sep="\n")


if __name__ == "__main__":
    main()
