"""Refuses TorchScript, whose fused kernels and folded constants no dispatch mode sees."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from axfold.torch._block import current_mode


def _guarded(call: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(function: Any, /, *arguments: Any, **options: Any) -> Any:
        mode = current_mode()
        if mode is None:
            return call(function, *arguments, **options)
        if "torchscript" not in mode.allowed:
            raise RuntimeError(
                f"axfold: {function.name} is TorchScript, which has no reproducible form; call the "
                "Python code that it was made from, or accept PyTorch's bits with "
                "allow=['torchscript']"
            )
        with _disable_current_modes():
            return call(function, *arguments, **options)

    return guarded


@contextlib.contextmanager
def guarding_scripts() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for kind in (torch._C.ScriptFunction, torch._C.ScriptMethod):
            stack.callback(setattr, kind, "__call__", vars(kind)["__call__"])
            setattr(kind, "__call__", _guarded(kind.__call__))  # noqa: B010
        yield
