"""Takes xarray's labels off, and puts them back: dimensions, coordinates and attributes."""

from collections.abc import Callable, Hashable, Iterable, Set
from typing import Any, TypeAlias

import xarray as xr

Labelled: TypeAlias = Any  # a DataArray or a Dataset
Dim: TypeAlias = Hashable | Iterable[Hashable]  # None or ... for all
Dims: TypeAlias = tuple[Hashable, ...]

# In a Dataset, xarray's forms of these drop the variables that hold text.
_ARITHMETIC = ("sum", "prod", "mean", "var", "std")


def parse_dims(stat: str, dim: Dim, known: Dims) -> Dims | None:
    """None stands for all, which each variable takes in its own order."""
    if dim is None or dim is ...:
        return None
    if isinstance(dim, Set):
        raise TypeError(f"{stat}: dim is a set; expected a sequence, since the order sets the bits")
    dims = tuple(dim) if isinstance(dim, Iterable) and not isinstance(dim, str) else (dim,)
    if len(set(dims).intersection(known)) < len(dims):
        raise ValueError(f"{stat}: dim is {dim!r}; expected some of {known}, each once")
    return dims


def dims_in(variable: xr.Variable, dims: Dims | None) -> Dims:
    return tuple(d for d in (variable.dims if dims is None else dims) if d in variable.dims)


def broadcast(variable: xr.Variable, sizes: Any) -> xr.Variable:
    """A view with those dimensions too, after its own."""
    return variable.set_dims({**variable.sizes, **sizes})


def align_weights(stat: str, obj: Labelled, weights: Any) -> tuple[Any, xr.Coordinates, Dims]:
    """The weights at the data's labels, and the coordinates and dimensions of the two."""
    if weights is None:
        return None, obj.coords, tuple(obj.dims)
    if not isinstance(weights, xr.DataArray):
        raise TypeError(f"{stat}: weights is a {type(weights).__name__}; expected a DataArray")
    # xarray would drop the data that has no weight, as after a coordinate was rounded.
    for dim in weights.dims:
        has_labels = dim in obj.indexes and dim in weights.indexes
        if has_labels and not obj.indexes[dim].isin(weights.indexes[dim]).all():
            raise ValueError(
                f"{stat}: weights lacks some of the data's labels along {dim!r}; expected all: "
                "use weights.reindex_like(data, fill_value=0) to leave those out"
            )
    weights = xr.align(obj, weights, join="left", copy=False)[1]
    own = obj.variables if isinstance(obj, xr.Dataset) else obj.coords
    coords = obj.coords.assign({k: v for k, v in weights.coords.variables.items() if k not in own})
    return weights.variable, coords, tuple(dict.fromkeys((*obj.dims, *weights.dims)))


def coords_without(coords: xr.Coordinates, dims: Iterable[Hashable]) -> xr.Coordinates:
    return coords.to_dataset().drop_dims(dims, errors="ignore").coords


def map_variables(
    stat: str,
    obj: Labelled,
    function: Callable[[xr.Variable], xr.Variable],
    dims: Dims | None,
    coords: xr.Coordinates,
    keep_attrs: bool | None,
) -> Labelled:
    """An object of the same kind, with `coords` and the function of each data variable."""
    if keep_attrs is None:
        keep_attrs = xr.get_options()["keep_attrs"] is not False

    def apply(variable: xr.Variable) -> xr.Variable:
        result = function(variable)
        return xr.Variable(result.dims, result.data, variable.attrs if keep_attrs else None)

    if isinstance(obj, xr.DataArray):
        return xr.DataArray(apply(obj.variable), coords, name=obj.name)
    results = {}
    for name, array in obj.data_vars.items():
        is_text = array.dtype.kind in "SUTO" and not hasattr(array, "dt")  # as cftime's dates have
        if stat in _ARITHMETIC and is_text and dims_in(array.variable, dims):
            continue
        try:
            results[name] = apply(array.variable)
        except TypeError as error:
            raise TypeError(f"{error}. That is the variable {name!r}: see drop_vars") from None
    return xr.Dataset(results, coords, obj.attrs if keep_attrs else None)
