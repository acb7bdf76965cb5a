"""Keeps the calls that a gradient is made of, since the rules take far longer than a small call."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from axfold import _core
from axfold._operators.call import Encoded, decode, result_dtypes
from axfold._operators.derivatives import Derivative
from axfold._types import Array

Run = Callable[[Encoded], Sequence[Array]]


class _Recorded:
    """Stands for the array that a replay will have in this place."""

    def __init__(self, recording: "_Recording", shape: Sequence[int], dtype: Any) -> None:
        self.recording, self.shape, self.dtype = recording, tuple(shape), dtype
        self.ndim = len(shape)
        self.place = recording.places
        recording.places += 1

    def _view(self, make: Callable[[Array], Array], shape: Sequence[int]) -> "_Recorded":
        self.recording.steps.append((lambda arrays: [make(*arrays)], [self.place]))
        return _Recorded(self.recording, shape, self.dtype)

    def reshape(self, shape: Sequence[int]) -> "_Recorded":
        return self._view(operator.methodcaller("reshape", shape), shape)

    def __getitem__(self, part: slice) -> "_Recorded":
        shape = (len(range(self.shape[0])[part]), *self.shape[1:])
        return self._view(operator.itemgetter(part), shape)


class _Recording:
    def __init__(self, library: _core.Library, run: Run) -> None:
        self._library, self._run = library, run
        self.places = 0
        self.steps: list[tuple[Callable[[list[Array]], Sequence[Array]], list[int]]] = []

    def run(self, encoded: Encoded) -> list[_Recorded]:
        text = encoded.with_numbers()

        def step(arrays: list[Array]) -> Any:
            return self._run(Encoded(text, arrays))

        dtypes = result_dtypes(self._library, encoded)  # first, since it may refuse the call
        self.steps.append((step, [array.place for array in encoded.arrays]))
        shape = decode(encoded)[0].result_shape()
        return [_Recorded(self, shape, dtype) for dtype in dtypes]


@functools.lru_cache(maxsize=512)
def _record(
    library: _core.Library, run: Run, text: str, types: tuple[Any, ...], is_wanted: tuple[bool, ...]
) -> tuple[_Recording, list[int | None]]:
    recording = _Recording(library, run)
    given = [None if each is None else _Recorded(recording, *each) for each in types]
    found = _pull_back(Encoded(text, ()), given, is_wanted)
    return recording, [None if gradient is None else gradient.place for gradient in found]


def _pull_back(encoded: Encoded, given: Sequence[Array], is_wanted: Sequence[bool]) -> list[Array]:
    arrays, rest = given[: len(is_wanted)], given[len(is_wanted) :]
    results, cotangents = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    return Derivative(encoded._replace(arrays=arrays), results).pull_back(cotangents, is_wanted)


def pull_back(
    library: _core.Library,
    run: Run,
    encoded: Encoded,
    given: Sequence[Array],
    is_wanted: tuple[bool, ...],
) -> list[Array]:
    """As `Derivative.pull_back`. `given` has the arrays, the results and their cotangents."""
    values = [each for each in given if each is not None]
    if any(
        type(n) is not int for each in (encoded.integers, *(a.shape for a in values)) for n in each
    ):
        return _pull_back(encoded, given, is_wanted)
    types = tuple(None if each is None else (each.shape, each.dtype) for each in given)
    recording, places = _record(library, run, encoded.with_numbers(), types, is_wanted)
    for step, operands in recording.steps:
        values += step([values[place] for place in operands])
    return [None if place is None else values[place] for place in places]
