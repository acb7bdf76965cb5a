"""Describes users' calls on watched arrays. torch.compile traces all of this.

An operator writes to no argument, so calls with `out` or `workspace` go the plain way, which
refuses arrays that are still watched.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from axfold import _core
from axfold._classes import framework_of
from axfold._conversion import to_integer, to_operand
from axfold._dynamo import traced_as
from axfold._expr import NARROW_FLOATS, PYTHON_NUMBERS, Expr, dtype_name, refuse_libraries
from axfold._operators.call import Call, input_role, operator_for
from axfold._operators.deferred import FRAMEWORKS, DeferredExpr, defer, of_array, realize
from axfold._routes import library_of, routes
from axfold._types import Array, Axis, DType, Names


def _axes(axis: Axis, rank: int, operation: str) -> tuple[int, ...]:
    """The extension refuses those that are out of range."""
    given = range(rank) if axis is None else axis
    several = given if isinstance(given, (tuple, list, range)) else [given]
    axes = [to_integer(each, operation, "axis") for each in several]
    return tuple([each - rank if 0 <= each < rank else each for each in axes])


@traced_as(lambda value, role, weak: np.asarray(value, weak))
def _on_host(value: Any, role: str, weak: str | None) -> Array:
    if isinstance(value, _core.RunOffsets):
        value = value.to_list()
    array = to_operand(value, role, weak)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _real(value: Any, role: str) -> DeferredExpr:
    if type(value) not in (int, float):
        if framework_of(type(value)):
            library_of(value).check(value, role)  # which refuses a watched one
        if not hasattr(value, "__float__"):
            raise TypeError(f"{role} is {value!r}; expected a real number")
    return defer(float(value))


def _operand(
    x: DeferredExpr, role: str, value: Any, operation: str, dtype: str | None
) -> DeferredExpr:
    if role in ("correction", "ord", "eps"):
        return _real(value, role)
    if role in ("reverse", "include_initial", "width", "min_count", "groups"):
        return defer(value)
    if role.startswith("initial") and isinstance(value, (np.generic, *PYTHON_NUMBERS)):
        return defer(value.item() if isinstance(value, np.generic) else value)
    if role == "weights" and type(value) in (bool, int, float):
        return defer(float(value))
    framework = framework_of(type(x._like))
    if isinstance(value, (Expr, DeferredExpr)) or framework_of(type(value)) == framework:
        given = defer(value)
        if given._like is None or framework_of(type(given._like)) == framework:
            return given
        refuse_libraries(operation, x._like, given._like)
    if framework not in FRAMEWORKS:
        refuse_libraries(operation, x._like, value)
    real = "float64" if "float64" in (x._dtype, dtype) else "float32"
    weak = {"where": "bool", "weight": real, "bias": real}.get(role)
    return of_array(operator_for(x._like).from_host(_on_host(value, role, weak), x._like, role))


def _call(
    names: tuple[str, ...],
    inputs: dict[str, Any],
    options: dict[str, Any],
    axis: Axis,
    keepdims: Any = False,
    skipna: Any = False,
    dtype: DType = None,
    threads: Any = None,
) -> Call:
    operation = names[0] if len(names) == 1 else "stats"
    name = None if dtype is None else dtype_name(dtype, operation)
    operands = {role: defer(value) for role, value in inputs.items()}
    x = ([each for each in operands.values() if each._like is not None] or [operands["input"]])[0]
    slices = options.pop("slices", None)
    if slices is not None:
        options.update(zip(slices._fields, slices, strict=True))
    for role, value in options.items():
        if value is not None and not (role == "where" and value is True):
            operands[role] = _operand(x, role, value, operation, name)
    return Call(
        names,
        operands,
        _axes(axis, len(Call(names, operands).input_shape()), operation),
        bool(keepdims),
        bool(skipna),
        name,
        0 if threads is None else to_integer(threads, operation, "threads"),
    )


def reduce(
    stats: Names, x: Any, axis: Axis = None, keepdims: Any = False, dtype: DType = None,
    skipna: Any = False, threads: Any = None, initial: Any = None, ddof: Any = None,
    **options: Any,
) -> Any:  # fmt: skip
    is_nan_form = isinstance(stats, str) and stats.startswith("nan")
    names = (stats.removeprefix("nan"),) if isinstance(stats, str) else stats
    if ddof is not None:
        if options.get("correction") is not None:
            raise ValueError("correction and ddof are both given; expected one of them")
        options["correction"] = ddof
    if isinstance(initial, dict):
        if any(name not in names for name in initial):
            raise ValueError(f"initial has the keys {list(initial)}; expected some of {names}")
        options.update({f"initial.{name}": value for name, value in initial.items()})
    else:
        options["initial"] = initial
    call = _call(
        names, {"input": x}, options, axis, keepdims, skipna or is_nan_form, dtype, threads
    )
    return call.run_as_given()[0] if isinstance(stats, str) else call.run_as_given()


def reduce_joined(
    operands: Sequence[Any], trace: Any, initial: Sequence[Any], axis: Axis = None,
    keepdims: Any = False, threads: Any = None, offsets: Any = None, slices: Any = None,
) -> list[Array]:  # fmt: skip
    """trace(left, right) gives what the join returns."""
    inputs = {input_role(i): defer(x) for i, x in enumerate(operands)}
    dtypes = ["float32" if x._dtype in NARROW_FLOATS else x._dtype for x in inputs.values()]
    left, right = (
        [DeferredExpr((side, f"{i},{dtype}"), (), dtype) for i, dtype in enumerate(dtypes)]
        for side in ("left", "right")
    )
    joined = {f"join.{i}": value for i, value in enumerate(trace(left, right))}
    options = {f"initial.{i}": value for i, value in enumerate(initial)}
    options = {"offsets": offsets, "slices": slices, **options}
    call = _call(("reduce",), {**inputs, **joined}, options, axis, keepdims, threads=threads)
    return call.run_as_given()


def normalize(
    name: str, x: Any, axis: Axis, dtype: DType, out: Any, where: Any, weight: Any, bias: Any,
    eps: Any, threads: Any, workspace: Any,
) -> Array:  # fmt: skip
    if out is not None or workspace is not None:
        rest = (axis, dtype, out, realize(where), weight, bias, eps, threads, workspace)
        return _core.normalize(name, realize(x), *rest)
    options = {"where": where, "weight": weight, "bias": bias, "eps": eps}
    call = _call((name,), {"input": x}, options, axis, dtype=dtype, threads=threads)
    # A weight that lies along the axes gets the others too, which a gradient and a batch need.
    axes, rank = sorted(call.axes), len(call.input_shape())
    for role in ("weight", "bias"):
        given = call.operands.get(role)
        if given is not None and given._form is None and 0 < given.ndim <= len(axes):
            lengths = dict(zip(axes[::-1], given.shape[::-1], strict=False))
            if min(lengths) < -given.ndim:
                shape = [lengths.get(each, 1) for each in range(-rank, 0)]
                call.operands[role] = of_array(given._like.reshape(shape))
    return call.run_as_given()[0]


def compute(x: Any, out: Any, threads: Any, workspace: Any) -> Array:
    if out is not None or workspace is not None:
        return _core.compute(realize(x), out, threads, workspace)
    return _call(("compute",), {"input": x}, {}, (), threads=threads).run_as_given()[0]


class DeferredRoute:
    def reduce(
        self, stats: Names, x: Any, out: Any = None, workspace: Any = None, **options: Any
    ) -> Any:
        if out is None and workspace is None:
            return reduce(stats, x, **options)
        x, options = realize(x), {name: realize(value) for name, value in options.items()}
        return routes[type(x)].reduce(stats, x, out=out, workspace=workspace, **options)

    def plan(self, stats: Names, x: Any, **options: Any) -> _core.Plan:
        return routes[Expr].plan(stats, realize(x), **options)


route = routes[DeferredExpr] = DeferredRoute()
