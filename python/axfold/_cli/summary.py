"""Chooses the statistics that an array has, and takes them together."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

import axfold as af
from axfold._cli import devices
from axfold._cli.entry import Entry
from axfold._cli.text import CommandError, reason

STATISTICS = (
    *("sum", "prod", "min", "max", "argmin", "argmax", "any", "all", "count", "count_nonzero"),
    *("mean", "var", "std", "vector_norm", "logsumexp", "nans"),
)
_NEED_ELEMENTS = {"min", "max", "argmin", "argmax"}
_NEED_REALS = {*_NEED_ELEMENTS, "logsumexp"}
_COUNTS_AND_TRUTHS = {"argmin", "argmax", "count", "count_nonzero", "any", "all"}
_MAGNITUDES = {"var", "std", "vector_norm"}
_MAX_RANK = 32
_MAX_EXACT_TURNS = 2**42  # float64 has 53 bits, of which rounding spoils fewer than 8


@dataclass(frozen=True)
class Request:
    statistics: tuple[str, ...]
    axes: tuple[int, ...] | None
    correction: float
    gpu: devices.Device | None


@dataclass(frozen=True)
class Summary:
    """`values` lacks the statistics that the array does not have, such as a complex minimum."""

    name: str
    shape: tuple[int, ...] | None
    type_name: str | None
    note: str | None
    values: dict[str, NDArray[Any]] = field(default_factory=dict)
    nans_left_out: bool = False
    is_unreadable: bool = False


def summarise(entry: Entry, request: Request) -> Summary:
    def skipped(note: str | None) -> Summary:
        fails = entry.is_unreadable or len(entry.shape or ()) > _MAX_RANK
        return Summary(entry.name, entry.shape, entry.type_name, note, is_unreadable=fails)

    if entry.load is None or entry.shape is None:
        return skipped(entry.note)
    rank = len(entry.shape)
    axes = tuple(range(rank)) if request.axes is None else request.axes
    if problem := _problem_with(axes, rank):
        return skipped(problem)

    length = math.prod(entry.shape[axis] for axis in axes)
    dtype = np.dtype(entry.type_name)
    undefined = _NEED_REALS if dtype.kind == "c" else _NEED_ELEMENTS if length == 0 else set()
    defined = [name for name in request.statistics if name not in undefined]
    if not defined:
        return skipped(f"is {'complex' if length else 'empty'}, so it has none of the statistics")

    # NaNs are counted by leaving them out of a count.
    names = tuple(dict.fromkeys(["count", *(name for name in defined if name != "nans")]))
    try:
        values = _reduce(entry.load(), names, axes, request)
    except (MemoryError, RuntimeError, ValueError) as error:
        remedy = "; try --device cpu" if request.gpu else ""
        raise CommandError(f"cannot reduce {entry.name}: {reason(error)}{remedy}") from error
    values["nans"] = np.asarray(length - values["count"])
    wanted = {name: values[name] for name in defined}
    has_nans = bool(values["nans"].any())
    return Summary(entry.name, entry.shape, entry.type_name, entry.note, wanted, has_nans)


def _problem_with(axes: tuple[int, ...], rank: int) -> str | None:
    if rank > _MAX_RANK:
        return f"has {rank} axes, and axfold reduces at most {_MAX_RANK}"
    for axis in axes:
        if not -rank <= axis < rank:
            return f"has no axis {axis}"
    if len({axis % rank for axis in axes}) < len(axes):
        return f"has rank {rank}, so axes {axes} name one axis twice"
    return None


def _reduce(
    x: NDArray[Any], names: tuple[str, ...], axes: tuple[int, ...], request: Request
) -> dict[str, NDArray[Any]]:
    # Floats accumulate in double precision, so that every printed digit is right. In its own type
    # a float16 mean has three digits.
    widens = x.dtype.kind not in "biu" and not _COUNTS_AND_TRUTHS.issuperset(names)
    wide = "complex128" if x.dtype.kind == "c" else "float64"
    may_wrap = x.dtype.kind in "iu"
    if may_wrap and "sum" in names and "mean" not in names:
        names += ("mean",)
    placed = devices.put(x, request.gpu) if request.gpu else x
    results = af.stats(
        placed,
        names,
        axis=axes,
        dtype=wide if widens else None,
        skipna=True,
        correction=request.correction if {"var", "std"} & set(names) else 0,
    )
    download = request.gpu.download if request.gpu else np.asarray
    values = {name: download(result) for name, result in zip(names, results, strict=True)}
    for name in names:
        if name in _MAGNITUDES:
            values[name] = values[name].real
        elif name in ("sum", "prod") and x.dtype.kind == "u":
            values[name] = values[name].view(np.uint64)  # PyTorch gives these a sign
    if may_wrap and "sum" in names:
        values["sum"] = _unwrapped(values["sum"], values["mean"] * values["count"])
    if may_wrap and "prod" in names:
        estimate = download(af.prod(placed, axis=axes, dtype="float64"))
        values["prod"] = _unwrapped(values["prod"], estimate)
    return values


def _unwrapped(wrapped: NDArray[Any], estimate: NDArray[Any]) -> NDArray[Any]:
    """Integers are right modulo 2^64, and a floating estimate tells how often they have wrapped.

    If any has, the results are Python's numbers: integers, or floats where the estimate is too
    coarse to tell.
    """
    turns = np.rint((estimate - wrapped) / 2.0**64)
    results = wrapped
    for index in map(tuple, np.argwhere(abs(turns) >= 1)):
        results = results.astype(object, copy=False)
        if abs(turns[index]) < _MAX_EXACT_TURNS:
            results[index] += int(turns[index]) << 64
        else:
            results[index] = float(estimate[index])
    return results
