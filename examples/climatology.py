"""A monthly climatology and an area-weighted mean, with one hash however the data is chunked.

    python examples/climatology.py FILE VARIABLE [--plot climatology.png]

FILE is a netCDF file or a Zarr store. The variable lies on a regular grid of latitude and
longitude, over time. This needs xarray, Dask, Matplotlib, and netCDF4 or Zarr.
"""

import argparse
import hashlib
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

import axfold.xarray  # noqa: F401


def open_field(path: Path, variable: str) -> xr.DataArray:
    dataset = xr.open_dataset(path, engine="zarr" if path.is_dir() else None)
    if variable not in dataset:
        raise SystemExit(f"{path} has no {variable!r}; it has {list(dataset.data_vars)}")
    field = dataset[variable]
    short = {"latitude": "lat", "longitude": "lon"}
    field = field.rename({dim: short[dim] for dim in field.dims if dim in short})
    field = field.squeeze([dim for dim in field.dims if field.sizes[dim] == 1])  # such as a level
    if set(field.dims) != {"time", "lat", "lon"}:
        raise SystemExit(f"{variable} has dimensions {field.dims}; expected time, lat and lon")
    return field


def digest(results: xr.Dataset) -> str:
    return hashlib.sha256(b"".join(x.values.tobytes() for x in results.values())).hexdigest()[:12]


def plot(results: xr.Dataset, path: Path) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    results.climatology.axfold.mean("lon").plot(ax=left, x="month", y="lat")
    left.set_title("Monthly climatology, zonal mean")
    results.area_mean.plot(ax=right)
    right.set_title("Area-weighted mean")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="A monthly climatology and an area-weighted mean.")
    parser.add_argument("file", type=Path)
    parser.add_argument("variable")
    parser.add_argument("--plot", type=Path, default=Path("climatology.png"))
    arguments = parser.parse_args()
    field = open_field(arguments.file, arguments.variable)
    area = np.cos(np.deg2rad(field.lat))

    print("axfold        xarray        chunks")
    half = (field.sizes["lat"] + 1) // 2
    for chunks in ({"time": 365}, {"time": 100}, {"time": 7}, {"time": 50, "lat": half}):
        x = field.chunk(chunks)
        ours = {
            "climatology": x.axfold.groupby("time.month").mean(),
            "area_mean": x.axfold.mean(("lat", "lon"), weights=area),
        }
        xarrays = {
            "climatology": x.groupby("time.month").mean(),
            "area_mean": x.weighted(area).mean(("lat", "lon")),
        }
        results = xr.Dataset(ours).compute()
        print(digest(results), digest(xr.Dataset(xarrays).compute()), chunks, sep="  ")
    plot(results, arguments.plot)


if __name__ == "__main__":
    main()
