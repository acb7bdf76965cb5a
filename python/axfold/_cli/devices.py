"""Moves arrays to the device that reduces them, and results back."""

import importlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from axfold._cli.text import CommandError, reason


@dataclass(frozen=True)
class Device:
    upload: Callable[[NDArray[Any]], Any]  # takes a C-contiguous array
    download: Callable[[Any], NDArray[Any]]


def open_gpu(index: int) -> Device:
    """Reach a CUDA device through the first library that is installed and sees it."""
    failures = []
    for title, connect in (("PyTorch", _through_torch), ("CuPy", _through_cupy)):
        try:
            return connect(index)
        except ModuleNotFoundError:
            failures.append(f"{title} is not installed")
        except (ImportError, OSError, RuntimeError) as error:
            failures.append(f"{title}: {reason(error)}")
    raise CommandError(f"cuda:{index} needs PyTorch or CuPy with a GPU ({'; '.join(failures)})")


def _check_index(index: int, count: int) -> None:
    if index >= count:
        raise RuntimeError(f"it sees {count} CUDA devices")


def _through_torch(index: int) -> Device:
    torch = importlib.import_module("torch")
    _check_index(index, torch.cuda.device_count())

    def upload(x: NDArray[Any]) -> Any:
        tensor = torch.empty(x.shape, dtype=getattr(torch, x.dtype.name), device=f"cuda:{index}")
        if x.size:
            # As bytes, since PyTorch takes neither NumPy's narrow floats nor unaligned data.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The given NumPy array is not writable")
                source = torch.from_numpy(x.reshape(-1).view(np.uint8))
            tensor.view(-1).view(torch.uint8).copy_(source)
        return tensor

    return Device(upload, lambda result: result.cpu().numpy())


def _through_cupy(index: int) -> Device:
    cupy = importlib.import_module("cupy")
    _check_index(index, cupy.cuda.runtime.getDeviceCount())
    cupy.cuda.Device(index).use()

    def upload(x: NDArray[Any]) -> Any:
        if x.dtype.name.startswith(("bfloat", "float8")):  # which CuPy may lack; this is exact
            x = x.astype(np.float32)
        array = cupy.empty(x.shape, x.dtype)
        if x.size:
            array.set(x)
        return array

    return Device(upload, cupy.asnumpy)


def put(x: NDArray[Any], device: Device) -> Any:
    """Copy x to the device. Only a record's field needs a copy on the host first."""
    if x.flags.c_contiguous or not x.flags.f_contiguous:
        return device.upload(np.asarray(x, order="C"))
    array = device.upload(x.T)
    for axis in range(x.ndim // 2):
        array = array.swapaxes(axis, x.ndim - 1 - axis)
    return array
