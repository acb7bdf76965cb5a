"""Errors that several modules raise. The extension names the operation in those it sees."""

from collections.abc import Iterator
from contextlib import contextmanager

from numpy.exceptions import AxisError

from axfold._types import Names


class WatchedError(RuntimeError):
    """The array must go through its framework's operator. A call that has one catches this."""


def watched(role: str, reason: str, remedy: str) -> WatchedError:
    return WatchedError(
        f"{role} {reason}, which axfold cannot follow here; {remedy}. (It cannot with out, "
        "workspace or explain, in an accumulator or keys, or in place of a number.)"
    )


@contextmanager
def naming(stats: Names) -> Iterator[None]:
    """Names the operation in errors raised before the extension is reached."""
    operation = stats if isinstance(stats, str) else "stats"
    try:
        yield
    except TypeError as error:
        raise TypeError(f"{operation}: {error}") from None
    except ValueError as error:
        raise ValueError(f"{operation}: {error}") from None


def rename(error: Exception, inner: str, operation: str) -> None:
    """Puts the name that the user called in place of that of the call it is made of."""
    if type(error) in (TypeError, ValueError, AxisError) and str(error).startswith(f"{inner}: "):
        error.args = (operation + str(error).removeprefix(inner),)
        type(error).__init__(error, *error.args)  # an AxisError keeps its text apart


def class_name(cls: type) -> str:
    package = cls.__module__.partition(".")[0]
    return cls.__name__ if package == "builtins" else f"{package}.{cls.__name__}"


def unsupported_dtype(role: str, dtype: object) -> TypeError:
    return TypeError(
        f"{role} has type {dtype}; expected bool, an 8- to 64-bit integer, float8_e4m3fn, "
        "float8_e5m2, float16, bfloat16, float32, float64, complex64 or complex128"
    )


def unsupported_device(role: str, device: object) -> TypeError:
    return TypeError(f"{role} is on the device {device}; expected the CPU or a CUDA or ROCm GPU")
