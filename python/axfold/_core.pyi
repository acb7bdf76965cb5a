from collections.abc import Callable
from types import ModuleType
from typing import Any, Protocol

from axfold._expr import Expr

version: str
dtype_names: tuple[str, ...]

# What keeps the memory alive, its address, the type's name, the shape, the strides, the GPU's
# index or -1 for the CPU, and whether a GPU would be AMD's.
_Description = tuple[object, int, str, tuple[int, ...], tuple[int, ...], int, bool]

class _Adapter(Protocol):
    """An array library other than NumPy. Types go by NumPy's names; `like` is the call's input."""

    array_type: type
    strides_in_bytes: bool
    # Whether a call must wait for the GPU, because the library's later work would not.
    must_wait: bool

    def describe(self, array: Any, role: str, writing: bool) -> _Description: ...
    # Each gives a new contiguous array on the device of `like`, and its address.
    def allocate(self, like: Any, shape: tuple[int, ...], dtype: str) -> tuple[Any, int]: ...
    # Only an array of rank 0 is uploaded while a graph is being `captured`.
    def upload(self, like: Any, host: Any, captured: bool) -> tuple[Any, int]: ...
    def dtype_name(self, dtype: Any) -> str: ...
    # What the library gives where axfold by itself would give `natural`, for an input and weights
    # of the types `operands`.
    def result_dtype(self, stat: str, natural: str, operands: tuple[str, ...]) -> str: ...
    def current_stream(self, gpu: int) -> int: ...
    def mark_written(self, array: Any) -> None: ...

class Term:
    """The base class of Expr, which keeps its arrays alive."""

    _shape: tuple[int, ...]
    _dtype: str
    _like: Any  # one of its arrays, or None; NumPy's of rank 0 do not count
    _rank_0: Any  # such an array, if the term is nothing else; or None
    # With operands, the operation as `apply` takes it. Without, a number or a name, or None for an
    # array.
    _form: Any
    _operands: tuple[Expr, ...]

def of_array(library: Library, array: Any, /) -> Expr: ...

# One of Python's numbers, which is weak, or a NumPy array of rank 0, which is read now.
def of_scalar(scalar: Any, /) -> Expr: ...

# An array keeps its own type.
def to_expr(value: Any, /) -> Expr: ...
def to_operands(values: tuple[Any, ...], /) -> tuple[Expr, ...]: ...

# One of the operands' arrays, which must share a library; None if they have none.
def common_like(operation: str, operands: tuple[Expr, ...], /) -> Any: ...

# The form is a name from operations.cpp, or ("astype", dtype), ("index", axis) or
# ("integer_power", exponent).
def apply(form: str | tuple[str, Any], /, *values: Any) -> Expr: ...

class Join:
    @staticmethod
    def trace(
        operands: list[Expr], function: Callable[[list[Expr], list[Expr]], list[Expr]], /
    ) -> Join: ...
    def is_same(self, other: Join, /) -> bool: ...

class RunOffsets:
    """Where the runs of some keys start, for the option `offsets`."""

    def to_list(self) -> list[int]: ...

class Plan:
    def explain(self) -> str: ...
    def workspace_bytes(self) -> int: ...

class ReducePlan:
    def explain(self) -> str: ...
    def workspace_bytes(self) -> int: ...

class MapPlan:
    def explain(self) -> str: ...
    def workspace_bytes(self) -> int: ...

class RowPlan:
    def explain(self) -> str: ...
    def workspace_bytes(self) -> int: ...

# The options are out, threads and workspace.
def compute(x: Expr, /, *options: Any) -> Any: ...
def plan_compute(x: Expr, /, *options: Any) -> MapPlan: ...

# The options are axis, dtype, out, where, weight, bias, eps, threads and workspace.
def normalize(name: str, x: Any, /, *options: Any) -> Any: ...
def normalize_any(name: str, x: Any, /, *options: Any) -> Any: ...
def plan_normalize(name: str, x: Any, /, *options: Any) -> RowPlan: ...

class ExprRoute:
    """Passes an Expr to the library of its arrays."""

    def reduce(self, stats: str | tuple[str, ...], x: Any, **options: Any) -> Any: ...
    def plan(self, stats: str | tuple[str, ...], x: Any, **options: Any) -> Plan: ...

class Library:
    """Reduces one library's arrays. The options are those of the public functions.

    `stats` is a name, which gives one result, or a tuple of names, which gives a list of them.
    """

    def reduce(self, stats: str | tuple[str, ...], x: Any, **options: Any) -> Any: ...
    def plan(self, stats: str | tuple[str, ...], x: Any, **options: Any) -> Plan: ...
    # The options are out, initial, threads and workspace. None unless it is a usual product.
    def matmul(self, a: Any, b: Any, /, *options: Any) -> Any: ...
    # `initial` and `outs` are empty, or have one entry for each operand.
    def reduce_joined(
        self,
        operands: list[Expr],
        like: Any,
        join: Join,
        initial: tuple[Any, ...],
        outs: tuple[Any, ...],
        **options: Any,
    ) -> list[Any]: ...
    def plan_joined(
        self,
        operands: list[Expr],
        like: Any,
        join: Join,
        initial: tuple[Any, ...],
        outs: tuple[Any, ...],
        **options: Any,
    ) -> ReducePlan: ...
    # The text is that of _operators/call.py, with its numbers filled in.
    def run_encoded(self, text: str, arrays: list[Any], /) -> list[Any]: ...
    # For arrays of these types and shapes.
    def result_dtypes(
        self, text: str, arrays: tuple[tuple[str, tuple[int, ...]], ...], /
    ) -> list[str]: ...
    # Whether it is no more than its memory, and nothing but autograd may be following it.
    def is_plain(self, array: Any, /) -> bool: ...
    # Raises if a call would refuse the array.
    def check(self, array: Any, role: str, /) -> None: ...
    # The first key of each run, as an array of this library, and the runs' offsets.
    def find_runs(self, keys: Any, threads: int | None) -> tuple[Any, RunOffsets]: ...
    @property
    def plans_kept(self) -> int: ...
    @property
    def plans_missed(self) -> int: ...

class Accumulation:
    """`host` is NumPy's library. `like` is one of the chunk's arrays, or None."""

    @staticmethod
    def of_statistics(
        host: Library,
        stats: str | tuple[str, ...],
        axis: Any,
        start: Any,
        keepdims: bool,
        dtype: Any,
        initial: Any,
        skipna: bool,
        correction: float | None,
        ddof: float | None,
        ord: float,
        threads: int | None,
    ) -> Accumulation: ...
    @staticmethod
    def of_join(
        host: Library,
        axis: Any,
        start: Any,
        keepdims: bool,
        initial: tuple[Any, ...],
        threads: int | None,
    ) -> Accumulation: ...
    @staticmethod
    def from_bytes(data: bytes, /) -> Accumulation: ...
    # `chunk` is an array or an Expr.
    def update(self, library: Library, chunk: Any, like: Any, where: Any, weights: Any) -> None: ...
    def update_joined(
        self, library: Library, operands: list[Expr], like: Any, join: Join
    ) -> None: ...
    def merge(self, later: Accumulation, /) -> None: ...
    def results(self, library: Library, /) -> list[Any]: ...
    def to_bytes(self) -> bytes: ...
    def copy(self) -> Accumulation: ...
    # An array beside the latest chunk, or None.
    @property
    def like(self) -> Any: ...
    # As they were given; empty for a join.
    @property
    def names(self) -> str | tuple[str, ...]: ...
    @property
    def buffer_bytes(self) -> int: ...
    @property
    def start(self) -> int: ...
    @property
    def stop(self) -> int: ...

# `ranks` has the members of the C++ class Ranks. `update` gives the share to what `make` gave, and
# `finish` is called where that has become the whole.
def reduce_across(
    ranks: Any,
    root: int | None,
    make: Callable[[], Accumulation],
    update: Callable[[], None],
    finish: Callable[[], None],
) -> None: ...

# Capsules that run such calls, by XLA's name for the platform.
def xla_handlers() -> dict[str, object]: ...
def numpy_library() -> Library: ...
def adapted_library(adapter: _Adapter) -> Library: ...

# Reads and makes plain tensors by itself, where this PyTorch has the C functions for it.
def torch_library(adapter: _Adapter, torch: ModuleType) -> Library: ...

# The address, and the strides in elements.
def read_dlpack(capsule: object) -> tuple[int, tuple[int, ...]]: ...
