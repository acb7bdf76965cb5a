"""GPT-2 small under `axfold.torch.reproducible()`, against eager PyTorch."""

import contextlib
import functools
from typing import Any

from bench.machine import Machine
from bench.results import Figures, Row
from bench.rows import median_seconds

_PROMPT, _STEPS = 512, 8


def _within(block: Any, job: Any) -> Any:
    import torch

    with block(), torch.no_grad():
        return job()


def against_eager(shrink: int, machine: Machine) -> Figures:
    """In float32 with random weights, which take as long as trained ones."""
    import torch
    import transformers

    from axfold.torch import reproducible

    torch.set_float32_matmul_precision("highest")
    size = {"n_layer": max(12 // shrink, 1), "vocab_size": max(50257 // shrink, 1)}
    config = transformers.AutoConfig.for_model("gpt2", bos_token_id=0, eos_token_id=0, **size)
    auto: Any = transformers.AutoModelForCausalLM
    model, length = auto.from_config(config).to(machine.device).eval(), max(_PROMPT // shrink, 2)
    tokens = torch.randint(config.vocab_size, (1, length + _STEPS), device=machine.device)
    prompt, continuation = tokens[:, :length], tokens[:, length:]
    with torch.no_grad():
        cache = model(prompt).cache

    def decode() -> Any:
        steps = [model(token, cache=cache).logits for token in continuation.split(1, 1)]
        cache.crop(-_STEPS)
        return steps[-1]

    jobs = {
        f"Prefill of {length} tokens": lambda: model(prompt).logits,
        f"Decoding {_STEPS} more": decode,
    }
    rows: list[Row] = []
    costs = []
    for name, job in jobs.items():
        ours = functools.partial(_within, reproducible, job)
        theirs = functools.partial(_within, contextlib.nullcontext, job)
        torch.testing.assert_close(ours(), theirs(), rtol=1e-3, atol=1e-3)
        seconds = median_seconds(machine, {"axfold": ours, "torch": theirs})
        costs.append(seconds["axfold"] / seconds["torch"])
        rows.append(
            {
                "Job": name,
                "axfold (ms)": seconds["axfold"] * 1e3,
                "PyTorch (ms)": seconds["torch"] * 1e3,
                "Over PyTorch": 1 / costs[-1],
            }
        )
    return Figures(
        rows,
        f"GPT-2 small takes {costs[0]:.2f} times eager PyTorch's time for a prefill, and "
        f"{costs[1]:.2f} times for decoding.",
    )
