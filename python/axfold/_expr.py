"""Expressions. The extension types and checks them; this finds their library and spells them."""

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from axfold import _core, _numpy
from axfold._conversion import to_plain_array
from axfold._core import Term
from axfold._errors import class_name, naming
from axfold._routes import library_of, portable_dtype, routes
from axfold._symbolic import Symbolic, numpy_refusal
from axfold._types import Array, DType, Names

# By NumPy's name for the operation.
_SYMBOLS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//",
    "remainder": "%", "equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=",
    "greater": ">", "greater_equal": ">=", "bitwise_and": "&", "bitwise_or": "|",
    "bitwise_xor": "^", "left_shift": "<<", "right_shift": ">>",
}  # fmt: skip
_LEVELS_SHOWN = 6

NARROW_FLOATS = ("float8_e4m3fn", "float8_e5m2", "float16", "bfloat16")
PYTHON_NUMBERS = (bool, int, float, complex)


def _operator(name: str, reflected: bool = False) -> Callable[["Expr", Any], "Expr"]:
    form = f"({{}} {_SYMBOLS[name]} {{}})"
    if reflected:
        return lambda self, other: apply(name, other, self, form=form)
    return lambda self, other: apply(name, self, other, form=form)


class Expr(Symbolic):
    """An array that is not computed until it is reduced. `lazy` makes one.

    Its operators take expressions, arrays and numbers on either side, and promote and broadcast
    as NumPy's do.

    >>> isinstance(2 * af.lazy([1, 2]) + 1, af.Expr)
    True
    """

    __module__ = "axfold"
    __slots__ = ("__weakref__", "_form", "_like", "_operands", "_term")

    _term: Term
    _like: Array  # one of its arrays, or None
    _form: str  # with a {} for each operand
    _operands: tuple["Expr", ...]

    def __init__(self, *arguments: Any) -> None:
        raise TypeError("Expr cannot be called; write axfold.lazy(array)")

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape that its operands broadcast to.

        >>> (af.lazy([[1], [2]]) + np.ones(3)).shape
        (2, 3)
        """
        return self._term.shape

    @property
    def ndim(self) -> int:
        """The number of axes.

        >>> af.lazy([[1], [2]]).ndim
        2
        """
        return len(self._term.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's type, whatever the arrays' library.

        >>> (af.lazy([1, 2]) / 2).dtype
        dtype('float64')
        """
        return _numpy.dtype_named(self._term.dtype)

    @property
    def real(self) -> "Expr":
        """The real part.

        >>> af.sum(af.lazy([1 + 2j, 3j]).real)
        np.float64(1.0)
        """
        return apply("real", self, form="{}.real")

    @property
    def imag(self) -> "Expr":
        """The imaginary part.

        >>> af.sum(af.lazy([1 + 2j, 3j]).imag)
        np.float64(5.0)
        """
        return apply("imag", self, form="{}.imag")

    def conj(self) -> "Expr":
        """The complex conjugate.

        >>> af.sum(af.lazy([1 + 2j, 3j]).conj())
        np.complex128(1-5j)
        """
        return apply("conj", self, form="{}.conj()")

    def astype(self, dtype: DType) -> "Expr":
        """Integers wrap. A float becomes an integer by truncating and saturating, and NaN is 0.

        >>> af.max(af.lazy([1.9, 300.0]).astype("uint8"), axis=())
        array([  1, 255], dtype=uint8)
        """
        with naming("astype"):
            name = _numpy.dtype_name(portable_dtype(dtype))
        term = self._term.astype(name)
        return make(term, f"{{}}.astype({name})", (self,), self._like)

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
        return apply("negative", self, form="(-{})")

    def __invert__(self) -> "Expr":
        return apply("invert", self, form="(~{})")

    def __abs__(self) -> "Expr":
        return apply("abs", self)

    def __pow__(self, exponent: int | np.integer[Any]) -> "Expr":
        if not isinstance(exponent, int | np.integer) or not -(2**63) <= exponent < 2**63:
            shown = repr(exponent) if np.isscalar(exponent) else f"a {class_name(type(exponent))}"
            raise TypeError(
                f"power: the exponent is {shown}; expected an integer of 64 bits: write "
                "axfold.sqrt(x), or axfold.exp(axfold.log(x) * exponent)"
            )
        base = self._term
        if isinstance(exponent, np.integer):
            dtype = "float32" if base.dtype in NARROW_FLOATS else base.dtype
            base = base.astype(np.promote_types(dtype, exponent.dtype).name)
        return make(base.power(int(exponent)), f"({{}} ** {exponent:d})", (self,), self._like)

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
        return apply(name, *inputs, form=f"({{}} {_SYMBOLS[name]} {{}})")

    def __repr__(self) -> str:
        text = self._spelled(_LEVELS_SHOWN)
        if self._form.startswith("(") and self._operands:
            text = text[1:-1]
        return f"<axfold.Expr {self._term.dtype}{list(self.shape)}: {text}>"

    def _spelled(self, levels: int) -> str:
        if not self._operands:
            return self._form
        if levels == 0:
            return "..."
        return self._form.format(*(operand._spelled(levels - 1) for operand in self._operands))


def make(term: Term, form: str, operands: tuple[Expr, ...] = (), like: Array = None) -> Expr:
    expr = object.__new__(Expr)
    expr._term, expr._form, expr._operands, expr._like = term, form, operands, like
    return expr


# By the array's id, so that an array that appears twice in an expression is read once.
_leaves: weakref.WeakValueDictionary[int, Expr] = weakref.WeakValueDictionary()


def _typed_scalar(value: Any) -> Expr:
    term = Term.of_scalar(value)
    return make(term, f"{term.dtype}({value})")


def _is_numpy_rank_0(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 0


def to_expr(value: Any) -> Expr:
    """An array keeps its own type."""
    if type(value) is Expr:
        return value
    if type(value) in PYTHON_NUMBERS:
        return make(Term.of_scalar(value), repr(value))
    library = library_of(value)
    if library is _numpy.library:
        is_array = isinstance(value, np.ndarray)
        if type(value) is not np.ndarray:
            with naming("lazy"):
                value = to_plain_array(value, "an operand", ", with where=~mask in a statistic")
        if value.ndim == 0 and not is_array:
            return _typed_scalar(value)
    term = Term.of_array(library, value)
    earlier = _leaves.get(id(value))
    if earlier is not None and term.has_same_array(earlier._term):
        return earlier
    leaf = _leaves[id(value)] = make(term, f"{term.dtype}{list(term.shape)}", like=value)
    return leaf


def as_scalar_if_rank_0(expr: Expr) -> Expr:
    """Reads a NumPy array of rank 0 now, for a place that takes no array of the CPU."""
    is_rank_0 = not expr._operands and _is_numpy_rank_0(expr._like)
    return _typed_scalar(expr._like) if is_rank_0 else expr


def to_operands(values: Iterable[Any]) -> tuple[Expr, ...]:
    operands = tuple(map(to_expr, values))
    if all(operand._term.takes_cpu_arrays for operand in operands):
        return operands
    return tuple(map(as_scalar_if_rank_0, operands))


def common_like(operation: str, operands: Iterable[Expr]) -> Array:
    """One of the operands' arrays, which must share a library; None if they have none."""
    like = None
    for operand in operands:
        if _is_numpy_rank_0(operand._like):  # it goes with any library
            continue
        if like is None:
            like = operand._like
        elif operand._like is not None and routes[type(operand._like)] is not routes[type(like)]:
            raise TypeError(
                f"{operation}: the operands are a {class_name(type(like))} and a "
                f"{class_name(type(operand._like))}; expected arrays of one library: convert one"
            )
    return like


def _is_long(value: Any) -> bool:
    return type(value) is int and not -(2**63) <= value < 2**64


def _long_integers_as_floats(name: str, values: Sequence[Any]) -> Sequence[Any]:
    """No integer type holds more than 64 bits, but an operation on floats needs none to."""
    promoted = values[-2:]  # without the condition of `where`
    dtypes = (to_expr(value)._term.dtype for value in promoted if not _is_long(value))
    if name != "divide" and not any("float" in dtype or "complex" in dtype for dtype in dtypes):
        return values
    try:
        return [*values[:-2], *(float(value) if _is_long(value) else value for value in promoted)]
    except OverflowError:
        raise ValueError(
            f"{name}: an integer is too large for float64; expected a smaller one, or math.inf"
        ) from None


def apply(name: str, *values: Any, form: str | None = None) -> Expr:
    has_long = any(map(_is_long, values))
    operands = to_operands(_long_integers_as_floats(name, values) if has_long else values)
    like = common_like(name, operands)
    term = getattr(Term, name)(*[operand._term for operand in operands])
    return make(term, form or f"{name}({', '.join(['{}'] * len(operands))})", operands, like)


class _Route:
    def reduce(self, stats: Names, x: Expr, **options: Any) -> Any:
        return library_of(x._like).reduce_term(stats, (x._term, x._like), **options)

    def plan(self, stats: Names, x: Expr, **options: Any) -> _core.Plan:
        return library_of(x._like).plan_term(stats, (x._term, x._like), **options)


routes[Expr] = _Route()
