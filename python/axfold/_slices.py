"""What segments, scans and windows share: a result for each of many slices of one axis."""

from typing import Any

from axfold._reduce import reduce_joined
from axfold._routes import route_of
from axfold._stats import make_result, to_names
from axfold._types import Array, Operation


def reduce_slices(
    operation: str, stat: Operation, x: Array, shared: dict[str, Any], of_statistics: dict[str, Any]
) -> Any:
    """A join takes only the `shared` options. Each of the others is None unless it was given."""
    ord = of_statistics["ord"]
    if isinstance(ord, (int, float)) and ord == 2:  # comparing an array would read it
        of_statistics = {**of_statistics, "ord": None}
    if callable(stat):
        for name, value in of_statistics.items():
            if value is not None:
                raise TypeError(f"{operation}: a join takes no {name}; only the statistics do")
        return reduce_joined(x, stat, **shared)
    if isinstance(stat, str):
        return route_of(x).reduce(stat, x, **shared, **of_statistics)
    names = to_names(stat)
    return make_result(names, route_of(x).reduce(names, x, **shared, **of_statistics))
