"""NumPy's masked arrays. Masked elements are left out, and a result made of none is masked."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from axfold import _core, _numpy
from axfold._classes import is_masked_array
from axfold._conversion import to_array, to_operand
from axfold._errors import naming
from axfold._types import Names


def _kept(x: Any, where: Any) -> Any:
    """The elements that neither the mask nor `where` leaves out."""
    if x.mask is np.ma.nomask:
        return where
    if where is None:
        return ~x.mask
    where = to_operand(where, "where", "bool")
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
        data = to_array(x.data, "the input")
        _numpy.element_name(data.dtype, "the input")
        options["where"] = _kept(x, options.get("where"))
    return data


def _leaves_none_out(options: dict[str, Any]) -> bool:
    """An empty segment counts as one whose elements are all left out."""
    return options["where"] is None and options.get("offsets") is None


def _limits(dtype: np.dtype[Any]) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _with_initial(stats: Names, data: NDArray[Any], options: dict[str, Any]) -> dict[str, Any]:
    """An integer min or max has no NaN to give, so it gets an initial value that never wins."""
    given = options.get("initial")
    if data.dtype.kind not in "biu" or _leaves_none_out(options):
        return options
    if given is not None and not isinstance(given, dict):
        return options
    lowest, highest = _limits(data.dtype)
    if options.get("dtype") is not None:
        with naming(stats):
            result = _numpy.dtype_named(_numpy.dtype_name(options["dtype"]))
        if result.kind in "iu":  # which must hold the value too
            lowest, highest = max(lowest, _limits(result)[0]), min(highest, _limits(result)[1])
    names = (stats.removeprefix("nan"),) if isinstance(stats, str) else stats
    neutral = {name: end for name, end in (("min", highest), ("max", lowest)) if name in names}
    return options | {"initial": neutral | (given or {})} if neutral else options


def _nothing_remains(stats: Names, data: NDArray[Any], options: dict[str, Any]) -> Any:
    """The results' mask. The options have been checked."""
    shared = {key: options.get(key) for key in ("axis", "keepdims", "where", "threads", "offsets")}
    if options.get("weights") is not None:
        weighty = to_operand(options["weights"], "weights", None) != 0
        where = shared["where"]
        shared["where"] = weighty if where is None else weighty & to_operand(where, "where", "bool")
        shared["skipna"] = options.get("skipna") or (isinstance(stats, str) and "nan" in stats)
    elif _leaves_none_out(options):
        return np.ma.nomask
    return _numpy.library.reduce("count", data, **shared) == 0


def _refuse_plain_out(stats: Names, data: NDArray[Any], options: dict[str, Any]) -> None:
    """Without a mask, a value that `_with_initial` made up would pass for a result."""
    completed = _with_initial(stats, data, options)
    if completed is options:
        return
    _numpy.library.plan(stats, data, **completed)  # checks the options
    made_up = completed["initial"].keys() - (options.get("initial") or {}).keys()
    names, outs = (made_up, [options["out"]]) if isinstance(stats, str) else (stats, options["out"])
    pairs = zip(names, outs, strict=False)
    unmasked = any(name in made_up and not is_masked_array(out) for name, out in pairs)
    if unmasked and np.any(_nothing_remains(stats, data, options)):
        with naming(stats):
            raise TypeError(
                "out has no mask, and a min or max of integers is made of no element; expected a "
                "masked array as out, or an initial value"
            )


def _remask(name: str, result: Any, mask: Any, options: dict[str, Any]) -> Any:
    initial = options.get("initial")
    if (initial.get(name) if isinstance(initial, dict) else initial) is not None:
        mask = np.ma.nomask
    if _numpy.is_position_or_count(name):
        return result
    if options.get("out") is not None:
        if isinstance(result, np.ma.MaskedArray):
            result.mask = mask
        return result
    if np.ndim(result) == 0:
        return np.ma.masked if mask else result
    return np.ma.MaskedArray(result, mask=mask.copy())


class MaskedRoute:
    def reduce(self, stats: Names, x: Any, **options: Any) -> Any:
        data = _unmask(stats, x, options)
        if options.get("out") is not None:
            _refuse_plain_out(stats, data, options)
        results = _numpy.library.reduce(stats, data, **_with_initial(stats, data, options))
        mask = _nothing_remains(stats, data, options)
        if isinstance(stats, str):
            return _remask(stats, results, mask, options)
        return [_remask(*each, mask, options) for each in zip(stats, results, strict=True)]

    def plan(self, stats: Names, x: Any, **options: Any) -> _core.Plan:
        data = _unmask(stats, x, options)
        return _numpy.library.plan(stats, data, **_with_initial(stats, data, options))
