"""Sends each operator to PyTorch, to a rule or through its decomposition, or refuses it."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch._C import DispatchKey
from torch._subclasses import FakeTensor
from torch.autograd import forward_ad
from torch.utils._pytree import tree_map

from axfold.torch import _elementwise, _lists, _reductions, _scatters
from axfold.torch._block import BlockMode, current_mode
from axfold.torch._composites import same_on_every_device
from axfold.torch._decompositions import decomposition_of

_RULES = _elementwise.RULES | _reductions.RULES | _scatters.RULES
_INTEGERS = {torch.bool, torch.uint8, torch.uint16, torch.uint32, torch.uint64}
_INTEGERS |= {torch.int8, torch.int16, torch.int32, torch.int64}
_VIEW_TAGS = {torch.Tag.inplace_view, torch.Tag.view_copy}
_TAKE_THE_TYPE_OF_OUT = ("arange", "sum", "nansum", "mean", "prod", "cumsum", "cumprod")

Arguments = tuple[Any, ...]
Options = dict[str, Any]


class _Route(NamedTuple):
    name: str = ""  # without the mark of an in-place form
    is_exact: bool = False
    is_exact_on_integers: bool = False
    rule: Callable[..., Any] | None = None
    decomposition: Callable[..., Any] | None = None
    outs: tuple[str, ...] = ()
    is_in_place: bool = False


@functools.cache
def _route(operator: Any) -> _Route:
    def kernel(key: DispatchKey) -> Any:
        """In C++, as autograd would call it. Python's stand-ins for tracing may differ."""
        has = torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), key)
        return functools.partial(operator._op_dk, key) if has else None

    schema = operator._schema
    packet, overload = operator.__name__.split(".")
    name = packet if packet.endswith("__") else packet.removesuffix("_")
    if operator.namespace in ("axfold", "profiler", "prim"):
        return _Route(is_exact=True)
    # Such as the version that a library asks for as it is imported.
    if not schema.arguments and not any("Tensor" in str(each.type) for each in schema.returns):
        return _Route(is_exact=True)
    if operator.namespace == "prims":  # what decompositions are made of
        return _Route(decomposition=operator.impl_aten)
    # These arrive only where autograd, which otherwise takes them apart, is off.
    composite = kernel(DispatchKey.CompositeImplicitAutograd)
    if operator.namespace != "aten" or (composite and not kernel(DispatchKey.CPU)):
        return _Route(decomposition=composite)
    if f"{name}.{overload}" in _lists.REFUSED:
        return _Route()
    if name in _lists.MOVING or operator.is_view or _VIEW_TAGS.intersection(operator.tags):
        return _Route(is_exact=True)
    if name.startswith("_foreach_") or name in _lists.COMPOSED:
        for_any_device = kernel(DispatchKey.CompositeExplicitAutograd)
        return _Route(decomposition=composite or for_any_device, is_in_place=name != packet)
    is_arithmetic = name in _RULES or torch.Tag.pointwise in operator.tags
    return _Route(
        name,
        is_exact_on_integers=name in _lists.ON_INTEGERS
        or (is_arithmetic and name not in _reductions.BY_SORTING),
        rule=_RULES.get(name),
        decomposition=decomposition_of(operator, name) if name in _lists.DECOMPOSED else None,
        outs=tuple(each.name for each in schema.arguments if each.is_out),
        is_in_place=name != packet,
    )


def _leaves(values: Iterable[Any]) -> Iterator[Any]:
    for each in values:
        yield from each if isinstance(each, (list, tuple)) else (each,)


def _is_integral(value: Any) -> bool:
    """A plain number does not count: if it matters, the result's type shows it."""
    dtype = value.dtype if isinstance(value, torch.Tensor) else value
    return not isinstance(dtype, torch.dtype) or dtype in _INTEGERS


def _beyond_the_rules(value: Any) -> str:
    """What kind of value it is, if no rule takes that kind."""
    if isinstance(value, torch.Tensor):
        if value.is_nested or value.layout is not torch.strided:
            return " of nested tensors" if value.is_nested else f" of {value.layout} tensors"
        value = value.dtype
    is_complex = value.is_complex if isinstance(value, torch.dtype) else type(value) is complex
    return " of complex numbers" * is_complex


def _is_meta(value: Any) -> bool:
    if isinstance(value, torch.device):
        return bool(value.type == "meta")
    return isinstance(value, torch.Tensor) and value.is_meta


def _are_plain_reals(arguments: Arguments, options: Options) -> bool:
    """The usual case, which is told quickly: dense floats with data, and real numbers."""
    for each in arguments:
        if type(each) not in (int, float) and not (
            isinstance(each, torch.Tensor)
            and each.is_floating_point()
            and each.layout is torch.strided
            and not (each.is_meta or each.is_nested)
        ):
            return False
    return not options and bool(arguments) and isinstance(arguments[0], torch.Tensor)


def _is_exact_call(name: str, arguments: Arguments, options: Options) -> bool:
    if name in _lists.ROUNDED_ONCE:
        return _elementwise.is_one_ieee_operation(name, arguments, options)
    if name in ("index_put", "_index_put_impl"):
        return not any(arguments[3:4])  # `accumulate`
    if name not in _lists.UNROUNDED:
        return False
    # A sparse tensor would first add up its duplicates.
    return arguments[0].layout is torch.strided and not arguments[0].is_complex()


def _only_out_is_floating(name: str, arguments: Arguments, options: Options) -> bool:
    """Its type then has no part in the arithmetic."""
    is_stored = "out" in options and name not in _TAKE_THE_TYPE_OF_OUT
    return is_stored and all(map(_is_integral, _leaves(arguments)))


def _store(result: Any, target: Any, may_resize: bool) -> Any:
    if not torch.can_cast(result.dtype, target.dtype):
        raise RuntimeError(f"the result has type {result.dtype}, which {target.dtype} cannot hold")
    if target.shape != result.shape:
        if not may_resize:
            raise RuntimeError(f"the result has shape {result.shape}; expected {target.shape}")
        target.resize_(result.shape)
    return target.copy_(result)


def _on_plain_tensors(rule: Callable[..., Any], arguments: Arguments, options: Options) -> Any:
    """Autograd has seen the operator already, so axfold need not follow its tensors."""
    with torch.no_grad() if torch.is_grad_enabled() else contextlib.nullcontext():
        if forward_ad._current_level < 0:
            return rule(*arguments, **options)
        # axfold looks for tangents, which takes a dispatch key that is off inside a mode.
        with (
            forward_ad._set_fwd_grad_enabled(False),
            torch._C._SetExcludeDispatchKeyGuard(DispatchKey.ADInplaceOrView, False),
        ):
            return tree_map(torch.clone, rule(*arguments, **options))  # so that none is a view


def _apply_rule(route: _Route, arguments: Arguments, options: Options) -> Any:
    assert route.rule
    targets = [options.pop(name) for name in route.outs]
    if targets and route.name in _TAKE_THE_TYPE_OF_OUT and not options.get("dtype"):
        options["dtype"] = targets[0].dtype
    rule = route.rule
    if options.get("dtype") in _INTEGERS and route.name != "arange":
        rule = getattr(torch.ops.aten, route.name)  # which converts first, and so is exact
    result = _on_plain_tensors(rule, arguments, options)
    if route.is_in_place:
        return _store(result, arguments[0], False)
    if len(targets) > 1:
        return tuple(_store(*pair, True) for pair in zip(result, targets, strict=True))
    return _store(result, targets[0], True) if targets else result


class _Operators(BlockMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled inside a block, so no operator need pay for turning that off."""
        return False

    def __torch_dispatch__(
        self, operator: Any, types: Any, arguments: Arguments = (), options: Options | None = None
    ) -> Any:
        for each in types:
            if each is FakeTensor:  # it has no values, and would defer to this mode
                return operator(*arguments, **(options or {}))
            if each.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
                return NotImplemented  # the subclass goes first, and its own operators come here
        route, options = _route(operator), options or {}
        if route.is_exact or _is_exact_call(route.name, arguments, options):
            return operator._op(*arguments, **options)
        if route.rule and not route.decomposition and _are_plain_reals(arguments, options):
            return _apply_rule(route, arguments, dict(options))
        given = list(_leaves((*arguments, *options.values())))
        if any(map(_is_meta, given)):
            return operator(*arguments, **options)
        if route.is_exact_on_integers and all(map(_is_integral, given)):
            result = operator(*arguments, **options)
            if all(map(_is_integral, _leaves([result]))):  # a root or a quotient is not
                return result
        if route.is_exact_on_integers and _only_out_is_floating(route.name, arguments, options):
            with self:
                out = options.pop("out")
                return _store(operator.overloadpacket(*arguments, **options), out, True)
        kind = max(map(_beyond_the_rules, given), default="")
        if route.decomposition and not any(getattr(each, "is_nested", False) for each in given):
            if route.is_in_place and isinstance(arguments[0], list):
                torch.autograd.graph.increment_version(arguments[0])  # a foreach kernel's own job
            with self:
                return route.decomposition(*arguments, **options)
        if route.rule and not kind:
            return _apply_rule(route, arguments, dict(options))
        name = operator.overloadpacket.__name__
        if name in self.allowed:
            return operator(*arguments, **options)
        raise RuntimeError(
            f"axfold: {operator}{kind} has no reproducible form; "
            f"run it outside reproducible(), or accept PyTorch's bits with allow=[{name!r}]"
        )


@contextlib.contextmanager
def reproducible(allow: Iterable[str] = ()) -> Iterator[None]:
    """Runs this thread's PyTorch code, forward and backward, with bits that ignore the machine.

    Each floating-point operator runs on axfold, or is exact in PyTorch. Any other, such as a
    convolution or a random draw, raises a `RuntimeError` that names it. PyTorch runs those whose
    names are in `allow`, with its own bits. An inner block adds to the names of an outer one.
    """
    names = frozenset(allow)
    if isinstance(allow, str) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"reproducible: allow is {allow!r}; expected a list of operators' names")
    with contextlib.ExitStack() as stack:
        mode = current_mode()
        if mode is None:
            stack.enter_context(same_on_every_device())
            mode = stack.enter_context(_Operators())
        stack.callback(setattr, mode, "allowed", mode.allowed)
        mode.allowed |= names
        yield
