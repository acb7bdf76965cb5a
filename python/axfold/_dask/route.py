"""Checks a call on a Dask array, by planning it for stand-ins that take no memory."""

import math
import sys
from typing import Any

import dask.array as da
import numpy as np
from dask.base import is_dask_collection
from numpy.lib.array_utils import normalize_axis_tuple

from axfold import _core
from axfold._conversion import to_operand
from axfold._dask.graph import Graph
from axfold._dask.tasks import Call
from axfold._errors import class_name, naming
from axfold._routes import route_of
from axfold._times import holds_times, reduce_times
from axfold._types import Groups, Names

_REMEDIES = {
    "out": "store the result with dask.array.store",
    "workspace": "leave it out, as each task allocates its own",
    "offsets": "call group_reduce with a label for each position",
}


def _check_chunks(array: Any, role: str) -> None:
    if math.isnan(array.size):
        raise ValueError(
            f"{role} has unknown chunk sizes; expected known ones, which give each element its "
            "place in the order: call .compute_chunk_sizes() first"
        )
    if not isinstance(array._meta, np.ndarray | np.generic):
        raise TypeError(
            f"{role} has chunks of {class_name(type(array._meta))}; expected NumPy's: convert them "
            "with .map_blocks()"
        )


def _check_settings(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if name in _REMEDIES:
            raise TypeError(f"{name} is given; expected none with a Dask array: {_REMEDIES[name]}")
        if is_dask_collection(value):
            raise TypeError(f"{name} is a Dask array; expected a number: call .compute() first")


def _read_operand(value: Any, role: str) -> Any:
    if isinstance(value, da.Array):
        _check_chunks(value, role)
        return value
    if isinstance(value, _core.Term):
        raise TypeError(
            f"{role} is an expression; expected an array: write it with Dask's operators"
        )
    if value is None or type(value) in (bool, int, float):  # these take the input's type
        return value
    return to_operand(value, role, "bool" if role == "where" else None)


def _stand_in(operand: Any, longest: int = sys.maxsize) -> Any:
    if not isinstance(operand, da.Array | np.ndarray):
        return operand
    return np.broadcast_to(np.ones((), operand.dtype), [min(n, longest) for n in operand.shape])


def _with_rank(operand: Any, rank: int) -> Any:
    is_array = isinstance(operand, da.Array | np.ndarray)
    return operand[(None,) * (rank - operand.ndim)] if is_array and rank else operand


def _to_dask(result: Any) -> Any:
    return da.from_array(np.asanyarray(result), -1, name=False)  # Dask cannot hash np.ma.masked


class DaskRoute:
    def reduce(self, stats: Names, x: Any, **given: Any) -> Any:
        if holds_times(x):
            return reduce_times(self, stats, x, **given)
        is_masked = np.ma.isMaskedArray(x._meta)
        options = {name: value for name, value in given.items() if value is not None}
        with naming(stats):
            _check_chunks(x, "the input")
            where, weights = (_read_operand(options.pop(r, None), r) for r in ("where", "weights"))
            _check_settings(options)
        like = np.ma.asanyarray(_stand_in(x)) if is_masked else _stand_in(x)
        whole = options | {"where": _stand_in(where), "weights": _stand_in(weights)}
        if x.size == 0:
            results = route_of(like).reduce(stats, like, **whole)
            return _to_dask(results) if isinstance(stats, str) else list(map(_to_dask, results))
        route_of(like).plan(stats, like, **whole)

        slices, axis = options.pop("slices", None), options.pop("axis", None)
        axes = tuple(sorted(normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)))
        dropped = () if options.pop("keepdims", False) or slices else axes
        names = (stats.removeprefix("nan"),) if isinstance(stats, str) else stats
        is_nan_form = isinstance(stats, str) and stats.startswith("nan")
        options["skipna"] = options.get("skipna", False) or is_nan_form
        options.setdefault("threads", 1)  # Dask runs a task on each core
        call = Call(names, axes, options, is_masked)
        operands = [_with_rank(operand, x.ndim) for operand in (x, where, weights)]
        samples = [_stand_in(operand, 1) for operand in operands]
        if isinstance(slices, Groups):
            labels = np.asarray(slices.labels).astype(np.int64)
            labels[(labels < 0) | (labels >= slices.groups)] = -1
            slices = Groups(labels, slices.groups)
            # This refuses an empty group that has no result.
            metas = call.with_a_step_each(Groups(np.unique(labels), slices.groups), samples)
        else:
            metas = call.reduce(slices, *samples)
        arrays = Graph(call, operands, slices, dropped).arrays(metas)
        return arrays[0] if isinstance(stats, str) else arrays

    def plan(self, stats: Names, x: Any, **options: Any) -> _core.Plan:
        with naming(stats):
            raise TypeError(
                "the input is a Dask array, which has a plan for each task; expected one chunk, "
                "such as x.blocks[0].compute()"
            )
