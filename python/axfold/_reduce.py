"""Reductions by a join of the user's own."""

from collections.abc import Callable
from typing import Any, TypeVar

from axfold._core import Join, Library, common_like, to_expr, to_operands
from axfold._dynamo import is_compiling, traced_as
from axfold._errors import WatchedError, class_name
from axfold._expr import Expr, as_scalar_if_rank_0, named
from axfold._operators import entry
from axfold._operators.deferred import realize
from axfold._routes import library_of
from axfold._types import Array, Axis, JoinFunction

_Result = TypeVar("_Result")
_MODULES_OF_STATISTICS = ("axfold._reductions", "axfold._nan_reductions")


def are_several(operands: Any) -> bool:
    """A list of numbers, or of lists, is one array."""
    if isinstance(operands, list):
        return any(getattr(item, "ndim", 0) for item in operands)
    return isinstance(operands, tuple)


def read_operands(operation: str, operands: Any) -> tuple[int | None, Array, list[Expr]]:
    """How many there are if they come in a tuple, an array of their library, and their terms."""
    count = len(operands) if are_several(operands) else None
    if count == 0:
        raise ValueError(f"{operation}: operands is empty; expected an array, or a tuple of them")
    exprs = to_operands(tuple(map(realize, (operands,) if count is None else operands)))
    return count, common_like(operation, exprs), list(exprs)


def _one_for_each(given: Any, count: int | None, subject: str) -> tuple[Any, ...]:
    """`count` is None where the operand is not in a tuple."""
    is_sequence = isinstance(given, (tuple, list))
    if count is None and not is_sequence and given is not None:
        return (given,)
    if is_sequence and len(given) == count:
        return tuple(given)
    found = "None" if given is None else f"a {class_name(type(given))}"
    found += f" of {len(given)}" if is_sequence else ""
    if count is None:
        raise TypeError(f"reduce: {subject} {found}; expected one value, as there is one operand")
    error = ValueError if is_sequence else TypeError
    raise error(f"reduce: {subject} {found}; expected a tuple of {count}, one for each operand")


@traced_as(lambda join: None)
def _check_join(join: JoinFunction) -> None:
    if not callable(join):
        raise TypeError(f"reduce: join is {join!r}; expected a function of (left, right)")
    if getattr(join, "__module__", None) in _MODULES_OF_STATISTICS:
        raise TypeError(
            f"reduce: join is the statistic axfold.{join.__name__}; expected a function of (left, "
            f"right), or {join.__name__!r} in a call that takes a name"
        )


def _joined(join: JoinFunction, left: Any, right: Any, count: int | None) -> tuple[Any, ...]:
    """What the join returns for lists of expressions."""
    sides = (left[0], right[0]) if count is None else (tuple(left), tuple(right))
    return _one_for_each(join(*sides), count, "the join returns")


def trace(join: JoinFunction, operands: list[Expr], count: int | None) -> Join:
    def on_terms(left: list[Expr], right: list[Expr]) -> list[Expr]:
        for side, terms in (("left", left), ("right", right)):
            for i, term in enumerate(terms):
                named(term, side if count is None else f"{side}[{i}]")
        return [as_scalar_if_rank_0(to_expr(value)) for value in _joined(join, left, right, count)]

    _check_join(join)
    return Join.trace(operands, on_terms)


def reduce(
    operands: Array | tuple[Array, ...],
    join: JoinFunction,
    axis: Axis = None,
    *,
    initial: Any = None,
    keepdims: bool = False,
    out: Any = None,
    threads: int | None = None,
    workspace: Array = None,
) -> Any:
    """Folds arrays or expressions, which broadcast together, with an associative `join`.

    `join(left, right)` is called once, on expressions that stand for two partial results, and
    returns values of their types. `left` is the earlier, so it need not commute. With a tuple of
    operands, `left`, `right`, what the join returns, `initial`, `out` and the result are all tuples
    of that length. `initial` is joined once, on the left; only an empty sequence needs it.

    >>> af.reduce([0b110, 0b011], lambda left, right: left ^ right)
    np.int64(5)
    """
    return reduce_joined(
        operands, join, axis=axis, initial=initial, keepdims=keepdims, out=out, threads=threads,
        workspace=workspace,
    )  # fmt: skip


def reduce_joined(
    operands: Any, join: JoinFunction, out: Any, workspace: Any, **options: Any
) -> Any:
    several = operands if are_several(operands) else (operands,)
    count = len(several) if are_several(operands) else None
    must_be_plain = out is not None or workspace is not None
    if must_be_plain or not is_compiling(*several):
        try:
            results = call_joined(
                Library.reduce_joined, operands, join, out=out, workspace=workspace, **options
            )
            return results[0] if count is None else tuple(results)
        except WatchedError:
            if must_be_plain:
                raise
    _check_join(join)
    initial = options.pop("initial")
    results = entry.reduce_joined(
        several,
        lambda left, right: _joined(join, left, right, count),
        () if initial is None else _one_for_each(initial, count, "initial is"),
        **options,
    )
    return results[0] if count is None else tuple(results)


def call_joined(
    method: Callable[..., _Result],
    operands: Any,
    join: JoinFunction,
    *,
    initial: Any = None,
    out: Any = None,
    **options: Any,
) -> _Result:
    count, like, terms = read_operands("reduce", operands)
    return method(
        library_of(like),
        terms,
        like,
        trace(join, terms, count),
        () if initial is None else _one_for_each(initial, count, "initial is"),
        () if out is None else _one_for_each(out, count, "out is"),
        **options,
    )
