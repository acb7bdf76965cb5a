"""Per-row and per-column statistics of a model's weights, checked against float64 NumPy.

    python examples/weight_statistics.py [FILE.safetensors]

Without a file it downloads sentence-transformers/all-MiniLM-L6-v2 (91 MB). It needs safetensors,
ml_dtypes and, to download, huggingface_hub. Where PyTorch has a GPU, it runs there too.
"""

import argparse
import importlib.util
import sys
from typing import Any

import ml_dtypes  # noqa: F401 - lets NumPy hold bfloat16 weights
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

import axfold as af

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
STATISTICS = ("min", "max", "mean", "std")
# Of a row's or column's largest magnitude. The rounding error of a tree grows only with log n.
TOLERANCE = 1e-6


def statistics(matrix: Any, axis: int) -> list[Any]:
    """All four from one read of a NumPy array or a PyTorch tensor, on its own device."""
    results = af.stats(matrix, STATISTICS, axis=axis, dtype="float32")
    return [getattr(results, name) for name in STATISTICS]


@np.errstate(invalid="ignore")
def error_of(results: NDArray[Any], matrix: NDArray[Any], axis: int) -> float:
    wide = matrix.astype(np.float64)
    expected = np.array([getattr(wide, name)(axis) for name in STATISTICS])
    scale = np.abs(wide).max(axis).clip(min=np.finfo(np.float32).tiny)
    same = (results == expected) | (np.isnan(results) & np.isnan(expected))
    return float(np.max(np.where(same, 0, np.abs(results - expected) / scale)))


def gpu_agrees(results: NDArray[Any], matrix: NDArray[Any], axis: int) -> bool:
    import torch

    stored = torch.from_numpy(matrix.view(np.uint8)).view(getattr(torch, matrix.dtype.name))
    on_gpu = torch.stack(statistics(stored.cuda(), axis))
    return bool(on_gpu.cpu().numpy().tobytes() == results.tobytes())


def has_gpu() -> bool:
    if importlib.util.find_spec("torch") is None:
        return False
    import torch

    return bool(torch.cuda.is_available())


def download() -> str:
    from huggingface_hub import hf_hub_download

    return str(hf_hub_download(MODEL, "model.safetensors"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", help=f"a .safetensors file (default: {MODEL})")
    path = parser.parse_args().file or download()
    try:
        weights = safe_open(path, framework="numpy")
    except (OSError, SafetensorError) as error:
        sys.exit(f"cannot read {path}: {error}")

    use_gpu, errors, same_bits = has_gpu(), [], []
    print(f"{'':52}{'':8}{'means':>22}{'deviations':>22}{'error':>10}")
    for name in weights.keys():  # noqa: SIM118 - not a dict
        stored = weights.get_slice(name)
        shape = stored.get_shape()
        if len(shape) != 2 or 0 in shape or stored.get_dtype() not in ("BF16", "F16", "F32", "F64"):
            continue
        matrix = weights.get_tensor(name)
        for lines, axis in (("rows", 1), ("columns", 0)):
            results = np.array(statistics(matrix, axis))
            errors.append(error_of(results, matrix, axis))
            if use_gpu:
                same_bits.append(gpu_agrees(results, matrix, axis))
            ranges = "".join(f"{r.min():.4f} to {r.max():.4f}".rjust(22) for r in results[2:])
            print(f"{ascii(name)[1:-1]:52}{lines:8}{ranges}{errors[-1]:10.1e}")
    if not errors:
        sys.exit(f"{path} holds no floating-point matrices")

    worst = np.max(errors)
    verdict = "agree" if worst <= TOLERANCE else "DO NOT agree"
    print(f"\n{len(errors) // 2} matrices {verdict} with float64 NumPy: largest error {worst:.1e}")
    if use_gpu:
        print(f"The GPU gives {'the same' if all(same_bits) else 'DIFFERENT'} bits")
    return 0 if worst <= TOLERANCE and all(same_bits) else 1


if __name__ == "__main__":
    sys.exit(main())
