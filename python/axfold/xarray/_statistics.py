"""The statistics over named dimensions, which the accessor and its groups share."""

import abc
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

import axfold as af
from axfold.xarray._labels import Dim, Dims, Labelled, broadcast, dims_in

# Over no dimension, xarray's forms of these keep even the type.
_KEEP_ONE_ELEMENT = ("sum", "prod", "mean", "min", "max")


def skips(variable: xr.Variable, skipna: bool | None) -> bool:
    """xarray skips NaN by default, but not NaT."""
    return variable.dtype.kind not in "biumM" if skipna is None else skipna


def with_weights(variable: xr.Variable, weights: xr.Variable | None) -> xr.Variable:
    """It gains the dimensions that only the weights have, and is lazy if they are."""
    if weights is None:
        return variable
    is_only_weights_lazy = weights.chunks is not None and variable.chunks is None
    return broadcast(variable.chunk() if is_only_weights_lazy else variable, weights.sizes)


def evaluate(
    call: Callable[..., xr.Variable],
    stat: str,
    variable: xr.Variable,
    weights: xr.Variable | None,
    skipna: bool | None = None,
    min_count: int | None = None,
    **options: Any,
) -> xr.Variable:
    """`call(stat, data, **options)`, with xarray's options turned into axfold's."""
    if weights is not None:
        options["weights"] = weights.set_dims(variable.dims).data
    skipna = skips(variable, skipna)
    result = call(stat, variable.data, skipna=skipna, **options)
    if stat == "mean" and weights is not None and (weights.chunks or (weights < 0).any()):
        options["dtype"] = np.promote_types(result.dtype, np.float32)  # as the mean adds them
        return result.where(call("sum", variable.notnull().data, **options) != 0)  # they may cancel
    if min_count is None or not skipna:
        return result
    return result.where(call("count", variable.data, skipna=True) >= min_count)


def reduce_variable(
    stat: str, variable: xr.Variable, dims: Dims | None, weights: Any, **options: Any
) -> xr.Variable:
    variable = with_weights(variable, weights)
    # To xarray, a number is a sequence of one.
    is_number = variable.ndim == 0 and variable.dtype.kind in "biufc" and dims != ()
    dims = dims_in(variable, dims)
    if not (dims or is_number) and weights is None and stat in _KEEP_ONE_ELEMENT:
        return variable
    variable = variable.transpose(*dims, ...)  # axfold takes axes in ascending order

    def call(stat: str, data: Any, **options: Any) -> xr.Variable:
        result = getattr(af, stat)(data, tuple(range(len(dims))), **options)
        return xr.Variable(variable.dims[len(dims) :], result)

    return evaluate(call, stat, variable, weights, **options)


# Laid out as in axfold/_reductions.py.
# fmt: off
class Statistics(abc.ABC):
    """The sequence runs in the order in which `dim` lists the dimensions."""

    @abc.abstractmethod
    def _reduce(
        self, stat: str, dim: Dim, keep_attrs: bool | None, weights: Any = None, **options: Any
    ) -> Labelled: ...

    def sum(
        self, dim: Dim = None, *, skipna: bool | None = None, min_count: int | None = None,
        weights: xr.DataArray | None = None, keep_attrs: bool | None = None,
    ) -> Labelled:
        """The sum; NaN where skipping leaves fewer than `min_count` elements."""
        return self._reduce("sum", dim, keep_attrs, weights, skipna=skipna, min_count=min_count)

    def prod(
        self, dim: Dim = None, *, skipna: bool | None = None, min_count: int | None = None,
        keep_attrs: bool | None = None,
    ) -> Labelled:
        """The product; NaN where skipping leaves fewer than `min_count` elements."""
        return self._reduce("prod", dim, keep_attrs, skipna=skipna, min_count=min_count)

    def mean(
        self, dim: Dim = None, *, skipna: bool | None = None, weights: xr.DataArray | None = None,
        keep_attrs: bool | None = None,
    ) -> Labelled:
        """The mean."""
        return self._reduce("mean", dim, keep_attrs, weights, skipna=skipna)

    def var(
        self, dim: Dim = None, *, skipna: bool | None = None, ddof: float = 0,
        weights: xr.DataArray | None = None, keep_attrs: bool | None = None,
    ) -> Labelled:
        """The variance. Its divisor is the count, or the total weight, less `ddof`."""
        return self._reduce("var", dim, keep_attrs, weights, skipna=skipna, ddof=ddof)

    def std(
        self, dim: Dim = None, *, skipna: bool | None = None, ddof: float = 0,
        weights: xr.DataArray | None = None, keep_attrs: bool | None = None,
    ) -> Labelled:
        """The standard deviation: the square root of `var`."""
        return self._reduce("std", dim, keep_attrs, weights, skipna=skipna, ddof=ddof)

    def min(
        self, dim: Dim = None, *, skipna: bool | None = None, keep_attrs: bool | None = None
    ) -> Labelled:
        """The least value."""
        return self._reduce("min", dim, keep_attrs, skipna=skipna)

    def max(
        self, dim: Dim = None, *, skipna: bool | None = None, keep_attrs: bool | None = None
    ) -> Labelled:
        """The greatest value."""
        return self._reduce("max", dim, keep_attrs, skipna=skipna)

    def count(self, dim: Dim = None, *, keep_attrs: bool | None = None) -> Labelled:
        """The number of elements that are neither NaN nor NaT."""
        return self._reduce("count", dim, keep_attrs, skipna=True)

    def any(self, dim: Dim = None, *, keep_attrs: bool | None = None) -> Labelled:
        """Whether some element is not zero."""
        return self._reduce("any", dim, keep_attrs, skipna=False)

    def all(self, dim: Dim = None, *, keep_attrs: bool | None = None) -> Labelled:
        """Whether no element is zero."""
        return self._reduce("all", dim, keep_attrs, skipna=False)
