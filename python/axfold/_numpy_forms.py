"""Inputs that NumPy takes besides its plain arrays: lists, scalars, buffers and subclasses."""

from typing import Any

import numpy as np

from axfold import _core, _numpy
from axfold._conversion import to_array
from axfold._errors import naming
from axfold._masked import MaskedRoute
from axfold._types import Names, Route


def _convert(stats: Names, x: Any) -> tuple[Route, Any]:
    with naming(stats):
        array = to_array(x, "the input")
    return _numpy.library if type(array) is np.ndarray else MaskedRoute(), array


class ConvertingRoute:
    def reduce(self, stats: Names, x: Any, **options: Any) -> Any:
        route, array = _convert(stats, x)
        return route.reduce(stats, array, **options)

    def plan(self, stats: Names, x: Any, **options: Any) -> _core.Plan:
        route, array = _convert(stats, x)
        return route.plan(stats, array, **options)


class SubclassRoute(ConvertingRoute):
    """As in NumPy, the subclass decides what class its results have."""

    def reduce(self, stats: Names, x: Any, **options: Any) -> Any:
        results = super().reduce(stats, x, **options)
        if options.get("out") is not None:
            return results
        if isinstance(stats, str):
            return self._wrap(x, stats, results)
        return [self._wrap(x, *each) for each in zip(stats, results, strict=True)]

    @staticmethod
    def _wrap(x: Any, name: str, result: Any) -> Any:
        if np.ndim(result):
            return x.__array_wrap__(result)
        if _numpy.is_position_or_count(name) or isinstance(x, np.matrix):
            return result
        try:
            return x.__array_wrap__(np.asarray(result), None, True)
        except TypeError:  # NumPy still takes a method that lacks `return_scalar`
            return x.__array_wrap__(np.asarray(result))


class MatrixRoute(SubclassRoute):
    """A matrix reduced along an axis stays a matrix."""

    def reduce(self, stats: Names, x: Any, **options: Any) -> Any:
        if options.get("axis") is not None and options.get("offsets") is None:
            options["keepdims"] = True
        return super().reduce(stats, x, **options)
