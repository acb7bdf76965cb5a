"""Softmax and the norms of neural networks. A row is the sequence along `axis`."""

from collections.abc import Callable
from typing import Any

from axfold import _core, _numpy
from axfold._conversion import to_plain_array
from axfold._dynamo import is_compiling, traced_as
from axfold._errors import WatchedError, naming
from axfold._routes import library_of, routes
from axfold._types import Array, Axis, DType

_DIRECT_ROUTES = (_core.Library, _core.ExprRoute)

# As in _reductions.py, the signatures are easier to compare on a few lines.
# fmt: off


def as_input(name: str, x: Any) -> Any:
    """An expression, or an array of its library's own class."""
    if isinstance(routes[type(x)], _DIRECT_ROUTES) or library_of(x) is not _numpy.library:
        return x
    with naming(name):
        return to_plain_array(x, "the input", ", with where=~mask" if "softmax" in name else "")


def normalize_converted(name: str, x: Any, *options: Any) -> Array:
    """For all but a library's own arrays. The options are those of `_core.normalize`."""
    try:
        return _core.normalize(name, as_input(name, x), *options)
    except WatchedError:
        pass
    from axfold._operators import entry

    return entry.normalize(name, x, *options)


def _runner_when_compiling(x: Any) -> Callable[..., Array]:
    from axfold._operators import entry

    return entry.normalize if is_compiling(x) else normalize_converted


@traced_as(_runner_when_compiling)
def _runner(x: Any) -> Callable[..., Array]:
    return _core.normalize_any


def softmax(
    x: Array, axis: Axis = -1, *, where: Array = None, dtype: DType = None, out: Array = None,
    threads: int | None = None, workspace: Array = None,
) -> Array:
    """`exp(x) / sum(exp(x))` of each row. An element that `where` leaves out gets 0.

    >>> af.softmax([1000.0, 1000.0, 5.0], where=[True, True, False])
    array([0.5, 0.5, 0. ])
    """
    run = _runner(x)
    return run("softmax", x, axis, dtype, out, where, None, None, None, threads, workspace)


def log_softmax(
    x: Array, axis: Axis = -1, *, where: Array = None, dtype: DType = None, out: Array = None,
    threads: int | None = None, workspace: Array = None,
) -> Array:
    """`x - logsumexp(x)` of each row. An element that `where` leaves out gets -inf.

    >>> af.log_softmax([0.0, -1000.0])
    array([    0., -1000.])
    """
    run = _runner(x)
    return run("log_softmax", x, axis, dtype, out, where, None, None, None, threads, workspace)


def layer_norm(
    x: Array, axis: Axis = -1, weight: Array = None, bias: Array = None, eps: float = 1e-5, *,
    dtype: DType = None, out: Array = None, threads: int | None = None, workspace: Array = None,
) -> Array:
    """`(x - mean(x)) / sqrt(var(x) + eps) * weight + bias` of each row.

    `weight` and `bias` have a row's shape, or the input's rank and broadcast to it.

    >>> af.layer_norm([[1.0, 3.0], [0.0, 8.0]], weight=[1, 10], eps=0)
    array([[-1., 10.],
           [-1., 10.]])
    """
    run = _runner(x)
    return run("layer_norm", x, axis, dtype, out, None, weight, bias, eps, threads, workspace)


def rms_norm(
    x: Array, axis: Axis = -1, weight: Array = None, eps: float = 1e-6, *,
    dtype: DType = None, out: Array = None, threads: int | None = None, workspace: Array = None,
) -> Array:
    """`x / sqrt(mean(x * x) + eps) * weight` of each row, with `weight` as in `layer_norm`.

    >>> af.rms_norm([1e300, -7e300]).round(3)
    array([ 0.2, -1.4])
    """
    run = _runner(x)
    return run("rms_norm", x, axis, dtype, out, None, weight, None, eps, threads, workspace)
