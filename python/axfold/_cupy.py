"""CuPy: results come from its memory pool, and work goes on its current stream."""

import functools
from typing import Any

import cupy

from axfold import _core, _numpy

_IS_ROCM = bool(cupy.cuda.runtime.is_hip)
_current_gpu = cupy.cuda.runtime.getDevice


@functools.cache
def _memory_for_graphs(gpu: int, value: bytes) -> Any:
    """Kept for good, and out of CuPy's pool, which does not know what a graph writes."""
    return cupy.cuda.MemoryPointer(cupy.cuda.Memory(len(value)), 0)


class _Adapter:
    array_type: type = cupy.ndarray
    strides_in_bytes = True
    must_wait = False
    dtype_name = staticmethod(_numpy.dtype_name)

    def describe(self, array: Any, role: str, writing: bool) -> "_core._Description":
        name = _numpy.element_name(array.dtype, role)
        if not array.dtype.isnative:
            raise TypeError(f"{role} is byte-swapped {name}; expected this machine's byte order")
        memory = array.data
        return array, memory.ptr, name, array.shape, array.strides, memory.device_id, _IS_ROCM

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: str) -> tuple[Any, int]:
        if like.data.device_id == _current_gpu():  # entering a device costs as much as allocating
            array = cupy.ndarray(shape, _numpy.dtype_named(dtype))
        else:
            with like.device:
                array = cupy.ndarray(shape, _numpy.dtype_named(dtype))
        return array, array.data.ptr

    def upload(self, like: Any, host: Any, captured: bool) -> tuple[Any, int]:
        with like.device:
            if host.ndim == 0:  # a fill waits for nothing, and a graph can capture it
                kept = _memory_for_graphs(like.device.id, host.tobytes()) if captured else None
                array = cupy.ndarray((), host.dtype, kept)
                array.fill(host.item())
            else:
                array = cupy.asarray(_numpy.bytes_of(host))
        return array, array.data.ptr

    def result_dtype(self, stat: str, natural: str, operands: tuple[str, ...]) -> str:
        return natural

    def current_stream(self, gpu: int) -> int:
        return int(cupy.cuda.get_current_stream(gpu).ptr)

    def stream_owner(self, gpu: int) -> Any:
        """CuPy destroys a stream with its last reference."""
        return cupy.cuda.get_current_stream(gpu)

    def mark_written(self, array: Any) -> None:
        """CuPy keeps no record of writes."""


library = _core.adapted_library(_Adapter())
