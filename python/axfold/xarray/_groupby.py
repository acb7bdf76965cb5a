"""Statistics of the elements that share a label."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from xarray.groupers import Grouper, UniqueGrouper

import axfold as af
from axfold.xarray._labels import (
    Dim,
    Dims,
    Labelled,
    align_weights,
    broadcast,
    coords_without,
    dims_in,
    map_variables,
    parse_dims,
)
from axfold.xarray._statistics import Statistics, evaluate, reduce_variable, with_weights


def _merge(variable: xr.Variable, sizes: dict[Hashable, int], name: Hashable) -> xr.Variable:
    """Those dimensions become one, which comes first, in row-major order."""
    variable = broadcast(variable, sizes).transpose(*sizes, ...)
    data = variable.data.reshape(math.prod(sizes.values()), *variable.shape[len(sizes) :])
    return xr.Variable((name, *variable.dims[len(sizes) :]), data)


class GroupBy(Statistics):
    """A statistic's `dim` defaults to the group's dimensions, and may list others beside them."""

    def __init__(self, obj: Labelled, group: Any) -> None:
        if isinstance(group, list) and len(group) == 1:
            (group,) = group
        if not isinstance(group, xr.DataArray):
            if not isinstance(group, Hashable) or isinstance(group, Grouper):
                raise TypeError(
                    f"groupby: group is a {type(group).__name__}; expected a name or a DataArray"
                )
            group = obj[group]
        if group.name is None or (group.name in obj.dims and group.name not in group.dims):
            raise ValueError(
                f"groupby: group's name is {group.name!r}; expected one for the result's new "
                "dimension: use .rename()"
            )
        if not group.dims or not set(group.dims) <= set(obj.dims):
            raise ValueError(
                f"groupby: group has dimensions {group.dims}; expected some of {tuple(obj.dims)}"
            )
        xr.align(obj, group, join="exact", copy=False)
        encoded = UniqueGrouper().factorize(group.reset_coords(drop=True).compute())
        self._obj, self._name = obj, group.name
        self._labels = encoded.codes.variable.to_base_variable()
        self._keys = encoded.unique_coord

    def _reduce_variable(
        self, stat: str, variable: xr.Variable, dims: Dims | None, weights: Any, **options: Any
    ) -> xr.Variable:
        labels, name, groups = self._labels, self._name, self._keys.size
        variable = with_weights(variable, weights)
        if not dims_in(variable, labels.dims):  # xarray repeats such a result for each group
            result = reduce_variable(stat, variable, dims, weights, **options)
            return result.set_dims({name: groups, **result.sizes})
        variable = broadcast(variable, labels.sizes)
        # Merging the outer and inner dimensions too would take a label for each element.
        reduced = dims_in(variable, dims)
        places = [reduced.index(d) for d in (labels.dims if groups else reduced)]
        outer, inner = reduced[: min(places)], reduced[max(places) + 1 :]
        sizes = {d: variable.sizes[d] for d in reduced if d not in (*outer, *inner)}
        merged, flat_labels = _merge(variable, sizes, name), _merge(labels, sizes, name).data
        flat_weights = None if weights is None else _merge(weights, sizes, name)

        def all_at_once(stat: str, data: Any, **options: Any) -> xr.Variable:
            result = af.group_reduce(stat, data, flat_labels, groups=groups, **options)
            return xr.Variable(merged.dims, result)

        def of_steps(steps: NDArray[Any]) -> xr.Variable:
            own = None if flat_weights is None else flat_weights[steps]
            return reduce_variable(stat, merged[steps], (*outer, name, *inner), own, **options)

        if outer or inner:
            order = np.argsort(flat_labels, kind="stable")
            starts = np.searchsorted(flat_labels[order], np.arange(groups))
            result = xr.Variable.concat(map(of_steps, np.split(order, starts)[1:]), name)
        else:
            result = evaluate(all_at_once, stat, merged, flat_weights, **options)
        # The groups' dimension goes where xarray puts it.
        if isinstance(self._obj, xr.Dataset):
            return result
        if labels.ndim > 1:
            return result.transpose(..., name)
        in_place = (name if d in labels.dims else d for d in variable.dims)
        return result.transpose(*in_place, missing_dims="ignore")

    def _reduce(
        self, stat: str, dim: Dim, keep_attrs: bool | None, weights: Any = None, **options: Any
    ) -> Labelled:
        obj, grouped = self._obj, self._labels.dims
        weights, coords, known = align_weights(stat, obj, weights)
        dims = grouped if dim is None else parse_dims(stat, dim, known)
        if dims is not None and not set(grouped) <= set(dims):
            raise ValueError(f"{stat}: dim is {dim!r}; expected it to hold the group's, {grouped}")

        def reduce(variable: xr.Variable) -> xr.Variable:
            return self._reduce_variable(stat, variable, dims, weights, **options)

        obj = obj.drop_vars([self._name], errors="ignore")
        coords = coords_without(coords, known if dims is None else dims)
        coords = coords.assign({self._name: self._keys})
        return map_variables(stat, obj, reduce, dims, coords, keep_attrs)
