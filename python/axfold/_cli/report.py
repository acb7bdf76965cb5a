"""Writes summaries as a table, as JSON or as a .npz file."""

import contextlib
import itertools
import json
import math
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from axfold._cli.summary import Request, Summary
from axfold._cli.text import CommandError, plain, reason, width

_LABELS = ("name", "shape", "type")
_MAX_VALUES_IN_A_CELL = 3
_DIGITS = 6
_LOCATIONS = ("min", "max", "mean")


def table(summaries: Sequence[Summary], request: Request) -> str:
    rows = [[*_LABELS, *request.statistics]]
    for summary in summaries:
        shape = "-" if summary.shape is None else str(summary.shape)
        labels = [plain(summary.name), shape, summary.type_name or "-"]
        rows.append(labels + [_cell(summary.values, name) for name in request.statistics])
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]

    def aligned(row: list[str]) -> Iterator[str]:
        for column, cell in enumerate(row):
            padding = " " * (widths[column] - width(cell))
            yield cell + padding if column < len(_LABELS) else padding + cell

    lines = ["  ".join(aligned(row)) for row in rows]
    if notes := list(_notes(summaries)):
        lines += ["", *notes]
    return "\n".join(lines) + "\n"


def _notes(summaries: Sequence[Summary]) -> Iterator[str]:
    names_by_note: dict[str, list[str]] = {}
    for summary in summaries:
        if summary.note:
            names_by_note.setdefault(summary.note, []).append(summary.name)
    for note, (first, *others) in names_by_note.items():
        yield plain(f"{first}, like {len(others)} more, {note}." if others else f"{first} {note}.")
    if any(summary.nans_left_out for summary in summaries):
        yield "NaNs are left out of the statistics."
    if any(v.size > _MAX_VALUES_IN_A_CELL for s in summaries for v in s.values.values()):
        yield "Long results are shortened; --json and --save give every value."


def _cell(row: dict[str, NDArray[Any]], name: str) -> str:
    if name not in row:
        return "-"
    values = row[name]
    # A mean may differ from a constant array's minimum by rounding alone.
    extremes = [row[other] for other in ("min", "max") if other in row and name in _LOCATIONS]
    digits = _digits_for([value for group in extremes or [values] for value in _shown(group)])
    texts = [str(v) if isinstance(v, int) else f"{v:.{digits}g}" for v in _shown(values)]
    if values.ndim == 0:
        return texts[0]
    return f"[{(' ... ' if values.size > len(texts) else ' ').join(texts)}]"


def _shown(values: NDArray[Any]) -> list[complex]:
    is_long = values.size > _MAX_VALUES_IN_A_CELL
    return [values.item(index) for index in ((0, -1) if is_long else range(values.size))]


def _digits_for(values: list[complex]) -> int:
    """The usual number, or as many beyond the digits that close values have in common."""
    pairs = [
        pair
        for a, b in itertools.combinations(values, 2)
        for pair in ((a.real, b.real), (a.imag, b.imag))
    ]
    ratios = (abs(a / (a - b)) for a, b in pairs if a - b != 0)
    common = int(math.log10(max((r for r in ratios if 1 < r < math.inf), default=1)))
    if common < _DIGITS - 2:
        return _DIGITS
    # Past 15, digits show how a decimal was rounded to binary. 17 tell any two apart.
    return min(common + _DIGITS, max(common + 3, 15), 17)


def as_json(file: Path, summaries: Sequence[Summary], request: Request) -> str:
    """Every array has every key; what it lacks is null."""
    arrays = [
        {
            "name": summary.name,
            "shape": summary.shape,
            "type": summary.type_name,
            **{
                name: _json_value(summary.values[name].tolist()) if name in summary.values else None
                for name in request.statistics
            },
            "note": summary.note,
        }
        for summary in summaries
    ]
    document = {"file": str(file), "axes": request.axes, "arrays": arrays}
    return json.dumps(document, allow_nan=False) + "\n"


def _json_value(value: Any) -> Any:
    if isinstance(value, list):
        return [_json_value(item) for item in value]
    if isinstance(value, complex):
        return {"real": _json_value(value.real), "imag": _json_value(value.imag)}
    if isinstance(value, float) and not math.isfinite(value):
        # JSON has no such numbers. Python's float() and JavaScript's Number() read these strings.
        return json.dumps(value)
    return value


def check_destination(destination: Path, source: Path) -> None:
    """Refuse now what would otherwise fail only after the whole file has been read."""
    folder = Path(os.path.realpath(destination)).parent
    problem = None
    if not os.path.isdir(folder):
        problem = f"there is no folder {folder}"
    elif not os.access(folder, os.W_OK):
        problem = f"{folder} is not writable"
    elif os.path.exists(destination):
        if not destination.is_file():
            problem = "it is not a regular file"
        elif os.path.exists(source) and destination.samefile(source):
            problem = "it is the input"
    if problem:
        raise CommandError(f"cannot save to {destination}: {problem}")


def save(destination: Path, file: Path, summaries: Sequence[Summary], request: Request) -> None:
    """Replace the destination whole, or leave it as it was."""
    target = Path(os.path.realpath(destination))
    draft = target.with_name(f".axfold-{secrets.token_hex(8)}.tmp")
    try:
        with _open_like(target, draft) as stream:
            if destination.suffix.lower() == ".json":
                stream.write(as_json(file, summaries, request).encode())
            else:
                np.savez(stream, **_by_key(summaries))
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except (OSError, ValueError) as error:
        raise CommandError(f"cannot save to {destination}: {reason(error)}") from error
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def _open_like(target: Path, draft: Path) -> Iterator[IO[bytes]]:
    """Create the draft, for just those who may use the target if that exists."""
    old = target.stat() if target.exists() else None
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666)
    with open(descriptor, "wb") as stream:
        if old:
            with contextlib.suppress(OSError):
                os.chown(draft, -1, old.st_gid)
                os.chown(draft, old.st_uid, -1)  # which only root may
            shutil.copystat(target, draft)
            if draft.stat().st_gid != old.st_gid:  # the user is not in that group
                draft.chmod(old.st_mode & 0o707)
        yield stream


def _by_key(summaries: Sequence[Summary]) -> dict[str, Any]:
    arrays = {}
    for summary in summaries:
        for name, values in summary.values.items():
            key = f"{plain(summary.name)}/{name}"
            if key in arrays:
                raise ValueError(f"two arrays are named {summary.name}; save as .json instead")
            arrays[key] = values
            if values.dtype == object:  # only a pickle could hold integers of more than 64 bits
                fits = values.min() >= 0 and values.max() < 2**64
                arrays[key] = values.astype(np.uint64 if fits else np.float64)
    return arrays
