"""Dask arrays: `route` checks a call, `graph` lays it out, and workers run `tasks`."""
