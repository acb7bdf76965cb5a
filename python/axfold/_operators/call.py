"""A call as data, and as the text that a framework's operator takes.

    1 var axes=-1 release=0.2.0 input=2 correction=3;array;array;subtract 0 1;float64:{reals[0]}

The format's version comes first, then the names, the settings, and each operand's place among the
nodes. A node has a form, perhaps a setting, and the places of its own operands. Numbers stand
apart from the text, so that a compiler can keep lengths symbolic. Saved programs hold this text.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from axfold import _core
from axfold._classes import framework_of
from axfold._operators.deferred import (
    DeferredExpr,
    apply,
    defer,
    dtype_of,
    is_number,
    of_array,
    ordered,
    shape_of,
)
from axfold._operators.shortening import shortened
from axfold._types import ROW_OPERATIONS, Array

# They only move elements.
BY_THE_FRAMEWORK = ("spread", "pad")
_KEEP_THE_SHAPE = ("compute", *ROW_OPERATIONS)
_READ_NUMBER: dict[str, Callable[[str], Any]] = {
    "bool": lambda text: text == "True",
    "int64": int,
    "uint64": int,
    "float64": float,
    "complex128": lambda text: complex(*map(float, text.split(","))),
}


class Placeholder(NamedTuple):
    """Stands for an array that is not read."""

    shape: tuple[int, ...]
    dtype: Any


class Encoded(NamedTuple):
    """The arguments of an operator."""

    text: str
    arrays: Sequence[Array]
    integers: Sequence[int] = ()
    reals: Sequence[float] = ()

    def with_numbers(self) -> str:
        if not (self.integers or self.reals):
            return self.text
        return self.text.format(integers=self.integers, reals=self.reals)


class Call(NamedTuple):
    # Statistics, a row operation, `compute` or `reduce`. Derivatives also use `sums`, once for each
    # of several inputs, `spread`, which gives each element its segment's or group's value, or
    # else 0, and `pad`, which adds zeros at the ends of an axis, or cuts it short. `steps` is in
    # fusing.py.
    names: tuple[str, ...]
    # By role, the input first. Where a role has several, each has a suffix after a dot.
    operands: dict[str, DeferredExpr]
    # Counted from the end, so that a batch in front changes none.
    axes: tuple[int, ...] = ()
    keepdims: bool = False
    skipna: bool = False
    dtype: str | None = None
    threads: int = 0

    def run_as_given(self) -> list[Array]:
        encoded = encode(self)
        return list(operator_for(encoded.arrays[0]).run(encoded))

    def run(self) -> list[Array]:
        """For derivatives, which users cannot shorten. Only the extension knows what fits."""
        try:
            return self.run_as_given()
        except ValueError as error:
            if "the expression has more than" not in str(error):
                raise
        return self._replace(operands=shortened(self.operands, self.computed)).run()

    def computed(self, values: DeferredExpr) -> DeferredExpr:
        """The values in an array, made on this call's threads."""
        return of_array(Call(("compute",), {"input": values}, threads=self.threads).run()[0])

    def input_shape(self) -> tuple[int, ...]:
        return shape_of([x for role, x in self.operands.items() if role.startswith("input")])

    def result_shape(self) -> tuple[int, ...]:
        shape = list(self.input_shape())
        if "length" in self.operands:
            shape[self.axes[0]] = self.operands["length"]._form
        elif "offsets" in self.operands:
            shape[self.axes[0]] = self.operands["offsets"].shape[0] - 1
        elif "groups" in self.operands:
            shape[self.axes[0]] = self.operands["groups"]._form
        elif "before" in self.operands:
            shape[self.axes[0]] += self.operands["before"]._form + self.operands["after"]._form
        elif "width" in self.operands:
            shape[self.axes[0]] = max(shape[self.axes[0]] - self.operands["width"]._form + 1, 0)
        elif "include_initial" in self.operands:
            shape[self.axes[0]] += int(self.operands["include_initial"]._form)
        elif self.names[0] not in _KEEP_THE_SHAPE:
            for axis in sorted(self.axes):
                shape[axis : axis + 1 or None] = [1] * self.keepdims
        return tuple(shape)


def input_role(number: int) -> str:
    return f"input.{number}" if number else "input"


def operator_for(array: Array) -> Any:
    """The module that has `run` and `from_host` for its framework, or the recording it is of."""
    if framework_of(type(array)) is None:
        return array.recording
    if framework_of(type(array)) == "jax":
        from axfold._operators import jax_primitives

        return jax_primitives
    from axfold._operators import torch_operator

    return torch_operator


def encode(call: Call) -> Encoded:
    arrays: list[Array] = []
    integers: list[int] = []
    reals: list[float] = []

    def first_word(x: DeferredExpr) -> str:
        if x._form is None:
            arrays.append(x._like)
            return "array"
        if not is_number(x):
            return x._form if isinstance(x._form, str) else f"{x._form[0]}:{x._form[1]}"
        if x._dtype == "int64":
            integers.append(x._form)
            return f"int64:{{integers[{len(integers) - 1}]}}"
        if x._dtype == "float64":
            reals.append(x._form)
            return f"float64:{{reals[{len(reals) - 1}]}}"
        if x._dtype == "complex128":
            return f"complex128:{x._form.real},{x._form.imag}"
        return f"{x._dtype}:{x._form}"

    nodes: list[str] = []
    places: dict[int, str] = {}
    array_places: list[str] = []
    for x in ordered(call.operands.values()):
        same = [array_places[i] for i, a in enumerate(arrays) if x._form is None and a is x._like]
        places[id(x)] = same[0] if same else str(len(nodes))
        if not same:
            array_places += [places[id(x)]] * (x._form is None)
            nodes.append(" ".join([first_word(x), *(places[id(each)] for each in x._operands)]))

    header = ["1", ",".join(call.names), "axes=" + ",".join([str(axis) for axis in call.axes])]
    # torch.compile keeps backward passes on disk, and must not use those of another release.
    header += [f"release={_core.version}"]
    header += ["keepdims"] * call.keepdims + ["skipna"] * call.skipna
    header += [f"dtype={call.dtype}"] * (call.dtype is not None)
    header += [f"threads={call.threads}"] * (call.threads != 0)
    header += [f"{role}={places[id(x)]}" for role, x in call.operands.items()]
    return Encoded(";".join([" ".join(header), *nodes]), arrays, integers, reals)


def names_in(text: str) -> list[str]:
    return text.split(" ", 2)[1].split(",")


def decode(encoded: Encoded) -> tuple[Call, list[DeferredExpr]]:
    """The call, and the expression of each array. An array needs only `shape` and `dtype`.

    An expression may stand in its place.
    """
    leaves = [x if type(x) is DeferredExpr else of_array(x) for x in encoded.arrays]
    unused = {
        "array": iter(leaves),
        "int64": iter(encoded.integers),
        "float64": iter(encoded.reals),
    }
    header, *lines = encoded.text.split(";")
    version, names, *options = header.split(" ")
    if version != "1":
        raise ValueError(f"the call has format {version}; expected 1: upgrade axfold")
    nodes: list[DeferredExpr] = []
    for line in lines:
        first, *places = line.split(" ")
        name, _, setting = first.partition(":")
        if name == "array" or setting.startswith("{"):
            nodes.append(defer(next(unused[name])))
        elif name in _READ_NUMBER:
            nodes.append(defer(_READ_NUMBER[name](setting)))
        elif name in ("left", "right"):  # of a join, with their number and type
            nodes.append(DeferredExpr((name, setting), (), setting.partition(",")[2]))
        else:
            form = (name, setting if name == "astype" else int(setting)) if setting else name
            nodes.append(apply(form, *(nodes[int(place)] for place in places)))
    given = dict(option.partition("=")[::2] for option in options)
    axes = tuple(int(axis) for axis in given.pop("axes").split(",") if axis)
    given.pop("release", None)
    flags = [given.pop(flag, None) is not None for flag in ("keepdims", "skipna")]
    dtype, threads = given.pop("dtype", None), int(given.pop("threads", 0))
    by_role = {role: nodes[int(place)] for role, place in given.items()}
    return Call(tuple(names.split(",")), by_role, axes, flags[0], flags[1], dtype, threads), leaves


_result_dtypes = functools.lru_cache(maxsize=512)(_core.Library.result_dtypes)


def result_dtypes(library: _core.Library, encoded: Encoded) -> list[str]:
    """Raises what the call would. If a length is symbolic, all are taken to be 1."""
    if names_in(encoded.text)[0] in BY_THE_FRAMEWORK:
        return [dtype_of(encoded.arrays[0])]
    shapes = [tuple(array.shape) for array in encoded.arrays]
    if any(type(n) is not int for numbers in (*shapes, encoded.integers) for n in numbers):
        shapes = [(1,) * len(shape) for shape in shapes]
        encoded = encoded._replace(integers=[1] * len(encoded.integers))
    arrays = tuple(zip(map(dtype_of, encoded.arrays), shapes, strict=True))
    return _result_dtypes(library, encoded.with_numbers(), arrays)
