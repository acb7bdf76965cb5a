"""`axfold.torch.reproducible()`: what a block refuses, and the settings that it changes."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import axfold as af

torch = pytest.importorskip("torch")

from torch.nn import functional as nn  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from axfold.torch import reproducible  # noqa: E402
from test_reproducible import bits, values  # noqa: E402


class Activation(torch.nn.Module):
    def forward(self, x):
        return torch.tanh(x * 0.3).exp() * x


@pytest.mark.filterwarnings("ignore:`torch.jit.")
@pytest.mark.parametrize("plain", [Activation(), lambda x: Activation()(x)])
def test_torchscript_is_refused_unless_allowed(plain):
    x = values(1000).requires_grad_()
    traced, expected = torch.jit.trace(plain, x), bits(plain(x))
    recomputing = checkpoint(traced, x, use_reentrant=True).sum()
    with reproducible(), ThreadPoolExecutor() as outside:
        for call in (lambda: traced(x), recomputing.backward):
            with pytest.raises(
                RuntimeError, match="is TorchScript, which has no reproducible form"
            ):
                call()
        assert bits(outside.submit(traced, x).result()) == expected
        with reproducible(allow=["torchscript"]):
            assert bits(traced(x)) == expected != bits(plain(x))
    assert bits(traced(x)) == expected


def test_torchscript_fuses_nothing():
    assert torch._C._jit_can_fuse_on_gpu()
    with reproducible():
        assert not torch._C._jit_can_fuse_on_gpu()
        assert not torch._C._jit_texpr_fuser_enabled()
    assert torch._C._jit_can_fuse_on_gpu()


def test_compiled_functions_run_uncompiled():
    def backend(graph, inputs):
        return lambda x: [x]

    compiled, x = torch.compile(lambda x: x.exp(), backend=backend), values(5)
    assert compiled(x) is x
    with reproducible():
        assert bits(compiled(x)) == bits(af.exp(x).compute())
    assert compiled(x) is x


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("convolution", lambda x: nn.conv1d(x, x[None])),
        ("rand_like", torch.rand_like),
        ("randint", lambda x: torch.randint(5, (3,))),
        ("bernoulli_", nn.dropout),
        ("atan", lambda x: x.long().atan()),
        ("atan", lambda x: torch._foreach_atan([x])),
        ("round", lambda x: x.round(decimals=1)),
        ("mul", lambda x: x * 1j),
        ("abs", lambda x: x.to(torch.complex64).abs()),
    ],
)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_an_operator_is_refused_unless_allowed(name, call, mode):
    x = values(4, 6)
    refused = functools.partial(pytest.raises, RuntimeError, match=rf"aten\.{name}\..*\['{name}'\]")
    with mode(), reproducible(allow=["asinh"]):
        with refused():
            call(x)
        with reproducible(allow=[name]):
            call(x.asinh())
        with refused():
            call(x)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_sparse_and_nested_tensors_are_refused():
    x = values(3, 3)
    for kind, tensor in ("sparse_coo", x.to_sparse()), ("nested", torch.nested.nested_tensor([x])):
        for call in torch.sin, lambda each: nn.linear(each, x):
            with reproducible(), pytest.raises(RuntimeError, match=f"{kind} tensors has no"):
                call(tensor)


@pytest.mark.filterwarnings("ignore:Anomaly Detection", "ignore:Error detected")
def test_anomalies_are_detected():
    with reproducible(), torch.autograd.detect_anomaly(), pytest.raises(RuntimeError, match="nan"):
        values(9).requires_grad_().sqrt().sum().backward()


@pytest.mark.parametrize("allow", ["convolution", [torch.ops.aten.convolution]])
def test_allow_takes_a_list_of_names(allow):
    with pytest.raises(TypeError, match="expected a list"), reproducible(allow):
        pass


def test_a_block_belongs_to_its_thread_and_the_last_restores_the_settings():
    entered, may_leave = threading.Event(), threading.Event()

    def other():
        with reproducible():
            entered.set()
            may_leave.wait(60)

    thread = threading.Thread(target=other)
    with pytest.raises(KeyError), reproducible():
        thread.start()
        entered.wait(60)
        raise KeyError
    assert torch.rand(2).shape == (2,)
    assert not torch.backends.cuda.flash_sdp_enabled()
    may_leave.set()
    thread.join()
    assert torch.backends.cuda.flash_sdp_enabled()


def test_an_operator_without_tensors_passes():
    """torchaudio calls one as it is imported, which `transformers` does while a model loads."""
    library = torch.library.Library("axfold_tests_version", "DEF")
    library.define("version() -> int")
    library.impl("version", lambda: 7, "CompositeExplicitAutograd")
    with reproducible():
        assert torch.ops.axfold_tests_version.version() == 7
