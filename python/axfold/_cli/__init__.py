"""The `axfold FILE` command: statistics of each array in a .npy, .npz or .safetensors file."""

import argparse
import contextlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn

from axfold._cli import arguments, devices, files, report
from axfold._cli.progress import Progress
from axfold._cli.summary import Request, Summary, summarise
from axfold._cli.text import CommandError, plain, reason


def main(argv: Sequence[str] | None = None) -> int:
    try:
        _run(arguments.parse(argv))
    except (CommandError, MemoryError) as error:
        message = "out of memory" if isinstance(error, MemoryError) else str(error)
        print(f"axfold: {plain(message)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        _die_by(signal.SIGINT)
    except BrokenPipeError:
        _die_by(signal.SIGPIPE)
    return 0


def _run(options: argparse.Namespace) -> None:
    if options.save:
        report.check_destination(options.save, options.file)
    gpu = None if options.gpu_index is None else devices.open_gpu(options.gpu_index)
    request = Request(options.stats, options.axes, options.correction, gpu)
    try:
        with _interrupts_kill():
            summaries = _summarise_file(options.file, request)
    except (CommandError, OSError) as error:
        message = str(error) if isinstance(error, CommandError) else reason(error)
        raise CommandError(f"{options.file}: {message}") from error
    if options.save:
        report.save(options.save, options.file, summaries, request)
    if options.json:
        _print(report.as_json(options.file, summaries, request))
    else:
        _print(report.table(summaries, request))
    if unread := [summary for summary in summaries if summary.is_unreadable]:
        more = f"; {len(unread) - 1} more cannot be read" if len(unread) > 1 else ""
        raise CommandError(f"{options.file}: {unread[0].name} {unread[0].note}{more}")


def _summarise_file(path: Path, request: Request) -> list[Summary]:
    summaries = []
    with files.open_entries(path) as entries:
        progress = Progress(len(entries), sum(entry.nbytes for entry in entries))
        with contextlib.closing(progress):
            entries.reverse()
            while entries:
                entry = entries.pop()  # whatever an entry has unpacked goes with it
                progress.begin(entry.name, entry.nbytes)
                summaries.append(summarise(entry, request))
    if not summaries:
        raise CommandError("the file holds no arrays")
    if not any(summary.values for summary in summaries):
        first = f"{summaries[0].name} {summaries[0].note}"
        raise CommandError(first if len(summaries) == 1 else f"no array can be reduced; {first}")
    return summaries


def _print(text: str) -> None:
    # Unbuffered, so that a failed write is not tried and reported again at exit.
    rest = memoryview(text.encode(sys.stdout.encoding, "backslashreplace"))
    try:
        while rest:
            rest = rest[os.write(sys.stdout.fileno(), rest) :]
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CommandError(f"cannot write the output: {reason(error)}") from error


@contextlib.contextmanager
def _interrupts_kill() -> Iterator[None]:
    """Python would act on Ctrl-C only after a GPU's work, and reading leaves nothing to tidy."""
    handler = signal.getsignal(signal.SIGINT)
    if handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _die_by(signal_number: int) -> NoReturn:
    """End in silence and with the status that tells a shell's loop or pipeline why."""
    signal.signal(signal_number, signal.SIG_DFL)
    signal.raise_signal(signal_number)
    os._exit(128 + signal_number)  # the signal is blocked
