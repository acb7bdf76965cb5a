"""Keeps the calls that a gradient is made of, since the rules take far longer than a small call."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from axfold import _core
from axfold._operators import fusing
from axfold._operators.call import Encoded, decode, encode, result_dtypes
from axfold._operators.deferred import of_array
from axfold._operators.derivatives import Derivative
from axfold._types import Array


class Runner(NamedTuple):
    library: _core.Library
    run: Callable[[Encoded], Sequence[Array]]
    fuses: bool  # only if nothing watches, since a fused call has no derivative
    on_gpu: bool = False


class _Recorded:
    """Stands for an array of a replay."""

    def __init__(self, recording: "_Recording", shape: Sequence[int], dtype: Any) -> None:
        self.recording, self.shape, self.dtype = recording, tuple(shape), dtype
        self.ndim = len(shape)

    def _view(self, make: Callable[[Array], Array], shape: Sequence[int]) -> "_Recorded":
        view = _Recorded(self.recording, shape, self.dtype)
        self.recording.steps.append(_Step(lambda arrays: [make(*arrays)], [self], [view]))
        return view

    def reshape(self, shape: Sequence[int]) -> "_Recorded":
        return self._view(operator.methodcaller("reshape", shape), shape)

    def __getitem__(self, part: slice) -> "_Recorded":
        shape = (len(range(self.shape[0])[part]), *self.shape[1:])
        return self._view(operator.itemgetter(part), shape)


class _Step(NamedTuple):
    run: Callable[[list[Array]], Sequence[Array]]
    operands: Sequence[_Recorded]
    results: Sequence[_Recorded]
    call: Encoded | None = None
    # The steps that it was fused from. They run if it gives no results, for lack of a kernel.
    parts: Sequence["_Step"] = ()


class _Recording:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.steps: list[_Step] = []

    def _step(self, encoded: Encoded, results: Sequence[_Recorded]) -> _Step:
        run, text = self._runner.run, encoded.with_numbers()
        return _Step(lambda arrays: run(Encoded(text, arrays)), encoded.arrays, results, encoded)

    def run(self, encoded: Encoded) -> list[_Recorded]:
        dtypes = result_dtypes(self._runner.library, encoded)  # first, since it may refuse the call
        shape = decode(encoded)[0].result_shape()
        results = [_Recorded(self, shape, dtype) for dtype in dtypes]
        self.steps.append(self._step(encoded, results))
        return results

    def fuse(self, gradients: Sequence[_Recorded | None]) -> None:
        # Views of the given arrays go first, so that none parts the calls.
        made = {result for step in self.steps for result in step.results}
        views = [step for step in self.steps if not step.call and made.isdisjoint(step.operands)]
        steps = [step for step in self.steps if step not in views]
        calls: list[Any] = list(itertools.takewhile(bool, (step.call for step in steps)))
        count = fusing.fusable_count(calls)
        if count == 0:
            return
        parts, rest = steps[:count], steps[count:]

        def needed_by(later: Sequence[_Step]) -> set[_Recorded | None]:
            return {*gradients, *(operand for step in later for operand in step.operands)}

        first = self._fused(parts, needed_by(rest), None, parts)
        can_join = len(calls) > count and parts[-1].results[0] not in rest[0].operands
        if can_join and fusing.sums_columns(calls[count], calls[0], self._runner.on_gpu):
            summing, *rest = rest
            first = self._fused(parts, needed_by(rest), summing, [*first, summing])
        self.steps = [*views, *first, *rest]

    def _fused(
        self,
        parts: Sequence[_Step],
        needed: set[_Recorded | None],
        summing: _Step | None,
        otherwise: Sequence[_Step],
    ) -> Sequence[_Step]:
        calls: list[Any] = [step.call for step in parts]
        own = [step.results for step in parts]
        call, results = fusing.fused(calls, own, needed, summing and summing.call)
        encoded = encode(call)
        try:
            result_dtypes(self._runner.library, encoded)
        except ValueError:  # together they pass the limits of an expression
            return otherwise
        step = self._step(encoded, results)._replace(parts=otherwise)
        return [self._summing_bands(step, summing) if summing else step]

    def _summing_bands(self, fused: _Step, summing: _Step) -> _Step:
        """`fused` gives further results, whose sums are those of `summing`."""
        assert summing.call
        call = decode(summing.call)[0]
        # They have fewer rows than this, but a call's text holds no shape.
        bands = {
            role: of_array(_Recorded(self, x.shape, x._dtype)) for role, x in call.operands.items()
        }
        finish, kept = self._step(encode(call._replace(operands=bands)), ()).run, len(fused.results)

        def run(arrays: list[Array]) -> Sequence[Array]:
            found = [*fused.run(arrays)]
            return found and [*found[:kept], *finish(found[kept:])]

        return fused._replace(run=run, results=[*fused.results, *summing.results])


@functools.lru_cache(maxsize=512)
def _record(
    runner: Runner, text: str, types: tuple[Any, ...], is_wanted: tuple[bool, ...]
) -> tuple[list[_Recorded | None], list[_Step], list[_Recorded | None]]:
    recording = _Recording(runner)
    given = [None if each is None else _Recorded(recording, *each) for each in types]
    gradients = _pull_back(Encoded(text, ()), given, is_wanted)
    if runner.fuses:
        recording.fuse(gradients)
    return given, recording.steps, gradients


def _pull_back(encoded: Encoded, given: Sequence[Array], is_wanted: Sequence[bool]) -> list[Array]:
    arrays, rest = given[: len(is_wanted)], given[len(is_wanted) :]
    results, cotangents = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    return Derivative(encoded._replace(arrays=arrays), results).pull_back(cotangents, is_wanted)


def _replay(steps: Sequence[_Step], values: dict[Any, Array]) -> None:
    for step in steps:
        if results := step.run([values[operand] for operand in step.operands]):
            values.update(zip(step.results, results, strict=True))
        else:
            _replay(step.parts, values)


def pull_back(
    runner: Runner, encoded: Encoded, given: Sequence[Array], is_wanted: tuple[bool, ...]
) -> list[Array]:
    """As `Derivative.pull_back`. `given` has the arrays, the results and their cotangents."""
    types = tuple([None if each is None else (each.shape, each.dtype) for each in given])
    lengths = itertools.chain(encoded.integers, *[each[0] for each in types if each])
    if not {int}.issuperset(map(type, lengths)):  # some are symbolic
        return _pull_back(encoded, given, is_wanted)
    recorded, steps, gradients = _record(runner, encoded.with_numbers(), types, is_wanted)
    values = dict(zip(recorded, given, strict=True))
    _replay(steps, values)
    return [None if gradient is None else values[gradient] for gradient in gradients]
