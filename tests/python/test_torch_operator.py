"""PyTorch's compilers, tracers and transforms give the bits of the plain call."""

import io
import operator
import subprocess
import sys
import warnings

import numpy as np
import pytest

import axfold as af
from differentiable import ALL, CALLS, COMPILED, SOME, assert_same_bits, cotangent_for, operands

torch = pytest.importorskip("torch")
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx
functorch_config = pytest.importorskip("torch._functorch.config")
pytestmark = [
    pytest.mark.libraries("torch-cpu", "torch-cuda"),
    pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning"),
]


def tensors(library, **options):
    return [library.put(each) for each in operands("float32", **options)]


def with_gradients(call, given, name):
    given = [each.clone().requires_grad_(name in CALLS) for each in given]
    result = call(*given)
    if result.requires_grad:
        result.backward(torch.as_tensor(cotangent_for(result), device=result.device))
    return [each.detach().cpu() for each in (result, *(x.grad for x in given)) if each is not None]


def assert_as_plain(library, name, transformed, given=None):
    given = given or tensors(library, seed=1)
    found = with_gradients(transformed, given, name)
    assert_same_bits(found[:1], [ALL[name](*given).cpu()])
    assert_same_bits(found, with_gradients(ALL[name], given, name))


class Module(torch.nn.Module):
    def __init__(self, call):
        super().__init__()
        self.call = call

    def forward(self, x, w):
        return self.call(x, w)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    with functorch_config.patch(enable_autograd_cache=False):
        yield


@pytest.mark.libraries("torch-cpu")
@pytest.mark.parametrize("name", COMPILED)
def test_compile_whole_graphs(library, name):
    assert_as_plain(library, name, torch.compile(ALL[name], fullgraph=True, backend="aot_eager"))


@pytest.mark.libraries("torch-cpu")
@pytest.mark.parametrize("exports", [False, True])
def test_each_operator_beside_a_tensor(library, exports):
    names = "add sub mul truediv floordiv mod and_ or_ xor lshift rshift eq ne lt le gt ge"
    functions = [getattr(operator, name) for name in names.split()]
    in_place = [operator.iadd, operator.isub, operator.itruediv, operator.imod, operator.irshift]

    def call(x, w):
        exprs = [f(*sides) for f in functions for sides in ((af.lazy(x), w), (x, af.lazy(w)))]
        exprs += [f(af.lazy(x), w) for f in in_place]
        exprs += [
            (af.lazy(x) / 2) ** w,
            x ** (af.lazy(w) / 2),
            abs(-af.lazy(x)),
            +af.lazy(x),
        ]
        return torch.stack([each.astype("float64").compute() for each in exprs])

    given = library.put([7, 3, 2]), library.put([2, 3, 5])
    if exports:
        traced = torch.export.export(Module(call), given, strict=True).module()
    else:
        traced = torch.compile(call, fullgraph=True, backend="eager")
    assert torch.equal(traced(*given), call(*given))


@pytest.mark.parametrize("name", ALL)
def test_vmap(library, name):
    if library.device == "cuda" and name not in SOME:
        pytest.skip("the rule is the same on all devices")
    x, w = tensors(library, batch=(2,))
    for axes, given in [
        ((0, 0), (x, w)),
        ((2, None), (x.movedim(0, 2), w[0])),
        ((None, 0), (x[0], w)),
    ]:
        members = [
            [a[0 if axis is None else i] for a, axis in zip((x, w), axes, strict=True)]
            for i in (0, 1)
        ]
        expected = torch.stack([ALL[name](*each) for each in members])
        assert_same_bits([torch.vmap(ALL[name], axes)(*given).cpu()], [expected.cpu()])


def test_gradients_of_each_example(library):
    x, w = tensors(library)

    def loss(w, row):
        return af.logsumexp(af.layer_norm(row, weight=w))

    found = torch.vmap(torch.func.grad(loss), (None, 0))(w[0], x)
    assert_same_bits(found.cpu(), [torch.func.grad(loss)(w[0], row).cpu() for row in x])
    compiled = torch.compile(torch.func.grad(loss), fullgraph=True, backend="aot_eager")
    assert_same_bits([compiled(w[0], x[0]).cpu()], found[:1].cpu())


def test_a_batch_of_offsets(library):
    x, offsets = tensors(library)[0][0], library.put([[0, 2, 7], [1, 1, 4]])
    found = torch.vmap(lambda own: af.segment_reduce("sum", x, own))(offsets)
    assert_same_bits(found.cpu(), [af.segment_reduce("sum", x, own).cpu() for own in offsets])
    with pytest.raises(np.exceptions.AxisError):
        torch.vmap(lambda row: af.sum(row, axis=-2))(offsets)


@pytest.mark.parametrize("outer", ["jacfwd", "jacrev"])
@pytest.mark.parametrize("inner", ["jacfwd", "jacrev"])
def test_transforms_nest(library, outer, inner):
    x = library.put(operands()[0][0])
    found = getattr(torch.func, outer)(getattr(torch.func, inner)(af.logsumexp))(x)
    torch.testing.assert_close(found, torch.func.hessian(lambda x: x.logsumexp(0))(x))


def model(x, w, scale):
    rows = af.softmax(af.lazy(af.rms_norm(x, weight=w[0])) * scale, where=af.index(x, 1) > 0)
    mean, std = af.stats(af.lazy(rows) / x.shape[1], ("mean", "std"), axis=0)
    return af.sum(af.lazy(mean) * std)


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_inductor_with_dynamic_shapes(library, mode, monkeypatch):
    if (library.device, mode) == ("cpu", "reduce-overhead"):
        pytest.skip("graphs are CUDA's")
    counters = torch._dynamo.utils.counters
    counters.clear()
    compiled = torch.compile(model, fullgraph=True, dynamic=True, mode=mode)
    for seed, shape in enumerate([(4, 6), (5, 9), (5, 9), (5, 9), (30, 200)]):
        given = [library.put(each) for each in np.random.default_rng(seed).random((2, *shape), "f")]
        monkeypatch.setitem(sys.modules, f"imported_meanwhile_{seed}", sys)
        with torch.compiler.set_stance("fail_on_recompile" if seed else "default"):
            found = with_gradients(lambda x, w: compiled(x, w, 0.5), given, "softmax")
        assert_same_bits(found, with_gradients(lambda x, w: model(x, w, 0.5), given, "softmax"))
    assert counters["inductor"]["cudagraph_skips"] == 0
    assert compiled(*given, 3.0) == model(*given, 3.0)


@pytest.mark.libraries("torch-cpu")
@pytest.mark.parametrize("name", SOME)
@pytest.mark.parametrize("tracer", ["export", "strict export", "jit.trace", "real", "symbolic"])
def test_tracers(library, name, tracer):
    example = tuple(tensors(library))
    if tracer.endswith("export"):
        traced = torch.export.export(Module(ALL[name]), example, strict="strict" in tracer).module()
    elif tracer == "jit.trace":
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", torch.jit.TracerWarning)  # of lists, as constants
            traced = torch.jit.trace(ALL[name], example)
    else:
        traced = make_fx(ALL[name], tracing_mode=tracer)(*example)
    assert_as_plain(library, name, traced)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_a_trace_freezes_no_count_and_drops_no_check(library):
    x, labels = library.put(np.ones((2, 5), "float32")), library.put(np.arange(2))

    def grouped(x, labels):
        return af.group_reduce("sum", x, labels)

    with pytest.raises(TypeError, match="`groups` where they are traced"):
        torch.jit.trace(grouped, (x, labels))
    assert torch.compile(grouped, backend="eager")(x, labels + 1)[:, 0].tolist() == [0, 1, 1]
    with pytest.raises(RuntimeError, match="rolling: width is traced"):
        torch.jit.trace(lambda x: af.rolling("sum", x, x.shape[0], 1), x)
    for product in af.matmul, af.vecdot, lambda a, b: af.vecdot(af.lazy(a) * 1, b):
        traced = torch.jit.trace(product, (x, x[0]))
        assert traced(x[:, :3], x[0, :3]).tolist() == [3, 3]
        for factors in (x[:, :1], x[0]), (x, x[0, :1]):
            with pytest.raises(RuntimeError, match="unflatten"):
                traced(*factors)


@pytest.mark.libraries("torch-cpu")
def test_an_exported_program_runs_in_another_process(library):
    rows = {0: torch.export.Dim("rows")}
    module = Module(lambda x, w: af.var(af.lazy(x) * w / x.shape[0], axis=1))
    saved = io.BytesIO()
    program = torch.export.export(module, tuple(tensors(library)), dynamic_shapes=(rows, rows))
    torch.export.save(program, saved)
    code = """if True:
        import io, sys, torch, axfold.torch
        x = torch.arange(35.0).reshape(5, 7)
        print(torch.export.load(io.BytesIO(sys.stdin.buffer.read())).module()(x, x).tolist())"""
    output = subprocess.check_output(
        [sys.executable, "-c", code], input=saved.getvalue(), timeout=200
    )
    x = torch.arange(35.0).reshape(5, 7)
    assert output.decode().strip() == str(module(x, x).tolist())


def test_text_of_format_1_keeps_its_meaning(library):
    import axfold.torch  # noqa: F401

    text = (
        "1 max,var axes=-1 keepdims skipna dtype=float64 input=4 where=6 initial.max=1 "
        "correction=3;array;int64:{integers[0]};integer_power:2 0;float64:{reals[0]};"
        "subtract 2 3;index:-1 0;less 5 1"
    )
    found = torch.ops.axfold.call(text, [library.put(np.float32([1, np.nan, 3, 9]))], [3], [1.0])
    assert [each.tolist() for each in found] == [[8], [32]]
    with pytest.raises(ValueError, match="format 2; expected 1"):
        torch.ops.axfold.call("2" + text[1:], found, [3], [1.0])


@pytest.mark.parametrize("name", SOME)
def test_opcheck(library, name):
    class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            if function.namespace == "axfold":
                calls.append(arguments)
            return function(*arguments, **keywords or {})

    calls, graph = [], make_fx(ALL[name])(*tensors(library))
    with Recorder():
        graph(*tensors(library))
    text, arrays, *numbers = calls[0]
    arrays = [a.clone().requires_grad_(name in CALLS and a.is_floating_point()) for a in arrays]
    outcomes = torch.library.opcheck(torch.ops.axfold.call.default, (text, arrays, *numbers))
    assert set(outcomes.values()) == {"SUCCESS"}


@pytest.mark.libraries("torch-cpu")
@pytest.mark.parametrize("name", ALL)
def test_meta_and_fake_tensors(library, name):
    given = tensors(library)
    expected = ALL[name](*given)
    with torch._subclasses.FakeTensorMode() as mode:
        fake = ALL[name](*map(mode.from_tensor, given))
    for found in (fake, ALL[name](*(each.to("meta") for each in given))):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)


def test_a_meta_tensor_beside_a_real_one(library):
    x, w = tensors(library)
    with pytest.raises(ValueError, match="and meta; expected one device"):
        af.rms_norm(x, weight=w.to("meta"))


@pytest.mark.parametrize("name", ["sum", "softmax", "layer_norm weight", "max segments"])
def test_autocast_changes_nothing(library, name):
    def under_autocast(x, w):
        with torch.autocast(library.device, torch.bfloat16):
            return ALL[name](x, w)

    assert_as_plain(library, name, under_autocast)


def test_only_what_a_rule_reads_must_stay_unchanged(library):
    x = tensors(library)[0].requires_grad_()
    hidden = x * 2
    loss = af.sum(af.softmax(hidden)) + af.mean(hidden)
    hidden += 1
    variance = af.var(hidden)
    variance /= 2
    (loss + variance).backward(retain_graph=True)
    hidden += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        variance.backward()


def test_an_expression_is_judged_when_it_is_used(library):
    x = library.put([1.0, 2.0]).requires_grad_()
    with torch.no_grad():
        early = af.lazy(x) ** 2 * np.float32(3)
    late = af.lazy(x) ** 2 * np.float32(3)
    assert isinstance(late, af.Expr)
    assert (late.shape, late.dtype, str(late)[:24]) == (early.shape, early.dtype, str(early)[:24])
    assert torch.autograd.grad(af.sum(early), x)[0].tolist() == [6, 12]
    with torch.no_grad():
        assert late.compute(torch.empty_like(x)).tolist() == [3, 12]


@pytest.mark.libraries("torch-cpu")
@pytest.mark.filterwarnings("ignore:Dynamo does not know how to trace")
def test_calls_that_are_no_operators_break_the_graph(library):
    def function(x, out):
        accumulator = af.Accumulator("sum")
        accumulator.update(af.lazy(x) * 2)
        af.sum(af.lazy(x) + 1, axis=0, out=out)
        return accumulator.result() + af.sum(np.ones(3)) + af.reduce_runs("sum", x, [1, 1, 2])[1]

    x, outs = tensors(library)[0], torch.empty(2, 7)
    assert torch.equal(torch.compile(function, backend="eager")(x, outs[0]), function(x, outs[1]))
    assert torch.equal(*outs)


def test_compiled_autograd_needs_a_compiled_forward_pass(library):
    x = tensors(library)[0].requires_grad_()
    plain, compiled = af.var(x), torch.compile(af.var, fullgraph=True, backend="aot_eager")(x)
    (expected,) = torch.autograd.grad(af.var(x), x)
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager")):
        compiled.backward()
        with pytest.raises(RuntimeError, match="compile the forward pass"):
            plain.backward()
    assert torch.equal(x.grad, expected)


def test_the_first_call_may_be_compiled():
    code = """if True:
        import sys, axfold as af
        assert not {"torch", "jax"} & set(sys.modules)
        import torch
        x = torch.tensor([1.0, 3.0], requires_grad=True)
        function = lambda x: af.var(af.lazy(x) * 2)
        torch.compile(function, fullgraph=True, backend="aot_eager")(x).backward()
        assert x.grad.tolist() == [-4, 4] and "jax" not in sys.modules"""
    subprocess.run(
        [sys.executable, "-W", "error::UserWarning", "-c", code], check=True, timeout=200
    )


def test_inference_mode_records_nothing_though_gradients_are_on(library):
    x = tensors(library)[0].requires_grad_()
    with torch.inference_mode(), torch.enable_grad():
        assert not af.softmax(x).requires_grad
        assert not af.sum(x).requires_grad


def test_a_sparse_cotangent(library):
    x, rows = tensors(library)[0].requires_grad_(), library.put(np.array([2, 0]))
    looked_up = (torch.embedding(af.softmax(x), rows, sparse=flag) for flag in (True, False))
    found, expected = (torch.autograd.grad(each.square().sum(), x)[0].cpu() for each in looked_up)
    assert_same_bits([found], [expected])
