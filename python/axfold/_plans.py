"""Questions about a call, answered without running it."""

from types import EllipsisType
from typing import Any, Protocol

from axfold import _core
from axfold._elementwise import lazy
from axfold._groups import groups_of
from axfold._operators.deferred import realize
from axfold._products import matmul_terms, vecdot_terms
from axfold._reduce import call_joined
from axfold._routes import routes
from axfold._rows import as_input
from axfold._scans import windows_of
from axfold._stats import to_names
from axfold._types import ROW_OPERATIONS, Array, Axis, Groups, Operation, Prefixes, Windows

_OF_A_JOIN = frozenset(("keepdims", "out", "initial", "threads", "workspace", "offsets", "slices"))
_OF_STATISTICS = _OF_A_JOIN | {"dtype", "where", "weights", "correction", "ddof", "ord", "skipna"}
_OF_COMPUTE = ("out", "threads", "workspace")
# In the order in which the extension takes them.
_OF_ROWS = ("dtype", "out", "where", "weight", "bias", "eps", "threads", "workspace")


class _Plan(Protocol):
    def explain(self) -> str: ...
    def workspace_bytes(self) -> int: ...


def _check(operation: str, options: dict[str, Any], known: frozenset[str]) -> None:
    if unknown := options.keys() - known:
        if stray := unknown & {*Prefixes._fields, *Windows._fields, *Groups._fields}:
            raise TypeError(f"{operation}: {min(stray)!r} does not go with the other options")
        raise TypeError(
            f"{operation}: {min(unknown)!r} is not an option; expected "
            + ", ".join(sorted(known - {"slices"}))
        )


def _with_slices(options: dict[str, Any]) -> dict[str, Any]:
    """Gathers the options that make a call `rolling`, `group_reduce` or `scan`."""
    rest = dict(options)
    if "width" in rest:
        rest["slices"] = windows_of(rest.pop("width"), rest.pop("min_count", None))
    elif "labels" in rest:
        rest["slices"] = groups_of(rest.pop("labels"), rest.pop("groups", None))
    elif rest.keys() & Prefixes._fields:
        rest["slices"] = Prefixes(*(bool(rest.pop(name, False)) for name in Prefixes._fields))
    return rest


def _plan(stat: Operation, x: Array, axis: Axis | EllipsisType, options: dict[str, Any]) -> _Plan:
    if isinstance(stat, str) and stat in ("matmul", "vecdot"):
        if not (isinstance(x, tuple | list) and len(x) == 2):
            raise TypeError(f"{stat}: the input is no pair; expected the factors as (a, b)")
        (a, b), along = x, {} if axis is ... else {"axis": axis}
        _check(
            stat, options | (along if stat == "matmul" else {}), frozenset(("dtype", *_OF_COMPUTE))
        )
        terms_of = matmul_terms if stat == "matmul" else vecdot_terms
        x, axis, dtype = terms_of(a, b, options.get("dtype"), **along)
        stat, options = "sum", options | {"dtype": dtype}
    x, options = realize(x), {name: realize(value) for name, value in options.items()}
    if isinstance(stat, str) and stat in ROW_OPERATIONS:
        _check(stat, options, frozenset(_OF_ROWS))
        axis = -1 if axis is ... else axis
        return _core.plan_normalize(stat, as_input(stat, x), axis, *map(options.get, _OF_ROWS))
    if isinstance(stat, str) and stat == "compute":
        _check(stat, options if axis is ... else {"axis": axis}, frozenset(_OF_COMPUTE))
        return _core.plan_compute(realize(lazy(x)), *map(options.get, _OF_COMPUTE))
    options = _with_slices(options)
    axis = (0 if "slices" in options else None) if axis is ... else axis
    if callable(stat):
        _check("reduce", options, _OF_A_JOIN)
        return call_joined(_core.Library.plan_joined, x, stat, axis=axis, **options)
    _check(stat if isinstance(stat, str) else "stats", options, _OF_STATISTICS)
    names = stat if isinstance(stat, str) else to_names(stat)
    return routes[type(x)].plan(names, x, axis=axis, **options)


def explain(stat: Operation, x: Array, axis: Axis | EllipsisType = ..., **options: Any) -> str:
    """The plan and the kernel of a call, for people to read. The wording may change.

    `stat` names one statistic, or several as for `stats`, a row operation or `compute`, or is
    a join as for `reduce`. `x` and the options are that call's, with its defaults. `offsets` makes
    it `segment_reduce`, `labels` makes it `group_reduce`, `width` makes it `rolling`, and
    `reverse`, True or False, makes it `scan`. For `matmul` and `vecdot`, `x` is both factors.

    >>> print(af.explain("sum", np.ones((1000, 8)), axis=0).splitlines()[0])
    sum on cpu: 8 sequences of 1000
    """
    return _plan(stat, x, axis, options).explain()


def workspace_bytes(
    stat: Operation, x: Array, axis: Axis | EllipsisType = ..., **options: Any
) -> int:
    """The size that the `workspace` of a call needs, with the arguments of `explain`.

    It may be 0. Without a workspace a call allocates; on a GPU, from a stream-ordered pool.

    >>> x = np.ones((1000, 2))
    >>> scratch = np.empty(af.workspace_bytes("sum", x, axis=0), np.uint8)
    >>> af.sum(x, axis=0, workspace=scratch)
    array([1000., 1000.])
    """
    return _plan(stat, x, axis, options).workspace_bytes()
