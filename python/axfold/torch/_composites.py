"""Keeps PyTorch from choosing kernels by device, which it does before a dispatch mode is asked."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from axfold.torch._torchscript import guarding_scripts


def _rms_norm(input: Any, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Any:
    """As the CPU has it. CUDA's is one operator, whose gradient adds up in another order."""
    shape = tuple(normalized_shape)
    if input.shape[-len(shape) :] != shape or (weight is not None and weight.shape != shape):
        raise RuntimeError(f"rms_norm: expected the input's rows and the weight in shape {shape}")
    composite = torch._C.DispatchKey.CompositeImplicitAutograd
    fused = torch.ops.aten._fused_rms_norm.default
    return fused._op_dk(composite, input, shape, weight, eps)[0]


def _multi_dot(tensors: Any, *, out: Any = None) -> Any:
    """From the left. PyTorch chooses the order by the shapes, and so by the batch."""
    torch.linalg.multi_dot([each.to("meta") for each in tensors])  # for its checks
    return torch.matmul(functools.reduce(torch.matmul, tensors[:-1]), tensors[-1], out=out)


def _chain_matmul(*tensors: Any, out: Any = None) -> Any:
    return _multi_dot(tensors, out=out) if tensors[1:] else torch.chain_matmul(*tensors, out=out)


_REPLACED: dict[Any, Callable[..., Any]] = {
    torch.linalg.multi_dot: _multi_dot,
    torch.chain_matmul: _chain_matmul,
    torch._weight_norm: lambda v, g, dim=0: v * (g / torch.norm_except_dim(v, 2, dim)),
}
if torch.__version__ >= "2.9":
    _REPLACED |= dict.fromkeys((torch.rms_norm, torch.nn.functional.rms_norm), _rms_norm)


class _Functions(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        return _REPLACED.get(function, function)(*arguments, **(options or {}))


# Turned off: TorchScript's fusers, `nn.Transformer`'s fused paths, and 16-bit sums in attention.
_SWITCHES = (
    (torch._C._jit_can_fuse_on_cpu, torch._C._jit_override_can_fuse_on_cpu),
    (torch._C._jit_can_fuse_on_gpu, torch._C._jit_override_can_fuse_on_gpu),
    (torch._C._jit_texpr_fuser_enabled, torch._C._jit_set_texpr_fuser_enabled),
    (torch.backends.mha.get_fastpath_enabled, torch.backends.mha.set_fastpath_enabled),
    (
        torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed,
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp,
    ),
)


class _ProcessSettings:
    """These belong to all threads, so the first block sets them and the last puts them back."""

    def __init__(self) -> None:
        self._lock, self._blocks, self._undo = threading.Lock(), 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._blocks == 0:
                self._undo.enter_context(guarding_scripts())
                # Compiled code would do its arithmetic unseen.
                self._undo.enter_context(torch.compiler.set_stance("force_eager"))
                # It would order three factors by their shapes.
                self._undo.enter_context(torch.backends.opt_einsum.flags(enabled=False))
                self._undo.enter_context(sdpa_kernel(SDPBackend.MATH))
                for is_on, turn in _SWITCHES:
                    self._undo.callback(turn, is_on())
                    turn(False)
            self._blocks += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._blocks -= 1
            if self._blocks == 0:
                self._undo.close()


_settings = _ProcessSettings()


@contextlib.contextmanager
def same_on_every_device() -> Iterator[None]:
    with _settings, _Functions():
        yield
