"""Writes summaries as a table, as JSON or as a .npz file."""

import json
import math
import os
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from axfold._cli.summary import Request, Summary
from axfold._cli.text import CommandError, plain, reason, width

_LABELS = ("name", "shape", "type")
_MOST_VALUES_IN_A_CELL = 3


def table(summaries: Sequence[Summary], request: Request) -> str:
    rows = [[*_LABELS, *request.statistics]]
    for summary in summaries:
        shape = "-" if summary.shape is None else str(summary.shape)
        labels = [plain(summary.name), shape, summary.type_name or "-"]
        rows.append(labels + [_cell(summary.values.get(name)) for name in request.statistics])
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
    if any(v.size > _MOST_VALUES_IN_A_CELL for s in summaries for v in s.values.values()):
        yield "Long results are shortened; --json and --save give every value."


def _cell(values: NDArray[Any] | None) -> str:
    if values is None:
        return "-"
    if values.ndim == 0:
        return _number(values.item())
    if values.size > _MOST_VALUES_IN_A_CELL:
        return f"[{_number(values.item(0))} ... {_number(values.item(-1))}]"
    return f"[{' '.join(map(_number, values.ravel().tolist()))}]"


def _number(value: complex) -> str:
    return str(value) if isinstance(value, int) else f"{value:.6g}"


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
        with draft.open("xb") as stream:
            if destination.suffix == ".json":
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


def _by_key(summaries: Sequence[Summary]) -> dict[str, Any]:
    arrays = {}
    for summary in summaries:
        for name, values in summary.values.items():
            key = f"{plain(summary.name)}/{name}"
            if key in arrays:
                raise ValueError(f"two arrays are named {summary.name}; save as .json instead")
            arrays[key] = values
    return arrays
