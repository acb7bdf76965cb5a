"""NumPy's masked arrays. Masked elements are left out, and a result made of none is masked."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from axfold import _core, _numpy
from axfold._errors import naming
from axfold._types import Names

# NumPy gives these as plain arrays.
_NEVER_MASKED = ("argmin", "argmax", "count", "count_nonzero")


def _kept(x: Any, where: Any) -> Any:
    """The elements that neither the mask nor `where` leaves out."""
    if x.mask is np.ma.nomask:
        return where
    if where is None:
        return ~x.mask
    where = _numpy.to_operand(where, "where", "bool")
    if where.dtype != bool:
        raise TypeError(f"where has type {where.dtype}; expected bool")
    try:
        return ~x.mask & np.broadcast_to(where, x.shape)
    except ValueError:
        raise ValueError(
            f"where has shape {where.shape}; expected one that broadcasts to {x.shape}"
        ) from None


def _unmask(stats: Names, x: Any, options: dict[str, Any]) -> NDArray[Any]:
    """Gives the data, and moves the mask into `options`."""
    with naming(stats):
        data = _numpy.to_array(x.data, "the input")
        _numpy.element_name(data.dtype, "the input")
        options["where"] = _kept(x, options.get("where"))
    return data


def _lacks_initial(name: object, data: NDArray[Any], options: dict[str, Any]) -> bool:
    """An integer min or max has no NaN to give when everything is left out."""
    return (
        name in ("min", "max", "nanmin", "nanmax")
        and data.dtype.kind in "biu"
        and options["where"] is not None
        and options.get("initial") is None
    )


def _with_initial(stats: Names, data: NDArray[Any], options: dict[str, Any]) -> dict[str, Any]:
    """Adds an initial value, where one is needed, that never wins against an element."""
    if not _lacks_initial(stats, data, options):
        return options
    lowest, highest = (0, 1) if data.dtype == bool else _limits(data.dtype)
    return options | {"initial": highest if stats in ("min", "nanmin") else lowest}


def _limits(dtype: np.dtype[Any]) -> tuple[int, int]:
    limits = np.iinfo(dtype)
    return limits.min, limits.max


def _reduce_apart(stats: tuple[str, ...], data: NDArray[Any], options: dict[str, Any]) -> list[Any]:
    """No one initial value serves both a min and a max, so each statistic gets its own pass."""
    # A pass without the mask checks the arguments together, and finds each result's type.
    unmasked = _numpy.library.reduce(stats, data, **options | {"where": None})
    results = []
    for name, model in zip(stats, unmasked, strict=True):
        own = options | {"dtype": model.dtype}
        if own.get("out") is not None:
            own["out"] = model
        if name not in ("var", "std"):
            own |= {"correction": None, "ddof": None}
        if name != "vector_norm":
            own["ord"] = None
        results.append(_numpy.library.reduce(name, data, **_with_initial(name, data, own)))
    return results


def _nothing_remains(data: NDArray[Any], options: dict[str, Any]) -> Any:
    if options.get("initial") is not None or options["where"] is None:
        return np.ma.nomask
    shared = {key: options.get(key) for key in ("axis", "keepdims", "where", "threads")}
    return _numpy.library.reduce("count", data, **shared) == 0


def _remask(name: str, result: Any, mask: Any, is_out: bool) -> Any:
    if name.removeprefix("nan") in _NEVER_MASKED:
        return result
    if is_out:
        if isinstance(result, np.ma.MaskedArray):
            result.mask = mask
        return result
    if np.ndim(result) == 0:
        return np.ma.masked if mask else result
    return np.ma.MaskedArray(result, mask=mask.copy())


class MaskedRoute:
    def reduce(self, stats: Names, x: Any, **options: Any) -> Any:
        data = _unmask(stats, x, options)
        if isinstance(stats, tuple) and any(_lacks_initial(name, data, options) for name in stats):
            results = _reduce_apart(stats, data, options)
        else:
            results = _numpy.library.reduce(stats, data, **_with_initial(stats, data, options))
        mask = _nothing_remains(data, options)
        is_out = options.get("out") is not None
        if isinstance(stats, str):
            return _remask(stats, results, mask, is_out)
        return [_remask(*each, mask, is_out) for each in zip(stats, results, strict=True)]

    def plan(self, stats: Names, x: Any, **options: Any) -> _core.Plan:
        data = _unmask(stats, x, options)
        return _numpy.library.plan(stats, data, **_with_initial(stats, data, options))
