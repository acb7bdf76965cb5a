"""Where to look for cliffs: a grid of shapes, and random calls of every kind."""

import functools
import itertools
import math
import random
from collections.abc import Iterator

from bench.workloads import Workload, numpy_dtype

DTYPES = ("float32", "float16")
OPERATIONS = ("sum", "var", "argmax")
# The share of the ceiling that nearly every point should pass.
GOOD_SHARE = {"cpu": 0.35, "cuda": 0.75}

_PRIMES = (11, 13, 29, 53, 97, 193, 389, 769, 1543, 6151, 24593, 196613, 786433, 3145739)
_POWERS = (*range(2, 15), 16, 20, 24)
_AROUND_POWERS = (2**k + step for k in _POWERS for step in (-1, 0, 1))
_LENGTHS = sorted({2, 6, *_PRIMES, *(n for n in _AROUND_POWERS if n <= 2**24)})
_INNER = (2, 3, 4, 7, 8, 16, 17, 31, 32, 64, 127, 256, 1025, 4096, 65537, 2**20)
# For (reduced, kept, reduced) shapes: the kept length, and the run that follows it.
_KEPT = (2, 3, 16, 61, 256, 1025)
_RUNS = (2, 3, 4, 7, 8, 16, 17, 49, 64, 196, 257)


def _layouts(elements: int) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Shapes of one to three times so many elements, with their reduced axes."""

    def filled(*rest: int) -> tuple[int, ...]:
        return (-(-elements // math.prod(rest)), *rest)

    for length in _LENGTHS:
        for inner in (1, *_INNER):
            if length * inner <= 2 * elements:
                yield filled(length, inner), (1,)
    for inner in _INNER:
        if inner < elements <= inner * 2**24:
            yield (1, *filled(inner)), (1,)
    for kept, run in itertools.product(_KEPT, _RUNS):
        if kept * run <= elements:
            yield filled(kept, run), (0, 2)


def _spelled(shape: tuple[int, ...], axes: tuple[int, ...]) -> str:
    return "x".join(f"[{n}]" if axis in axes else str(n) for axis, n in enumerate(shape))


@functools.cache
def points(least_bytes: int) -> list[Workload]:
    found = []
    for dtype, op, offset in itertools.product(DTYPES, OPERATIONS, (0, 1)):
        for shape, axes in _layouts(max(1, least_bytes // numpy_dtype(dtype).itemsize)):
            name = f"{op}:f{dtype[-2:]}:{_spelled(shape, axes)}{'+1' if offset else ''}"
            found.append(Workload(name, op, dtype, shape, axes, offset=offset))
    return list(dict.fromkeys(found))


def random_calls(least_bytes: int, count: int, seed: int) -> list[Workload]:
    """Each has a random statistic, type, layout and option."""
    choose = random.Random(seed).choice
    found = []
    for _ in range(count):
        dtype = choose(("float32", "float32", "float64", "float16", "bfloat16", "uint8", "int16"))
        op = choose(("sum", "mean", "max", "argmax", "var", "norm", "logsumexp", "mean+std"))
        options = [""] * 3
        if op in ("sum", "mean", "var") and "int" not in dtype:
            options += ["nan", "where", "weights" * (op != "sum")]
        option = choose(options)
        shape, axes = choose(list(_layouts(max(1, least_bytes // numpy_dtype(dtype).itemsize))))
        layout = choose(("", "", "", "transposed", "sliced")) if not option else ""
        point = Workload(
            f"{op}:{dtype}:{_spelled(shape, axes)}:{option or layout}".rstrip(":"),
            "nan" + op if option == "nan" else op,
            dtype,
            shape[::-1] if layout == "transposed" else shape,
            axes,
            view=":,1:,:" if layout == "sliced" and shape[1] > 2 else "",
            permute=(2, 1, 0) if layout == "transposed" else (),
            option=option.removeprefix("nan"),
            broadcast=choose(((), tuple({0, 1, 2} - set(axes)))) if option else (),
        )
        found.append(point)
    return found


def sample(workloads: list[Workload], count: int, seed: int) -> list[Workload]:
    """A random few, in their order."""
    chosen = random.Random(seed).sample(range(len(workloads)), min(count, len(workloads)))
    return [workloads[index] for index in sorted(chosen)]
