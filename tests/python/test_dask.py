"""Dask arrays give lazy results, with the bits of the call in memory under any chunking."""

import functools
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import axfold as af

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

WEIGHTED = ("sum", "mean", "var", "std", "logsumexp")
OTHERS = ("prod", "min", "max", "argmin", "argmax", "any", "all", "count", "count_nonzero")
SEEDS = range(60)
SECONDS = 120


@pytest.fixture(autouse=True)
def synchronous():
    with dask.config.set(scheduler="synchronous"):
        yield


def never(*args, **kwargs):
    raise AssertionError("the array was computed")


def rough(shape, dtype="float32", seed=0):
    random = np.random.default_rng(seed)
    return (random.standard_normal(shape) * 10 ** random.uniform(0, 2, shape)).astype(dtype)


def bits(result):
    mask = np.ma.getmaskarray(result)
    if result is np.ma.masked:
        return "masked"
    return result.dtype, result.shape, mask.tobytes(), np.ma.getdata(result)[~mask].tobytes()


def assert_as_in_memory(call, arrays, lazy_arrays):
    try:
        expected = call(**arrays)
    except (TypeError, ValueError) as error:
        with dask.config.set(scheduler=never), pytest.raises(type(error)):
            call(**lazy_arrays)
        return
    with dask.config.set(scheduler=never):
        lazy = call(**lazy_arrays)
    if not isinstance(expected, tuple):
        expected, lazy = [expected], [lazy]
    for wanted, promised, found in zip(expected, lazy, dask.compute(*lazy), strict=True):
        assert bits(found) == bits(wanted)
        assert wanted is np.ma.masked or (promised.dtype, promised.shape) == bits(wanted)[:2]
        assert promised.size < 2 or np.ma.isMaskedArray(found) == np.ma.isMaskedArray(wanted)


class Case:
    """A random input, statistic and options."""

    def __init__(self, seed, ranks=(1, 2, 3), longest=150):
        self.random = random = np.random.default_rng(seed)
        self.rank = self.pick(*ranks)
        shape = random.permutation(
            [self.pick(longest, longest, longest, 70, 9, 1, 0), 5, 3][: self.rank]
        ).tolist()
        x = np.asarray(rough(shape, self.pick("f4", "f4", "f8", "f2", "i2", "c8"), seed))
        self.stat = self.pick(*WEIGHTED, *WEIGHTED, *OTHERS, "vector_norm", ("mean", "var"))
        self.options = self.pick({}, {}, {}, {"dtype": "float64"})
        if self.stat in ("sum", "prod", "min", "max") and self.pick(True, False):
            self.options["initial"] = 3
        if self.stat in ("var", "std"):
            self.options["ddof"] = self.pick(0, 1)
        if x.dtype.kind == "f" and self.pick(True, False):
            x[random.random(shape) < 0.1] = np.nan
            self.options["skipna"] = self.pick(True, True, False)
        if self.pick(True, False, False) and self.rank:
            x = np.ma.array(x, mask=random.random(shape) < self.pick(0.2, 0.95))
        self.arrays, self.lazy = {"x": x}, {"x": self.chunked(x)}
        if self.pick(True, False):
            self.add("where", random.random(self.part(shape[random.integers(2) :])) < 0.7)
        if self.stat in (*WEIGHTED, ("mean", "var")) and self.pick(True, False):
            weights = np.asarray(random.integers(0, 4, self.part(shape)) / 3, self.pick("f4", "f8"))
            self.add("weights", self.pick(weights, weights, weights, 0.3, np.float64(0.3)))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def part(self, shape):
        return [self.pick(length, length, 1) for length in shape]

    def chunked(self, array):
        def lengths(n):
            cuts = np.sort(self.random.integers(0, n + 1, self.pick(0, 1, 2, n // 20)))
            return self.pick(*[tuple(np.diff([0, *cuts, n]).tolist())] * 7, 1)

        return da.from_array(array, tuple(map(lengths, array.shape)), asarray=False)

    def add(self, role, value):
        is_lazy = isinstance(value, np.ndarray) and self.pick(True, False)
        self.arrays[role], self.lazy[role] = value, self.chunked(value) if is_lazy else value

    def axis(self):
        longest = int(np.argmax(self.arrays["x"].shape))
        return self.pick(longest, longest - self.rank, int(self.random.integers(self.rank)))

    def check(self, function, *arguments, **options):
        call = functools.partial(function, *arguments, **options, **self.options)
        # A small limit makes it cut rows, and narrow the kept axes.
        with dask.config.set({"array.chunk-size": self.pick("128MiB", "128MiB", "300B")}):
            assert_as_in_memory(call, self.arrays, self.lazy)


@pytest.mark.parametrize("seed", SEEDS)
def test_statistics(seed):
    case = Case(seed, ranks=(0, 1, 2, 2, 3, 3, 3))
    axes = tuple(axis for axis in range(case.rank) if case.pick(True, True, False))
    options = {"axis": case.pick(None, axes, axes[::-1]), "keepdims": case.pick(True, False)}
    if not isinstance(case.stat, str):
        case.check(af.stats, names=case.stat, **options)
    elif hasattr(af, f"nan{case.stat}") and case.options.pop("skipna", False):
        case.check(getattr(af, f"nan{case.stat}"), **options)
    else:
        case.check(getattr(af, case.stat), **options)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_scans(seed):
    case = Case(seed + 10_000)
    flags = {name: case.pick(True, False) for name in ("reverse", "include_initial")}
    case.check(af.scan, case.stat, axis=case.axis(), **flags)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_windows(seed):
    case = Case(seed + 20_000)
    width = case.pick(1, 2, 3, 7, 40, 150)
    least = case.pick(None, None, width // 2)
    case.check(af.rolling, case.stat, width=width, axis=case.axis(), min_count=least)


@pytest.mark.parametrize("seed", SEEDS)
def test_groups(seed):
    case = Case(seed + 30_000, longest=400)
    axis, count = case.axis(), case.pick(1, 2, 3, 40)
    labels = case.random.integers(-1, count + 1, case.arrays["x"].shape[axis])
    labels = case.pick(labels, labels.tolist(), labels * 2, np.sort(labels))
    case.check(af.group_reduce, case.stat, labels=labels, axis=axis, groups=case.pick(count, None))


@pytest.mark.parametrize("axis", [None, (0, 2), (1, 2)])
def test_rows_that_are_too_long_for_a_task(axis):
    x = rough((3, 4, 500))
    with dask.config.set({"array.chunk-size": "400B"}):
        call = functools.partial(af.stats, names=("var", "argmax"), axis=axis)
        assert_as_in_memory(call, {"x": x}, {"x": da.from_array(x, (2, 2, 30))})


def test_no_elements():
    for x in (np.ones((0, 3)), np.ma.ones((0, 3))):
        assert_as_in_memory(af.mean, {"x": x}, {"x": da.from_array(x, 2)})


@pytest.mark.parametrize(("mask", "weight"), [(False, 1.0), (False, 0.0), (True, 1.0)])
def test_a_masked_array_of_rank_0(mask, weight):
    x, call = np.ma.array(2.0, mask=mask), functools.partial(af.mean, weights=weight)
    assert_as_in_memory(call, {"x": x}, {"x": da.from_array(x, asarray=False)})


def test_masked_chunks_beside_plain_ones():
    x = np.ma.array(rough((100, 2), "int16"), mask=np.arange(200).reshape(100, 2) % 2)
    x[50:] = 7
    lazy = da.concatenate([da.from_array(x[:50], 40), da.from_array(x.data[50:], 40)])
    assert_as_in_memory(functools.partial(af.min, axis=0), {"x": x}, {"x": lazy})
    undeclared = lazy.map_blocks(lambda chunk: chunk, meta=np.empty((0, 0), x.dtype))
    with pytest.raises(TypeError, match=r"masked elements.*map_blocks"):
        af.sum(undeclared, axis=0).compute()


@pytest.mark.parametrize("stat", ["min", "nanmax", "nanargmin", "count"])
def test_times(stat):
    x = rough((100, 3), "int64").astype("datetime64[s]")
    x[40, 0] = x[:, 1] = "NaT"
    call = functools.partial(getattr(af, stat), axis=0)
    call(x)
    assert_as_in_memory(call, {"x": x}, {"x": da.from_array(x, (33, 2))})


def test_calls_that_differ_share_no_task():
    x = da.from_array(rough(100), 40)
    lazy = [
        af.var(x), af.var(x, ddof=1), af.var(x, keepdims=True), af.var(x, weights=2, ddof=1),
        af.rolling("sum", x, 1), af.cumulative_sum(x, reverse=True), af.cumulative_prod(x),
        *(af.group_reduce("sum", x, np.arange(100) // n % 2) for n in (1, 2)),
    ]  # fmt: skip
    assert list(map(bits, dask.compute(*lazy))) == [bits(each.compute()) for each in lazy]


X = da.ones((6, 4), chunks=2)


@pytest.mark.parametrize("dtype", ["int16", "bool"])
def test_interleaved_groups_that_need_elements(dtype):
    x, labels = np.arange(600).reshape(200, 3).astype(dtype), np.arange(200) % 2
    lazy = da.from_array(x, 10)
    assert bits(af.group_reduce("min", lazy, labels).compute()) == bits(x[:2])
    with dask.config.set(scheduler=never), pytest.raises(ValueError, match="group 2 is empty"):
        af.group_reduce("min", lazy, labels, groups=3)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "the input has unknown.*compute_chunk_sizes", lambda: af.sum(X[X > 0])),
        (ValueError, "weights has unknown chunk", lambda: af.mean(X[0], weights=X[X > 0])),
        (TypeError, "out is given.*store", lambda: af.sum(X, out=np.empty(()))),
        (TypeError, "workspace is given", lambda: af.sum(X, workspace=np.empty(9))),
        (TypeError, "offsets is given.*group_reduce", lambda: af.segment_reduce("sum", X, [0, 6])),
        (TypeError, "ddof is a Dask array", lambda: af.var(X, ddof=X[0, 0])),
        (TypeError, "initial .*compute", lambda: af.stats(X, ["sum"], initial={"sum": X[0, 0]})),
        (TypeError, "where is an expression", lambda: af.sum(X, where=af.lazy(np.ones(4)) > 0)),
        (TypeError, "where is a dask.Array.*compute", lambda: af.sum(np.ones(4), where=X[0] > 0)),
        (TypeError, "dask.Array.*compute", lambda: af.reduce(X, af.maximum)),
        (TypeError, "dask.Array.*compute", lambda: af.lazy(X)),
        (TypeError, "dask.Array.*compute", lambda: af.softmax(X)),
        (TypeError, "dask.Array.*compute", lambda: af.Accumulator("sum").update(X)),
        (TypeError, "a plan for each task", lambda: af.explain("sum", X)),
        (ValueError, "where has shape", lambda: af.sum(X, where=X[:5] > 0)),
        (np.exceptions.AxisError, "axis 2", lambda: af.sum(X, axis=2)),
        (ValueError, "labels", lambda: af.group_reduce("sum", X, [0, 1])),
        (TypeError, "labels", lambda: af.group_reduce("sum", X, np.zeros(6), groups=1)),
    ],
)
def test_refusals_compute_nothing(error, message, call):
    with dask.config.set(scheduler=never), pytest.raises(error, match=message):
        call()


CALLS = {
    "std": lambda x: af.std(x, axis=0),
    "mean of all": af.mean,
    "rolling": lambda x: af.rolling("var", x, 30),
    "seasons": lambda x: af.group_reduce("var", x, np.arange(len(x)) // 91 % 4),
    "weeks": lambda x: af.group_reduce("var", x, np.arange(len(x)) // 7),
}


@pytest.mark.parametrize("steps", [1, 365])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_tasks_are_linear_in_the_chunks_and_read_few(call, steps):
    def size(chunks):
        graph = dict(call(da.ones((chunks * steps, 4), chunks=(steps, 2))).dask)
        edges = [len(dask.core.get_dependencies(graph, key)) for key in graph]
        assert max(edges) <= 64
        return len(edges) + sum(edges)

    assert size(1600) < 5 * size(400)


def test_importing_axfold_does_not_import_dask():
    code = "import axfold, sys; axfold.sum([1]); assert 'dask' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=SECONDS)


def two_workers(folder, **options):
    distributed = pytest.importorskip("distributed")
    return distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=folder, death_timeout=SECONDS, **options,
    )  # fmt: skip


def test_a_worker_is_killed_midway(tmp_path):
    x, marker = rough((3000, 8, 6)), tmp_path / "killed"

    def die_once(chunk, block_id=None):
        if block_id == (15, 0, 0) and not marker.exists():
            marker.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    lazy = da.from_array(x, (100, 8, 3)).map_blocks(die_once, meta=x[:0])
    with two_workers(tmp_path) as cluster, cluster.get_client() as client:
        workers = client.run(os.getpid).values()
        futures = client.compute([call(lazy) for call in CALLS.values()])
        found = [bits(future.result(SECONDS)) for future in futures]
    assert int(marker.read_text()) in workers
    assert found == [bits(call(x)) for call in CALLS.values()]


@pytest.mark.slow
def test_a_store_four_times_the_workers_memory(tmp_path):
    zarr = pytest.importorskip("zarr")
    limit, year = 400 << 20, rough((365, 64, 128))
    years = -(-4 * 2 * limit // year.nbytes)
    store = zarr.create_array(
        tmp_path / "store", shape=(365 * years, 64, 128), chunks=year.shape, dtype="f4",
        compressors=None,
    )  # fmt: skip
    columns = []
    for i in range(years):
        store[365 * i : 365 * (i + 1)] = values = year + np.float32(i / 7)
        columns.append(values[:, :2].copy())
    lazy, part = da.from_zarr(tmp_path / "store"), np.concatenate(columns)
    with two_workers(tmp_path, memory_limit=limit) as cluster, cluster.get_client() as client:
        workers = client.run(os.getpid)
        for call in (CALLS["std"], CALLS["seasons"], lambda x: af.max(CALLS["rolling"](x), axis=0)):
            found = client.compute(call(lazy)).result(SECONDS)
            assert bits(found[..., :2, :]) == bits(call(part))
        assert client.run(os.getpid) == workers, "a worker ran out of memory"
