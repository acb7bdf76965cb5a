"""GPT-2 small under `axfold.torch.reproducible()`, against eager PyTorch."""

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable
from typing import Any

from bench.machine import Machine
from bench.results import Figures, Row
from bench.rows import median_seconds
from bench.timing import Call

_PROMPT, _STEPS = 512, 8


def _within(block: Any, job: Any) -> Any:
    import torch

    with block(), torch.no_grad():
        return job()


def _as_graph(call: Call) -> Call:
    import torch

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = call()

    def replay() -> Any:
        graph.replay()
        return result

    return replay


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
        own = copy.copy(cache)
        own.layers = [copy.copy(layer) for layer in cache.layers]
        return [model(token, cache=own).logits for token in continuation.split(1, 1)][-1]

    jobs = {
        f"Prefill of {length} tokens": lambda: model(prompt).logits,
        f"Decoding {_STEPS} more": decode,
    }
    forms: dict[str, Callable[[Call], Call]] = {"": lambda call: call}
    if machine.device == "cuda":
        forms[", as CUDA graphs"] = _as_graph
    rows: list[Row] = []
    for (form, make), (name, job) in itertools.product(forms.items(), jobs.items()):
        ours = make(functools.partial(_within, reproducible, job))
        theirs = make(functools.partial(_within, contextlib.nullcontext, job))
        torch.testing.assert_close(ours(), theirs(), rtol=1e-3, atol=1e-3)
        seconds = median_seconds(machine, {"axfold": ours, "torch": theirs})
        rows.append(
            {
                "Job": name + form,
                "axfold (ms)": seconds["axfold"] * 1e3,
                "PyTorch (ms)": seconds["torch"] * 1e3,
                "Over PyTorch": seconds["torch"] / seconds["axfold"],
            }
        )
    prefill, decoding = (1 / row["Over PyTorch"] for row in rows[-2:])
    return Figures(
        rows,
        f"GPT-2 small takes {prefill:.2f} times eager PyTorch's time for a prefill, and "
        f"{decoding:.2f} times for decoding{list(forms)[-1]}.",
    )
