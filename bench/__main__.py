"""The command line."""

import argparse
import importlib.util
import signal
import sys
from pathlib import Path

from bench import sections
from bench.machine import PEERS, find_native
from bench.sections import SECTIONS, Request, Series, Step
from bench.session import Session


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
        epilog=sections.HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        metavar="NAME",
        help="sections to run, in order; any other word keeps the workloads whose names hold it",
    )
    add("--device", choices=PEERS, default="cpu", help="default: cpu")
    add("--peers", default="all", metavar="LIST", help="all (those installed), none, or a,b,c")
    add("--without", default="", metavar="LIST", help="peers to leave out, such as torch.compile")
    add("--shrink", type=_power_of_two, default=1, metavar="N", help="divide the sizes by N")
    add("--threads", type=_positive, metavar="N", help="on the CPU; default: all")
    add("--repeats", type=_positive, metavar="N", help="default: 3 to 9, by section")
    add("--no-check", action="store_true", help="save the time of checking the results")
    add(
        "--sample",
        type=_positive,
        metavar="N",
        help=f"default: {sections.SWEEP_POINTS} of the sweep, and {sections.RANDOM_CALLS} random",
    )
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


def _choose_steps(arguments: argparse.Namespace) -> list[Step]:
    known = SECTIONS[arguments.device]
    words = [each for word in arguments.names for each in (known if word == "all" else [word])]
    if arguments.threads and arguments.device != "cpu":
        raise ValueError("--threads is for the CPU")
    request = Request(
        arguments.device,
        _choose_peers(arguments.device, arguments.peers, arguments.without),
        [word for word in words if word not in known],
        arguments.shrink,
        arguments.threads,
        arguments.repeats,
        arguments.sample,
        arguments.seed,
        checks=not arguments.no_check,
    )
    return request.steps([word for word in dict.fromkeys(words) if word in known] or known[:1])


def main() -> int:
    parser = _parser()
    arguments = parser.parse_intermixed_args()
    try:
        steps = _choose_steps(arguments)
        if arguments.json and not arguments.json.parent.is_dir():
            raise ValueError(f"--json: there is no folder {arguments.json.parent}")
    except ValueError as error:
        parser.error(str(error))
    if arguments.list:
        for step in steps:
            names = [w.name for w in step.workloads] if isinstance(step, Series) else [step.title]
            print(*names, sep="\n")
        return 0
    # A run cut short by a time limit still reports what it has.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return 0 if Session(arguments.device, arguments.json).run(steps) else 1


if __name__ == "__main__":
    sys.exit(main())
