"""The command line."""

import argparse
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from axfold import __version__
from axfold._cli.summary import STATISTICS
from axfold._cli.text import plain

_DEFAULT_STATISTICS = ("min", "max", "mean", "std", "nans")
_EPILOG = f"""\
Statistics: {", ".join(STATISTICS)}.
NaNs are counted by nans and left out of the others. Floats are accumulated in double precision.
The exit status is 0 if any array was reduced, 1 if none was or any of the file cannot be read,
and 2 for a wrong command line."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"axfold: {plain(message)} (see axfold --help)\n")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(
        prog="axfold",
        description="Print statistics of each array in a file, which may be larger than memory.",
        epilog=_EPILOG,
        allow_abbrev=False,
    )
    parser.add_argument("file", type=Path, metavar="FILE", help="a .npy, .npz or .safetensors file")
    parser.add_argument(
        "--stats",
        type=_statistics,
        action="extend",
        metavar="NAME,...",
        help=f"the statistics to take (default: {','.join(_DEFAULT_STATISTICS)})",
    )
    parser.add_argument(
        "--axis",
        type=_axes,
        action="extend",
        dest="axes",
        metavar="AXIS,...",
        help="the axes to reduce, as in --axis 0 or --axis=-2,-1 (default: all)",
    )
    parser.add_argument(
        "--correction",
        type=_finite,
        default=0,
        metavar="N",
        help="var and std divide by the count less N (default: 0)",
    )
    parser.add_argument(
        "--device",
        type=_gpu_index,
        dest="gpu_index",
        metavar="DEVICE",
        help="cpu (the default), or cuda or cuda:N through PyTorch or CuPy",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument(
        "--save",
        type=_destination,
        metavar="PATH",
        help="also write the results to a .json file, or to a .npz file as ARRAY/STATISTIC",
    )
    parser.add_argument("--version", action="version", version=f"axfold {__version__}")
    arguments = parser.parse_args(argv)
    arguments.stats = tuple(dict.fromkeys(arguments.stats or _DEFAULT_STATISTICS))
    if arguments.correction and not {"var", "std"} & set(arguments.stats):
        parser.error("--correction applies to var and std, and --stats has neither")
    if arguments.axes is not None:
        arguments.axes = tuple(arguments.axes)
        if len(set(arguments.axes)) < len(arguments.axes):
            parser.error(f"argument --axis: {arguments.axes} repeats an axis")
    return arguments


def _unexpected(text: str, expected: str) -> argparse.ArgumentTypeError:
    return argparse.ArgumentTypeError(f"got {text!r}; expected {expected}")


def _statistics(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    for name in names:
        if name not in STATISTICS:
            raise _unexpected(name, f"one of {', '.join(STATISTICS)}")
    return names


def _axes(text: str) -> list[int]:
    try:
        return [int(axis) for axis in text.split(",")]
    except ValueError:
        raise _unexpected(text, "integers separated by commas") from None


def _finite(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise _unexpected(text, "a finite number")
    return number


def _gpu_index(text: str) -> int | None:
    if text == "cpu":
        return None
    if match := re.fullmatch(r"cuda(?::([0-9]+))?", text):
        return int(match[1] or 0)
    raise _unexpected(text, "cpu, cuda or cuda:N")


def _destination(text: str) -> Path:
    if Path(text).suffix.lower() not in (".npz", ".json"):
        raise _unexpected(text, "a name that ends in .npz or .json")
    return Path(text)
