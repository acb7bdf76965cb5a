"""The command line."""

import argparse
import contextlib
import importlib.metadata
import importlib.util
import signal
import sys
import time
from dataclasses import asdict
from pathlib import Path

from bench import report, sweep, workloads
from bench.machine import PEERS, Settings, find_native
from bench.measure import Result
from bench.programs import PROGRAMS, Program
from bench.worker import Worker
from bench.workloads import Workload

_SWEEP_BYTES = {"cpu": 64 << 20, "cuda": 256 << 20}
_SWEEP_GOOD_SHARE = {"cpu": 0.35, "cuda": 0.75}


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected 1 or more, got {text}")
    return int(text)


def _power_of_two(text: str) -> int:
    if _positive(text).bit_count() != 1:
        raise argparse.ArgumentTypeError(f"expected a power of two, got {text}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description="Checks and times axfold beside the memory's ceiling and other libraries.",
    )
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        metavar="NAME",
        help="run the workloads whose names contain one of these; "
        "`sweep` first runs a grid of shapes instead, without peers",
    )
    add("--device", choices=PEERS, default="cpu", help="default: cpu")
    add("--peers", default="all", metavar="LIST", help="all (those installed), none, or a,b,c")
    add("--without", default="", metavar="LIST", help="peers to leave out, such as torch.compile")
    add("--shrink", type=_power_of_two, default=1, metavar="N", help="divide the sizes by N")
    add("--threads", type=_positive, metavar="N", help="on the CPU; default: all")
    add("--repeats", type=_positive, metavar="N", help="default: 9, or 3 in a sweep")
    add("--sample", type=_positive, metavar="N", help="run N of them, chosen at random")
    add("--seed", type=int, default=0, help="of --sample")
    add("--json", type=Path, metavar="FILE", help="write every figure, and axfold's plans")
    add("--list", action="store_true", help="print the names and run nothing")
    return parser


def _is_installed(peer: str) -> bool:
    if peer in ("eigen", "cub"):
        return find_native(peer) is not None
    return importlib.util.find_spec(peer.partition(".")[0]) is not None


def _choose_peers(device: str, wanted: str, unwanted: str) -> tuple[str, ...]:
    known = PEERS[device]
    named = [] if wanted in ("all", "none") else wanted.split(",")
    left_out = unwanted.split(",") if unwanted else []
    for name in (*named, *left_out):
        if name not in known:
            raise ValueError(f"unknown peer {name!r}; on {device} they are {', '.join(known)}")
    if missing := [name for name in named if not _is_installed(name)]:
        raise ValueError(f"not installed: {', '.join(missing)}")
    chosen = filter(_is_installed, known) if wanted == "all" else named
    return tuple(name for name in chosen if name not in left_out)


def _choose_workloads(arguments: argparse.Namespace, is_sweep: bool) -> list[Workload]:
    if is_sweep:
        chosen = sweep.points(_SWEEP_BYTES[arguments.device] // arguments.shrink)
    else:
        chosen = [w.quartered() if arguments.device == "cpu" else w for w in workloads.load()]
        chosen = [w.shrunk(arguments.shrink) for w in chosen]
    if parts := arguments.names[1:] if is_sweep else arguments.names:
        for part in parts:
            names = [w.name for w in chosen] + [PROGRAMS[arguments.device].name] * (not is_sweep)
            if not any(part in name for name in names):
                raise ValueError(f"no workload's name contains {part!r}; --list prints them")
        chosen = [w for w in chosen if any(part in w.name for part in parts)]
    return sweep.sample(chosen, arguments.sample or len(chosen), arguments.seed)


def _choose_program(
    arguments: argparse.Namespace, peers: tuple[str, ...], is_sweep: bool
) -> Program | None:
    """Its size and threads are fixed, so unless it is named it runs only in a whole run."""
    program = PROGRAMS[arguments.device]
    if is_sweep:
        return None
    if arguments.names:
        return program if any(part in program.name for part in arguments.names) else None
    is_whole = arguments.shrink == 1 and not arguments.sample and not arguments.threads
    return program if is_whole and program.peer in peers and program.find() else None


def _versions() -> dict[str, str]:
    versions = {}
    for name in ("numpy", "torch", "jax", "bottleneck", "cupy-cuda12x", "cupy-cuda13x"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions


def _run(
    settings: Settings,
    chosen: list[Workload],
    program: Program | None,
    is_sweep: bool,
    json: Path | None,
) -> int:
    start = time.perf_counter()
    table = report.Table(settings.peers, max((len(w.name) for w in chosen), default=0))
    results: list[Result] = []
    programs = []
    with contextlib.closing(Worker(settings)) as worker:
        try:
            hardware = worker.hardware()
        except Exception as error:
            sys.exit(f"cannot run on {settings.device}: {error}")
        print(f"{hardware}; {len(chosen)} workloads", flush=True)
        try:
            if program:  # first, while the worker holds none of the device's memory
                programs.append(program.run())
            if not is_sweep:
                print(table.header(), flush=True)
            for result in worker.measure_all(chosen):
                results.append(result)
                if not is_sweep:
                    print(table.row(result), flush=True)
        except KeyboardInterrupt:
            print(f"Stopped after {len(results)} of them.")

        if json:
            about = {"hardware": hardware, "versions": _versions(), **asdict(settings)}
            report.write_json(json, about | {"programs": programs}, results)
        if is_sweep:
            summary = report.sweep_summary(results, table, _SWEEP_GOOD_SHARE[settings.device])
        else:
            summary = [table.footer(results)]
        failures = sum(result.failed for result in results)
        failures += sum(bool(entry["failed"]) for entry in programs)
        seconds = time.perf_counter() - start
        closing = f"{failures} of {len(results) + len(programs)} failed, in {seconds:.0f} s"
        print(*summary, *report.notes(results), closing, sep="\n", flush=True)
    return int(failures > 0 or len(results) < len(chosen))


def main() -> int:
    parser = _parser()
    arguments = parser.parse_intermixed_args()
    is_sweep = arguments.names[:1] == ["sweep"]
    try:
        wanted = "none" if is_sweep else arguments.peers
        peers = _choose_peers(arguments.device, wanted, arguments.without)
        chosen = _choose_workloads(arguments, is_sweep)
        if arguments.threads and arguments.device != "cpu":
            raise ValueError("--threads is for the CPU")
        if arguments.json and not arguments.json.parent.is_dir():
            raise ValueError(f"--json: there is no folder {arguments.json.parent}")
    except ValueError as error:
        parser.error(str(error))
    program = _choose_program(arguments, peers, is_sweep)
    if arguments.list:
        print(*(each.name for each in (program, *chosen) if each), sep="\n")
        return 0
    # A run cut short by a time limit still reports what it has.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    repeats = arguments.repeats or (3 if is_sweep else 9)
    settings = Settings(arguments.device, peers, arguments.threads, repeats)
    return _run(settings, chosen, program, is_sweep, arguments.json)


if __name__ == "__main__":
    sys.exit(main())
