"""Three reductions that are not built in. Each takes NumPy, PyTorch, CuPy or JAX arrays.

python examples/own_reducers.py
"""

from typing import Any

import numpy as np

import axfold as af

Pair = tuple[af.Expr, af.Expr]


def argmax(x: Any, axis: int) -> Any:
    """The greatest value and its index. `left` is the earlier one, so it wins a tie."""

    def join(left: Pair, right: Pair) -> Pair:
        later = right[0] > left[0]
        return af.where(later, right[0], left[0]), af.where(later, right[1], left[1])

    return af.reduce((x, af.index(x, axis)), join, axis)


def recurrence(factors: Any, terms: Any, start: float) -> Any:
    """The last h of each row, where h = factors[t] * h + terms[t] at each step t."""

    def one_after_the_other(first: Pair, then: Pair) -> Pair:
        return first[0] * then[0], first[1] * then[0] + then[1]

    return af.reduce((factors, terms), one_after_the_other, axis=-1, initial=(1, start))[1]


def cosine_similarity(a: Any, b: Any) -> Any:
    """Of each row of a with that of b: three sums from one read, and no temporary."""
    a, b = af.lazy(a), af.lazy(b)
    ab, aa, bb = af.reduce(
        (a * b, a * a, b * b),
        lambda left, right: (left[0] + right[0], left[1] + right[1], left[2] + right[2]),
        axis=-1,
    )
    return ab / (aa * bb) ** 0.5


def main() -> None:
    print("argmax:", *argmax(np.array([3.0, 9, 4, 9]), axis=0))
    print("recurrence:", recurrence(np.array([2.0, 3, 4]), np.array([1.0, 0, 5]), start=1))
    print("cosine similarity:", cosine_similarity([[3.0, 4], [1, 0]], [[4.0, 3], [-2, 0]]))


if __name__ == "__main__":
    main()
