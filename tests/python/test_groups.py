"""Groups from Python. The C++ tests cover types, layouts and options."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import axfold as af
from differentiable import assert_same_bits


def sample(shape, groups):
    generator = np.random.default_rng(0)
    x = generator.normal(size=shape).astype("float32")
    return x, generator.integers(-1, groups + 1, shape[0])


@pytest.mark.parametrize(("shape", "groups"), [((300_000,), 12), ((5000,), 300), ((400, 130), 5)])
@pytest.mark.parametrize("name", ["sum", "var"])
def test_each_group_has_the_bits_of_its_own_call(library, name, shape, groups):
    x, labels = sample(shape, groups)
    expected = np.stack([getattr(af, name)(x[labels == g], axis=0) for g in range(groups)])
    for given in (labels, library.put(labels.astype("int16"))):
        found = af.group_reduce(name, library.put(x), given, groups=groups)
        assert_same_bits([library.get(found)], [expected])


def test_the_largest_label_names_the_last_group(library):
    x = library.put(np.float32([[3, 1, 4], [1, 5, 9]]))
    found = af.group_reduce(("sum", "argmax"), x, library.put(np.int32([2, -5, 2])), axis=1)
    assert_array_equal(library.get(found.sum), [[0, 0, 7], [0, 0, 10]])
    assert_array_equal(library.get(found.argmax), [[-1, -1, 1]] * 2)
    assert tuple(af.group_reduce("sum", x, [-1, -1]).shape) == (0, 3)


def test_joins_expressions_and_options(library):
    x, labels = library.put(np.float32([3, 1, 4, 1, 5])), [0, 1, 0, 1, 0]
    assert_array_equal(library.get(af.group_reduce(lambda a, b: b, x, labels)), [5, 1])
    found = af.group_reduce("sum", af.lazy(x) + 1, labels, weights=x, where=af.index(x, 0) != 2)
    assert_array_equal(library.get(found), [42, 4])


def test_labels_of_any_integer_kind():
    assert af.group_reduce("sum", [], []).shape == (0,)
    assert af.group_reduce("sum", [3, 1, 4], [True, False, True]).tolist() == [1, 7]
    assert af.group_reduce("sum", [3, 1], np.uint64([2**63, 0]), groups=1).tolist() == [1]
    assert af.group_reduce("sum", [3, 1], [2**32, 0], groups=1).tolist() == [1]


def test_a_weighted_sum_is_the_sum_of_the_rounded_products():
    x, weights = sample((2, 1000), 1)[0]
    assert_same_bits([af.sum(x, weights=weights)], [af.sum(x * weights)])
    assert af.sum([1, np.inf], weights=[2, 0]) == 2
    accumulator = af.Accumulator("sum")
    accumulator.update([1, 2], weights=0.5)
    assert_same_bits([af.sum([1, 2], weights=0.5), accumulator.result()], [np.float64(1.5)] * 2)


def test_plans_can_be_asked_about():
    x, labels = sample((1000,), 3)
    assert "each has 4 groups" in af.explain("mean", x, labels=labels)
    workspace = np.empty(af.workspace_bytes("mean", x, labels=labels, groups=2), np.uint8)
    found = af.group_reduce("mean", x, labels, groups=2, workspace=workspace)
    assert_same_bits([found], [af.group_reduce("mean", x, labels)[:2]])


@pytest.mark.libraries("torch-cuda")
def test_a_graph_reads_the_labels_when_it_is_replayed(library):
    x, labels = sample((50_000,), 300)
    torch, given = library.module, (library.put(x), library.put(labels))
    af.group_reduce("var", *given, groups=300)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = af.group_reduce("var", *given, groups=300)
    given[1].copy_(library.put(labels[::-1].copy()))
    graph.replay()
    assert_same_bits([library.get(result)], [af.group_reduce("var", x, labels[::-1], groups=300)])


@pytest.mark.libraries("torch-cpu")
def test_big_endian_labels_beside_a_gradient(library):
    x = library.put(np.float32([3, 1, 4])).requires_grad_()
    assert af.group_reduce("sum", x, np.array([1, 0, 1], ">i4")).tolist() == [1, 7]


@pytest.mark.libraries("jax-cpu")
def test_traced_labels(library):
    jax, x = library.module, library.put(np.float32([3, 1, 4]))
    labels = library.put(np.int32([[0, 1, 0], [1, 1, 7]]))
    found = jax.vmap(lambda each: af.group_reduce("sum", x, each, groups=2))(labels)
    assert_array_equal(found, [[7, 1], [0, 4]])
    with pytest.raises(TypeError, match="`groups` where they are traced"):
        jax.jit(lambda each: af.group_reduce("sum", x, each))(labels[0])


def test_refusals():
    for error, message, labels, options in [
        (TypeError, "labels have type float64; .* pandas.factorize", [0.0, 1, 1], {}),
        (TypeError, "labels have type <U1; .* pandas.factorize", ["a", "b", "a"], {}),
        (TypeError, "labels is a masked array.* -1", np.ma.array([0, 1, 1], mask=[0, 1, 0]), {}),
        (ValueError, r"labels have shape \(2,\); expected \(3,\)", [0, 1], {}),
        (ValueError, "1000000000001 groups; .* number sparse labels", [0, 10**12, 0], {}),
        (ValueError, "-1 groups", [0, 0, 0], {"groups": -1}),
        (ValueError, "group 1 is empty", [0, 2, 2], {}),
    ]:
        with pytest.raises(error, match=message):
            af.group_reduce("max", [3, 1, 4], labels, **options)


def test_large_calls_share_a_block_of_memory_but_no_values():
    for length, groups in [(4_000_000, 7), (5_000_000, 70_000), (4_000_001, 3)]:
        x, labels = np.arange(length) % 11.0, np.arange(length) * 5 % groups
        assert_array_equal(af.group_reduce("sum", x, labels), np.bincount(labels, x))
