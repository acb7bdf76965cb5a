"""JAX: a call on concrete arrays waits for its inputs and its results.

JAX does not show the stream it computes on, and reuses a dropped or donated array's memory in that
stream's order alone. So no work may outlast the call. A result is a new JAX array, filled in before
anyone else has seen it.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import jax
import numpy as np

from axfold import _core, _numpy
from axfold._errors import unsupported_device, unsupported_dtype, watched
from axfold._types import Names

_DLPACK_CPU = 1
_DLPACK_CUDA = 2
_DLPACK_ROCM = 10
_WITHOUT_X64 = {
    "int64": "int32",
    "uint64": "uint32",
    "float64": "float32",
    "complex128": "complex64",
}
# A larger result is made on the device, for which JAX compiles a program once for each shape.
_MAX_BYTES_TO_UPLOAD = 1 << 18


def _export(array: Any) -> tuple[object, int, tuple[int, ...]]:
    """Waits for the array. The capsule keeps its memory from being freed or donated."""
    capsule = array.__dlpack__()
    return capsule, *_core.read_dlpack(capsule)


@contextmanager
def _beside(like: Any) -> Iterator[Any]:
    """Makes concrete arrays on the device of `like`. Gives the device if they must commit to it."""
    (device,) = like.devices()
    with jax.ensure_compile_time_eval(), jax.default_device(device):
        yield device if like.committed else None


def has_wide_positions() -> bool:
    return bool(jax.config.jax_enable_x64)


def _allows_explicit_x64() -> bool:
    explicit = getattr(jax.config, "jax_explicit_x64_dtypes", None)
    return explicit is not None and explicit.name == "ALLOW"


def require_type(dtype: str, role: str) -> None:
    if dtype in _WITHOUT_X64 and not has_wide_positions() and not _allows_explicit_x64():
        raise TypeError(
            f"{role} has type {dtype}, which JAX would cut to {_WITHOUT_X64[dtype]}; "
            "expected a narrower dtype, or jax_enable_x64"
        )


class _Adapter:
    array_type: type = jax.Array
    strides_in_bytes = False
    must_wait = True
    dtype_name = staticmethod(_numpy.dtype_name)

    def __init__(self, narrowed: dict[str, str], explicit_x64: bool = False) -> None:
        """With `explicit_x64`, a 64-bit type that is asked for, or that an operand has, stays."""
        self._narrowed = narrowed
        self._explicit_x64 = explicit_x64

    def describe(self, array: Any, role: str, writing: bool) -> "_core._Description":
        if isinstance(array, jax.core.Tracer):
            raise watched(role, "is a JAX tracer", "call outside jax.jit, jax.grad and jax.vmap")
        if writing:
            raise TypeError(f"{role} is a JAX array, which is immutable; expected a writable array")
        if not isinstance(array.dtype, np.dtype):
            raise unsupported_dtype(role, array.dtype)
        name = _numpy.element_name(array.dtype, role)
        if array.is_deleted():
            raise ValueError(f"{role} has been deleted or donated; expected a live array")
        if (count := len(array.devices())) != 1:
            raise TypeError(
                f"{role} is sharded over {count} devices; expected one: gather it with "
                "jax.device_put, or reduce its addressable_shards"
            )
        kind, index = array.__dlpack_device__()
        if kind not in (_DLPACK_CPU, _DLPACK_CUDA, _DLPACK_ROCM):
            raise unsupported_device(role, array.sharding)
        capsule, address, strides = _export(array)
        gpu = -1 if kind == _DLPACK_CPU else index
        return capsule, address, name, array.shape, strides, gpu, kind == _DLPACK_ROCM

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: str) -> tuple[Any, int]:
        require_type(dtype, "the result")
        element = _numpy.dtype_named(dtype)
        width = jax.enable_x64(True) if self._explicit_x64 else nullcontext()
        # These zeros are not the user's data, so the guard is not about them.
        with _beside(like) as device, width, jax.transfer_guard_host_to_device("allow"):
            # Under a mesh, zeros that commit to no device would be made on all of them.
            would_spread = device is None and not jax.sharding.get_abstract_mesh().empty
            if would_spread or math.prod(shape) * element.itemsize <= _MAX_BYTES_TO_UPLOAD:
                array = jax.device_put(np.zeros(shape, element), device)
            else:
                array = jax.numpy.zeros(shape, element, device=device)
        return array, _export(array)[1]

    def upload(self, like: Any, host: Any, captured: bool) -> tuple[Any, int]:
        with _beside(like) as device:
            capsule, address, _ = _export(jax.device_put(_numpy.bytes_of(host), device))
        return capsule, address

    def result_dtype(self, stat: str, natural: str, operands: tuple[str, ...]) -> str:
        stays_wide = self._explicit_x64 and any(name in self._narrowed for name in operands)
        if stat in ("min", "max") or (stays_wide and not _numpy.is_position_or_count(stat)):
            return natural
        return self._narrowed.get(natural, natural)

    def current_stream(self, gpu: int) -> int:
        return 0

    def mark_written(self, array: Any) -> None:
        """`describe` lets no JAX array be written."""


class _Route:
    """Result types depend on settings that can change at any time."""

    def __init__(self) -> None:
        self._wide = _core.adapted_library(_Adapter({}))
        self._narrow = _core.adapted_library(_Adapter(_WITHOUT_X64))
        self._wide_if_explicit = _core.adapted_library(_Adapter(_WITHOUT_X64, explicit_x64=True))

    def library(self) -> _core.Library:
        if has_wide_positions():
            return self._wide
        return self._wide_if_explicit if _allows_explicit_x64() else self._narrow

    def reduce(self, stats: Names, x: Any, **options: Any) -> Any:
        return self.library().reduce(stats, x, **options)

    def plan(self, stats: Names, x: Any, **options: Any) -> _core.Plan:
        return self.library().plan(stats, x, **options)


route = _Route()
