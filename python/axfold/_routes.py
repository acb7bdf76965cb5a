"""Finds how to reduce an input, from its class."""

from typing import Any

import numpy as np

from axfold import _core, _masked, _numpy, _numpy_forms
from axfold._classes import derives_from, framework_of
from axfold._dynamo import is_compiling, traced_as
from axfold._types import DType, Route


def _find_route(cls: type) -> Route:
    framework = framework_of(cls)
    if framework == "torch":
        from axfold import _torch

        return _torch.library
    if framework == "cupy":
        from axfold import _cupy

        return _cupy.library
    if framework == "jax":
        from axfold import _jax

        return _jax.route
    if derives_from(cls, "dask.array.core", "Array"):
        from axfold._dask.route import DaskRoute

        return DaskRoute()
    if derives_from(cls, "numpy.ma", "MaskedArray"):
        return _masked.MaskedRoute()
    if issubclass(cls, np.matrix):
        return _numpy_forms.MatrixRoute()
    if issubclass(cls, np.ndarray):
        return _numpy_forms.SubclassRoute()
    return _numpy_forms.ConvertingRoute()


class _Routes(dict[type, Route]):
    def __missing__(self, cls: type) -> Route:
        route = self[cls] = _find_route(cls)
        return route


routes = _Routes({np.ndarray: _numpy.library})


def _route_when_compiling(x: Any) -> Route:
    from axfold._operators import entry

    return entry.route if is_compiling(x) else routes[type(x)]


@traced_as(_route_when_compiling)
def route_of(x: Any) -> Route:
    return routes[type(x)]


def library_of(x: Any) -> _core.Library:
    """NumPy's, for whatever is not another library's array."""
    route = routes[type(x)]
    if isinstance(route, _core.Library):
        return route
    return route.library() if hasattr(route, "library") else _numpy.library


def portable_dtype(dtype: DType) -> DType:
    """One that NumPy's library can read, for where no array tells whose type it is."""
    is_torchs = derives_from(type(dtype), "torch", "dtype")
    return str(dtype).removeprefix("torch.") if is_torchs else dtype
