"""Hints for the tracer of torch.compile. They are attributes, so that PyTorch is not imported."""

from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


def constant(function: _Function) -> _Function:
    """The tracer runs it on its constant arguments, and does not look inside."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def traced_as(substitute: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """The tracer follows the substitute instead."""

    def mark(function: _Function) -> _Function:
        function._torchdynamo_inline = substitute  # type: ignore[attr-defined]
        return function

    return mark


def _has_tensor(*values: Any) -> bool:
    import torch

    from axfold._operators.deferred import DeferredExpr

    return any(isinstance(value, (torch.Tensor, DeferredExpr)) for value in values)


@traced_as(_has_tensor)
def is_compiling(*values: Any) -> bool:
    """Whether torch.compile is tracing, and one of the values is a tensor or made of tensors."""
    return False
