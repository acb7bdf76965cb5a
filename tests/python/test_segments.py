"""segment_reduce and reduce_runs: each segment has the bits of its own call."""

import itertools

import numpy as np
import pytest

import axfold as af
import reference
from random_cases import assert_same_bits

ON_CPU = pytest.mark.libraries("numpy", "torch-cpu", "jax-cpu")
ON_GPU = pytest.mark.libraries("torch-cuda", "cupy", "jax-cuda")
X = np.float32([3, 1, 4, 1, 5, 9, 2, 6])


def random_offsets(rng, length, least=0):
    """Lengths of every scale, over most of the axis."""
    sizes = least + rng.integers(0, 2 ** rng.integers(1, length.bit_length(), 60))
    offsets = rng.integers(3) + np.cumsum([0, *sizes])
    return offsets[offsets <= length].astype(rng.choice(["int32", "int64"]))


def by_slices(reduce, offsets, axis, *arrays):
    """`reduce` keeps the axis."""
    slices = ([a.take(range(*ends), axis) for a in arrays] for ends in itertools.pairwise(offsets))
    return np.concatenate([reduce(*each) for each in slices], axis)


@pytest.mark.parametrize(
    ("stat", "dtype", "shape", "axis", "options"),
    [
        ("sum", "float32", (5000,), 0, {}),
        ("sum", "int8", (3, 900), -1, {"initial": 7}),
        ("argmax", "float16", (700, 20), 0, {}),
        ("var", "float64", (2, 800, 3), 1, {"correction": 1, "skipna": True}),
        ("vector_norm", "complex64", (1200,), 0, {"ord": 1, "dtype": "float64"}),
    ],
)
def test_statistics_have_the_bits_of_the_reference(library, stat, dtype, shape, axis, options):
    rng = np.random.default_rng(shape)
    x = (rng.standard_normal(shape) * 30).astype(dtype)
    if options.get("skipna"):
        x[x > 50] = np.nan
    offsets = random_offsets(rng, shape[axis])
    got = af.segment_reduce(stat, library.put(x), library.put(offsets), axis, **options)
    expected = by_slices(
        lambda part: reference.reduce(stat, part, axis, keepdims=True, **options), offsets, axis, x
    )
    assert_same_bits(library.get(got), expected)


def test_several_statistics_of_an_expression_with_weights_and_a_mask(library):
    rng = np.random.default_rng(1)
    a, b, weights = rng.random((3, 2000, 3), np.float32)
    where = rng.random(a.shape) < 0.8
    offsets = random_offsets(rng, len(a))
    got = af.segment_reduce(
        ("mean", "std"),
        (af.lazy(library.put(a)) - library.put(b)) ** 2,
        offsets,
        weights=library.put(weights),
        where=library.put(where),
    )
    for name in ("mean", "std"):

        def alone(x, w, keep, name=name):
            return getattr(af, name)(x, 0, weights=w, where=keep, keepdims=True)

        expected = by_slices(alone, offsets, 0, (a - b) ** 2, weights, where)
        assert_same_bits(library.get(getattr(got, name)), expected)


def affine(left, right):
    return left[0] * right[0], left[1] * right[0] + right[1]


@pytest.mark.parametrize("initial", [None, (1.0, 0.5)])
def test_a_join_has_the_bits_of_reduce(library, initial):
    rng = np.random.default_rng(2)
    u, v = 1 + rng.standard_normal((2, 2, 3000), np.float32) / 50
    offsets = random_offsets(rng, 3000, least=0 if initial else 1)
    operands = library.put(u), library.put(v)
    got = af.segment_reduce(affine, operands, library.put(offsets), 1, initial=initial)
    for i in range(2):

        def alone(*parts, i=i):
            return af.reduce(parts, affine, 1, initial=initial, keepdims=True)[i]

        assert_same_bits(library.get(got[i]), by_slices(alone, offsets, 1, u, v))


def test_positions_count_from_the_segment_but_an_index_from_the_axis(library):
    x = library.put(X)
    assert af.segment_reduce("argmax", x, [1, 4, 4, 8]).tolist() == [1, -1, 1]
    assert af.segment_reduce("sum", af.index(x, 0), [1, 4, 4, 8]).tolist() == [6, 0, 22]


def test_a_kept_plan_takes_new_offsets(library):
    x = library.put(X)
    for offsets, sums in [([0, 2, 8], [4, 27]), ([1, 6, 7], [20, 2]), ([0, 8], [31]), ([3], [])]:
        for op in ("sum", lambda a, b: a + b):
            assert af.segment_reduce(op, x, library.put(np.int64(offsets))).tolist() == sums


@pytest.mark.libraries("numpy", "torch-cpu", "torch-cuda", "cupy")
def test_out_and_workspace(library):
    x, offsets = library.put(X), library.put(np.int32([0, 2, 8]))
    out = library.put(np.zeros(4, np.float32))
    size = af.workspace_bytes("sum", x, 0, offsets=offsets)
    workspace = library.put(np.full(size, 255, np.uint8))
    af.segment_reduce("sum", x, offsets, out=out[::2], workspace=workspace)
    assert out.tolist() == [4, 0, 27, 0]
    assert "2 segments" in af.explain("sum", x, 0, offsets=offsets)


def test_numpy_forms():
    assert af.segment_reduce("nanmax", [1, np.nan, 3], (0, 2, 3)).tolist() == [1, 3]
    masked = np.ma.array([5, 1, 7, 2], mask=[1, 0, 1, 0])
    assert af.segment_reduce("max", masked, [0, 2, 3, 3, 4]).tolist() == [1, None, None, 2]
    with pytest.warns(PendingDeprecationWarning):
        matrix = np.matrix([[1, 2], [3, 4], [5, 6]])
    sums = af.segment_reduce("sum", matrix, [0, 2, 3])
    assert (type(sums), sums.tolist()) == (np.matrix, [[4, 6], [5, 6]])


@pytest.mark.parametrize(
    ("offsets", "error", "message"),
    [
        ([0, 9], ValueError, r"offsets\[1\] is 9; expected 0 to 8"),
        ([-1, 8], ValueError, r"offsets\[0\] is -1"),
        ([0, 5, 4], ValueError, r"offsets\[2\] is 4, after 5"),
        ([[0, 8]], ValueError, r"offsets have shape \(1, 2\)"),
        ([0.0, 8.0], TypeError, "offsets have type float64"),
        (None, TypeError, "offsets is None"),
    ],
)
def test_bad_offsets_on_the_host_are_refused_for_every_device(library, offsets, error, message):
    for op in ("sum", lambda a, b: a + b):
        with pytest.raises(error, match=message):
            af.segment_reduce(op, library.put(X), offsets)


@ON_CPU
def test_an_empty_segment_may_need_an_initial_value(library):
    x, offsets = library.put(np.int32(X)), library.put(np.int32([0, 3, 3]))
    for op in ("max", af.maximum):
        with pytest.raises(ValueError, match="segment 1 is empty"):
            af.segment_reduce(op, x, offsets)
        assert af.segment_reduce(op, x, offsets, initial=-1).tolist() == [4, -1]


def test_other_mistakes():
    with pytest.raises(ValueError, match="2 axes of an array of rank 2"):
        af.segment_reduce("sum", X.reshape(2, 4), [0, 2], axis=None)
    with pytest.raises(TypeError, match="a join takes no where"):
        af.segment_reduce(af.maximum, X, [0, 2], where=X > 0)
    assert af.segment_reduce(af.maximum, X, [0, 2], skipna=False, ord=2) == max(X[:2])
    with pytest.raises(ValueError, match="max takes no weights"):
        af.segment_reduce("max", X, [0, 2], weights=X)
    with pytest.raises(TypeError, match="keys is a masked array"):
        af.reduce_runs("sum", X, np.ma.array(X))
    with pytest.raises(TypeError, match="offsets is a masked array"):
        af.segment_reduce("sum", X, np.ma.array([0, 2], mask=[1, 0]))


@ON_GPU
def test_bad_offsets_on_a_gpu_are_clamped(library):
    x = library.put(np.ones(100_000, np.float32))
    rising = library.put(np.int64([-(2**62), -5, 10, 100_001, 2**62]))
    wild = np.random.default_rng(3).integers(-50_000, 150_000, 1001)
    lengths = np.diff(wild.clip(0, 100_000)).clip(0)
    assert af.segment_reduce("sum", x, library.put(wild)).tolist() == lengths.tolist()
    assert af.segment_reduce("sum", x, rising).tolist() == [0, 10, 99_990, 0]


@ON_GPU
def test_an_empty_segment_on_a_gpu_has_a_stated_result(library):
    x, offsets = library.put(np.int8(X)), library.put(np.int32([0, 3, 3]))
    assert af.segment_reduce("min", x, offsets).tolist() == [1, 127]
    assert af.segment_reduce("max", x, offsets).tolist() == [4, -128]
    assert af.segment_reduce(af.maximum, x, offsets).tolist() == [4, 0]
    largest = af.segment_reduce(af.maximum, library.put(np.float16(X)), offsets)
    assert_same_bits(library.get(largest), np.float16([4, np.nan]))


@pytest.mark.libraries("torch-cuda")
def test_a_graph_reads_the_offsets_when_it_is_replayed(library):
    torch = library.module
    x, offsets = library.put(np.ones(2**20, np.float32)), library.put(np.int64([0, 1, 2]))
    af.segment_reduce("sum", x, offsets)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        sums = af.segment_reduce("sum", x, offsets)
        with pytest.raises((RuntimeError, ValueError), match=r"^reduce_runs: .*captur"):
            af.reduce_runs("sum", x, x)
    for middle in (0, 5, 2**19 + 1):
        offsets.copy_(torch.tensor([0, middle, 2**20]))
        graph.replay()
        assert sums.tolist() == [middle, 2**20 - middle]


@pytest.mark.parametrize("dtype", ["int32", "uint8", "float64"])
def test_runs_are_segments(library, dtype):
    rng = np.random.default_rng(4)
    sizes = rng.geometric(rng.choice([0.5, 0.01], 2000))
    firsts = (np.arange(len(sizes)) % 3).astype(dtype)
    x = rng.standard_normal((2, sizes.sum()), np.float32)
    keys, sums = af.reduce_runs("sum", library.put(x), library.put(firsts.repeat(sizes)), axis=1)
    assert_same_bits(library.get(keys), firsts)
    assert_same_bits(library.get(sums), af.segment_reduce("sum", x, np.cumsum([0, *sizes]), 1))


def test_nan_keys_never_match_and_zeros_do(library):
    given = library.put(np.float32([-0.0, 0, np.nan, np.nan, 2, 2, 2, 0]))
    keys, largest = af.reduce_runs(af.maximum, library.put(X), given)
    assert_same_bits(library.get(keys), np.float32([-0.0, np.nan, np.nan, 2, 0]))
    assert largest.tolist() == [3, 4, 1, 9, 6]


def test_keys_on_the_host_stay_there(library):
    keys, sums = af.reduce_runs("sum", library.put(X), [7, 7, 7, 1, 1, 1, 1, 7])
    assert_same_bits(keys, np.int64([7, 1, 7]))
    assert_same_bits(library.get(sums), np.float32([8, 17, 6]))


def test_no_keys_and_wrong_keys(library):
    x = library.put(X)
    assert [each.tolist() for each in af.reduce_runs("sum", x[:0], x[:0])] == [[], []]
    with pytest.raises(ValueError, match=r"keys have shape \(7,\); expected \(8,\)"):
        af.reduce_runs("sum", x, x[1:])
    with pytest.raises(ValueError, match=r"^reduce_runs: keys have shape \(2, 4\)"):
        af.reduce_runs("sum", x, x.reshape(2, 4))


@pytest.mark.libraries("jax-cpu", "jax-cuda")
def test_jax_without_64_bits(library):
    library.module.config.update("jax_enable_x64", False)
    try:
        keys, counts = af.reduce_runs("count", library.put(X), library.put(np.int32(X > 3)))
        assert (keys.dtype, counts.dtype) == (np.int32, np.int32)
        assert counts.tolist() == [2, 1, 1, 2, 1, 1]
        with pytest.raises(TypeError, match=r"keys is a .*; expected an array of the input's"):
            af.reduce_runs("sum", X, library.put(X))
    finally:
        library.module.config.update("jax_enable_x64", True)
