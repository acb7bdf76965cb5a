"""Inputs that NumPy takes besides its plain arrays: lists, scalars, buffers and subclasses."""

from typing import Any

import numpy as np

from axfold import _core, _numpy
from axfold._classes import is_masked_array
from axfold._conversion import to_array
from axfold._errors import naming
from axfold._masked import MaskedRoute
from axfold._types import Names, Route


def _convert(stats: Names, x: Any, out: Any) -> tuple[Route, Any]:
    with naming(stats):
        array = to_array(x, "the input")
    if any(map(is_masked_array, out if isinstance(out, tuple | list) else [out])):
        array = np.ma.asanyarray(array)  # an input without gaps must replace the old mask too
    return _numpy.library if type(array) is np.ndarray else MaskedRoute(), array


class ConvertingRoute:
    def reduce(self, stats: Names, x: Any, **options: Any) -> Any:
        route, array = _convert(stats, x, options.get("out"))
        return route.reduce(stats, array, **options)

    def plan(self, stats: Names, x: Any, **options: Any) -> _core.Plan:
        route, array = _convert(stats, x, options.get("out"))
        return route.plan(stats, array, **options)


class SubclassRoute(ConvertingRoute):
    def reduce(self, stats: Names, x: Any, **options: Any) -> Any:
        results = super().reduce(stats, x, **options)
        if options.get("out") is not None:
            return results
        if isinstance(stats, str):
            return _numpy.wrap(x, stats, results)
        return [_numpy.wrap(x, *each) for each in zip(stats, results, strict=True)]


class MatrixRoute(SubclassRoute):
    """A matrix reduced along an axis stays a matrix."""

    def reduce(self, stats: Names, x: Any, **options: Any) -> Any:
        is_whole = options.get("offsets") is None and options.get("slices") is None
        if options.get("axis") is not None and is_whole:
            options["keepdims"] = True
        return super().reduce(stats, x, **options)
