"""Importing this gives xarray's DataArray and Dataset the accessor `.axfold`.

Its methods read like xarray's own, and each result has the bits of the plain axfold call.

>>> x = xr.DataArray([[1, 2], [3, np.nan]], dims=("time", "lat"))
>>> x.axfold.mean("time").values
array([2., 2.])
"""

import xarray as _xr

from axfold.xarray._accessor import Accessor as _Accessor

_xr.register_dataarray_accessor("axfold")(_Accessor)
_xr.register_dataset_accessor("axfold")(_Accessor)
