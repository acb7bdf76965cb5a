"""Makes NumPy arrays of other things. Where NumPy would drop a mask or a device, this does not."""

import itertools
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from axfold._classes import framework_of, is_jit_traced, is_masked_array
from axfold._errors import class_name, unsupported_dtype, watched
from axfold._numpy import element_name

_DLPACK_HOST_DEVICES = (1, 3)  # ordinary and pinned memory
_NUMPYS_HIGHEST_RANK = 64
# NumPy loses nothing of these.
_PLAIN = frozenset((bool, int, float, complex, range, np.ndarray, *np.sctypeDict.values()))
_SEQUENCES = frozenset((list, tuple))

# By package: arrays that NumPy would load, or strip of their labels, without a word.
_REMEDIES = {
    "axfold": "call .compute() first",
    "dask": "call .compute() first; Dask arrays stay lazy only as a statistic's input, or as where "
    "and weights beside such an input, which dask.array.from_array makes",
    "h5py": "read it with [...] first",
    "pandas": "pass pyarrow.array(column) or pyarrow.Table.from_pandas(frame, "
    "preserve_index=False), which keep nulls, or .to_numpy() if there are none",
    "polars": "pass .to_arrow(), which keeps nulls",
    "scipy": "pass .toarray()",
    "xarray": "import axfold.xarray and use its .axfold accessor, or pass .data",
    "zarr": "read it with [...] first",
}
_STACKS = {"torch": "torch.stack", "cupy": "cupy.stack", "jax": "jax.numpy.stack"}


def _overrides_numpy(cls: type) -> bool:
    return any(
        getattr(cls, hook, None) not in (None, getattr(np.ndarray, hook))
        for hook in ("__array_function__", "__array_ufunc__")
    )


def _is_arrow(cls: type) -> bool:
    return hasattr(cls, "__arrow_c_array__") or hasattr(cls, "__arrow_c_stream__")


def _is_on_gpu(value: Any) -> bool:
    if isinstance(value, np.ndarray) or _is_arrow(type(value)):  # Arrow refuses by itself
        return False
    if hasattr(value, "__dlpack_device__"):
        return value.__dlpack_device__()[0] not in _DLPACK_HOST_DEVICES
    return hasattr(value, "__cuda_array_interface__")


def _refuse_foreign(value: Any, role: str) -> None:
    cls = type(value)
    if isinstance(value, np.generic):
        return
    if cls.__name__ == "DeferredExpr":
        raise watched(role, "is made of arrays that PyTorch or JAX watches", "make it of others")
    packages = (base.__module__.partition(".")[0] for base in cls.__mro__)
    remedy = next((_REMEDIES[package] for package in packages if package in _REMEDIES), None)
    if remedy is None and _is_on_gpu(value):
        raise ValueError(
            f"{role} is a {class_name(cls)} on a GPU; expected one library's arrays on one "
            "device, from NumPy, PyTorch, CuPy or JAX: convert it, as with cupy.asarray() or "
            "torch.as_tensor()"
        )
    if remedy is None and _overrides_numpy(cls):
        remedy = "pass numpy.asarray() of it if its plain values are meant"
    if remedy is not None:
        raise TypeError(
            f"{role} is a {class_name(cls)}; expected a NumPy, PyTorch, CuPy or JAX array: {remedy}"
        )


def _is_sequence(value: Any) -> bool:
    """Whether NumPy would read it item by item, given that it has no `__array__`."""
    if isinstance(value, str | Mapping) or hasattr(value, "__array_interface__"):
        return False
    try:
        memoryview(value)
    except TypeError:
        return hasattr(type(value), "__len__") and hasattr(type(value), "__getitem__")
    return False


def _is_plain_throughout(items: Any) -> bool:
    """Looks at a whole level of nesting at a time, which is quicker than NumPy's own reading."""
    for _ in range(_NUMPYS_HIGHEST_RANK):
        classes = set(map(type, items))
        if not classes or not classes <= _SEQUENCES:
            return classes <= _PLAIN
        items = list(itertools.chain.from_iterable(items))
    return True  # for NumPy to refuse


def _read_item(item: Any, role: str) -> Any:
    if type(item) in _PLAIN:
        return item
    if framework := framework_of(type(item)):
        raise TypeError(
            f"{role} is a {class_name(type(item))}; expected numbers or NumPy arrays in a list: "
            f"make one array of the list with {_STACKS[framework]}()"
        )
    return _read(item, role)


def _read_sequence(items: Any, role: str) -> NDArray[Any]:
    if _is_plain_throughout(items):
        return np.asarray(items)
    parts = [_read_item(item, f"an item of {role.removeprefix('an item of ')}") for item in items]
    masks = {i: part.mask for i, part in enumerate(parts) if is_masked_array(part)}
    if not masks:
        return np.asarray(parts)
    for i in masks:  # the constant is a float64, which must have no say in the type
        parts[i] = False if parts[i] is np.ma.masked else np.asarray(parts[i])
    data = np.asarray(parts)
    element_name(data.dtype, role)
    mask = np.zeros(data.shape, bool)
    for i, part in masks.items():
        mask[i] = part
    return np.ma.MaskedArray(data, mask)


def _read_arrow(value: Any, role: str) -> NDArray[Any]:
    try:
        from axfold import _arrow
    except ModuleNotFoundError:
        raise TypeError(
            f"{role} is a {class_name(type(value))}, which may have nulls; install pyarrow"
        ) from None
    return _arrow.to_array(value)


def _read(value: Any, role: str) -> NDArray[Any]:
    cls = type(value)
    if cls in _PLAIN:
        return np.asarray(value)
    if cls in _SEQUENCES:
        return _read_sequence(value, role)
    if framework_of(cls) == "torch" and value.is_cpu:
        from axfold import _torch

        return _torch.to_numpy(value, role)
    _refuse_foreign(value, role)
    if _is_arrow(cls):
        return _read_arrow(value, role)
    if hasattr(value, "__array__") and not isinstance(value, np.ndarray):
        return _read(value.__array__(), role)
    if _is_sequence(value):
        return _read_sequence(value, role)
    return value if is_masked_array(value) else np.asarray(value)


def to_array(value: Any, role: str) -> NDArray[Any]:
    """A plain or a masked array, which shares the value's memory where it can."""
    array = _read(value, role)
    if array.dtype == object and not isinstance(value, np.ndarray):
        raise unsupported_dtype(role, f"object (from a {class_name(type(value))})")
    return array


def to_plain_array(value: Any, role: str, remedy: str) -> NDArray[Any]:
    """For a place that cannot leave elements out."""
    array = to_array(value, role)
    if not is_masked_array(array):
        return array
    # netCDF4 gives a masked array even of a variable that lacks nothing.
    if array is not value and not np.ma.is_masked(array):
        return np.asarray(array)
    found = "is a masked array" if array is value else "has masked or null elements"
    raise TypeError(
        f"{role} {found}; expected a plain array: pass a masked array's .data or .filled(value), "
        f"or Arrow's .fill_null(value){remedy}"
    )


def to_integer(value: Any, operation: str, role: str) -> int:
    if isinstance(value, bool) or not hasattr(type(value), "__index__"):
        raise TypeError(f"{operation}: {role} is {value!r}; expected an integer")
    if is_jit_traced(value):
        raise RuntimeError(
            f"{operation}: {role} is traced; expected a fixed number: pass its int()"
        )
    return operator.index(value)


def to_operand(value: Any, role: str, weak: str | None) -> NDArray[Any]:
    """An array other than the input. Python's own numbers take the type `weak`."""
    if type(value) is np.ndarray:
        return value
    if weak is not None and type(value) in (int, float):
        return np.asarray(value, weak)
    if role in ("offsets", "keys"):
        return to_plain_array(value, role, "")
    array = to_plain_array(value, role, "") if role in ("weight", "bias") else to_array(value, role)
    if is_masked_array(array):
        if role == "initial" and np.ma.is_masked(array):
            raise ValueError("initial is masked; expected a number")
        array = np.asarray(np.ma.filled(array, 0))  # a condition or a weight of 0 leaves it out
    if weak is not None and isinstance(value, list | tuple) and array.dtype.kind in "iuf":
        return array.astype(weak)
    return array
