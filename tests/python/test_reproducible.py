"""`axfold.torch.reproducible()`: what it computes, and what it leaves to PyTorch."""

import functools
import math
import operator

import numpy as np
import pytest

import axfold as af

torch = pytest.importorskip("torch")

from torch.nn import functional as nn  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils._pytree import tree_leaves  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from axfold.torch import _lists, _mode, reproducible  # noqa: E402
from conftest import numpy_dtype  # noqa: E402

on_each_device = pytest.mark.libraries("torch-cpu", "torch-cuda")
each_type = pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])


def values(*shape, seed=0, device="cpu", dtype=torch.float32):
    """From -2 to 2."""
    found = np.random.default_rng(seed).random(shape, np.float32) * 4 - 2
    return torch.as_tensor(found).to(device, dtype)


def bits(tensor):
    return tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().tobytes()


def rows(x):
    return torch.tensor([2, 0, 2, 2], device=x.device)


def columns(x):
    return torch.arange(24, device=x.device).view(4, 6) ** 2 % 5


def attend(x, y, **options):
    heads = x.view(1, 2, 4, 3), y.view(1, 2, 4, 3), y.flip(0).view(1, 2, 4, 3)
    return nn.scaled_dot_product_attention(*heads, **options)


POINTWISE = """
    exp exp2 expm1 sin cos tan tanh sigmoid erf reciprocal relu gelu silu elu celu mish softplus glu
    hardsigmoid hardswish hardtanh leaky_relu logsigmoid sinh cosh frac
"""
# Each takes two tensors of shape (4, 6).
CASES = {
    **{
        name: lambda x, y, name=name: (getattr(nn, name, None) or getattr(torch, name))(x)
        for name in POINTWISE.split()
    },
    **{
        name: lambda x, y, name=name: getattr(torch, name)(x.abs())
        for name in ("sqrt", "rsqrt", "log", "log1p", "log2", "log10")
    },
    **{
        name: lambda x, y, name=name: [getattr(x, name)(*dim) for dim in ((), (1,))]
        for name in "sum nansum mean prod amax amin max min argmax argmin var std".split()  # noqa: SIM905
    },
    **{
        name: lambda x, y, name=name: [getattr(each, name)(0) for each in (x, y[0, 0])]
        for name in "logsumexp cumsum cumprod logcumsumexp softmax log_softmax sort".split()  # noqa: SIM905
    },
    **{
        name: getattr(nn, name) for name in ("mse_loss", "l1_loss", "huber_loss", "smooth_l1_loss")
    },
    "alpha": lambda x, y: (x.add(y, alpha=0.3), x.sub(y, alpha=3), torch.rsub(x, y, alpha=2)),
    "numbers": lambda x, y: (x / 3, 3 / x, 1 - x, x * y[0, 0].float()),
    "integers": lambda x, y: (
        columns(x) / 7, columns(x) * 0.3, columns(x).sqrt(), columns(x).logsumexp(1),
        columns(x).sum(dtype=torch.float32), columns(x).cumsum(1) * x, columns(x).clamp(1, 3) // 2,
    ),
    "rounded quotients": lambda x, y: (
        x % y, x.detach() // y.detach(), x.div(y, rounding_mode="trunc"),
        x.div(0.3, rounding_mode="floor"), x.detach().div(0, rounding_mode="trunc"),
    ),
    "fused": lambda x, y: (x.addcmul(x, y, value=0.3), x.addcdiv(y, x, value=-2)),
    "lerp": lambda x, y: (x.lerp(y, 0.1), x.lerp(y, 0.9), x.lerp(y, y * x)),
    "pow": lambda x, y: (*(x.abs() ** n for n in (3, -2, 0.5, -0.5, 1.7, 9, y)), 3**x),
    "bounds": lambda x, y: (
        x.clamp(-1, 0.5), x.clamp(max=y), x.clamp_min(0), x.clamp_max(0), x.maximum(y),
        x.minimum(y), nn.threshold(x, 0.5, 7),
    ),
    "choices": lambda x, y: (
        x.fmax(y), x.fmin(y), x.fmod(y), x.fmod(0.3), *x.detach().aminmax(dim=1), x.cummax(1),
        x.cummin(0), torch.block_diag(x, y), nn.prelu(x, y[0]),
    ),
    "ranks": lambda x, y: (x.median(), x.median(1), x.kthvalue(2, 0, True), x[0, 0].median(0)),
    "distances": lambda x, y: (nn.pairwise_distance(x, y), torch._weight_norm(x, y[:, :1])),
    "gelu by tanh": lambda x, y: nn.gelu(x, approximate="tanh"),
    "logarithms": lambda x, y: (x.logaddexp(y), x.xlogy(y.abs()), x.sigmoid().logit()),
    "ranges": lambda x, y: (
        torch.arange(0.1, 2, 0.3, device=x.device), torch.arange(5.0, device=x.device),
        torch.linspace(-1, 3, 7, device=x.device),
    ),
    "moments": lambda x, y: (torch.var_mean(x, 0, correction=0), torch.std_mean(x, keepdim=True)),
    "vector norms": lambda x, y: [x.norm(p, 1) for p in (0, 1, 2, 3.5, math.inf, -math.inf)],
    "topk": lambda x, y: (x.topk(2), x.topk(3, 0, largest=False)),
    "products": lambda x, y: (
        x @ y.T, x @ y[0], x[0] @ y[1], x[0].vdot(y[0]), x.view(2, 4, 3) @ y.view(2, 3, 4),
        torch.einsum("ij,kj->ik", x, y), x.float().trace(), x[:, :0] @ y[:0],
    ),
    "products and sums": lambda x, y: (
        nn.linear(x, y, y[:, 0]), x[0, :4].addmm(x, y.T, beta=2, alpha=0.5), y[:, 0].addmv(x, y[0]),
        torch.addmv(x.new_ones((), dtype=torch.float64), x, y[0]),
        x.new_full((), math.nan).baddbmm(x[None], y.T[None], beta=0),
    ),
    "layer_norm": lambda x, y: (nn.layer_norm(x, [6], y[0], y[1]), nn.layer_norm(x, [4, 6])),
    "rms_norm": lambda x, y: nn.rms_norm(x, [6], y[0], 1e-3),
    "group_norm": lambda x, y: nn.group_norm(x.view(2, 6, 2), 2, y[0], y[1]),
    "attention": lambda x, y: (
        attend(x, y), attend(x, y, is_causal=True), attend(x, y, attn_mask=x[:, :4].detach()),
    ),
    "cross_entropy": lambda x, y: (
        nn.cross_entropy(x, rows(x), y[0].detach().abs(), ignore_index=0, label_smoothing=0.1),
        nn.cross_entropy(x, rows(x).byte()), nn.cross_entropy(x.view(2, 6, 2), rows(x).view(2, 2)),
    ),
    "empty losses": lambda x, y: [
        loss(x[:0], y[:0]).nan_to_num() for loss in (nn.mse_loss, nn.huber_loss, nn.smooth_l1_loss)
    ],
    "binary losses": lambda x, y: (
        nn.binary_cross_entropy(x.sigmoid(), y.sigmoid()),
        nn.binary_cross_entropy_with_logits(x, y.sigmoid()),
    ),
    "embedding": lambda x, y: (
        nn.embedding(rows(x), x, padding_idx=0), nn.embedding(rows(x), y, scale_grad_by_freq=True),
    ),
    "indexing": lambda x, y: (x[rows(x)], x.gather(1, columns(x)), y.index_select(1, rows(x))),
    "scatter sums": lambda x, y: (
        x.index_add(0, rows(x), y, alpha=2), x.scatter_add(1, columns(x), y),
        x.index_put((rows(x),), y[0], accumulate=True),
    ),
    "scatter_reduce": lambda x, y: [
        x.scatter_reduce(1, columns(x), y, name, include_self=include)
        for name in ("sum", "prod", "mean", "amax", "amin") for include in (True, False)
    ],
}  # fmt: skip


def results_and_gradients(case, device, dtype):
    inputs = [values(4, 6, seed=seed, device=device, dtype=dtype) for seed in (1, 2)]
    results = tree_leaves(case(*(each.requires_grad_() for each in inputs)))
    tracked = [each for each in results if each.requires_grad]
    cotangents = [values(*each.shape, device=device, dtype=each.dtype) for each in tracked]
    torch.autograd.backward(tracked, cotangents)
    return results + [each.grad for each in inputs if each.grad is not None]


def all_bits():
    with reproducible():
        types = (torch.float32, torch.bfloat16)
        found = [results_and_gradients(case, "cpu", t) for case in CASES.values() for t in types]
    return b"".join(map(bits, tree_leaves(found)))


@on_each_device
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_pytorchs_but_for_rounding(library, name):
    expected = results_and_gradients(CASES[name], "cpu", torch.float64)
    with reproducible():
        found = results_and_gradients(CASES[name], library.device, torch.float64)
    for ours, theirs in zip(found, expected, strict=True):
        # PyTorch's hardsigmoid has 1/6 in float32.
        is_single = ours.dtype is torch.float32 or name == "hardsigmoid"
        tolerance = 1e-6 if is_single else 1e-11
        torch.testing.assert_close(ours.cpu(), theirs, rtol=tolerance, atol=tolerance)


@on_each_device
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", CASES)
def test_bits_ignore_the_device_and_grad_mode(library, name, dtype):
    inputs = [values(4, 6, seed=seed, device=library.device, dtype=dtype) for seed in (1, 2)]
    types = [each.dtype for each in tree_leaves(CASES[name](*inputs))]
    with reproducible():
        expected = list(map(bits, results_and_gradients(CASES[name], "cpu", dtype)))
        if library.device != "cpu":
            found = results_and_gradients(CASES[name], library.device, dtype)
            assert list(map(bits, found)) == expected
        with torch.inference_mode():
            results = tree_leaves(CASES[name](*inputs))
    assert [each.dtype for each in results] == types
    assert list(map(bits, results)) == expected[: len(results)]


def test_each_listed_name_is_an_operator():
    lists = [each for each in vars(_lists).values() if isinstance(each, frozenset)]
    names = {name.split(".")[0] for each in (*lists, _mode._RULES) for name in each}
    assert [name for name in names if not hasattr(torch.ops.aten, name)] == []


def awkward_values(dtype, seed):
    """Of every exponent, then of like ones, and special. The odd count leaves a kernel a tail."""
    generator, dtype = np.random.default_rng(seed), numpy_dtype(dtype)
    anything = np.frombuffer(generator.bytes(1000 * dtype.itemsize), dtype)
    special = generator.choice([0.0, -0.0, 0.5, -0.5, 1.5, 2.5, np.inf, -np.inf], 200)
    parts = anything, generator.uniform(-4, 4, 1003).astype(dtype), special.astype(dtype)
    return generator.permutation(np.concatenate(parts))


def assert_same_bits_or_nan(found, expected):
    assert found.dtype == expected.dtype
    is_nan = np.isnan(expected)
    assert np.array_equal(np.isnan(found), is_nan)
    assert found[~is_nan].tobytes() == expected[~is_nan].tobytes()


ARITHMETIC = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
}


@on_each_device
@each_type
@pytest.mark.parametrize("name", sorted(_lists.ROUNDED_ONCE))
@np.errstate(all="ignore")
def test_arithmetic_is_correctly_rounded(library, dtype, name):
    """A float of twice the digits and two more rounds to the exact result's nearest."""
    a, b, function = awkward_values(dtype, 1), awkward_values(dtype, 2), ARITHMETIC[name]
    accumulator = np.float64 if dtype == "float64" else np.float32
    own = np.array(0.3, a.dtype)
    seconds = [
        (library.put(b), b), (library.put(own), own), (library.put(own).cpu(), own),
        (0.1, accumulator(0.1)), (torch.tensor(0.1, dtype=torch.float64), accumulator(0.1)),
    ]  # fmt: skip
    for second, as_numpy in seconds:
        with reproducible():
            found = function(library.put(a), second)
        exact = function(a.astype(np.float64), as_numpy.astype(np.float64))
        assert_same_bits_or_nan(library.get(found), exact.astype(accumulator).astype(a.dtype))


@on_each_device
@each_type
@pytest.mark.parametrize("name", sorted(_lists.UNROUNDED))
@np.errstate(all="ignore")
def test_unrounded_operators_are_exact(library, dtype, name):
    x = awkward_values(dtype, 3)
    x = x[~np.isnan(x)]
    renamed = {"neg": np.negative, "sgn": np.sign, "frac": lambda x: x - np.trunc(x)}
    function = renamed.get(name) or getattr(np, name)
    with reproducible():
        found = library.get(getattr(torch, name)(library.put(x)))
    assert_same_bits_or_nan(found, function(x.astype(np.float64)).astype(found.dtype))


@on_each_device
@pytest.mark.parametrize(
    ("source", "target"), [("float64", "float32"), ("float32", "float16"), ("float32", "bfloat16")]
)
@np.errstate(all="ignore")
def test_conversions_round_to_nearest(library, source, target):
    x = awkward_values(source, 4)
    with reproducible():
        found = library.put(x).to(getattr(torch, target))
    assert_same_bits_or_nan(library.get(found), x.astype(numpy_dtype(target)))


@on_each_device
@each_type
@np.errstate(all="ignore")
def test_selections_and_remainders_are_exact(library, dtype):
    a, b = awkward_values(dtype, 5), awkward_values(dtype, 6)
    x, y = library.put(a), library.put(b)
    ties = library.put(np.tile(np.array([[0, -0.0], [1, np.nan]], a.dtype), 600))
    with reproducible():
        found = x.fmod(y), x.fmax(y), x.fmin(y)
        for values, positions in ties.cummax(1), ties.cummin(1):
            assert positions.tolist() == [
                [*range(1200)],
                [0, *((i - 1) | 1 for i in range(1, 1200))],
            ]
            assert bits(values[0]) == bits(ties[0])
        assert ties[0].median(0).indices == ties[0].long().kthvalue(600).indices == 599
        assert ties[1].median().isnan()
        assert (-ties[1]).median().isnan()
        assert (-ties[1]).sort().indices.tolist() == [*range(0, 1200, 2), *range(1, 1200, 2)]
    wide = a.astype(np.float64), b.astype(np.float64)
    assert_same_bits_or_nan(library.get(found[0]), np.fmod(*wide).astype(a.dtype))
    for ours, function in zip(found[1:], (np.fmax, np.fmin), strict=True):
        quiet = (np.where(np.isnan(each), np.nan, each) for each in wide)
        np.testing.assert_array_equal(library.get(ours).astype(np.float64), function(*quiet))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: torch.mul(x.long(), 100003, out=torch.empty(0, dtype=torch.float64)),
        lambda x: torch.remainder(x.long() + 2**24, 2, out=torch.empty(0)),
        lambda x: torch.div(x.long(), 4, out=torch.empty(0, dtype=torch.float64)),
        lambda x: torch.sum(x, 0, out=torch.empty(0, dtype=torch.int32)),
        lambda x: (x.cumsum(0, dtype=torch.int32), x[1:].prod(dtype=torch.int8)),
        lambda x: (x[1:].sum(dtype=torch.uint8), x.sum(dtype=torch.bool)),
        lambda x: [torch.linspace(0.5, 2**25 + 3.5, n, dtype=torch.int64) for n in range(6)],
        lambda x: torch.linspace(1, 2**30, 3, out=torch.empty(0, dtype=torch.float64)),
        lambda x: torch.softmax(x, 0, out=torch.empty(0)),
        lambda x: torch.linalg.multi_dot([x[1:], x[1:].diag()], out=torch.empty(0)),
        lambda x: torch.tensor([3, 1], dtype=torch.uint16).sort().values.long(),
        lambda x: x.scatter_reduce(0, torch.tensor([1, 2]), x, "max"),
        lambda x: (torch.allclose(x, x + 1e-4), torch.allclose(x, x + 1), x.isclose(x + 0.5)),
        lambda x: torch.nested.as_nested_tensor(x[None], layout=torch.jagged).relu().values(),
        lambda x: torch.export.export(torch.nn.ReLU(), (x,)).module()(x),
    ],
)
def test_results_that_are_pytorchs_own(call):
    x = torch.tensor([100003.0, 200, 100])
    with reproducible():
        found = call(x)
    torch.testing.assert_close(found, call(x), rtol=0, atol=0)


class Recording(TorchDispatchMode):
    """Entered first, it sees the operators of floating tensors that PyTorch is left to run."""

    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        tensors = filter(torch.is_tensor, tree_leaves(arguments))
        if any(map(torch.is_floating_point, tensors)) and not function.is_view:
            self.names.add(function.overloadpacket.__name__.removesuffix("_"))
        return function(*arguments, **(options or {}))


def test_rules_and_decompositions_leave_pytorch_only_exact_operators():
    with Recording() as recording:
        all_bits()
    listed = _lists.MOVING | _lists.UNROUNDED | _lists.ROUNDED_ONCE
    assert "add" in recording.names
    harmless = {"atleast_1d", "atleast_2d", "diagonal_copy", "result_type", "sort"}
    assert recording.names - listed <= harmless


@on_each_device
def test_results_have_the_bits_of_axfolds_calls(library):
    x, y = (values(5, 301, seed=seed, device=library.device) for seed in (1, 2))
    labels = torch.tensor([1, 0, 1, 1, 1], device=library.device)
    pairs = [
        (lambda: x.sum(1), af.sum(x, 1)),
        (lambda: x.cumsum(1), af.cumulative_sum(x, 1)),
        (lambda: x.softmax(1), af.softmax(x)),
        (lambda: nn.layer_norm(x, [301], y[0], y[1]), af.layer_norm(x, -1, y[0], y[1])),
        (lambda: x @ y.T, af.sum(af.lazy(x[:, None]) * y, -1)),
        (lambda: x.abs().sqrt(), af.sqrt(x.abs()).compute()),
        (lambda: x.add(y, alpha=0.3), (x + af.lazy(y) * 0.3).compute()),
        (lambda: y[:1].index_add(0, labels * 0, x), af.sum(torch.cat([y[:1], x]), 0)),
        (lambda: af.var(x.clone().requires_grad_(), 1), af.var(x, 1)),
    ]
    with reproducible():
        assert [bits(call()) for call, _ in pairs] == [bits(expected) for _, expected in pairs]


@on_each_device
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_linear_ignores_strides_and_rank(library, dtype):
    x, weight = (values(*s, device=library.device, dtype=dtype) for s in ((3, 5, 70), (9, 70)))
    linear = functools.partial(nn.linear, weight=weight, bias=weight[:, 0])
    with reproducible():
        expected = linear(x)
        assert bits(linear(x.transpose(0, 1)).transpose(0, 1)) == bits(expected)
        assert bits(linear(x[1, 2])) == bits(expected[1, 2])


@on_each_device
@pytest.mark.parametrize("left_out", [None, -math.inf, torch.finfo(torch.float32).min])
def test_masked_keys_at_the_right_change_no_bit(library, left_out):
    q, k, v = (values(1, 2, 37, 8, seed=seed, device=library.device) for seed in range(3))
    v[..., :5, 0], v[..., 5:, 0] = -0.0, 1  # the padding's products are +0
    mask = (torch.arange(37, device=library.device) < 5)[None]
    mask = mask if left_out is None else torch.where(mask, 0, left_out)
    attention = nn.scaled_dot_product_attention
    with reproducible():
        expected = attention(q, k[..., :5, :], v[..., :5, :])
        assert bits(attention(q, k, v, mask)) == bits(expected)
        assert bits(attention(q, k, v, is_causal=True)[..., 4, :]) == bits(expected[..., 4, :])
        assert not attention(q, k, v, torch.zeros_like(mask, dtype=torch.bool)).any()


@on_each_device
def test_a_transformer_layer_keeps_off_its_fused_paths(library):
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
    layer, x = layer.to(library.device), values(2, 5, 8, device=library.device).requires_grad_()
    with reproducible():
        expected, recomputed = layer(x), checkpoint(layer, x, use_reentrant=False)
        gradients = [torch.autograd.grad(each, x, x)[0] for each in (expected, recomputed)]
        assert bits(gradients[0]) == bits(gradients[1])
        for mode in (torch.no_grad, torch.inference_mode):
            with mode():
                assert bits(layer.eval()(x)) == bits(expected)


@on_each_device
def test_an_encoder_ignores_padding_on_the_right(library):
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
    encoder = torch.nn.TransformerEncoder(layer, 2).to(library.device).eval()
    x = values(2, 5, 8, device=library.device)
    padding = torch.arange(10, device=library.device).view(2, 5) > 7
    with reproducible(), torch.no_grad():
        assert bits(encoder(x, src_key_padding_mask=padding)[1, :3]) == bits(encoder(x[1:, :3]))


@on_each_device
def test_ties_and_zeros_have_one_answer(library):
    x = torch.tensor([0.0, -0.0] * 50, device=library.device)
    with reproducible():
        assert x.topk(40).indices.tolist() == x.long().argsort()[:40].tolist() == list(range(40))
        assert bits(x.maximum(-x)) == bits(x.relu()) == bits(torch.zeros(100))
        assert bits(x.min()) == bits(x[1])


def test_in_place_and_out_forms():
    x, y = values(4, 6), values(4, 6, seed=1)
    with reproducible():
        target, out = x.clone(), torch.empty(0, dtype=torch.float64)
        assert target.lerp_(y, 0.3) is target
        assert bits(target) == bits(x.lerp(y, 0.3))
        assert torch.sum(x, 1, out=out) is out
        assert bits(out) == bits(x.double().sum(1))
        outs = torch.empty(0), torch.empty(0, dtype=torch.int64)
        torch.max(x, 1, out=outs)
        assert list(map(bits, outs)) == list(map(bits, x.max(1)))
        assert x.T.exp().stride() == x.T.stride()


@pytest.mark.parametrize("change", [torch.Tensor.sqrt_, lambda x: torch._foreach_sqrt_([x])])
def test_autograd_notices_a_change_in_place(change):
    with reproducible():
        saved = values(3).requires_grad_().exp()
        with torch.no_grad():
            change(saved)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            saved.sum().backward()


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x[0].addcmul_(x, x),
        lambda x: x.long().add_(x, alpha=2),
        lambda x: x @ x,
        lambda x: x[:, :1] @ x,
        lambda x: x @ x.T.double(),
        lambda x: x.dot(x.T),
        lambda x: x.mv(x.T),
        lambda x: x[0].mm(x[0]),
        lambda x: x[None].bmm(x.T.expand(2, 6, 4)),
        lambda x: nn.linear(x, x, x[:, 0].double()),
        lambda x: torch.linalg.multi_dot([x, x[0], x[:, 0]]),
        lambda x: x.mean(dtype=torch.int32),
        lambda x: x.clamp(),
        lambda x: x.kthvalue(0),
        lambda x: x.scatter_reduce(1, columns(x), x, "median"),
        lambda x: nn.binary_cross_entropy(x, x.sigmoid()),
        lambda x: nn.binary_cross_entropy(x.sigmoid(), x),
        lambda x: nn.layer_norm(x, [6], x[0, :1]),
        lambda x: nn.layer_norm(x, [5]),
        lambda x: nn.rms_norm(x, [5]),
        lambda x: nn.rms_norm(x, [6], x[0, :1]),
        lambda x: nn.gelu(x, approximate="fast"),
        lambda x: x.index_add(0, rows(x) + 2, x),
        lambda x: x.scatter_add(1, columns(x) + 2, x),
        lambda x: x.index_put((rows(x) + 2,), x, accumulate=True),
        lambda x: nn.cross_entropy(x, rows(x) + 4),
    ],
)
def test_a_bad_call_still_raises(call):
    with reproducible(), pytest.raises((RuntimeError, ValueError, IndexError)):
        call(values(4, 6))


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_transforms_and_second_derivatives():
    def derivatives(x):
        def loss(x):
            return nn.gelu(nn.gelu(x @ x.T), approximate="tanh").logsumexp(1).sum()

        return torch.func.hessian(loss)(x), torch.vmap(torch.func.grad(loss))(x[:, None])

    x = values(2, 3, dtype=torch.float64)
    with reproducible():
        found = derivatives(x)
    torch.testing.assert_close(found, derivatives(x))


@pytest.mark.parametrize(
    "chain",
    [functools.partial(torch.einsum, "bi,ij,jk->bk"), lambda *each: torch.linalg.multi_dot(each)],
)
def test_three_factors_go_from_the_left_in_any_batch(chain):
    a, b, c = values(64, 32), values(32, 32, seed=1), values(32, 32, seed=2)
    with reproducible():
        found = chain(a, b, c)
    assert bits(found) == bits(af.matmul(af.matmul(a, b), c))


def test_a_factor_of_zero_ignores_the_product():
    infinite = torch.full((2, 2), math.inf)
    with reproducible():
        assert torch.addmm(torch.ones(2), infinite, infinite, alpha=0).tolist() == [[1, 1]] * 2
