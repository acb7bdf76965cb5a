"""Several statistics in one call."""

import collections
import functools
import reprlib
from collections.abc import Iterable, Sequence
from typing import Any

from axfold._dynamo import constant, traced_as
from axfold._routes import route_of
from axfold._types import Array, Axis, DType


@functools.lru_cache(maxsize=256)
def _result_class(names: tuple[str, ...]) -> Any:
    # The class has no importable name, so a pickle holds the way to make it.
    def reduce(self: tuple[Array, ...]) -> Any:
        return make_result, (names, tuple(self))

    # A name repeats only in an accumulator that C++ saved.
    fields = collections.namedtuple("fields", names, rename=True)  # type: ignore[misc]
    return type("Stats", (fields,), {"__slots__": (), "__module__": "axfold", "__reduce__": reduce})


@constant
def _class_for(names: tuple[str, ...]) -> Any:
    return _result_class(names)  # torch.compile would look past its cache


@traced_as(lambda names, results: _class_for(names)(*results))
def make_result(names: tuple[str, ...], results: Iterable[Array]) -> Any:
    """Users' pickles name this function, so it keeps its module, name and parameters."""
    return tuple.__new__(_result_class(names), results)


def _check_names(names: str | Iterable[str]) -> tuple[str, ...]:
    if isinstance(names, str):
        return (names,)
    if not isinstance(names, Iterable):
        raise TypeError(f"stats: names is {names!r}; expected a sequence of statistics' names")
    seen: dict[str, None] = {}
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"stats: a statistic is {reprlib.repr(name)}; expected a name")
        if name in seen:
            raise ValueError(f"stats: {name!r} is requested twice; expected each statistic once")
        seen[name] = None
    return tuple(seen)


_check_names_once = functools.lru_cache(maxsize=256)(_check_names)


@constant
def to_names(names: str | Iterable[str]) -> tuple[str, ...]:
    if type(names) is tuple:
        try:
            return _check_names_once(names)
        except TypeError:  # perhaps only that an item has no hash
            pass
    return _check_names(names)


def stats(
    x: Array,
    names: str | Iterable[str],
    axis: Axis = None,
    *,
    keepdims: bool = False,
    dtype: DType = None,
    out: Sequence[Array] | None = None,
    where: Array = None,
    weights: Array = None,
    initial: Array = None,
    correction: float | None = None,
    ddof: float | None = None,
    ord: float = 2,
    skipna: bool = False,
    threads: int | None = None,
    workspace: Array = None,
) -> Any:
    """A named tuple of statistics, as a rule from one read, each with the bits of its own call.

    Beside other statistics, positions, counts and booleans ignore `dtype`. `out` holds one array
    for each name. `weights` must suit every statistic, and so must `initial`, unless it is a dict
    from names to their own initial values.

    >>> af.stats([3, 1, 4], ("min", "argmax"))
    Stats(min=np.int64(1), argmax=np.int64(2))
    """
    names = to_names(names)
    results = route_of(x).reduce(
        names, x, axis=axis, keepdims=keepdims, dtype=dtype, out=out, where=where, weights=weights,
        initial=initial, correction=correction, ddof=ddof, ord=ord, skipna=skipna, threads=threads,
        workspace=workspace,
    )  # fmt: skip
    return make_result(names, results)
