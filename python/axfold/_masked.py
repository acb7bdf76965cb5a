"""NumPy's masked arrays. Masked elements are left out, and a result made of none is masked."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from axfold import _core, _numpy
from axfold._classes import is_masked_array
from axfold._conversion import to_array, to_operand
from axfold._errors import naming
from axfold._types import Groups, Names


def _operand(value: Any, role: str, weak: str | None) -> Any:
    return value if isinstance(value, _core.Term) else to_operand(value, role, weak)


def _kept(x: Any, where: Any) -> Any:
    """The elements that neither the mask nor `where` leaves out."""
    if x.mask is np.ma.nomask and x.size:
        return where
    kept = ~np.ma.getmaskarray(x)
    if where is None:
        return kept
    where = _operand(where, "where", "bool")
    if where.dtype != bool:
        raise TypeError(f"where has type {where.dtype}; expected bool")
    try:
        np.broadcast_to(np.broadcast_to(True, where.shape), x.shape)
    except ValueError:
        raise ValueError(
            f"where has shape {where.shape}; expected one that broadcasts to {x.shape}"
        ) from None
    return kept & where


def split_chunk(x: Any, where: Any) -> tuple[NDArray[Any], Any]:
    """The data, and a `where` even if nothing is masked: an accumulator's chunks must all agree."""
    data = to_array(x.data, "the chunk")
    _numpy.element_name(data.dtype, "the chunk")
    kept = _kept(x, where)
    return data, np.True_ if kept is None or kept is True else kept


def _unmask(stats: Names, x: Any, options: dict[str, Any]) -> NDArray[Any]:
    """Gives the data, and moves the mask into `options`."""
    with naming(stats):
        data = to_array(x.data, "the input")
        _numpy.element_name(data.dtype, "the input")
        options["where"] = _kept(x, options.get("where"))
    return data


def _leaves_none_out(options: dict[str, Any]) -> bool:
    """An empty segment, group or prefix counts as one whose elements are all left out."""
    slices = options.get("slices")
    may_be_empty = options.get("offsets") is not None or isinstance(slices, Groups)
    may_be_empty |= getattr(slices, "include_initial", False)
    return options["where"] is None and not may_be_empty


def _limits(dtype: np.dtype[Any]) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def with_initial(stats: Names, data: NDArray[Any], options: dict[str, Any]) -> dict[str, Any]:
    """An integer min or max has no NaN to give, so it gets an initial value that never wins."""
    given, is_integer = options.get("initial"), data.dtype.kind in "biu"
    if (data.size and not is_integer) or _leaves_none_out(options):
        return options
    if given is not None and not isinstance(given, dict):
        return options
    # Along an empty axis, a floating min or max needs one too.
    lowest, highest = _limits(data.dtype) if is_integer else (np.nan, np.nan)
    if options.get("dtype") is not None:
        with naming(stats):
            result = _numpy.dtype_named(_numpy.dtype_name(options["dtype"]))
        if result.kind in "iu":  # which must hold the value too
            lowest, highest = max(_limits(result)[0], lowest), min(_limits(result)[1], highest)
    names = (stats.removeprefix("nan"),) if isinstance(stats, str) else stats
    neutral = {name: end for name, end in (("min", highest), ("max", lowest)) if name in names}
    return options | {"initial": neutral | (given or {})} if neutral else options


def counted(where: Any, weights: Any) -> Any:
    """The elements that neither `where` nor a weight of 0 leaves out."""
    if weights is None:
        return where
    weighty = _operand(weights, "weights", None) != 0
    return weighty if where is None else weighty & _operand(where, "where", "bool")


def _nothing_remains(stats: Names, data: NDArray[Any], options: dict[str, Any]) -> Any:
    """The results' mask. The options have been checked."""
    keys = ("axis", "keepdims", "where", "threads", "offsets", "slices")
    shared = {key: options.get(key) for key in keys}
    shared["skipna"] = options.get("skipna") or (isinstance(stats, str) and "nan" in stats)
    shared["where"] = counted(shared["where"], options.get("weights"))
    if _leaves_none_out(shared) and not shared["skipna"]:
        return np.ma.nomask
    return _numpy.library.reduce("count", data, **shared) < max(
        getattr(shared["slices"], "min_count", 0), 1
    )


def _refuse_plain_out(stats: Names, data: NDArray[Any], options: dict[str, Any]) -> None:
    """Without a mask, a value that `with_initial` made up would pass for a result."""
    completed = with_initial(stats, data, options)
    if completed is options or data.dtype.kind not in "biu":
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


def remask(x: Any, name: str, result: Any, mask: Any, options: dict[str, Any]) -> Any:
    initial, is_plain = options.get("initial"), _numpy.is_position_or_count(name)
    if is_plain or (initial.get(name) if isinstance(initial, dict) else initial) is not None:
        mask = np.ma.nomask
    if is_plain or options.get("out") is not None:
        if isinstance(result, np.ma.MaskedArray):
            result.mask = mask
        return result
    data = np.ma.getdata(x)
    if not isinstance(data, np.matrix):
        result = _numpy.wrap(data, name, result)
    elif np.ndim(result) == 1:  # only the shape stays: NumPy's tolist() fails on a masked matrix
        result = np.expand_dims(result, options["axis"])
    if np.ndim(result) == 0:
        return np.ma.masked if mask else result
    return np.ma.MaskedArray(result, mask=mask.copy()).view(type(x))


class MaskedRoute:
    def reduce(self, stats: Names, x: Any, **options: Any) -> Any:
        data = _unmask(stats, x, options)
        if options.get("out") is not None:
            _refuse_plain_out(stats, data, options)
        results = _numpy.library.reduce(stats, data, **with_initial(stats, data, options))
        mask = _nothing_remains(stats, data, options)
        if isinstance(stats, str):
            return remask(x, stats, results, mask, options)
        return [remask(x, *each, mask, options) for each in zip(stats, results, strict=True)]

    def plan(self, stats: Names, x: Any, **options: Any) -> _core.Plan:
        data = _unmask(stats, x, options)
        return _numpy.library.plan(stats, data, **with_initial(stats, data, options))
