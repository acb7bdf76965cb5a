"""Names for the types in signatures."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, SupportsIndex, TypeAlias

from axfold import _core

# NumPy's, PyTorch's, CuPy's or JAX's. They share no base class, and none may be imported for this.
Array: TypeAlias = Any
# One of the input library's types, one of NumPy's, or a name.
DType: TypeAlias = Any
Axis: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None
# One statistic, or several.
Names: TypeAlias = str | tuple[str, ...]
JoinFunction: TypeAlias = Callable[[Any, Any], Any]
# A statistic's name, several names, or a join.
Operation: TypeAlias = str | Iterable[str] | JoinFunction


ROW_OPERATIONS = ("softmax", "log_softmax", "layer_norm", "rms_norm")


class Prefixes(NamedTuple):
    reverse: bool
    include_initial: bool


class Windows(NamedTuple):
    width: int
    min_count: int


class Groups(NamedTuple):
    labels: Array
    groups: int


class Route(Protocol):
    """How inputs of one class are reduced: a `_core.Library`, or something in front of one."""

    def reduce(self, stats: Names, x: Any, **options: Any) -> Any: ...
    def plan(self, stats: Names, x: Any, **options: Any) -> _core.Plan: ...
