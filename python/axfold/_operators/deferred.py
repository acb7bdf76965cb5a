"""Expressions of watched arrays, whose memory is not known until their framework runs the call."""

import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from axfold import _core
from axfold._classes import derives_from, framework_of
from axfold._dynamo import constant, traced_as
from axfold._errors import unsupported_dtype
from axfold._expr import NARROW_FLOATS, Expr, refuse_libraries
from axfold._symbolic import Symbolic
from axfold._types import Array

FRAMEWORKS = ("torch", "jax")
_NUMBERS = {"bool": True, "int64": 1, "uint64": 2**63, "float64": 1.0, "complex128": 1j}
_DTYPE_OF_NUMBER = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}
_DTYPE_OF_SYMBOL = {"SymInt": "int64", "SymFloat": "float64"}
# By the names of PyTorch's methods and of Python's operators, without their underscores.
_BINARY = {
    "add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "truediv": "divide",
    "floordiv": "floor_divide", "mod": "remainder", "remainder": "remainder", "pow": "power",
    "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "lshift": "left_shift",
    "rshift": "right_shift", "eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal",
    "gt": "greater", "ge": "greater_equal",
}  # fmt: skip

if TYPE_CHECKING:
    _MembersOfExpr = Expr
else:  # torch.compile cannot make an instance of an extension's class
    _MembersOfExpr = type(
        "_MembersOfExpr",
        (),
        {
            name: member
            for name, member in (vars(Symbolic) | vars(Expr)).items()
            if name not in ("__slots__", "__weakref__")
        },
    )


@constant
def _binary_named(function: Any) -> tuple[str | None, bool]:
    """The operation, and whether it is reflected."""
    name = function.__name__.strip("_").removeprefix("bitwise_")
    if name in _BINARY or name.removeprefix("i") in _BINARY:
        return _BINARY.get(name) or _BINARY[name[1:]], False
    return _BINARY.get(name.removeprefix("r")), True


def _beside_a_tensor(cls: type, function: Any, types: Any, values: Any, options: Any = None) -> Any:
    name, is_reflected = _binary_named(function)
    if name is None or options:
        return NotImplemented
    return apply(name, *(values[::-1] if is_reflected else values))


class DeferredExpr(_MembersOfExpr):
    """To users it is an `Expr`. It has a `Term`'s attributes, and is a key by its identity."""

    _operands: tuple["DeferredExpr", ...]
    __hash__ = object.__hash__

    def __init__(
        self, form: Any, operands: Sequence["DeferredExpr"], dtype: str, like: Any = None
    ) -> None:
        self._form, self._operands, self._dtype = form, tuple(operands), dtype
        for operand in operands:
            like = operand._like if like is None else like
        self._like = like

    @property
    def _shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return shape_of([self])

    def _apply(self, form: Any, *values: Any) -> "DeferredExpr":
        return apply(form, *values)

    @classmethod
    @traced_as(_beside_a_tensor)
    def __torch_function__(cls, *arguments: Any) -> Any:
        """torch.compile asks this about an operator beside a tensor, and never `__add__`."""
        return NotImplemented

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return Expr


def is_number(x: DeferredExpr) -> bool:
    return x._form is not None and len(x._operands) == 0 and not isinstance(x._form, tuple)


def dtype_of(array: Array) -> str:
    return str(array.dtype).removeprefix("torch.")


@constant
def _checked(dtype: str) -> str:
    if dtype not in _core.dtype_names:
        raise unsupported_dtype("an operand", dtype)
    return dtype


def of_array(array: Array) -> DeferredExpr:
    return DeferredExpr(None, (), _checked(dtype_of(array)), array)


@traced_as(lambda value: "int64")  # comparing a length would bound it
def _dtype_of_integer(value: int) -> str:
    return "int64" if -(2**63) <= value < 2**63 else _core.of_scalar(value)._dtype


def defer(value: Any) -> DeferredExpr:
    """Of anything that an expression takes."""
    if type(value) is DeferredExpr:
        return value
    if framework_of(type(value)) in FRAMEWORKS:
        return of_array(value)
    dtype = _DTYPE_OF_NUMBER.get(type(value)) or _DTYPE_OF_SYMBOL.get(type(value).__name__)
    if dtype is None:
        return _of_expr(_core.to_expr(value))
    if type(value) is int:
        dtype = _dtype_of_integer(value)
    return DeferredExpr(value, (), dtype)


def _of_expr(root: Expr) -> DeferredExpr:
    made: dict[int, DeferredExpr] = {}
    for x in ordered([root]):
        scalar = x._form if x._rank_0 is None else x._rank_0[()]
        if x._operands:
            made[id(x)] = apply(x._form, *(made[id(operand)] for operand in x._operands))
        elif isinstance(scalar, np.generic):
            made[id(x)] = apply(("astype", x._dtype), scalar.item())
        else:
            made[id(x)] = DeferredExpr(x._form, (), x._dtype, x._like)
    return made[id(root)]


def realize(value: Any) -> Any:
    """An `Expr` for a deferred one, if its arrays can be read now. Anything else as it is."""
    if type(value) is not DeferredExpr:
        return value
    made: dict[DeferredExpr, Expr] = {}
    for x in ordered([value]):
        if x._operands:
            made[x] = _core.apply(x._form, *(made[operand] for operand in x._operands))
        else:
            made[x] = _core.to_expr(x._like if x._form is None else x._form)
    return made[value]


def ordered(roots: Iterable[Any], leaf: Any = None) -> list[Any]:
    """Each expression that the roots are made of, once, and after its operands but a `leaf`'s."""
    found: dict[int, Any] = {}
    pending = [(root, False) for root in roots][::-1]
    while pending:
        x, is_ready = pending.pop()
        if is_ready or x is leaf or not x._operands:
            found[id(x)] = x
        elif id(x) not in found:
            pending += [(x, True), *[(operand, False) for operand in x._operands[::-1]]]
    return list(found.values())


def shape_of(roots: Sequence[DeferredExpr]) -> tuple[int, ...]:
    """What they broadcast to."""
    if len(roots) == 1 and roots[0]._form is None:
        return tuple(roots[0]._like.shape)
    whole: list[int] = []
    for x in ordered(roots):
        if x._form is None:
            shape = list(x._like.shape)
        elif x._operands and x._form == "expand":
            shape = [length._form for length in x._operands[1:]]
        else:
            continue
        whole = [1] * (len(shape) - len(whole)) + whole
        for axis in range(-len(shape), 0):
            if whole[axis] == 1:
                whole[axis] = shape[axis]
            elif shape[axis] != 1 and shape[axis] != whole[axis]:
                raise ValueError(f"the shapes {tuple(whole)} and {tuple(shape)} do not broadcast")
    return tuple(whole)


@functools.lru_cache(maxsize=1024)
def _dtype_by_trying(form: Any, kinds: tuple[tuple[str, bool], ...]) -> str:
    def stand_in(dtype: str, is_weak: bool) -> Any:
        if is_weak:
            return _NUMBERS[dtype]
        return _core.apply(("astype", "float32" if "float8" in dtype else dtype), False)

    return _core.apply(form, *(stand_in(*kind) for kind in kinds))._dtype


@constant
def _result_dtype(form: Any, *kinds: tuple[str, bool]) -> str:
    return _dtype_by_trying(form, kinds)


def _as_weak(x: DeferredExpr, other: DeferredExpr) -> DeferredExpr:
    """JAX traces a Python number as an array of a weak type, which takes a float's own."""
    is_tracer = x._form is None and derives_from(type(x._like), "jax.core", "Tracer")
    if not (is_tracer and x._like.weak_type and x.ndim == 0) or is_number(other):
        return x
    is_narrow = other._dtype in (*NARROW_FLOATS, "float32")
    return cast(x, "float32") if is_narrow and "complex" not in x._dtype else x


def _scalar_when_compiling(value: Any, beside: Sequence[Any]) -> Any:
    import torch

    if not isinstance(value, (np.ndarray, np.generic)) or value.ndim != 0:
        return value
    likes = [x._like if type(x) is DeferredExpr else x for x in beside]
    devices = [like.device for like in likes if isinstance(like, torch.Tensor)]
    return torch.as_tensor(value).to(devices[0])


@traced_as(_scalar_when_compiling)
def _scalar(value: Any, beside: Sequence[Any]) -> Any:
    """torch.compile has NumPy's scalars as tensors of the CPU."""
    return value


def apply(form: Any, *values: Any) -> DeferredExpr:
    """As `_core.apply`. It also knows `stop_gradient`, and `expand` of a value and lengths."""
    operands = [defer(_scalar(value, values)) for value in values]
    name = form if isinstance(form, str) else form[0]
    likes = [x._like for x in operands if x._like is not None]
    for like in likes[1:]:
        if framework_of(type(like)) != framework_of(type(likes[0])):
            refuse_libraries(name, likes[0], like)
    if name == "index":  # from the end, as a call's axes are
        axis = form[1] if form[1] < 0 else form[1] - operands[0].ndim
        return DeferredExpr((name, axis), operands, "int64")
    if name in ("stop_gradient", "expand"):
        return DeferredExpr(form, operands, operands[0]._dtype)
    if len(operands) > 1 and likes and framework_of(type(likes[0])) == "jax":
        left, right = operands[-2:]
        operands[-2:] = _as_weak(left, right), _as_weak(right, left)
    kinds = [(x._dtype, is_number(x)) for x in operands]
    return DeferredExpr(form, operands, _result_dtype(form, *kinds))


def cast(x: Any, dtype: str) -> DeferredExpr:
    """Without a step that changes nothing."""
    deferred = defer(x)
    is_typed = deferred._dtype == dtype and not is_number(deferred)
    return deferred if is_typed else apply(("astype", dtype), deferred)
