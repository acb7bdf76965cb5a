"""Tells other libraries' classes apart. It imports none: whoever holds an instance already has."""

import functools
import sys

from axfold._dynamo import traced_as

_ARRAYS = (("torch", "Tensor"), ("cupy", "ndarray"), ("jax", "Array"), ("jax.core", "Tracer"))


def derives_from(cls: type, module: str, name: str) -> bool:
    base = getattr(sys.modules.get(module), name, None)
    return base is not None and issubclass(cls, base)


def _framework_when_compiling(cls: type) -> str | None:
    import torch  # looking in sys.modules would compile again after each import

    return "torch" if issubclass(cls, torch.Tensor) else None


@functools.lru_cache(maxsize=256)
def _find_framework(cls: type) -> str | None:
    for module, name in _ARRAYS:
        if derives_from(cls, module, name):
            return module.partition(".")[0]
    return None


@traced_as(_framework_when_compiling)
def framework_of(cls: type) -> str | None:
    """The package, if this is an array of PyTorch, CuPy or JAX."""
    return _find_framework(cls)


@traced_as(lambda value: False)
def is_jit_traced(value: object) -> bool:
    """Its trace would drop Python's checks of such a tensor, and freeze numbers read from it."""
    return derives_from(type(value), "torch", "Tensor") and sys.modules["torch"].jit.is_tracing()


def is_masked_array(value: object) -> bool:
    return derives_from(type(value), "numpy.ma", "MaskedArray")
