"""Tells other libraries' classes apart. It imports none: whoever holds an instance already has."""

import sys

_ARRAYS = (("torch", "Tensor"), ("cupy", "ndarray"), ("jax", "Array"), ("jax.core", "Tracer"))


def derives_from(cls: type, module: str, name: str) -> bool:
    base = getattr(sys.modules.get(module), name, None)
    return base is not None and issubclass(cls, base)


def framework_of(cls: type) -> str | None:
    """The package, if this is an array of PyTorch, CuPy or JAX."""
    modules = (module for module, name in _ARRAYS if derives_from(cls, module, name))
    return next((module.partition(".")[0] for module in modules), None)


def is_masked_array(value: object) -> bool:
    return derives_from(type(value), "numpy.ma", "MaskedArray")
