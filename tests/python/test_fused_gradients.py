"""Eager PyTorch makes one call of a gradient's steps. That changes no bit."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import axfold as af
from differentiable import assert_same_bits
from test_bits_cpu import machine_targets

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.libraries("torch-cpu", "torch-cuda")
ROW_OPERATIONS = ["softmax", "log_softmax", "layer_norm", "rms_norm"]


def row_gradients(name, x, weight, cotangent, **options):
    given = [each.clone().requires_grad_() for each in (x, weight, -weight)]
    given = given[: {"layer_norm": 3, "rms_norm": 2}.get(name, 1)]
    result = getattr(af, name)(given[0], -1, *given[1:])
    cotangent = cotangent[..., 0] if name in ("var", "std") else cotangent
    found = torch.autograd.grad(result, given, cotangent, **options)
    return [each.detach().cpu().double() for each in found]


@pytest.mark.libraries("torch-cuda")
@pytest.mark.parametrize("name", [*ROW_OPERATIONS, "var", "std"])
@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        ("bfloat16", (40, 70, 768)),
        ("bfloat16", (41, 301, 768)),
        ("bfloat16", (32_771, 1024)),
        ("float32", (2056, 4096)),
        ("float16", (3, 20_001)),
        ("float64", (2, 300_000)),
    ],
)
def test_fused_gradients_have_the_bits_of_the_cpu(library, name, dtype, shape):
    """Three of these have enough rows to sum columns. The last rows are too long to fuse."""
    generator = torch.Generator().manual_seed(0)
    for _ in range(2):  # the second time, a kept call gets other arrays
        x, t = torch.randn(2, *shape, generator=generator)
        x[0], x[1] = x[0] * 2.0**124, x[1] * 2.0**-100
        given = [each.to(getattr(torch, dtype)) for each in (x, t.flatten()[: shape[-1]], t)]
        found = row_gradients(name, *(each.cuda() for each in given))
        assert_same_bits(found, row_gradients(name, *given))


@pytest.mark.libraries("torch-cpu")
@pytest.mark.parametrize("name", [*ROW_OPERATIONS, "var"])
@pytest.mark.parametrize("shape", [(5, 7), (1, 41, 205, 1000)])
def test_a_fused_call_stands_for_its_steps(library, name, shape, monkeypatch):
    """Only a GPU has a kernel for means and short rows, so this runs a step at a time."""
    from axfold._operators import call, torch_operator

    in_memory, fused = torch_operator._in_memory, []

    def by_steps(encoded):
        if call.names_in(encoded.text) != ["steps"]:
            return in_memory(encoded)
        fused.append(encoded)
        header, *nodes = encoded.text.split(";")
        arrays, results = list(encoded.arrays), {}

        def run(name, place):
            text = [f"1 {name} axes=-1 keepdims input={place}", *nodes[: place + 1]]
            return in_memory(call.Encoded(";".join(text), arrays))[0]

        for place, node in enumerate(nodes):
            if node.startswith("step:"):
                step, operand, *_ = node.removeprefix("step:").split()
                results[place] = run(step, int(operand))
                arrays.insert(nodes[:place].count("array"), results[place])
                nodes[place] = "array"
        first, written, summed = (
            [int(role.partition("=")[2]) for role in header.split()[4:] if role.startswith(kind)]
            for kind in ("input", "written", "summed")
        )
        assert written == sorted(written)  # as the extension gives them
        assert len(summed) == {"layer_norm": 2, "rms_norm": 1}.get(name, 0)
        bands = [run("compute", place).view(-1, shape[-1]).split(8) for place in summed]
        sums = [torch.stack([af.sum(band, 0) for band in each]) for each in bands]
        sums = [each[None, :, None] if len(shape) > 2 else each for each in sums]
        return [run("compute", *first), *(results[place] for place in written), *sums]

    x, t = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0))
    x, t = x.bfloat16(), t.bfloat16()
    given = (name, x, t.flatten()[: shape[-1]], t)
    expected = row_gradients(*given, create_graph=True)
    monkeypatch.setattr(torch_operator, "_in_memory", by_steps)
    assert_same_bits(row_gradients(*given), expected)
    assert len(fused) == 1


@pytest.fixture
def fused_results(monkeypatch):
    """Gets the number of results of each fused call, which is 0 if it has no kernel."""
    from axfold._operators import call, torch_operator

    in_memory, counts = torch_operator._in_memory, []

    def counting(encoded):
        results = in_memory(encoded)
        counts.extend([len(results)] * (call.names_in(encoded.text) == ["steps"]))
        return results

    monkeypatch.setattr(torch_operator, "_in_memory", counting)
    return counts


@pytest.mark.libraries("torch-cpu")
@pytest.mark.parametrize(
    ("name", "results"), [("softmax", 1), ("log_softmax", 1), ("rms_norm", 2), ("layer_norm", 3)]
)
def test_one_call_gives_all_gradients_on_the_cpu(library, name, results, fused_results):
    x, t = torch.randn(2, 3, 41, 200, generator=torch.Generator().manual_seed(0))
    row_gradients(name, x, t[0, 0], t)
    assert fused_results == [results]


def assert_fusing_changes_nothing(result, wanted, cotangent):
    both = (torch.autograd.grad(result, wanted, cotangent, True, flag) for flag in (False, True))
    assert_same_bits(*([each.detach().cpu().double() for each in found] for found in both))


def random_rows(choose, shape, dtype):
    """In one of the layouts that a model gives, with some rows out of range."""
    *leading, length = shape
    values = torch.randn(*leading, 2 * length, dtype=torch.float64)
    flat = values.view(-1, 2 * length)
    flat[choose(range(len(flat)))] *= choose([1, 0, 2.0**124, 2.0**-100, float("inf")])
    values = values.to(dtype)
    first = values[(0,) * len(leading)]
    return choose(
        [
            *[values[..., :length].contiguous()] * 3,
            values[..., 1 : length + 1],
            values[..., ::2],
            values[..., :length].transpose(0, -2).contiguous().transpose(0, -2),
            values[..., :1].expand(shape),
            first[:length].expand(shape),
        ]
    )


@pytest.mark.libraries("torch-cpu")
@pytest.mark.parametrize("seed", range(24))
def test_fused_gradients_have_the_bits_of_their_steps(library, seed, fused_results, monkeypatch):
    choose = random.Random(seed).choice
    torch.manual_seed(seed)
    monkeypatch.setenv("AXFOLD_CPU_TARGET", choose(machine_targets()))  # for plans of new shapes
    for _ in range(6):
        length = choose([64, 65, 100, 768, 1024, 2047, 2048, 2049, 4096, 4100, 40_001])
        rows = choose(
            [(1,), (2,), (7,), (3, 5), (131,), (2, 1, 33), (1100,)][: 4 if length > 4100 else None]
        )
        dtype = choose([torch.float32, torch.float32, torch.float64, torch.bfloat16, torch.float16])
        name, threads = choose([*ROW_OPERATIONS, "layer_norm"]), choose([1, 2, 3])
        x, t = (random_rows(choose, (*rows, length), dtype) for _ in range(2))
        shift, weight, bias = torch.randn(3, length).to(dtype)
        given = [each.detach().requires_grad_() for each in (x, shift, weight, bias)]
        scaling = given[2 : {"layer_norm": 4, "rms_norm": 3}.get(name, 2)]
        is_shifted = choose([False, False, True])
        rows = af.lazy(given[0]) + given[1] if is_shifted else given[0]
        result = getattr(af, name)(rows, -1, *scaling, threads=threads)
        assert_fusing_changes_nothing(
            result, [*given[: 1 + is_shifted], *scaling], t.to(result.dtype)
        )
    assert any(fused_results)


@pytest.mark.parametrize("length", [513, 528])
def test_a_long_formula_of_row_factors_whose_rows_are_uneven(library, length):
    """Its per-row part is split off, and reads arrays."""
    uniform = np.random.default_rng(0).random
    x, t = library.put(uniform((2, 700, 3, length), np.float32))
    factor = af.lazy(library.put(uniform((1, 3, 1), np.float32)))
    for _ in range(8):
        for _ in range(6):
            factor = af.tanh(factor)
        factor = factor + library.put(uniform((700, 1, 1), np.float32))
    assert_fusing_changes_nothing(af.layer_norm(factor * x.requires_grad_(), threads=1), [x], t)


def test_a_gradient_that_is_too_long_for_one_call(library):
    x, t = library.put(np.random.default_rng(0).standard_normal((2, 20, 100), np.float32))
    shift = x[0].clone().requires_grad_()
    rows = af.lazy(x) + shift
    for _ in range(100):
        rows = af.tanh(rows)
    assert_fusing_changes_nothing(af.softmax(rows), [shift], t)


def test_threads_share_no_kept_call(library):
    x, t = library.put(np.random.default_rng(0).standard_normal((2, 900, 400), np.float32))

    def gradients(scale):
        return row_gradients("layer_norm", x * scale, t[0], t * scale)

    scales = range(1, 25)
    with ThreadPoolExecutor(4) as pool:
        for scale, found in zip(scales, list(pool.map(gradients, scales)), strict=True):
            assert_same_bits(found, gradients(scale))
