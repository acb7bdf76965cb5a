"""Runs the steps in order, printing and saving what they find as it comes."""

import contextlib
import importlib.metadata
import itertools
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from bench import report
from bench.results import Run
from bench.sections import Probe, Series, Step
from bench.worker import Worker

_SECONDS_BETWEEN_SAVES = 2


def _versions() -> dict[str, str]:
    versions = {}
    for name in ("numpy", "torch", "jax", "bottleneck", "cupy-cuda12x", "cupy-cuda13x"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions


class Session:
    def __init__(self, device: str, json: Path | None) -> None:
        self._run = Run(device, versions=_versions())
        self._json = json
        self._started = self._saved = time.perf_counter()

    def run(self, steps: Sequence[Step]) -> bool:
        """Whether all was measured, and axfold was right."""
        stopped = False
        try:
            for threads, group in itertools.groupby(steps, lambda step: step.threads):
                with contextlib.closing(Worker(self._run.device, threads)) as worker:
                    self._run_on(worker, list(group))
        except KeyboardInterrupt:
            stopped = True
        self._save()
        results, figures = self._run.results, self._run.figures.values()
        failures = sum(r.failed for r in results) + sum(bool(f.failure) for f in figures)
        if len(steps) > 1 or stopped:
            print("\n== Summary", *report.summary(self._run), sep="\n")
        self._say(f"{failures} of {len(results) + len(figures)} failed{'; stopped' * stopped}")
        return not (failures or stopped)

    def _say(self, text: str) -> None:
        print(f"\n== {text} (at {time.perf_counter() - self._started:.0f} s)", flush=True)

    def _save(self) -> None:
        if self._json:
            self._run.save(self._json)
        self._saved = time.perf_counter()

    def _run_on(self, worker: Worker, steps: Sequence[Step]) -> None:
        try:
            hardware = worker.hardware()
        except Exception as error:
            sys.exit(f"cannot run on {self._run.device}: {error}")
        self._run.hardware = self._run.hardware or hardware
        self._say(hardware)
        prepared = set()
        for step in steps:
            if isinstance(step, Probe):
                self._probe(worker, step)
            else:
                if (peers := step.method.peers) not in prepared:
                    alike = (s for s in steps if isinstance(s, Series) and s.method.peers == peers)
                    worker.prepare([w for series in alike for w in series.workloads], peers)
                    prepared.add(peers)
                self._series(worker, step)
            self._save()

    def _probe(self, worker: Worker, probe: Probe) -> None:
        self._say(probe.title)
        figures = self._run.figures[probe.title] = worker.probe(probe.measure)
        print(*report.figures_as_text(figures), sep="\n", flush=True)

    def _series(self, worker: Worker, series: Series) -> None:
        self._say(f"{series.name}: {len(series.workloads)} to run")
        self._run.methods[series.name] = asdict(series.method) | {"threads": series.threads}
        table = report.Table(series.method.peers, series.workloads, series.method.has_ceiling)
        is_sweep = series.name in report.SWEEPS
        if not is_sweep:
            print(table.header(), flush=True)
        for workload in series.workloads:
            result = worker.measure(workload, series.method)
            result.series = series.name
            self._run.results.append(result)
            if not is_sweep:
                print(table.row(result), flush=True)
            if time.perf_counter() - self._saved > _SECONDS_BETWEEN_SAVES:
                self._save()
        results = self._run.series(series.name)
        ending = table.worst(results) if is_sweep else [table.footer(results)]
        findings = report.findings(self._run, series.name)
        print(*ending, *report.notes(results), *findings, sep="\n", flush=True)
