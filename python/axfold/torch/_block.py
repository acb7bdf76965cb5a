"""Tells whether a thread is in a `reproducible()` block, and what that allows."""

from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack


class BlockMode(TorchDispatchMode):  # type: ignore[misc]
    """A thread has one while it is in a block, or in a backward pass that a block started."""

    allowed: frozenset[str] = frozenset()


def current_mode() -> BlockMode | None:
    return next((m for m in _get_current_dispatch_mode_stack() if isinstance(m, BlockMode)), None)
