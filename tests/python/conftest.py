"""The `library` fixture: each test that takes it runs on every array library and device.

library.put(array) gives a NumPy array's values in the library, with its strides where the library
can have them, and skips the test if the library lacks its type. library.get(result) gives them
back. JAX has 64-bit types switched on.
"""

import functools
import gc
import importlib
import os

import numpy as np
import pytest

# Several test processes may share one GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# The frameworks hold millions of objects, and collecting as often as usual takes a tenth of a run.
gc.set_threshold(100_000)

NARROW_FLOATS = ("bfloat16", "float8_e4m3fn", "float8_e5m2")


class UnavailableError(Exception):
    pass


def load(module):
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        raise UnavailableError(f"{module} is not installed") from None


def numpy_dtype(name):
    return np.dtype(getattr(load("ml_dtypes"), name) if name in NARROW_FLOATS else name)


def in_whole_elements(array):
    """The array itself if its strides count aligned native elements, else a copy whose do."""
    array = np.asarray(array)
    whole = all(stride % array.itemsize == 0 for stride in array.strides)
    if whole and array.dtype.isnative and array.flags.aligned:
        return array
    return array.astype(array.dtype.newbyteorder("="), order="C")


def spanned_bytes(array):
    """The bytes from a non-empty array's lowest to its highest, and its first element's offset."""
    reaches = [stride * (n - 1) for stride, n in zip(array.strides, array.shape, strict=True)]
    lowest = array[(*(slice(-1, None) if r < 0 else slice(1) for r in reaches), ...)]
    size = sum(map(abs, reaches)) + array.itemsize
    span = np.lib.stride_tricks.as_strided(lowest.reshape(1).view(np.uint8), (size,), (1,))
    return span, -sum(reach for reach in reaches if reach < 0)


class NumPy:
    name = "numpy"
    device = "cpu"
    module = np

    def put(self, array):
        return np.asarray(array)

    def get(self, result):
        assert isinstance(result, np.ndarray | np.generic)
        return np.asarray(result)


class Torch:
    def __init__(self, device):
        self.name = f"torch-{device}"
        self.device = device
        self.module = load("torch")
        if device == "cuda" and not self.module.cuda.is_available():
            raise UnavailableError("PyTorch sees no GPU")

    def put(self, array):
        torch = self.module
        array = in_whole_elements(array)
        dtype = getattr(torch, array.dtype.name)
        if array.size == 0:
            return torch.empty(array.shape, dtype=dtype, device=self.device)
        if any(stride < 0 for stride in array.strides):
            array = array.copy()
        storage = torch.from_numpy(spanned_bytes(array)[0].copy()).to(self.device).view(dtype)
        return storage.as_strided(array.shape, [s // array.itemsize for s in array.strides])

    def get(self, result):
        torch = self.module
        assert isinstance(result, torch.Tensor)
        assert result.device.type == self.device
        dtype = numpy_dtype(str(result.dtype).removeprefix("torch."))
        if dtype.name in NARROW_FLOATS:
            result = result.view(torch.int16 if dtype.itemsize == 2 else torch.int8)
        return result.cpu().numpy().view(dtype)


class CuPy:
    name = "cupy"
    device = "cuda"

    def __init__(self):
        self.module = load("cupy")
        if not self.module.cuda.is_available():
            raise UnavailableError("CuPy sees no GPU")

    def put(self, array):
        cupy = self.module
        array = in_whole_elements(array)
        try:
            empty = cupy.empty(array.shape if array.size == 0 else 0, array.dtype)
        except (TypeError, ValueError):
            pytest.skip(f"CuPy has no {array.dtype}")
        if array.size == 0:
            return empty
        span, offset = spanned_bytes(array)
        memory = cupy.asarray(span).data
        if offset == 0:
            return cupy.ndarray(array.shape, array.dtype, memory, array.strides)
        forwards = cupy.ndarray(array.shape, array.dtype, memory, tuple(map(abs, array.strides)))
        return forwards[tuple(slice(None, None, -1 if s < 0 else 1) for s in array.strides)]

    def get(self, result):
        assert isinstance(result, self.module.ndarray)
        return result.get()


class Jax:
    def __init__(self, device):
        self.name = f"jax-{device}"
        self.device = device
        self.module = load("jax")
        self.module.config.update("jax_enable_x64", True)
        try:
            self.jax_device = self.module.devices("gpu" if device == "cuda" else device)[0]
        except RuntimeError:
            raise UnavailableError("JAX sees no GPU") from None

    def put(self, array):
        return self.module.device_put(in_whole_elements(array).copy(), self.jax_device)

    def get(self, result):
        assert isinstance(result, self.module.Array)
        assert result.devices() == {self.jax_device}
        return np.asarray(result)


LIBRARIES = {
    "numpy": NumPy,
    "torch-cpu": lambda: Torch("cpu"),
    "jax-cpu": lambda: Jax("cpu"),
    "torch-cuda": lambda: Torch("cuda"),
    "cupy": CuPy,
    "jax-cuda": lambda: Jax("cuda"),
}
ON_GPU = ("torch-cuda", "cupy", "jax-cuda")


@functools.cache
def find_library(name):
    try:
        return LIBRARIES[name]()
    except UnavailableError as reason:
        return reason


def pytest_generate_tests(metafunc):
    """@pytest.mark.libraries("torch-cpu", ...) keeps a test to some of the libraries."""
    explicit = any("library" in m.args[0] for m in metafunc.definition.iter_markers("parametrize"))
    if "library" not in metafunc.fixturenames or explicit:
        return
    chosen = metafunc.definition.get_closest_marker("libraries")
    names = chosen.args if chosen else LIBRARIES
    marked = [pytest.param(name, marks=[pytest.mark.gpu] * (name in ON_GPU)) for name in names]
    metafunc.parametrize("library", marked, indirect=True)


@pytest.fixture
def library(request):
    found = find_library(request.param)
    if isinstance(found, UnavailableError):
        pytest.skip(str(found))
    return found
