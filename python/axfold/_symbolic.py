"""Errors for code that wants the value of an expression, which has none."""

from typing import Any, NoReturn

from axfold._core import Term

_ADVICE = {
    "absolute": "axfold.abs",
    "clip": "axfold.minimum and axfold.maximum",
    "fmax": "axfold.maximum",
    "fmin": "axfold.minimum",
    "logical_and": "a & b on comparisons",
    "logical_not": "~a on a comparison",
    "logical_or": "a | b on comparisons",
    "logical_xor": "a ^ b on comparisons",
    "matmul": "axfold.matmul(x.compute(), y)",
    "square": "x ** 2",
}


def numpy_refusal(function: str) -> TypeError:
    import axfold

    own = f"axfold.{function}" if function in axfold.__all__ else "operators and axfold's functions"
    return TypeError(
        f"numpy.{function} cannot take an axfold expression; write {_ADVICE.get(function, own)}"
    )


class Symbolic(Term):
    __slots__ = ()

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "an axfold expression has no truth value; write axfold.where(condition, a, b) for "
            "`if`, & | ~ for `and`, `or`, `not` and chained comparisons, and axfold.maximum or "
            "axfold.minimum for max() or min()"
        )

    def __float__(self) -> NoReturn:
        raise TypeError(
            "an axfold expression is not a Python number; write x.astype(dtype) for float() or "
            "int(), and axfold.sqrt, exp, log, isnan or isfinite for those of the math module"
        )

    __int__ = __complex__ = __float__

    def __getitem__(self, key: Any) -> NoReturn:
        raise TypeError(
            "an axfold expression cannot be indexed or unpacked; slice its arrays instead. A join "
            "gets tuples only if the operands of axfold.reduce are a tuple"
        )

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError(
            "an axfold expression is not an array; reduce it, or call .compute() for its elements. "
            "Beside one, a masked array must be passed as its .data"
        )

    def __array_function__(self, function: Any, *rest: Any) -> NoReturn:
        raise numpy_refusal(function.__name__)
