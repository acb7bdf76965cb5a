"""Reductions of an array that comes in chunks."""

import functools
import os
import threading
import weakref
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from axfold import _core, _numpy
from axfold._classes import is_masked_array
from axfold._conversion import to_array
from axfold._errors import class_name, naming
from axfold._expr import NARROW_FLOATS, Expr
from axfold._masked import split_chunk
from axfold._operators.deferred import realize
from axfold._reduce import read_operands, trace
from axfold._routes import library_of, portable_dtype
from axfold._stats import make_result, to_names
from axfold._types import Array, Axis, DType, JoinFunction, Operation


class _Traced(NamedTuple):
    """A join, for operands of these types."""

    dtypes: list[str]
    in_tuple: int | None  # how many, if they come in a tuple
    join: _core.Join

    def is_of(self, function: JoinFunction) -> bool:
        states = (np.empty(1, "float32" if name in NARROW_FLOATS else name) for name in self.dtypes)
        terms = [_core.to_expr(state) for state in states]
        return trace(function, terms, self.in_tuple).is_same(self.join)


def _on_host(initial: Any) -> Any:
    """Chunks may come from any library, so another library's scalar is read now."""
    if isinstance(initial, dict):
        return {name: _on_host(value) for name, value in initial.items()}
    if library_of(initial) is _numpy.library:
        return initial
    if initial.ndim != 0:
        shape = tuple(initial.shape)
        raise ValueError(f"Accumulator: initial has shape {shape}; expected a scalar or shape ()")
    library_of(initial).check(initial, "initial")
    return initial.item()


class _LostLock(AbstractContextManager[object]):
    """In a forked child, stands for a lock that one of the parent's other threads was holding."""

    def __enter__(self) -> None:
        raise RuntimeError(
            "Accumulator: this process was forked while another thread was using the accumulator; "
            "expected a fork between its calls, or a copy made before the fork"
        )

    def __exit__(self, *_: object) -> None:
        pass


def _replace_lost_locks() -> None:
    for reference in list(_living.values()):
        if (accumulator := reference()) is None:
            continue
        lock: Any = accumulator._lock
        if isinstance(lock, _LostLock) or not lock.acquire(blocking=False):
            accumulator._lock = _LostLock()
        else:
            lock.release()


# A WeakValueDictionary would double the time to make an accumulator.
_living: dict[int, "weakref.ref[Accumulator]"] = {}
os.register_at_fork(after_in_child=_replace_lost_locks)


class Accumulator:
    """Reduces an array that comes in chunks along its first reduced axis, with one call's bits.

    `stat` names one statistic, or several as for `stats`, or is a join as for `reduce`; the options
    are that call's. The first chunk begins at index `start` of that axis. A call that raises leaves
    the accumulator unchanged.

    >>> acc = af.Accumulator("mean")
    >>> for chunk in ([1, 2], [6]):
    ...     acc.update(chunk)
    >>> acc.result()
    np.float64(3.0)
    """

    __module__ = "axfold"
    __slots__ = ("__weakref__", "_core", "_join", "_lock", "_traced")

    def __init__(
        self,
        stat: Operation,
        axis: Axis = None,
        *,
        start: SupportsIndex = 0,
        keepdims: bool = False,
        dtype: DType = None,
        initial: Any = None,
        correction: float | None = None,
        ddof: float | None = None,
        ord: float = 2,
        skipna: bool = False,
        threads: int | None = None,
    ) -> None:
        if not callable(stat):
            self._own(_core.Accumulation.of_statistics(
                _numpy.library, stat if isinstance(stat, str) else to_names(stat), axis, start,
                keepdims, portable_dtype(dtype), _on_host(initial), skipna, correction, ddof, ord,
                threads,
            ))  # fmt: skip
            return
        if skipna or ord != 2 or any(given is not None for given in (dtype, correction, ddof)):
            raise TypeError(
                "Accumulator: dtype, correction, ddof, ord or skipna is given; expected none of "
                "them with a join"
            )
        values = initial if isinstance(initial, tuple | list) else (initial,)
        values = () if initial is None else tuple(map(_on_host, values))
        core = _core.Accumulation.of_join(_numpy.library, axis, start, keepdims, values, threads)
        self._own(core, stat)

    def _own(self, core: _core.Accumulation, join: JoinFunction | None = None) -> "Accumulator":
        self._core = core
        self._join = join
        # A signal handler may want it while its thread has it.
        self._lock: AbstractContextManager[object] = threading.RLock()
        self._traced: _Traced | None = None
        _living[id(self)] = weakref.ref(self, functools.partial(_living.pop, id(self)))
        return self

    @property
    def start(self) -> int:
        """The first index of the chunks so far.

        >>> af.Accumulator("sum", start=100).start
        100
        """
        with self._lock:
            return self._core.start

    @property
    def stop(self) -> int:
        """The index at which the next chunk begins.

        >>> acc = af.Accumulator("sum", start=100)
        >>> acc.update([1, 2, 3])
        >>> acc.stop
        103
        """
        with self._lock:
            return self._core.stop

    def update(self, chunk: Any, *, where: Array = None, weights: Array = None) -> None:
        """Takes the next chunk: an array or an expression, or for a join its operands.

        It may be empty, and of any library and device. Its type and its other axes are those of the
        first, and it has `where` and `weights` if that had. A mask counts as `where`. On a GPU the
        work is queued on the library's current stream.

        >>> af.Accumulator("mean").update([1, 3], weights=[1, 3])
        """
        if self._join is not None:
            if where is not None or weights is not None:
                raise TypeError("update: where or weights is given; expected neither with a join")
            return self._update_joined(self._join, chunk)
        chunk = realize(chunk)
        like = chunk._like if type(chunk) is Expr else chunk
        library = library_of(like)
        if library is _numpy.library and type(chunk) not in (np.ndarray, Expr):
            with naming("update"):
                array = to_array(chunk, "the chunk")
                # netCDF4 gives a masked array even of a variable that lacks nothing.
                if is_masked_array(array) and (array is chunk or np.ma.is_masked(array)):
                    array, where = split_chunk(array, where)
                like = chunk = np.asarray(array)
        with self._lock:
            self._core.update(library, chunk, like, where, weights)

    def _update_joined(self, join: JoinFunction, operands: Any) -> None:
        count, like, terms = read_operands("update", operands)
        dtypes = [term._dtype for term in terms]
        traced = self._traced
        if traced is None or (traced.dtypes, traced.in_tuple) != (dtypes, count):
            traced = _Traced(dtypes, count, trace(join, terms, count))
        with self._lock:
            self._core.update_joined(library_of(like), terms, like, traced.join)
            self._traced = traced

    def merge(self, later: "Accumulator") -> None:
        """Takes over the chunks of one with the same options, which starts where this stops.

        >>> first, later = af.Accumulator("sum"), af.Accumulator("sum", start=2)
        >>> first.update([1, 2])
        >>> later.update([4])
        >>> first.merge(later)
        >>> first.result()
        np.int64(7)
        """
        if not isinstance(later, Accumulator):
            raise TypeError(f"merge: later is a {class_name(type(later))}; expected an Accumulator")
        later = later.__copy__()
        traced = later._traced
        if traced and self._join and self._join is not later._join and not traced.is_of(self._join):
            raise TypeError("merge: the later accumulator has another join; expected the same")
        with self._lock:
            self._core.merge(later._core)
            self._traced = self._traced or traced

    def result(self) -> Any:
        """What one call on the chunks so far would give, if `where` left out those before `start`.

        It is of the latest chunk's library, on its device; after loading, of NumPy.

        >>> acc = af.Accumulator("max")
        >>> acc.update([3, 1, 4])
        >>> acc.result()
        np.int64(4)
        """
        with self._lock:
            results = self._core.results(library_of(self._core.like))
            names, traced = self._core.names, self._traced
        if traced:
            return results[0] if traced.in_tuple is None else tuple(results)
        return results[0] if isinstance(names, str) else make_result(names, results)

    def to_bytes(self) -> bytes:
        """Saves statistics, but not a join. Any later axfold can read the bytes, in C++ too.

        >>> af.Accumulator("sum").to_bytes()[:8]
        b'axfoldAC'
        """
        with self._lock:
            return self._core.to_bytes()

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview) -> "Accumulator":
        """Restores what `to_bytes` saved. Raises ValueError if the bytes are damaged.

        >>> af.Accumulator.from_bytes(af.Accumulator("sum", start=5).to_bytes())
        <axfold.Accumulator of 'sum' from 5 to 5>
        """
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"from_bytes: data is a {class_name(type(data))}; expected bytes")
        return object.__new__(cls)._own(_core.Accumulation.from_bytes(bytes(data)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_bytes, (self.to_bytes(),)

    def __copy__(self) -> "Accumulator":
        with self._lock:
            other = object.__new__(type(self))._own(self._core.copy(), self._join)
            other._traced = self._traced
        return other

    def __deepcopy__(self, memo: object) -> "Accumulator":
        return self.__copy__()

    def __sizeof__(self) -> int:
        """With the states, since Dask decides by this what to move and to spill."""
        with self._lock:
            return object.__sizeof__(self) + self._core.buffer_bytes

    def __repr__(self) -> str:
        stat = self._join or self._core.names
        return f"<axfold.Accumulator of {stat!r} from {self.start} to {self.stop}>"
