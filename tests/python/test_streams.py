"""GPU calls are ordered on the library's current stream, and can be captured in a graph."""

import contextlib
import os
import subprocess
import sys

import numpy as np
import pytest

import axfold as af

TORCH = pytest.mark.libraries("torch-cuda")
LENGTH = 2**22
# About 50 ms: work that is put on the wrong stream overtakes it.
DELAY_CYCLES = 10**8


def ones(library):
    return library.put(np.ones((4, LENGTH), np.float32))


@TORCH
def test_torch_current_stream(library):
    torch = library.module
    x = ones(library)
    af.sum(x, axis=1)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY_CYCLES)
        x.fill_(2)
        total = af.sum(x, axis=1)
        x.fill_(3)
        assert total.tolist() == [2 * LENGTH] * 4


def delay_kernel(cupy):
    return cupy.RawKernel(
        """extern "C" __global__ void delay(long long cycles) {
             for (const long long start = clock64(); clock64() - start < cycles;) {}
           }""",
        "delay",
    )


@pytest.mark.libraries("cupy")
def test_cupy_current_stream(library):
    cupy = library.module
    delay = delay_kernel(cupy)
    x = ones(library)
    x += 0  # compiles what follows the delay
    af.sum(x, axis=1)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        delay((1,), (1,), (np.int64(DELAY_CYCLES),))
        x += 1
        total = af.sum(x, axis=1)
        x += 1
        assert total.tolist() == [2 * LENGTH] * 4


@TORCH
def test_an_accumulator_waits_for_nothing_on_one_stream(library):
    torch = library.module
    chunk = ones(library)[:, 3:]

    def accumulate():
        accumulator = af.Accumulator("max", 1)
        for _ in range(3):
            accumulator.update(chunk.add_(1))
        return accumulator.result()

    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda.synchronize()
        accumulate()
        torch.cuda._sleep(10 * DELAY_CYCLES)
        result = accumulate()
        assert not stream.query()
        assert result.tolist() == [7] * 4


@pytest.mark.libraries("cupy")
def test_an_accumulator_outlives_its_chunks_stream(library):
    cupy = library.module
    x = ones(library)
    cupy.cuda.Device().synchronize()
    accumulator = af.Accumulator("sum", 1)
    for _ in range(3):
        with cupy.cuda.Stream(non_blocking=True):
            accumulator.update(x)
    assert accumulator.result().tolist() == [3 * LENGTH] * 4


@TORCH
@pytest.mark.parametrize("own_workspace", [False, True])
def test_torch_graph(library, own_workspace):
    torch = library.module
    x = ones(library)
    initial = torch.zeros((), device="cuda")
    options = {"axis": 1}
    if own_workspace:
        size = max(
            af.workspace_bytes("sum", x, 1, initial=initial),
            af.workspace_bytes("mean", x, 1, weights=2),
        )
        options["workspace"] = torch.full((size,), 255, dtype=torch.uint8, device="cuda")

    def reduce():
        return af.sum(x, initial=initial, **options), af.mean(x, weights=2, **options)

    reduce()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total, mean = reduce()
    for value in range(1, 4):
        x.fill_(value)
        initial.fill_(-value)
        graph.replay()
        assert total.tolist() == [value * (LENGTH - 1)] * 4
        assert mean.tolist() == [value] * 4


def sums_with_host_options(x, kept):
    return (
        af.sum(x, axis=0, where=[[kept], [True], [False], [False]])[:1],
        af.mean(x[0, : 2**17], weights=[float(kept)] + [1.0] * (2**17 - 1), keepdims=True),
        af.segment_reduce("sum", x[0], np.array([0, 3 + kept])),
    )


@pytest.mark.libraries("torch-cuda", "cupy")
def test_options_from_the_host_wait_for_nothing(library):
    x = ones(library)
    for kept in (True, False):
        [total.tolist() for total in sums_with_host_options(x, kept)]
    if library.name == "cupy":
        delay_kernel(library.module)((1,), (1,), (np.int64(20 * DELAY_CYCLES),))
    else:
        library.module.cuda._sleep(20 * DELAY_CYCLES)
    results = [sums_with_host_options(x, kept) for kept in (True, False)]
    if library.name == "cupy":
        assert not library.module.cuda.get_current_stream().done
    else:
        assert not library.module.cuda.current_stream().query()
    assert [[total.item() for total in each] for each in results] == [[2, 1, 4], [1, 1, 3]]


@pytest.mark.libraries("cupy")
@pytest.mark.parametrize("mode", ["Relaxed", "Global"])
def test_a_cupy_graph_keeps_its_scalars(library, mode):
    cupy = library.module
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, mean, total = (cupy.ones(shape, "float32") for shape in (1000, (), ()))

        def reduce():
            af.mean(x, weights=float(len(mode)), out=mean)
            af.sum(x, where=False, out=total)

        reduce()
        stream.begin_capture(getattr(cupy.cuda.runtime, f"streamCaptureMode{mode}"))
        reduce()
        with pytest.raises(
            ValueError, match=r"^sum: an option of shape \(1,\).*before the capture"
        ):
            af.sum(x, where=[True], out=total)
        graph = stream.end_capture()
        bystanders = [cupy.full(1, -1, "float32") for _ in range(64)]
        x.fill(3)
        graph.launch(stream)
        assert (mean.item(), total.item()) == (3, 0)
        assert {each.item() for each in bystanders} == {-1}


@TORCH
def test_a_torch_graph_keeps_its_scalars(library):
    torch = library.module
    x = ones(library)
    af.mean(x, weights=2.0), af.sum(x, where=False)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=(stream := torch.cuda.Stream())):
        mean, total = af.mean(x, weights=2.0), af.sum(x, where=False)
        with pytest.raises(ValueError, match=r"^sum: an option of shape .*before the capture"):
            af.sum(x, where=[True])
    with torch.cuda.stream(stream):
        bystanders = [torch.full((1,), -1.0, device="cuda") for _ in range(64)]
        x.fill_(3)
        graph.replay()
        assert (mean.item(), total.item()) == (3, 0)
        assert {each.item() for each in bystanders} == {-1}


@TORCH
def test_chained_reductions_wait_for_nothing(library):
    """A wait, or a read of a result by the host, would break the capture."""
    torch = library.module
    x = ones(library)

    def reduce():
        spread = af.max(af.abs(af.lazy(x) - af.min(x)) * 2, axis=1)
        return af.reduce(af.lazy(spread) + 1, lambda a, b: a + b, initial=af.max(spread))

    reduce()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total = reduce()
    for value in range(1, 4):
        x[0, 5] = 1 - value
        graph.replay()
        assert total.item() == 4 * (2 * value + 1) + 2 * value


@TORCH
def test_torch_allocates_the_result_alone(library):
    torch = library.module
    x = ones(library).to(torch.bfloat16).T
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    total = af.sum(x, axis=0)
    assert 0 < torch.cuda.max_memory_allocated() - before <= 512
    assert total.tolist() == [LENGTH] * 4


@TORCH
@pytest.mark.parametrize("is_current", [True, False])
def test_torch_green_context(library, is_current):
    """Its default stream is not the primary context's, though both are numbered 0."""
    torch = library.module
    x = ones(library)

    def reduce():
        accumulator = af.Accumulator("sum", 1)
        accumulator.update(x[:, 1:])
        return af.sum(x, axis=1), accumulator.result(), af.segment_reduce("sum", x, offsets, 1)

    offsets = library.put(np.int64([0, LENGTH]))
    reduce()
    green = torch.cuda.green_contexts.GreenContext.create(num_sms=16)
    with contextlib.ExitStack() as stack:
        torch.cuda.synchronize()
        if is_current:
            green.set_context()
            stack.callback(green.pop_context)
        else:
            stack.enter_context(torch.cuda.stream(green.Stream()))
        for value in (2, 3):
            torch.cuda._sleep(DELAY_CYCLES)
            x.fill_(value)
            total, accumulated, segments = reduce()
            x.fill_(0)
            assert total.tolist() == segments.flatten().tolist() == [value * LENGTH] * 4
            assert accumulated.tolist() == [value * (LENGTH - 1)] * 4
    del green
    assert af.sum(x.fill_(1), axis=1).tolist() == [LENGTH] * 4


@pytest.mark.libraries("torch-cuda", "cupy")
def test_workspace(library):
    x = ones(library)
    size = af.workspace_bytes("sum", x, axis=1)
    workspace = library.put(np.full(size + 1, 255, np.uint8))
    assert af.sum(x, axis=1, workspace=workspace[1:]).tolist() == [LENGTH] * 4
    for too_small in (workspace[2:], workspace[:0]):
        with pytest.raises(ValueError, match=rf"^sum: the workspace .* at least {size}"):
            af.sum(x, axis=1, workspace=too_small)
    with pytest.raises(ValueError, match=r"^sum: workspace is on cpu"):
        af.sum(x, axis=1, workspace=np.empty(size, np.uint8))


def test_a_small_cpu_call_needs_no_workspace():
    assert af.workspace_bytes(("min", "var"), np.ones((3, 4)), axis=0) == 0
    assert af.sum([1, 2], workspace=np.empty(0, np.uint8)) == 3


@pytest.mark.libraries("torch-cuda", "cupy", "jax-cuda")
def test_mixed_devices(library):
    host = np.ones(3, bool)
    with pytest.raises(ValueError, match=r"^sum: where is on cpu"):
        af.sum(library.put(host), where=host)
    with pytest.raises(ValueError, match=r"^sum: where .* on a GPU"):
        af.sum(host, where=library.put(host))


def test_nvrtc_packages_are_found(tmp_path):
    expected = [tmp_path / "nvidia" / name / "lib" for name in ("cu13", "cuda_nvrtc")]
    for directory in expected:
        directory.mkdir(parents=True)
    (tmp_path / "nvidia" / "__init__.py").write_text("raise AssertionError('imported')")
    code = "import axfold._nvrtc as n; print(*map(bytes.decode, n.directories()), sep='\\n')"
    path = os.pathsep.join([str(tmp_path), *sys.path])
    found = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": path}
    )
    assert found.decode().splitlines() == list(map(str, expected))
