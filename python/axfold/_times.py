"""NumPy's datetime64 and timedelta64, in which NaT acts as NaN does.

No float holds every time, and no integer has a NaN. So integers find the extremes, and the same
call on floats that mark each NaT says which results are missing, and checks the options.

The extension comes here once it has refused the type, so other calls pay nothing.
"""

from typing import Any

import numpy as np

from axfold._classes import derives_from
from axfold._errors import naming
from axfold._types import Array, Names, Route, Windows

_STATISTICS = ("min", "max", "argmin", "argmax", "count")
_TICKS = np.iinfo(np.int64)  # NaT is the lowest


def holds_times(x: Any) -> bool:
    """Whether it is a plain array of them, or a Dask array of such chunks."""
    like = x._meta if derives_from(type(x), "dask.array", "Array") else x
    return type(like) is np.ndarray and like.dtype.kind in "mM"


def _check(names: tuple[str, ...], dtype: np.dtype[Any], options: dict[str, Any]) -> None:
    if not set(names) <= set(_STATISTICS):
        raise TypeError(f"the input has type {dtype}, which has only {', '.join(_STATISTICS)}")
    for option in ("dtype", "out", "workspace"):
        if options.get(option) is not None:
            raise TypeError(f"the input has type {dtype}, which takes no {option}")


def _initials(initial: Any, names: tuple[str, ...], dtype: np.dtype[Any]) -> dict[str, Any]:
    given = initial if isinstance(initial, dict) else dict.fromkeys(names, initial)
    times = {name: np.asarray(value) for name, value in given.items() if value is not None}
    for time in times.values():
        is_time = time.dtype.kind == dtype.kind and not time.ndim
        if not is_time or not (np.isnat(time) or time.astype(dtype).astype(time.dtype) == time):
            raise TypeError(f"initial is {time!r}; expected a time that {dtype} holds exactly")
    return {name: time.astype(dtype) for name, time in times.items()}


def _marks(times: Array) -> Array:
    is_nat = np.isnat(times)
    marks = np.where(is_nat, np.float16("nan"), np.float16(0))
    # Adding changes no mark, and brings back any mask that a Dask array's chunks have.
    return marks if isinstance(marks, np.ndarray) else marks + is_nat


def _keys(times: Array, nat_is_highest: bool) -> Array:
    keys = times.astype(np.int64)
    if nat_is_highest:
        keys -= 1  # NaT wraps round, and the others keep their order
    return keys


def _extreme(
    route: Route, name: str, x: Array, marked: Array, initial: Any, options: dict[str, Any]
) -> Array:
    is_min = name.endswith("min")
    nat_is_highest = is_min == bool(options.get("skipna"))  # so that it wins unless it is skipped
    keys = _keys(x, nat_is_highest)
    if name.startswith("arg"):
        return np.where(marked < 0, marked, route.reduce(name, keys, **options))[()]
    neutral = _TICKS.max if is_min else _TICKS.min
    first = neutral if initial is None else int(_keys(initial, nat_is_highest))
    ticks = np.add(route.reduce(name, keys, initial=first, **options), nat_is_highest)
    return np.where(np.isnan(marked), _TICKS.min, ticks).astype(x.dtype.newbyteorder("="))[()]


def reduce_times(route: Route, names: Names, x: Array, **options: Any) -> Any:
    """As `route.reduce`, for an `x` that holds times."""
    is_one = isinstance(names, str)
    stats = (names.removeprefix("nan"),) if isinstance(names, str) else names
    with naming(names):
        _check(stats, x.dtype, options)
        initials = _initials(options.pop("initial", None), stats, x.dtype)
    marked_initials = {name: float(_marks(time)) for name, time in initials.items()}
    marked = route.reduce(names, _marks(x), initial=marked_initials or None, **options)

    if is_one and names != stats[0]:
        options["skipna"] = True
    if isinstance(options.get("slices"), Windows):  # integers refuse a min_count
        options["slices"] = options["slices"]._replace(min_count=0)
    results = [
        each if name == "count" else _extreme(route, name, x, each, initials.get(name), options)
        for name, each in zip(stats, [marked] if is_one else marked, strict=True)
    ]
    return results[0] if is_one else results
