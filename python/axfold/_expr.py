"""Expressions. The extension builds and checks them; this spells them, and has its rare cases."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from axfold import _core, _numpy
from axfold._conversion import to_plain_array
from axfold._core import apply, to_expr
from axfold._errors import class_name, naming
from axfold._routes import library_of, portable_dtype, routes
from axfold._symbolic import Symbolic, numpy_refusal
from axfold._types import DType

# By NumPy's name for the operation.
_SYMBOLS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//",
    "remainder": "%", "equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=",
    "greater": ">", "greater_equal": ">=", "bitwise_and": "&", "bitwise_or": "|",
    "bitwise_xor": "^", "left_shift": "<<", "right_shift": ">>",
}  # fmt: skip
_FORMS = {
    **{name: f"({{}} {symbol} {{}})" for name, symbol in _SYMBOLS.items()},
    "negative": "(-{})", "invert": "(~{})", "real": "{}.real", "imag": "{}.imag",
    "conj": "{}.conj()",
}  # fmt: skip
_LEVELS_SHOWN = 6

NARROW_FLOATS = ("float8_e4m3fn", "float8_e5m2", "float16", "bfloat16")
PYTHON_NUMBERS = (bool, int, float, complex)


def _operator(name: str, reflected: bool = False) -> Callable[["Expr", Any], "Expr"]:
    if reflected:
        return lambda self, other: apply(name, other, self)
    return lambda self, other: apply(name, self, other)


class Expr(Symbolic):
    """An array that is not computed until it is reduced. `lazy` makes one.

    Its operators take expressions, arrays and numbers on either side, and promote and broadcast
    as NumPy's do.

    >>> isinstance(2 * af.lazy([1, 2]) + 1, af.Expr)
    True
    """

    __module__ = "axfold"
    __slots__ = ("__weakref__",)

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
        return apply("real", self)

    @property
    def imag(self) -> "Expr":
        """The imaginary part.

        >>> af.sum(af.lazy([1 + 2j, 3j]).imag)
        np.float64(5.0)
        """
        return apply("imag", self)

    def conj(self) -> "Expr":
        """The complex conjugate.

        >>> af.sum(af.lazy([1 + 2j, 3j]).conj())
        np.complex128(1-5j)
        """
        return apply("conj", self)

    def astype(self, dtype: DType) -> "Expr":
        """Integers wrap. A float becomes an integer by truncating and saturating, and NaN is 0.

        >>> af.max(af.lazy([1.9, 300.0]).astype("uint8"), axis=())
        array([  1, 255], dtype=uint8)
        """
        with naming("astype"):
            name = _numpy.dtype_name(portable_dtype(dtype))
        return _core.astype(self, name, f"{{}}.astype({name})")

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
        return apply("negative", self)

    def __invert__(self) -> "Expr":
        return apply("invert", self)

    def __abs__(self) -> "Expr":
        return apply("abs", self)

    def __pow__(self, exponent: int | np.integer[Any]) -> "Expr":
        if not isinstance(exponent, int | np.integer) or not -(2**63) <= exponent < 2**63:
            shown = repr(exponent) if np.isscalar(exponent) else f"a {class_name(type(exponent))}"
            raise TypeError(
                f"power: the exponent is {shown}; expected an integer of 64 bits: write "
                "axfold.sqrt(x), or axfold.exp(axfold.log(x) * exponent)"
            )
        base = self
        if isinstance(exponent, np.integer):
            dtype = "float32" if base._dtype in NARROW_FLOATS else base._dtype
            base = _core.astype(base, np.promote_types(dtype, exponent.dtype).name, "{}")
        return _core.power(base, int(exponent), f"({{}} ** {exponent:d})")

    def __rpow__(self, base: Any) -> NoReturn:
        raise TypeError(
            "power: the exponent is an expression; expected an integer: write "
            "axfold.exp(axfold.log(base) * exponent)"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> "Expr":
        """NumPy's and CuPy's operators arrive here, as in `array - expression`."""
        name = ufunc.__name__
        if "out" in options:
            raise TypeError(f"{name}: an expression cannot update an array; write a = a + x")
        if name == "power" and method == "__call__":
            base, exponent = inputs
            return self.__rpow__(base) if exponent is self else self.__pow__(exponent)
        if name not in _SYMBOLS or method != "__call__" or options:
            raise numpy_refusal(name if method == "__call__" else f"{name}.{method}")
        return apply(name, *inputs)

    def __repr__(self) -> str:
        text = self._spelled(_LEVELS_SHOWN)
        if self._operands and _FORMS.get(self._form, self._form).startswith("("):
            text = text[1:-1]
        return f"<axfold.Expr {self._dtype}{list(self.shape)}: {text}>"

    def _spelled(self, levels: int) -> str:
        if self._form is None:
            return f"{self._dtype}{list(self._shape)}"
        if not self._operands:
            return str(self._form)
        if self._form == "{}":  # a conversion that the user did not write
            return self._operands[0]._spelled(levels)
        if levels == 0:
            return "..."
        parts = [operand._spelled(levels - 1) for operand in self._operands]
        form: str = _FORMS.get(self._form, self._form)
        return form.format(*parts) if "{" in form else f"{form}({', '.join(parts)})"


def named(expr: Expr, name: str) -> Expr:
    """Gives a new expression its spelling."""
    expr._form, expr._operands = name, ()
    return expr


def _typed_scalar(value: Any) -> Expr:
    expr = _core.of_scalar(value)
    return named(expr, f"{expr._dtype}({value})")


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
