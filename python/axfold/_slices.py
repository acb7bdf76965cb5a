"""What segments, groups, scans and windows share: a result for each of many slices of one axis."""

from typing import Any

from axfold._errors import rename
from axfold._reduce import reduce_joined
from axfold._routes import route_of
from axfold._stats import make_result, to_names
from axfold._types import Array, Operation

_OF_STATISTICS = ("dtype", "where", "weights", "correction", "ddof", "ord", "skipna")


def reduce_slices(
    operation: str, stat: Operation, x: Array, *, skipna: Any, ord: Any = 2, **options: Any
) -> Any:
    is_default = isinstance(ord, (int, float)) and ord == 2  # comparing an array would read it
    options.update(ord=None if is_default else ord, skipna=skipna or None)
    if callable(stat):
        for name in _OF_STATISTICS:
            if options.pop(name) is not None:
                raise TypeError(f"{operation}: a join takes no {name}; only the statistics do")
    try:
        if callable(stat):
            return reduce_joined(x, stat, **options)
        if isinstance(stat, str):
            return route_of(x).reduce(stat, x, **options)
        names = to_names(stat)
        return make_result(names, route_of(x).reduce(names, x, **options))
    except (TypeError, ValueError) as error:
        inner = "reduce" if callable(stat) else stat if isinstance(stat, str) else "stats"
        rename(error, inner, operation)
        raise
