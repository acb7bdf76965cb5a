"""NumPy: its types. The extension reads the arrays itself."""

import functools
import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from axfold import _core
from axfold._errors import unsupported_dtype

library: _core.Library = _core.numpy_library()

_ML_DTYPES = ("bfloat16", "float8_e4m3fn", "float8_e5m2")
_TIMES = "times have only min, max, argmin, argmax and count, called on an unmasked array"


@functools.cache
def dtype_named(name: str) -> np.dtype[Any]:
    if name not in _ML_DTYPES:
        return np.dtype(name)
    try:
        scalar_type: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), name)
    except ImportError:
        raise TypeError(f"dtype is {name}, which NumPy lacks; install ml_dtypes") from None
    return np.dtype(scalar_type)


@functools.lru_cache(maxsize=64)
def _name_of(dtype: np.dtype[Any]) -> str:
    return dtype.name  # NumPy takes a microsecond over this


def element_name(dtype: np.dtype[Any], role: str) -> str:
    """The name of an array's type, if it is one that can be reduced."""
    name = _name_of(dtype)
    if name in _core.dtype_names:
        return name
    kinds: dict[type, str] = {
        np.str_: "strings",
        np.bytes_: "byte strings",
        np.longdouble: "longdouble",
        np.clongdouble: "clongdouble",
        np.datetime64: _TIMES,
        np.timedelta64: _TIMES,
    }
    raise unsupported_dtype(
        role, f"{dtype} ({kinds[dtype.type]})" if dtype.type in kinds else dtype
    )


def dtype_name(dtype: Any) -> str:
    """The name of the type that a `dtype` argument asks for."""
    if isinstance(dtype, str) and dtype in _core.dtype_names:
        return dtype
    try:
        parsed = np.dtype(dtype)
    except (TypeError, ValueError):
        raise TypeError(f"dtype is {dtype!r}; expected a type or the name of one") from None
    if not parsed.isnative:
        raise TypeError(f"dtype is {parsed}; expected this machine's byte order")
    return element_name(parsed, "the result")


def in_native_order(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(array.dtype.newbyteorder("="))


def bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    """A row-major copy in a type that every library can move to a GPU unchanged."""
    return array.flatten().view(np.uint8)


def is_position_or_count(stat: str) -> bool:
    """NumPy neither masks these, nor wraps them at rank 0."""
    return stat.removeprefix("nan") in ("argmin", "argmax", "count", "count_nonzero")


def wrap(x: Any, stat: str, result: Any) -> Any:
    """As in NumPy, a subclass decides what class its results have."""
    if np.ndim(result):
        return x.__array_wrap__(result)
    if is_position_or_count(stat) or isinstance(x, np.matrix):
        return result
    try:
        return x.__array_wrap__(np.asarray(result), None, True)
    except TypeError:  # NumPy still takes a method that lacks `return_scalar`
        return x.__array_wrap__(np.asarray(result))
