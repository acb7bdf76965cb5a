"""Reductions of an array that MPI ranks share along its first reduced axis, in rank order.

Shares may be uneven or empty, and of any library and device. The bits are those of a single call on
the whole. Every rank of `comm`, an mpi4py intracommunicator, makes the same call; the default is
COMM_WORLD. If one has bad input, or two disagree, all of them raise.
"""

import operator
from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np

from axfold import _core
from axfold._accumulator import Accumulator
from axfold._errors import class_name
from axfold._types import Array, Axis, Operation

try:
    from mpi4py import MPI
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("axfold.mpi needs mpi4py; install axfold[mpi]") from error

__all__ = ["allreduce", "reduce"]


class _Ranks:
    def __init__(self, operation: str, comm: Any) -> None:
        if not MPI.Is_initialized() or MPI.Is_finalized():
            raise ValueError(
                f"{operation}: MPI is not running; expected a call between Init and Finalize"
            )
        self._comm = MPI.COMM_WORLD if comm is None else comm
        if not isinstance(self._comm, MPI.Intracomm) or self._comm == MPI.COMM_NULL:
            found = (
                "null" if isinstance(comm, MPI.Comm) and not comm else f"a {class_name(type(comm))}"
            )
            raise TypeError(f"{operation}: comm is {found}; expected an mpi4py intracommunicator")
        self.rank: int = self._comm.Get_rank()
        self.size: int = self._comm.Get_size()

    def gather(self, number: int) -> list[int]:
        numbers = np.empty(self.size, np.int64)
        self._comm.Allgather(np.array([number], np.int64), numbers)
        return numbers.tolist()

    def reduce(
        self,
        own: memoryview,
        combined: memoryview | None,
        unit_bytes: int,
        combine: Callable[[int, int], None],
        root: int | None,
    ) -> None:
        def apply(left: Any, right: Any, _: object) -> None:
            if len(left):
                combine(left.address, right.address)

        # A buffer is one element, so that MPI cannot split it.
        unit = MPI.BYTE.Create_contiguous(unit_bytes)
        whole = unit.Create_contiguous(len(own) // unit_bytes).Commit()
        operation = MPI.Op.Create(apply, commute=False)
        buffers = [own, 1, whole], None if combined is None else [combined, 1, whole]
        try:
            if root is None:
                self._comm.Allreduce(*buffers, operation)
            else:
                self._comm.Reduce(*buffers, operation, root)
        finally:
            for handle in (operation, whole, unit):
                handle.Free()


def _check_root(root: SupportsIndex, size: int) -> int:
    try:
        number = operator.index(root)
    except TypeError:
        raise TypeError(f"reduce: root is {root!r}; expected an integer") from None
    if not 0 <= number < size:
        raise ValueError(f"reduce: root is {number}; expected 0 to {size - 1}")
    return number


def _reduce_shares(
    ranks: _Ranks,
    root: int | None,
    stat: Any,
    x: Any,
    axis: Axis,
    options: dict[str, Any],
    refusal: Exception | None = None,
) -> Any:
    """A refusal is raised where the other ranks hear of it, so that none is left waiting."""
    operands = {name: options.pop(name, None) for name in ("where", "weights")}
    made: list[Accumulator] = []
    results = [None]

    def make() -> _core.Accumulation:
        if refusal is not None:
            raise refusal
        made.append(Accumulator(stat, axis, start=0, **options))
        return made[0]._core

    _core.reduce_across(
        ranks,
        root,
        make,
        lambda: made[0].update(x, **operands),
        lambda: results.append(made[0].result()),
    )
    return results[-1]


def allreduce(
    stat: Operation,
    x: Array,
    axis: Axis = None,
    *,
    comm: Any = None,
    **options: Any,
) -> Any:
    """The result on every rank, of the library and on the device of its own share `x`.

    `stat` and the options are as for `Accumulator` and its `update`.

    >>> af.mpi.allreduce("max", [3, 1, 4])  # after import axfold.mpi
    np.int64(4)
    """
    return _reduce_shares(_Ranks("allreduce", comm), None, stat, x, axis, options)


def reduce(
    stat: Operation,
    x: Array,
    axis: Axis = None,
    *,
    root: SupportsIndex = 0,
    comm: Any = None,
    **options: Any,
) -> Any:
    """As `allreduce`, but ranks other than `root` get None.

    >>> af.mpi.reduce("max", [3, 1, 4], root=0)  # on rank 0
    np.int64(4)
    """
    ranks = _Ranks("reduce", comm)
    try:
        number, refusal = _check_root(root, ranks.size), None
    except (TypeError, ValueError) as error:
        number, refusal = 0, error
    return _reduce_shares(ranks, number, stat, x, axis, options, refusal)
