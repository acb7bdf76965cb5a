"""What `.axfold` gives."""

from collections.abc import Hashable, Mapping
from typing import Any

import xarray as xr

import axfold as af
from axfold.xarray._groupby import GroupBy
from axfold.xarray._labels import (
    Dim,
    Labelled,
    align_weights,
    coords_without,
    dims_in,
    map_variables,
    parse_dims,
)
from axfold.xarray._rolling import Rolling
from axfold.xarray._statistics import Statistics, reduce_variable, skips


class Accessor(Statistics):
    """xarray's reductions, with the same bits for any chunks, threads and machine."""

    def __init__(self, obj: Labelled) -> None:
        self._obj = obj

    def _reduce(
        self, stat: str, dim: Dim, keep_attrs: bool | None, weights: Any = None, **options: Any
    ) -> Labelled:
        weights, coords, known = align_weights(stat, self._obj, weights)
        dims = parse_dims(stat, dim, known)

        def reduce(variable: xr.Variable) -> xr.Variable:
            return reduce_variable(stat, variable, dims, weights, **options)

        coords = coords_without(coords, known if dims is None else dims)
        return map_variables(stat, self._obj, reduce, dims, coords, keep_attrs)

    def _position(self, stat: str, dim: Hashable, keep_attrs: bool | None, skipna: Any) -> Labelled:
        if dim is None and len(self._obj.dims) == 1:
            (dim,) = self._obj.dims
        if not isinstance(dim, Hashable) or dim not in self._obj.dims:
            raise ValueError(f"{stat}: dim is {dim!r}; expected one of {tuple(self._obj.dims)}")
        return self._reduce(stat, [dim], keep_attrs, skipna=skipna)

    def _scan(self, stat: str, dim: Dim, keep_attrs: bool | None, skipna: Any) -> Labelled:
        dims = parse_dims(f"cum{stat}", dim, tuple(self._obj.dims))

        def scan(variable: xr.Variable) -> xr.Variable:
            data = variable.data
            for axis in variable.get_axis_num(dims_in(variable, dims)):
                data = af.scan(stat, data, axis, skipna=skips(variable, skipna))
            return xr.Variable(variable.dims, data)

        return map_variables(stat, self._obj, scan, dims, self._obj.coords, keep_attrs)

    def argmin(
        self, dim: Hashable = None, *, skipna: bool | None = None, keep_attrs: bool | None = None
    ) -> Labelled:
        """The position of the first least value along one dimension; -1 if all are skipped."""
        return self._position("argmin", dim, keep_attrs, skipna)

    def argmax(
        self, dim: Hashable = None, *, skipna: bool | None = None, keep_attrs: bool | None = None
    ) -> Labelled:
        """The position of the first greatest value along one dimension; -1 if all are skipped."""
        return self._position("argmax", dim, keep_attrs, skipna)

    def cumsum(
        self, dim: Dim = None, *, skipna: bool | None = None, keep_attrs: bool | None = None
    ) -> Labelled:
        """The cumulative sum, along each of the dimensions in turn."""
        return self._scan("sum", dim, keep_attrs, skipna)

    def cumprod(
        self, dim: Dim = None, *, skipna: bool | None = None, keep_attrs: bool | None = None
    ) -> Labelled:
        """The cumulative product, along each of the dimensions in turn."""
        return self._scan("prod", dim, keep_attrs, skipna)

    def groupby(self, group: Hashable | xr.DataArray) -> GroupBy:
        """Groups by a variable's name, a part of a date such as "time.month", or a DataArray."""
        return GroupBy(self._obj, group)

    def rolling(
        self,
        dim: Mapping[Any, int] | None = None,
        min_periods: int | None = None,
        center: bool = False,
        **widths: int,
    ) -> Rolling:
        """Windows along one dimension, as in `rolling(time=30)`."""
        return Rolling(self._obj, {**(dim or {}), **widths}, min_periods, center)
