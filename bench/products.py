"""Matrix products, against the BLAS that PyTorch uses."""

import functools
import itertools
import math

import axfold as af
from bench.machine import Machine
from bench.results import Figures, Row
from bench.rows import median_seconds, random_tensor, spread

_FEW_ROWS = 8

# Batches, rows, length, columns, whether the right factor is stored transposed, and the type.
_Case = tuple[int, int, int, int, bool, str]
_WEIGHTS = [(768, 3072), (4096, 4096)]
_CASES: list[_Case] = [
    *(
        (1, rows, *weights, is_transposed, "float32")
        for rows, weights, is_transposed in itertools.product(
            (1, 8, 128, 2048), _WEIGHTS, (False, True)
        )
    ),
    *((1, 1, 4096, 4096, is_transposed, "bfloat16") for is_transposed in (False, True)),
    (1, 3, 1001, 2003, False, "float32"),
    (1, 333, 1001, 777, False, "float32"),
    # Attention's two products, in a prefill and in decoding.
    *((12, rows, 64, 512, True, "float32") for rows in (512, 1)),
    *((12, rows, 512, 64, False, "float32") for rows in (512, 1)),
]


def against_blas(shrink: int, machine: Machine) -> Figures:
    import torch

    torch.set_float32_matmul_precision("highest")
    table: list[Row] = []
    shares: dict[bool, list[float]] = {True: [], False: []}
    for batches, rows, length, columns, is_transposed, dtype in _CASES:
        inner, width = (max(n // math.isqrt(shrink), 1) for n in (length, columns))
        a = random_tensor(machine, dtype, batches * rows * inner).view(batches, rows, inner)
        b = random_tensor(machine, dtype, batches * inner * width)
        b = b.view(batches, width, inner).mT if is_transposed else b.view(batches, inner, width)
        a, b = a.squeeze(0), b.squeeze(0)
        ours = functools.partial(af.matmul, a, b, threads=machine.threads)
        torch.testing.assert_close(ours(), a @ b, rtol=0.02, atol=0.01)
        seconds = median_seconds(
            machine, {"axfold": ours, "torch": functools.partial(torch.matmul, a, b)}
        )
        shares[rows <= _FEW_ROWS].append(seconds["torch"] / seconds["axfold"])
        table.append(
            {
                "Product": f"{batches} x " * (batches > 1)
                + f"{rows} x {inner} by {inner} x {width}"
                + ", transposed" * is_transposed
                + f", {dtype}",
                "axfold (ms)": seconds["axfold"] * 1e3,
                "GFLOP/s": 2e-9 * batches * rows * inner * width / seconds["axfold"],
                "Over PyTorch": seconds["torch"] / seconds["axfold"],
            }
        )
    return Figures(
        table,
        f"In geometric mean, axfold has {spread(shares[True])} of PyTorch's speed with up to "
        f"{_FEW_ROWS} rows, and {spread(shares[False])} with more.",
    )
