"""Trains a small classifier with PyTorch, to the same weights on every device.

    python examples/train_classifier.py [DEVICE]

All its arithmetic is axfold's, the matrix products and the optimiser's steps too. So the checksum
that it prints does not depend on the device, the instruction set or the number of threads.
"""

import sys
import zlib

import numpy as np
import torch

import axfold as af

POINTS, HIDDEN, CLASSES, STEPS = 2048, 32, 3, 100


def uniform(generator: np.random.Generator, *shape: int) -> torch.Tensor:
    """From -1 to 1. Normal numbers would depend on the machine's logarithm."""
    return torch.from_numpy(generator.random(shape, np.float32) * 2 - 1)


def linear(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return af.sum(af.lazy(x[:, None]) * weight, axis=-1)


def logits(points: torch.Tensor, weights: list[torch.Tensor]) -> torch.Tensor:
    first, bias, gain, second = weights
    hidden = af.rms_norm(af.tanh(af.lazy(linear(points, first)) + bias), weight=gain)
    return linear(hidden, second)


def main(device: str = "cpu") -> None:
    generator = np.random.default_rng(0)
    points = uniform(generator, POINTS, 2).to(device)
    radius = af.lazy(af.vector_norm(points, axis=1))
    labels = af.where(radius < 0.6, 0, af.where(radius < 0.9, 1, 2)).compute()  # three rings
    shapes = [(HIDDEN, 2), (HIDDEN,), (HIDDEN,), (CLASSES, HIDDEN)]
    weights = [uniform(generator, *shape).to(device).requires_grad_() for shape in shapes]
    velocities = [torch.zeros_like(weight) for weight in weights]

    for _ in range(STEPS):
        scores = af.log_softmax(logits(points, weights))
        loss = af.mean(-af.lazy(scores), where=af.index(scores, 1) == labels[:, None])
        gradients = torch.autograd.grad(loss, weights)
        with torch.no_grad():
            for weight, velocity, gradient in zip(weights, velocities, gradients, strict=True):
                (af.lazy(velocity) * 0.9 + gradient).compute(velocity)
                (weight - af.lazy(velocity) * 0.1).compute(weight)

    accuracy = af.mean(af.lazy(af.argmax(logits(points, weights), axis=1)) == labels)
    checksum = zlib.crc32(b"".join(weight.numpy(force=True).tobytes() for weight in weights))
    print(f"loss {loss.item():.4f}, accuracy {accuracy.item():.1%}, weights {checksum:08x}")


if __name__ == "__main__":
    main(*sys.argv[1:])
