"""A tensor may be more than its memory, or have none: it is read rightly, or refused."""

import numpy as np
import pytest

import axfold as af

torch = pytest.importorskip("torch")
forward_ad = torch.autograd.forward_ad
pytestmark = [
    pytest.mark.libraries("torch-cpu", "torch-cuda"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),  # torch.jit's own
]


def accumulated(x, **options):
    accumulator = af.Accumulator("sum", **options)
    accumulator.update(x)
    return accumulator.result()


def plus(left, right):
    return left + right


def like(x, values):
    return torch.tensor(values, device=x.device)


# Each gives the sum of a tensor of two elements.
SUMS = {
    "sum": af.sum,
    "stats": lambda x: af.stats(x, ("sum", "max")).sum,
    "expression": lambda x: af.sum(af.lazy(x) * 1),
    "join": lambda x: af.reduce(x, plus),
    "segments": lambda x: af.segment_reduce("sum", x, [0, 2])[0],
    "runs": lambda x: af.reduce_runs("sum", x, x)[1].sum(),
    "accumulator": accumulated,
    "where": lambda x: af.sum(x, where=[True, True]),
    "weights": lambda x: af.mean(x, weights=3.0) * 2,
    "initial": lambda x: af.sum(x[:1], initial=x[1]),
}
# In each, the tensor is not the input.
OPTIONS = {
    "weights": lambda x: af.mean(like(x, [1.0, 2.0]), weights=x),
    "weights of NumPy": lambda x: af.mean(np.ones(2), weights=x.cpu()),
    "initial": lambda x: af.sum(like(x, [1.0]), initial=x[0]),
    "initial of an accumulator": lambda x: accumulated(np.ones(2), initial=x[0]),
    "correction": lambda x: af.var(like(x, [1.0, 2.0]), correction=x[0]),
    "ord of segments": lambda x: af.segment_reduce("vector_norm", x.detach(), [0, 2], ord=x[0] / 5),
    "out": lambda x: af.sum(like(x, [[1.0, 2.0]]), axis=0, out=x),
}
EACH_SUM = pytest.mark.parametrize("call", SUMS.values(), ids=SUMS)
USES = SUMS | {f"as {name}": call for name, call in OPTIONS.items()}
FOLLOWED = ["sum", "stats", "expression", "join", "segments", "where", "weights", "initial"]
FOLLOWED += ["as weights", "as initial"]
EACH_FOLLOWED = pytest.mark.parametrize("call", [*map(USES.get, FOLLOWED)], ids=FOLLOWED)
REFUSED = [name for name in USES if name not in FOLLOWED]
EACH_REFUSED = pytest.mark.parametrize("call", [*map(USES.get, REFUSED)], ids=REFUSED)


def refused(reason):
    """Beside NumPy's input, a watched tensor is of another library."""
    return pytest.raises((RuntimeError, TypeError), match=rf"{reason}.*cannot follow|one library")


@pytest.fixture
def x(library):
    return library.put(np.float32([10, 30]))


@EACH_SUM
def test_zero_tensor(x, call):
    leaf = x.repeat(2, 1).requires_grad_()
    torch.sgn(leaf).sum().backward()
    assert leaf.grad._is_zerotensor()
    assert call(leaf.grad[0]) == call(leaf.grad[1]) == 0


def test_zero_tensor_as_an_option(x):
    zeros = torch._efficientzerotensor(3, device=x.device)[1:]
    assert af.mean(x, weights=zeros).isnan()
    with pytest.raises(ValueError, match=r"^sum: out is an immutable ZeroTensor"):
        af.sum(x, out=zeros[0])


@EACH_SUM
def test_functionalize(x, call):
    def changed_through_its_base(whole):
        part = whole[2:]
        whole.add_(1)
        return call(part).add_(whole[0])

    assert torch.func.functionalize(changed_through_its_base)(x.repeat(2)) == 42 + 11
    assert torch.func.functionalize(lambda y: y + call(x))(x).tolist() == [50, 70]


def test_functionalize_refuses_what_it_would_miss(x):
    def changed_after_lazy(y):
        expression = af.lazy(y)
        y.add_(1)
        return af.sum(expression)

    with pytest.raises(ValueError, match="make the expression again"):
        torch.func.functionalize(changed_after_lazy)(x)
    with pytest.raises(RuntimeError, match=r"^sum: out belongs to a transform"):
        torch.func.functionalize(OPTIONS["out"])(x)


@pytest.mark.parametrize("kept", [0, 12])
def test_freed_or_shrunk_storage(x, kept):
    part = x.repeat(2)[2:]
    part.untyped_storage().resize_(kept)
    for call in (af.sum, af.lazy, accumulated, OPTIONS["weights"], OPTIONS["out"]):
        with pytest.raises(RuntimeError, match=rf"has {kept} bytes of storage; expected 16"):
            call(part)


def test_storage_freed_under_an_expression(x):
    whole = x.clone()
    expression = af.lazy(whole)
    whole.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match=r"^sum: an operand has 0 bytes of storage; expected 8"):
        af.sum(expression)


def traced_by_make_fx(**options):
    from torch.fx.experimental.proxy_tensor import make_fx

    return lambda function, x: make_fx(function, **options)(x)


TRACERS = {
    "jit": lambda function, x: torch.jit.trace(function, x, check_trace=False),
    "make_fx": traced_by_make_fx(),
    "pre_dispatch": traced_by_make_fx(pre_dispatch=True),
    "symbolic": traced_by_make_fx(tracing_mode="symbolic"),
}
EACH_TRACER = pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@EACH_REFUSED
@EACH_TRACER
def test_traces_that_would_miss_a_call_are_refused(x, call, trace):
    with refused("being traced by"):
        trace(lambda y: y / call(y), x)
    assert af.sum(x) == 40


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@EACH_FOLLOWED
@EACH_TRACER
def test_a_trace_holds_the_call(x, call, trace):
    assert trace(lambda y: call(y), torch.ones_like(x))(x) == call(x)


@EACH_TRACER
def test_a_trace_of_what_was_begun_before_it(x, trace):
    accumulator = af.Accumulator("sum")
    accumulator.update(x)
    with pytest.raises(RuntimeError, match="being traced"):
        trace(lambda y: y / accumulator.result(), x)


@torch.library.custom_op("axfold_tests::total", mutates_args=())
def total(x: torch.Tensor) -> torch.Tensor:
    return af.sum(x)


total.register_fake(lambda x: x.new_empty(()))


@EACH_TRACER
def test_a_custom_op_can_be_traced(x, trace):
    assert trace(lambda y: y / total(y), torch.ones_like(x))(x).tolist() == [0.25, 0.75]


@EACH_SUM
def test_a_mode_that_only_looks_on(x, call):
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False):
        assert call(x) == 40


def test_compile_with_a_subclass(x):
    class Tagged(torch.Tensor):
        pass

    def share(y):
        return y / af.sum(y.as_subclass(Tagged), where=[True, True]).as_subclass(torch.Tensor)

    compiled = torch.compile(share, backend="aot_eager")
    assert compiled(torch.ones_like(x)).tolist() == [0.5, 0.5]
    assert compiled(x).tolist() == [0.25, 0.75]


@EACH_REFUSED
def test_derivatives_and_batches_that_would_be_lost_are_refused(x, call):
    with forward_ad.dual_level(), refused("has a tangent"):
        call(forward_ad.make_dual(x, torch.ones_like(x)))
    with refused("has a tangent"):
        torch.func.jvp(call, (x,), (x.clone(),))
    with refused("requires a gradient"):
        torch.func.grad(call)(x)
    with refused("batched by vmap"):
        torch.vmap(call)(x.repeat(3, 1))


@EACH_FOLLOWED
def test_a_batch_in_any_role(x, call):
    batch = torch.stack([x, x + 1])
    assert torch.vmap(call)(batch).tolist() == [call(row) for row in batch]


def test_a_derivative_of_an_outer_transform(x):
    def inner(outer):
        return torch.func.grad(lambda y: y.sum() * af.sum(outer * torch.ones_like(y)))(x).sum()

    assert torch.func.grad(inner)(x).tolist() == [2, 2]
    assert torch.func.jvp(inner, (x,), (x.clone(),))[1] == 80


@EACH_SUM
def test_constants_under_transforms(x, call):
    def scaled(y):
        return y.sum() * call(y.detach())

    assert torch.func.grad(scaled)(x).tolist() == [40, 40]
    assert torch.func.jvp(scaled, (x,), (torch.ones_like(x),))[1] == 80
    assert torch.vmap(lambda y: y + call(x))(x).tolist() == [50, 70]
    with forward_ad.dual_level():
        assert call(x) == 40
