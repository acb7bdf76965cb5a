"""Dot and matrix products, as sums of expressions. The planner gives those its own kernels."""

from typing import Any, NamedTuple

from numpy.exceptions import AxisError

from axfold._classes import is_jit_traced
from axfold._conversion import to_integer
from axfold._core import Library
from axfold._dynamo import is_compiling
from axfold._errors import WatchedError, rename
from axfold._expr import NARROW_FLOATS, Expr, as_expr, dtype_name
from axfold._reductions import sum
from axfold._routes import routes
from axfold._rows import as_input
from axfold._types import Array, DType


class Terms(NamedTuple):
    """The arguments of the `sum` that a product is."""

    products: Expr
    axis: int
    dtype: DType

    def summed(self, operation: str, **options: Any) -> Array:
        try:
            return sum(self.products, self.axis, dtype=self.dtype, **options)
        except (TypeError, ValueError) as error:
            rename(error, "sum", operation)
            raise


def _as(x: Expr, dtype: str) -> Expr:
    wide = "float32" if dtype in NARROW_FLOATS else dtype
    return x if x._dtype == wide else x.astype(wide)


def _times(operation: str, a: Expr, b: Expr) -> Expr:
    try:
        return a * b
    except (TypeError, ValueError) as error:
        rename(error, "multiply", operation)
        raise


def _terms(operation: str, a: Expr, b: Expr, axis: int, dtype: DType) -> Terms:
    """Integers are multiplied in the result's type, and so are real floats if that is float64."""
    if dtype is not None:
        result = dtype_name(dtype, operation)
    elif a._dtype == b._dtype and "float8" not in a._dtype:
        result = a._dtype
    else:
        result = _times(operation, _as(a, a._dtype), _as(b, b._dtype))._dtype
    if result == "bool":
        raise TypeError(
            f"{operation}: the result would be bool; expected numbers: give an integer dtype"
        )
    are_integers = all(x._dtype == "bool" or "int" in x._dtype for x in (a, b))

    def factor(x: Expr) -> Expr:
        widens = are_integers or (result == "float64" and "complex" not in x._dtype)
        return _as(x, result if widens else x._dtype)

    return Terms(_times(operation, factor(a), factor(b)), axis, result)


def _as_long(x: Array, axis: int, length: Any) -> Array:
    """Puts a check of the length into a trace, where a length of 1 would otherwise broadcast."""
    return x.unflatten(axis, (length,)) if is_jit_traced(x) else x


def vecdot_terms(left: Array, right: Array, dtype: DType, axis: Any = -1) -> Terms:
    a, b, given = as_expr(left), as_expr(right), to_integer(axis, "vecdot", "axis")
    axis = given - a.ndim if given >= 0 and a.ndim == b.ndim else given
    if not -min(a.ndim, b.ndim) <= axis < 0:
        raise AxisError(
            f"vecdot: axis {given} is given for shapes {a.shape} and {b.shape}; expected one that "
            "both have, counted from the end if their ranks differ"
        )
    if a.shape[axis] != b.shape[axis]:
        raise ValueError(
            f"vecdot: the factors have shapes {a.shape} and {b.shape}; expected the same length "
            f"along axis {given}"
        )
    if is_jit_traced(left) or is_jit_traced(right):
        a, b = (
            as_expr(_as_long(left, axis, b.shape[axis])),
            as_expr(_as_long(right, axis, a.shape[axis])),
        )
    return _terms("vecdot", a.conj() if "complex" in a._dtype else a, b, axis, dtype)


def matmul_terms(a: Array, b: Array, dtype: DType) -> Terms:
    if isinstance(a, Expr) or isinstance(b, Expr):
        raise TypeError("matmul: a factor is an expression; expected an array: call its compute()")
    a, b = (x if is_compiling(x) else as_input("matmul", x) for x in (a, b))
    axis = -1 if b.ndim == 1 else -2
    batches = zip(a.shape[-3::-1], b.shape[-3::-1], strict=False)
    fits = a.ndim > 0 and b.ndim > 0 and a.shape[-1] == b.shape[axis]
    if not fits or any(m != n and m != 1 and n != 1 for m, n in batches):
        raise ValueError(
            f"matmul: the factors have shapes {tuple(a.shape)} and {tuple(b.shape)}; expected as "
            "many columns in the first as rows in the second, and batches that broadcast"
        )
    a = _as_long(a, -1, b.shape[axis])
    if a.ndim > 1 and b.ndim > 2:
        b = b[..., None, :, :]
    return _terms("matmul", as_expr(a if b.ndim == 1 else a[..., None]), as_expr(b), axis, dtype)


def multiply(
    a: Array, b: Array, dtype: DType = None, out: Array = None, initial: Any = None,
    threads: int | None = None, workspace: Array = None,
) -> Array:  # fmt: skip
    """`matmul`, with a value that each sum starts from."""
    if dtype is None and not is_compiling(a, b):
        library = routes[type(a)]
        if isinstance(library, Library) and routes[type(b)] is library:
            try:
                if (product := library.matmul(a, b, out, initial, threads, workspace)) is not None:
                    return product
            except WatchedError:
                pass
    terms = matmul_terms(a, b, dtype)
    return terms.summed("matmul", out=out, initial=initial, threads=threads, workspace=workspace)


def vecdot(
    a: Array, b: Array, axis: int = -1, *, dtype: DType = None, out: Array = None,
    threads: int | None = None, workspace: Array = None,
) -> Array:  # fmt: skip
    """`sum(conj(a) * b)` along an axis, which counts from the end unless the ranks are equal.

    >>> af.vecdot([[1, 2], [3, 4]], [10, 1])
    array([12, 34])
    """
    terms = vecdot_terms(a, b, dtype, axis)
    return terms.summed("vecdot", out=out, threads=threads, workspace=workspace)


def matmul(
    a: Array, b: Array, *, dtype: DType = None, out: Array = None, threads: int | None = None,
    workspace: Array = None,
) -> Array:  # fmt: skip
    """`a @ b`. Each output has the bits of `sum(lazy(a[i]) * b[:, j])`, rounded once.

    >>> af.matmul([[1, 2], [3, 4]], [[0, 1], [1, 0]])
    array([[2, 1],
           [4, 3]])
    """
    return multiply(a, b, dtype, out, None, threads, workspace)
