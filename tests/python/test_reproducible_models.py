"""Unmodified Hugging Face models have golden logits and weights under `reproducible()`.

As a program it prints the hashes, for the instruction sets that a process chooses as it starts.
"""

import hashlib
import inspect
import json
import os
import runpy
import subprocess
import sys
import zlib

import numpy as np
import pytest

import axfold as af
from manual import ROOT
from test_bits_cpu import machine_targets

torch = pytest.importorskip("torch")

from axfold.torch import reproducible  # noqa: E402
from test_reproducible import all_bits  # noqa: E402

# Of the logits, and of the weights after training.
GOLDEN = {
    "gpt2 float32": ("64924d2ef4ea", "f3e16b5367e8"),
    "gpt2 bfloat16": ("cb49a6215f99", "19c7062bc2f9"),
    "llama float32": ("b63fecdb6c6f", "ac942950d1e6"),
    "llama bfloat16": ("0d21f23fc005", "7d8c7dbfb7d0"),
    "bert float32": ("77cb3b13d9d5", "325b816504a4"),
    "bert bfloat16": ("0eca651aa5a9", "937e41a7b8a5"),
}
VOCABULARY, LENGTH, STEPS = 61, 19, 20

on_each_device = pytest.mark.libraries("torch-cpu", "torch-cuda")
each_model = pytest.mark.parametrize("name", GOLDEN)


def build(name, device="cpu", attention="sdpa", layers=2):
    transformers = pytest.importorskip("transformers")
    family, dtype = name.split()
    shape = {
        "vocab_size": VOCABULARY, "hidden_size": 48, "num_hidden_layers": layers,
        "num_attention_heads": 4, "max_position_embeddings": 64, "bos_token_id": None,
        "eos_token_id": None,
    }  # fmt: skip
    if family == "gpt2":
        kind, config = transformers.AutoModelForCausalLM, transformers.GPT2Config(**shape)
    elif family == "llama":
        config = transformers.LlamaConfig(**shape, intermediate_size=72, num_key_value_heads=2)
        kind = transformers.AutoModelForCausalLM
    else:
        config = transformers.BertConfig(**shape, intermediate_size=72)
        kind = transformers.AutoModelForMaskedLM
    # Llama computes its rotary frequencies as it is built. The random weights are replaced.
    with reproducible(allow=["normal_", "uniform_"]):
        model = kind.from_config(config, dtype=getattr(torch, dtype), attn_implementation=attention)
    generator = np.random.RandomState(0)  # whose stream NumPy has frozen
    for key, weight in sorted(model.named_parameters()):
        is_gain = weight.ndim == 1 and key.endswith("weight")
        values = generator.randint(-32, 33, weight.shape) / 128 + is_gain  # exact in bfloat16
        weight.detach().copy_(torch.from_numpy(values))
    return model.to(device).eval()


def some_tokens(rows, length, device="cpu", seed=1):
    values = np.random.RandomState(seed).randint(0, VOCABULARY, (rows, length), np.int64)
    return torch.from_numpy(values).to(device)


def digest(*tensors):
    as_bytes = (each.detach().cpu().contiguous().view(torch.uint8).numpy() for each in tensors)
    return hashlib.sha256(b"".join(each.tobytes() for each in as_bytes)).hexdigest()[:12]


def logits_alone(model):
    with reproducible(), torch.no_grad():
        return model(some_tokens(1, LENGTH, model.device)).logits[0]


def logits_in_a_batch(model, rows, length):
    """The same sequence, as the last row of a batch that is padded on the right."""
    tokens = some_tokens(rows, length, model.device, seed=2)
    tokens[-1, :LENGTH] = some_tokens(1, LENGTH, model.device)
    mask = torch.ones_like(tokens)
    mask[-1, LENGTH:] = 0
    with reproducible():
        return model(tokens, attention_mask=mask).logits[-1, :LENGTH]


def logits_in_pieces(model, sizes, cache=None):
    found = []
    # AXFOLD_PYTHON may have a transformers from before the argument was renamed.
    name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
    with reproducible(), torch.no_grad():
        for piece in some_tokens(1, LENGTH, model.device).split(sizes, 1):
            output = model(piece, **{name: cache}, use_cache=True)
            cache = output[name]
            found.append(output.logits[0])
    return torch.cat(found)


def train(model, foreach):
    tokens = some_tokens(3, 11, model.device)
    mask = torch.ones_like(tokens)
    mask[1, 7:] = 0
    labels, losses = tokens.masked_fill(mask == 0, -100), []
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, foreach=foreach)
    with reproducible():
        for _ in range(STEPS):
            optimizer.zero_grad()
            loss = model(tokens, attention_mask=mask, labels=labels).loss
            loss.backward()
            norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 0.05, foreach=foreach)
            optimizer.step()
            assert losses or norm > 0.05, "nothing is clipped"
            losses.append(loss.item())
    assert losses[-1] < losses[0] / 4
    return digest(*(weight for _, weight in sorted(model.named_parameters())))


@pytest.fixture(autouse=True)
def _one_thread():
    """PyTorch's idle threads spin, which would double the time of these small models."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@on_each_device
@each_model
def test_logits_ignore_the_batch_padding_and_grad_mode(library, name):
    model = build(name, library.device)
    assert digest(logits_alone(model)) == GOLDEN[name][0]
    assert digest(logits_in_a_batch(model, 3, LENGTH)) == GOLDEN[name][0]
    assert digest(logits_in_a_batch(model, 1, LENGTH + 1)) == GOLDEN[name][0]
    with torch.inference_mode():
        assert digest(logits_in_a_batch(model, 5, 40)) == GOLDEN[name][0]


@on_each_device
@pytest.mark.parametrize("name", [name for name in GOLDEN if "bert" not in name])
def test_decoding_has_the_logits_of_a_prefill(library, name):
    model = build(name, library.device)
    assert digest(logits_in_pieces(model, 1)) == GOLDEN[name][0]
    assert digest(logits_in_pieces(model, [7, 1, 11])) == GOLDEN[name][0]
    cache = sys.modules["transformers"].StaticCache(model.config, max_cache_len=37)
    assert digest(logits_in_pieces(model, [16, 1, 2], cache)) == GOLDEN[name][0]


@on_each_device
@each_model
def test_attention_written_out_with_finite_masks(library, name):
    model = build(name, library.device, attention="eager")
    alone = digest(logits_alone(model))
    assert digest(logits_in_a_batch(model, 2, 33)) == alone
    assert "bert" in name or digest(logits_in_pieces(model, [17, 1, 1])) == alone


@on_each_device
@each_model
def test_logits_are_as_accurate_as_pytorchs(library, name):
    model = build(name, library.device)
    tokens, found = some_tokens(1, LENGTH, library.device), logits_alone(model)
    own = model(tokens).logits[0]
    exact = model.double()(tokens).logits[0]
    assert (found - exact).norm() < 1.5 * (own - exact).norm()


@on_each_device
@each_model
@pytest.mark.parametrize("foreach", [True, False])
def test_training_ends_in_the_golden_weights(library, name, foreach):
    assert train(build(name, library.device, layers=1), foreach) == GOLDEN[name][1]


@pytest.mark.parametrize(
    ("target", "capability", "threads", "trained"),
    [
        ("baseline", "default", "1", ["gpt2 float32", "llama bfloat16"]),
        ("avx2", "avx2", "3", ["llama float32", "bert bfloat16"]),
    ],
)
def test_other_instruction_sets_and_threads(target, capability, threads, trained):
    pytest.importorskip("transformers")
    if target not in machine_targets():
        pytest.skip(f"this processor has no {target}")
    settings = {
        "AXFOLD_CPU_TARGET": target, "ATEN_CPU_CAPABILITY": capability,
        "AXFOLD_NUM_THREADS": threads, "OMP_NUM_THREADS": threads, "OMP_WAIT_POLICY": "passive",
        "AXFOLD_TEST_THREAD_ELEMENTS": "4096",
    }  # fmt: skip
    command = [sys.executable, __file__, *trained]
    found = json.loads(subprocess.check_output(command, env=os.environ | settings, timeout=300))
    assert found.pop("operators") == zlib.crc32(all_bits())
    assert found.pop("capability") == capability.upper()
    assert target in found.pop("plan")
    assert found == {name: list(GOLDEN[name][: 1 + (name in trained)]) for name in GOLDEN}


@on_each_device
def test_the_example(library, tmp_path, capsys):
    build("gpt2 float32").save_pretrained(tmp_path)
    import tokenizers
    import transformers

    words = tokenizers.models.WordLevel({f"w{i}": i for i in range(VOCABULARY)}, "w0")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(tmp_path)
    example = runpy.run_path(str(ROOT / "examples/language_model.py"))
    example["main"](library.device, str(tmp_path), "w3 w1 w4")
    text, *_, hashes = capsys.readouterr().out.splitlines()
    assert text.startswith("w3 w1 w4 w")
    assert hashes.split() == ["axfold", *["7b24883c"] * 3]


def print_hashes(*trained):
    found = {name: [digest(logits_in_a_batch(build(name), 5, 40))] for name in GOLDEN}
    for name in trained:
        found[name].append(train(build(name, layers=1), foreach=True))
    found["operators"] = zlib.crc32(all_bits())
    found["capability"] = torch.backends.cpu.get_cpu_capability()
    found["plan"] = str(af.explain("sum", np.ones(4096, np.float32)))
    print(json.dumps(found))


if __name__ == "__main__":
    print_hashes(*sys.argv[1:])
