"""PyTorch: results come from its allocator, and work goes on its current stream."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch._C import _functorch
from torch._functorch.pyfunctorch import temporarily_pop_interpreter_stack
from torch.autograd import forward_ad

from axfold import _core, _numpy
from axfold._errors import class_name, unsupported_device, unsupported_dtype, watched

_DTYPES = {name: getattr(torch, name) for name in _core.dtype_names if hasattr(torch, name)}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_IS_ROCM = torch.version.hip is not None
_TRACING_MODES = tuple(torch._C._TorchDispatchModeKey.__members__.values())


def _public_raw_stream(gpu: int) -> int:
    return int(torch.cuda.current_stream(gpu).cuda_stream)


# The private function, which Triton also relies on, saves microseconds on every call.
_raw_stream = getattr(torch._C, "_cuda_getCurrentRawStream", _public_raw_stream)


def _refuse_tracing() -> None:
    """A tracer sees PyTorch's operations alone, and would take a result for a constant."""
    if torch._C._is_tracing():
        tracer = "torch.jit.trace"
    elif torch._ops._len_torch_dispatch_stack_pre_dispatch() or any(
        map(torch._C._get_dispatch_mode, _TRACING_MODES)
    ):
        tracer = "make_fx, torch.export or another tracing mode"
    else:
        return
    raise watched("the call", f"is being traced by {tracer}", "make it outside the trace")


def _has_tangent(tensor: Any) -> bool:
    """A transform hides the tangents of the tensors that come from outside it."""
    innermost = _functorch.peek_interpreter_stack()
    if innermost is None or innermost.level() <= _functorch.maybe_get_level(tensor):
        return forward_ad.unpack_dual(tensor).tangent is not None
    with temporarily_pop_interpreter_stack():
        return _has_tangent(tensor)


def _refuse_derivatives(tensor: Any, role: str) -> None:
    if tensor.requires_grad and torch.is_grad_enabled():
        raise watched(
            role, "requires a gradient", "pass tensor.detach(), or call under torch.no_grad()"
        )
    if _has_tangent(tensor):
        raise watched(role, "has a tangent of forward-mode AD", "pass tensor.detach()")


def _unwrap(tensor: Any, role: str, writing: bool) -> Any:
    """The tensor that holds the values, inside the wrappers of torch.func's transforms."""
    if tensor.layout is not torch.strided or tensor.is_nested:
        kind = "nested" if tensor.is_nested else tensor.layout
        raise TypeError(f"{role} is a {kind} tensor; expected a dense one, as from .to_dense()")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ or tensor.is_meta:
        kind = "meta tensor" if tensor.is_meta else class_name(type(tensor))
        raise watched(role, f"is a {kind} and may hold no data", "pass a plain tensor")
    if _functorch.is_batchedtensor(tensor) or _functorch.is_legacy_batchedtensor(tensor):
        raise watched(role, "is batched by vmap", "pass the whole batch outside vmap, with axis")
    _refuse_derivatives(tensor, role)
    if torch._is_functional_tensor(tensor):
        torch._sync(tensor)
        inner = torch._from_functional_tensor(tensor)
    elif _functorch.is_gradtrackingtensor(tensor):
        inner = _functorch.get_unwrapped(tensor)
    else:
        return tensor
    if writing:
        raise RuntimeError(
            f"{role} belongs to a transform of torch.func, which would not see it written; "
            f"call without {role}"
        )
    return _unwrap(inner, role, writing)


def _check_storage(tensor: Any, role: str) -> None:
    if tensor.numel() == 0:
        return
    size, first = tensor.element_size(), tensor.storage_offset()
    last = first + sum(
        (n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True)
    )
    stored = 0 if tensor.data_ptr() == first * size else tensor.untyped_storage().nbytes()
    if stored < (last + 1) * size:
        raise RuntimeError(
            f"{role} has {stored} bytes of storage; expected {(last + 1) * size}: it has been "
            "freed or shrunk, so gather or load the tensor again"
        )


def _in_memory(tensor: Any, role: str, writing: bool) -> Any:
    """A tensor whose memory holds the values. Refuses one that is more than its values."""
    _refuse_tracing()
    tensor = _unwrap(tensor, role, writing)
    if not (tensor.is_cuda or tensor.is_cpu):
        raise unsupported_device(role, tensor.device)
    if tensor.dtype not in _NAMES:
        raise unsupported_dtype(role, tensor.dtype)
    if tensor._is_zerotensor():
        if writing:
            raise ValueError(f"{role} is an immutable ZeroTensor; expected its .clone()")
        with torch._C._DisableFuncTorch():
            return tensor.new_zeros(()).expand(tensor.shape)
    with torch._C.DisableTorchFunctionSubclass():
        _check_storage(tensor, role)
    if not (tensor.is_conj() or tensor.is_neg()):
        return tensor
    if writing:
        raise ValueError(f"{role} is a conjugated or negated view; expected a plain tensor")
    return _in_memory(tensor.resolve_conj().resolve_neg(), role, writing)


def to_numpy(tensor: Any, role: str) -> NDArray[Any]:
    """For a tensor on the CPU beside another library's input."""
    tensor = _in_memory(tensor, role, False)
    with torch._C._DisableFuncTorch():
        return np.asarray(tensor)


def _with_address(made: Any) -> tuple[Any, int]:
    """A mode or a transform may have wrapped what was made."""
    with torch._C.DisableTorchFunctionSubclass():
        return made, _in_memory(made, "a new tensor", False).data_ptr()


class _Adapter:
    array_type: type = torch.Tensor
    strides_in_bytes = False
    must_wait = False
    current_stream = staticmethod(_raw_stream)
    # While a thread has one of these dispatch keys, the extension leaves all tensors to this class.
    watching_keys = tuple(
        int(torch._C._dispatch_key_parse(name))
        for name in (
            "Tracer",
            "Python",
            "PreDispatch",
            "Functionalize",
            "FuncTorchDynamicLayerFrontMode",
        )
    )

    def describe(self, tensor: Any, role: str, writing: bool) -> "_core._Description":
        is_wrapper = _functorch.is_gradtrackingtensor(tensor) or torch._is_functional_tensor(tensor)
        tensor = _in_memory(tensor, role, writing)
        # An expression then keeps the wrapper, and notices if that is given another tensor.
        owner = (tensor,) if is_wrapper else tensor
        name, gpu = _NAMES[tensor.dtype], tensor.get_device()
        return owner, tensor.data_ptr(), name, tensor.shape, tensor.stride(), gpu, _IS_ROCM

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: str) -> tuple[Any, int]:
        _refuse_tracing()
        return _with_address(like.new_empty(shape, dtype=_DTYPES[dtype]))

    def upload(self, like: Any, host: Any, captured: bool) -> tuple[Any, int]:
        if host.ndim == 0:  # a fill waits for nothing, and a graph's own pool keeps its memory
            return _with_address(like.new_full((), host.item(), dtype=_DTYPES[host.dtype.name]))
        # A copy from pageable memory would wait for the stream.
        pinned = torch.from_numpy(_numpy.bytes_of(host)).pin_memory()
        return _with_address(pinned.to(like.device, non_blocking=True))

    def dtype_name(self, dtype: Any) -> str:
        if not isinstance(dtype, torch.dtype):
            return _numpy.dtype_name(dtype)
        if dtype not in _NAMES:
            raise unsupported_dtype("the result", dtype)
        return _NAMES[dtype]

    def result_dtype(self, stat: str, natural: str, operands: tuple[str, ...]) -> str:
        return "int64" if natural == "uint64" and stat in ("sum", "prod") else natural

    def mark_written(self, tensor: Any) -> None:
        # Autograd then notices if a value that it saved has been overwritten.
        if not tensor.is_inference():
            torch.autograd.graph.increment_version(tensor)


library = _core.torch_library(_Adapter(), torch)
