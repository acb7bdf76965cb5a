"""Expressions. The extension builds and checks them; this spells them, and has its rare cases."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from axfold import _core, _numpy
from axfold._conversion import to_plain_array
from axfold._core import to_expr
from axfold._dynamo import constant, is_compiling
from axfold._errors import WatchedError, class_name, naming
from axfold._routes import library_of, portable_dtype, routes
from axfold._symbolic import Symbolic, numpy_refusal
from axfold._types import Array, DType

# By NumPy's name for the operation.
_SYMBOLS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//",
    "remainder": "%", "equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=",
    "greater": ">", "greater_equal": ">=", "bitwise_and": "&", "bitwise_or": "|",
    "bitwise_xor": "^", "left_shift": "<<", "right_shift": ">>", "power": "**",
}  # fmt: skip
_FORMS = {
    **{name: f"({{}} {symbol} {{}})" for name, symbol in _SYMBOLS.items()},
    "negative": "(-{})", "invert": "(~{})", "real": "{}.real", "imag": "{}.imag",
    "conj": "{}.conj()", "astype": "{}.astype({})", "integer_power": "({} ** {})",
}  # fmt: skip
_LEVELS_SHOWN = 6

NARROW_FLOATS = frozenset(("float8_e4m3fn", "float8_e5m2", "float16", "bfloat16"))
PYTHON_NUMBERS = frozenset((bool, int, float, complex))


def apply(form: Any, *values: Any) -> "Expr":
    """As `_core.apply`, for watched arrays too."""
    if not is_compiling(*values):
        try:
            return _core.apply(form, *values)
        except WatchedError:
            pass
    from axfold._operators import deferred

    return deferred.apply(form, *values)


def as_expr(value: Any) -> "Expr":
    """As `_core.to_expr`, for watched arrays too."""
    if not is_compiling(value):
        try:
            return to_expr(value)
        except WatchedError:
            pass
    from axfold._operators import deferred

    return deferred.defer(value)


@constant
def dtype_name(dtype: DType, operation: str) -> str:
    with naming(operation):
        return _numpy.dtype_name(portable_dtype(dtype))


def _operator(name: str, reflected: bool = False) -> Callable[["Expr", Any], "Expr"]:
    def with_self_first(self: "Expr", other: Any) -> "Expr":
        # Going through `apply` would add a tenth to a small call.
        if type(self) is Expr and not is_compiling(other):
            try:
                return _core.apply(name, self, other)
            except WatchedError:
                pass
        return self._apply(name, self, other)

    return (lambda self, other: self._apply(name, other, self)) if reflected else with_self_first


class Expr(Symbolic):
    """An array that is not computed until it is reduced, or `compute` is called. `lazy` makes one.

    Its operators take expressions, arrays and numbers on either side, and promote and broadcast
    as NumPy's do.

    >>> isinstance(2 * af.lazy([1, 2]) + 1, af.Expr)
    True
    """

    __module__ = "axfold"
    __slots__ = ("__weakref__",)
    _apply = staticmethod(apply)

    def __init__(self, *arguments: Any) -> None:
        raise TypeError("Expr cannot be called; write axfold.lazy(array)")

    def __copy__(self) -> "Expr":
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape that its operands broadcast to.

        >>> (af.lazy([[1], [2]]) + np.ones(3)).shape
        (2, 3)
        """
        return self._shape

    @property
    def ndim(self) -> int:
        """The number of axes.

        >>> af.lazy([[1], [2]]).ndim
        2
        """
        return len(self._shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's type, whatever the arrays' library.

        >>> (af.lazy([1, 2]) / 2).dtype
        dtype('float64')
        """
        return _numpy.dtype_named(self._dtype)

    @property
    def real(self) -> "Expr":
        """The real part.

        >>> af.sum(af.lazy([1 + 2j, 3j]).real)
        np.float64(1.0)
        """
        return self._apply("real", self)

    @property
    def imag(self) -> "Expr":
        """The imaginary part.

        >>> af.sum(af.lazy([1 + 2j, 3j]).imag)
        np.float64(5.0)
        """
        return self._apply("imag", self)

    def conj(self) -> "Expr":
        """The complex conjugate.

        >>> af.sum(af.lazy([1 + 2j, 3j]).conj())
        np.complex128(1-5j)
        """
        return self._apply("conj", self)

    def astype(self, dtype: DType) -> "Expr":
        """Integers wrap. A float becomes an integer by truncating and saturating, and NaN is 0.

        >>> af.lazy([1.9, 300.0]).astype("uint8").compute()
        array([  1, 255], dtype=uint8)
        """
        return self._apply(("astype", dtype_name(dtype, "astype")), self)

    def compute(
        self, out: Array = None, *, threads: int | None = None, workspace: Array = None
    ) -> Array:
        """Its values, in a new contiguous array of its arrays' library, or in `out`.

        `out` has its shape and type, or the 16-bit type of an array that `lazy` widened. It may be
        one of its arrays, element for element.

        >>> (af.lazy([1, 2]) * [[1], [10]]).compute()
        array([[ 1,  2],
               [10, 20]])
        """
        if type(self) is Expr:
            try:
                return _core.compute(self, out, threads, workspace)
            except WatchedError:
                pass
        from axfold._operators import entry

        return entry.compute(self, out, threads, workspace)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", True)
    __lshift__, __rlshift__ = _operator("left_shift"), _operator("left_shift", True)
    __rshift__, __rrshift__ = _operator("right_shift"), _operator("right_shift", True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]

    def __pos__(self) -> "Expr":
        return self

    def __neg__(self) -> "Expr":
        return self._apply("negative", self)

    def __invert__(self) -> "Expr":
        return self._apply("invert", self)

    def __abs__(self) -> "Expr":
        return self._apply("abs", self)

    def __pow__(self, exponent: Any) -> "Expr":
        if not isinstance(exponent, (int, np.integer)) or not -(2**63) <= exponent < 2**63:
            return self._apply("power", self, exponent)
        base = self
        if isinstance(exponent, np.integer):
            dtype = "float32" if base._dtype in NARROW_FLOATS else base._dtype
            base = base.astype(np.promote_types(dtype, exponent.dtype))
        return self._apply(("integer_power", operator.index(exponent)), base)

    __rpow__ = _operator("power", True)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> "Expr":
        """NumPy's and CuPy's operators arrive here, as in `array - expression`."""
        name = ufunc.__name__
        if "out" in options:
            raise TypeError(f"{name}: an expression cannot update an array; write a = a + x")
        if name == "power" and method == "__call__" and inputs[0] is self and not options:
            return Expr.__pow__(self, inputs[1])
        if name not in _SYMBOLS or method != "__call__" or options:
            raise numpy_refusal(name if method == "__call__" else f"{name}.{method}")
        return self._apply(name, *inputs)

    def __repr__(self) -> str:
        text = self._spelled(_LEVELS_SHOWN)
        if self._operands and self._pattern().startswith("("):
            text = text[1:-1]
        return f"<axfold.Expr {self._dtype}{list(self.shape)}: {text}>"

    def _pattern(self) -> str:
        name = self._form if isinstance(self._form, str) else self._form[0]
        return _FORMS.get(name, name)

    def _spelled(self, levels: int) -> str:
        if self._form is None:
            return f"{self._dtype}{list(self._shape)}"
        if not self._operands:
            is_typed = isinstance(self._form, np.generic)
            return f"{self._dtype}({self._form})" if is_typed else str(self._form)
        if levels == 0:
            return "..."
        parts = [operand._spelled(levels - 1) for operand in self._operands]
        if self._form[0] == "astype" and type(self._operands[0]._form) in PYTHON_NUMBERS:
            return f"{self._dtype}({parts[0]})"
        parts += [] if isinstance(self._form, str) else [str(self._form[1])]
        pattern = self._pattern()
        return pattern.format(*parts) if "{" in pattern else f"{pattern}({', '.join(parts)})"


def named(expr: Expr, name: Any) -> Expr:
    """Gives a new expression its spelling."""
    expr._form, expr._operands = name, ()
    return expr


def _typed_scalar(value: Any) -> Expr:
    return named(_core.of_scalar(value), value[()])


def convert(value: Any) -> Expr:
    """For `to_expr`, where the value's route is not a library itself."""
    library = library_of(value)
    if library is _numpy.library:
        is_array = isinstance(value, np.ndarray)
        with naming("lazy"):
            value = to_plain_array(value, "an operand", ", with where=~mask in a statistic")
        if value.ndim == 0 and not is_array:
            return _typed_scalar(value)
    return _core.of_array(library, value)


def as_scalar_if_rank_0(expr: Expr) -> Expr:
    """Reads a NumPy array of rank 0 now, for a place that takes no array of the CPU."""
    return expr if expr._rank_0 is None else _typed_scalar(expr._rank_0)


def refuse_libraries(operation: str, first: Any, second: Any) -> NoReturn:
    raise TypeError(
        f"{operation}: the operands are a {class_name(type(first))} and a "
        f"{class_name(type(second))}; expected arrays of one library: convert one"
    )


def _is_long(value: Any) -> bool:
    return type(value) is int and not -(2**63) <= value < 2**64


def long_integers_as_floats(name: str, values: Sequence[Any]) -> Sequence[Any]:
    """No integer type holds more than 64 bits, but an operation on floats needs none to."""
    promoted = values[-2:]  # without the condition of `where`
    dtypes = (to_expr(value)._dtype for value in promoted if not _is_long(value))
    if name != "divide" and not any("float" in dtype or "complex" in dtype for dtype in dtypes):
        return values
    try:
        return [*values[:-2], *(float(value) if _is_long(value) else value for value in promoted)]
    except OverflowError:
        raise ValueError(
            f"{name}: an integer is too large for float64; expected a smaller one, or math.inf"
        ) from None


routes[Expr] = _core.ExprRoute()
