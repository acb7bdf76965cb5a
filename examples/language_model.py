"""Runs an unmodified language model, with logits that ignore how it is run.

    python examples/language_model.py [DEVICE [MODEL [PROMPT]]]

It continues a prompt token by token. Then it computes the same logits in one pass, alone and in a
padded batch, and prints a checksum of each. MODEL is a folder, or a name on the Hugging Face Hub.
The default is a download of 350 MB. It needs `pip install torch transformers`.
"""

import sys
import zlib
from typing import Any

import torch
import transformers

import axfold.torch


def three_ways(model: Any, tokens: torch.Tensor) -> tuple[torch.Tensor, list[torch.Tensor]]:
    """The continued prompt, and the logits that chose its new tokens."""
    output = model.generate(
        tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=16, do_sample=False,
        output_logits=True, return_dict_in_generate=True,
    )  # fmt: skip
    tokens, decoded = output.sequences, torch.cat(output.logits)
    length = tokens.shape[1]
    batch, chosen = tokens.repeat(3, 2), slice(length - 1 - len(decoded), length - 1)
    mask = torch.ones_like(batch)
    mask[0, length:] = 0
    alone, padded = model(tokens).logits, model(batch, attention_mask=mask).logits
    return tokens[0], [decoded, alone[0, chosen], padded[0, chosen]]


def checksum(logits: torch.Tensor) -> str:
    return f"{zlib.crc32(logits.float().numpy(force=True).tobytes()):08x}"


@torch.no_grad()  # type: ignore[untyped-decorator]
def main(
    device: str = "cpu", name: str = "distilbert/distilgpt2", prompt: str = "The same bits on every"
) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    with axfold.torch.reproducible():  # some models compute tables as they load
        model = transformers.AutoModelForCausalLM.from_pretrained(name).to(device)
    start = tokenizer(prompt, return_tensors="pt").input_ids.to(device)

    _, of_pytorch = three_ways(model, start)
    with axfold.torch.reproducible():
        tokens, of_axfold = three_ways(model, start)

    print(tokenizer.decode(tokens))
    print("         decoding  prefill   in a batch")
    print("PyTorch", *map(checksum, of_pytorch), sep="  ")
    print("axfold ", *map(checksum, of_axfold), sep="  ")


if __name__ == "__main__":
    main(*sys.argv[1:])
