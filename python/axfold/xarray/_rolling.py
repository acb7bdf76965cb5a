"""Statistics of moving windows, with a result for each position."""

from typing import Any

import numpy as np
import xarray as xr

import axfold as af
from axfold.xarray._labels import Labelled, map_variables


class Rolling:
    """NaNs are skipped, and a window with fewer than `min_periods` other elements gives NaN."""

    def __init__(
        self, obj: Labelled, widths: dict[Any, int], min_periods: int | None, center: bool
    ) -> None:
        if len(widths) != 1 or not set(widths) <= set(obj.dims):
            raise ValueError(
                f"rolling: the windows are {widths}; expected a width for one of {tuple(obj.dims)}"
            )
        ((self._dim, width),) = widths.items()
        least = width if min_periods is None else min_periods
        if (
            not all(isinstance(n, int | np.integer) for n in (width, least))
            or not 0 < least <= width
        ):
            raise ValueError(
                f"rolling: the width is {width!r} and min_periods {min_periods!r}; expected "
                "integers, with 1 <= min_periods <= width"
            )
        if not isinstance(center, bool | np.bool_):
            raise TypeError(f"rolling: center is {center!r}; expected True or False")
        self._obj, self._width, self._least = obj, width, least
        self._ahead = (width - 1) // 2 if center else 0

    def _reduce_variable(self, stat: str, variable: xr.Variable, **options: Any) -> xr.Variable:
        dim, width, least = self._dim, self._width, self._least
        if dim not in variable.dims:
            return variable
        if variable.dtype.kind in "biu":  # which have no NaN
            variable = variable.astype(np.float64)
        if self._ahead:
            variable = variable.pad({dim: (0, self._ahead)})
        options |= {"axis": variable.get_axis_num(dim), "skipna": True}

        # Padding on the left would move elements in the tree. The short windows there are prefixes.
        start = variable[{dim: slice(width - 1)}].data
        short = xr.Variable(variable.dims, af.scan(stat, start, **options))
        counts = af.scan("count", start, options["axis"], skipna=True)
        whole = af.rolling(stat, variable.data, width, min_count=least, **options)
        parts = [short.where(counts >= least), xr.Variable(variable.dims, whole)]
        result = xr.Variable.concat(parts, dim)[{dim: slice(self._ahead, None)}]
        return result.where(result >= least) if stat == "count" else result

    def _reduce(self, stat: str, keep_attrs: bool | None, **options: Any) -> Labelled:
        def reduce(variable: xr.Variable) -> xr.Variable:
            return self._reduce_variable(stat, variable, **options)

        return map_variables(stat, self._obj, reduce, (self._dim,), self._obj.coords, keep_attrs)

    def sum(self, *, keep_attrs: bool | None = None) -> Labelled:
        """The sum of each window."""
        return self._reduce("sum", keep_attrs)

    def prod(self, *, keep_attrs: bool | None = None) -> Labelled:
        """The product of each window."""
        return self._reduce("prod", keep_attrs)

    def mean(self, *, keep_attrs: bool | None = None) -> Labelled:
        """The mean of each window."""
        return self._reduce("mean", keep_attrs)

    def var(self, *, ddof: float = 0, keep_attrs: bool | None = None) -> Labelled:
        """The variance of each window. Its divisor is the count less `ddof`."""
        return self._reduce("var", keep_attrs, ddof=ddof)

    def std(self, *, ddof: float = 0, keep_attrs: bool | None = None) -> Labelled:
        """The standard deviation of each window."""
        return self._reduce("std", keep_attrs, ddof=ddof)

    def min(self, *, keep_attrs: bool | None = None) -> Labelled:
        """The least value of each window."""
        return self._reduce("min", keep_attrs)

    def max(self, *, keep_attrs: bool | None = None) -> Labelled:
        """The greatest value of each window."""
        return self._reduce("max", keep_attrs)

    def count(self, *, keep_attrs: bool | None = None) -> Labelled:
        """The number of elements in each window that are neither NaN nor NaT, as a float."""
        return self._reduce("count", keep_attrs)
