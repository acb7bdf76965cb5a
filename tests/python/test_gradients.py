"""The rules of derivatives: their values, their special cases, and their bits."""

import functools
import math
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import axfold as af
from conftest import numpy_dtype
from differentiable import (
    ALL,
    CALLS,
    GROUPS,
    MASK,
    PRODUCTS,
    SLICES,
    STATISTICS,
    WEIGHTED,
    added,
    derivatives,
    operands,
)

pytestmark = pytest.mark.libraries("torch-cpu", "jax-cpu", "torch-cuda", "jax-cuda")
NAN, INF = np.nan, np.inf


def gradients(library, call, *arrays):
    """Of the sum of the results."""
    given = [library.put(np.asarray(each, getattr(each, "dtype", float))) for each in arrays]
    grad = library.module.func.grad if library.name.startswith("torch") else library.module.grad
    found = grad(lambda *each: af.sum(call(*each)), tuple(range(len(given))))(*given)
    return [library.get(each) for each in found]


def gradient(library, call, x):
    return gradients(library, call, x)[0]


@pytest.mark.libraries("torch-cpu")
@pytest.mark.parametrize("name", CALLS | SLICES | GROUPS | PRODUCTS)
def test_against_finite_differences(library, name):
    torch = library.module
    given = [library.put(each).requires_grad_() for each in operands()]
    assert torch.autograd.gradcheck(
        ALL[name], given, check_forward_ad=True, check_batched_grad=True, fast_mode=True
    )
    assert torch.autograd.gradgradcheck(ALL[name], given, check_fwd_over_rev=True, fast_mode=True)


# If one fails, gradients have changed: mend the code, not the table.
HASHES = {
    0: 0x1A95ED7E,
    1: 0x7F5A03EB,
    2: 0xA6659D14,
    3: 0x74222402,
    "slices": 0x0030953D,
    "groups": 0xA07057F9,
}


@pytest.mark.parametrize("part", HASHES)
def test_the_same_bits_in_each_framework_and_on_each_device(library, part):
    """No array is used twice by the framework, which would add its gradients in its own order."""
    digest = 0
    for name in {"slices": SLICES, "groups": GROUPS}.get(part) or list(CALLS)[part::4]:
        for each in derivatives(library, ALL[name], operands("float32")):
            digest = zlib.crc32((each + 0).tobytes(), digest)  # a slice's rule loses a zero's sign
    assert digest == HASHES[part]


@pytest.mark.libraries("torch-cpu")
@pytest.mark.parametrize("function", [af.layer_norm, af.rms_norm])
def test_threads_and_batches_change_no_bit(library, function):
    generator = np.random.default_rng(0)
    x, w = generator.normal(size=(700, 900)).astype("f"), generator.normal(size=900).astype("f")

    def loss(x, w, threads):
        return af.var(function(x, weight=w, threads=threads), axis=1, threads=threads)

    one, three = (gradients(library, functools.partial(loss, threads=n), x, w) for n in (1, 3))
    assert [each.tobytes() for each in one] == [each.tobytes() for each in three]
    alone = gradients(library, functools.partial(loss, threads=1), x[5:6], w)[0]
    assert alone.tobytes() == one[0][5:6].tobytes()


def test_ties_share_equally(library):
    assert_array_equal(gradient(library, af.max, [2, 1, 2, 2, 2]), [0.25, 0, 0.25, 0.25, 0.25])
    assert_array_equal(gradient(library, af.min, [0.0, -0.0, 1]), [0.5, 0.5, 0])
    assert_array_equal(gradient(library, af.max, [1, NAN]), [0, 1])
    assert_array_equal(gradient(library, lambda x: af.max(x, initial=5), [1, 2]), [0, 0])
    assert_array_equal(
        gradient(library, lambda x: af.vector_norm(x, ord=INF), [-2, 2]), [-0.5, 0.5]
    )
    assert_array_equal(gradient(library, lambda x: af.maximum(x, 0), [-1, 0, 1]), [0, 0.5, 1])


@pytest.mark.parametrize("name", STATISTICS)
def test_left_out_elements_get_zero(library, name):
    function, kept = getattr(af, name), [True, False, True, False]
    a, b = gradient(library, lambda x: function(af.log(x)), [2, 5])
    ways = [
        (lambda x: function(af.log(x), where=kept), [2, 0, 5, NAN]),
        (lambda x: function(af.log(x), skipna=True), [2, -1, 5, NAN]),
    ]
    if name in WEIGHTED:
        ways.append((lambda x: function(af.log(x), weights=[1.0, 0, 1, 0]), [2, 0, 5, INF]))
    for call, x in ways:
        assert_allclose(gradient(library, call, x), [a, 0, b, 0], rtol=1e-14)
    assert_array_equal(gradient(library, lambda x: function(x, where=[False] * 2), [1, 2]), [0, 0])
    outside = gradient(
        library, lambda x: af.segment_reduce(name, af.log(x), [1, 3]), [0, 2, 5, NAN]
    )
    assert_allclose(outside, [0, a, b, 0], rtol=1e-14)


def test_masks_in_rows_and_expressions(library):
    mask = [[True, False, True], [False] * 3]
    x = [[0, NAN, 0], [INF, 1, 2]]
    found = gradient(
        library, lambda x: af.lazy(af.softmax(x, where=mask)) * library.put([1.0, 2, 3]), x
    )
    assert_array_equal(found, [[-0.5, 0, 0.5], [0, 0, 0]])
    assert_array_equal(
        gradient(library, lambda x: af.log_softmax(x, where=mask), x), np.zeros((2, 3))
    )
    safe = gradient(library, lambda x: af.where(af.lazy(x) > 0, af.sqrt(x), 0), [-1, 0, 4])
    assert_array_equal(safe, [0, 0, 0.25])


def test_a_weight_of_zero_can_grow(library):
    found = gradient(
        library, lambda w: af.mean(library.put([1, 3, 7, NAN]), weights=w), [1, 1, 0, 0]
    )
    assert_array_equal(found, [-0.5, 0.5, 2.5, 0])


def test_corners_get_zero(library):
    for order in (1, 2, INF):
        assert_array_equal(
            gradient(library, functools.partial(af.vector_norm, ord=order), [0, 0]), 0
        )
    assert_array_equal(gradient(library, af.std, [3, 3, 3]), 0)
    assert_array_equal(gradient(library, af.logsumexp, [-INF, -INF]), 0)
    assert_array_equal(gradients(library, lambda a, b: af.lazy(a) ** b, [0, 0], [0, 2]), 0)


def test_products_with_zeros(library):
    assert_array_equal(gradient(library, af.prod, [2, 0, 3]), [0, 6, 0])
    assert_array_equal(gradient(library, af.prod, [0, 2, 0]), [0, 0, 0])
    module = library.module
    hessian = module.func.hessian if library.name.startswith("torch") else module.hessian
    found = library.get(hessian(af.prod)(library.put([0.0, 2, 0])))
    assert_array_equal(found, [[0, 0, 2], [0, 0, 0], [2, 0, 0]])


def test_steps_that_would_leave_the_range(library):
    def check(call, x, expected):
        assert_allclose(gradient(library, call, np.float32(x)), expected, rtol=1e-6)

    check(af.prod, [1e-30, 1e-30], [1e-30, 1e-30])
    check(af.prod, [1e30, 1e30], [1e30, 1e30])
    check(af.vector_norm, [3e30, 4e30], [0.6, 0.8])
    check(af.logsumexp, [1e8, 1e8], [0.5, 0.5])
    check(af.std, [3e38, -3e38, -3e38], np.array([2, -1, -1]) / 18**0.5)
    for norm in (af.layer_norm, af.rms_norm):

        def call(x, norm=norm):
            return norm(x, weight=[1, 5, 2], eps=0)

        usual = gradient(library, call, [1, -2, 4])
        for scale in (2.0**100, 2.0**-100):
            assert_allclose(
                gradient(library, call, np.float32([1, -2, 4]) * scale), usual / scale, rtol=1e-5
            )


@pytest.mark.parametrize("level", [0, 1e-42, 3, 1e12, 3e38])
def test_a_constant_row_has_the_gradient_of_eps_alone(library, level):
    call = functools.partial(af.layer_norm, weight=[1, 2, 6], eps=1e-4)
    assert_allclose(gradient(library, call, np.full(3, level, "f")), [-200, -100, 300], rtol=1e-6)


def test_layer_norm_keeps_its_range_in_cotangents_and_second_derivatives(library):
    x, weight = np.float32([0, 1, 3, 3]), np.float32([1, 2, 4, -1])
    grad = library.module.func.grad if library.name.startswith("torch") else library.module.grad

    def first(x, scale=1.0):
        return grad(lambda x: af.sum(af.layer_norm(x, weight=weight * np.float32(scale))))(x)

    def second(x):
        return gradient(library, lambda x: af.lazy(first(x)) * library.put(weight), x)

    found, usual = (library.get(first(library.put(x + 1e6), each)) for each in (2.0**120, 1))
    assert_allclose(found, usual * 2.0**120, rtol=1e-6)
    for level in (1, 1e8, 1e13, 1e30):
        assert_array_equal(second(np.full(4, level, "f")), 0)
    assert_allclose(second(x * 2.0**-90), second(x * 2.0**-40) * 2.0**-50, rtol=1e-5)


def test_a_large_mean_costs_no_digits(library):
    x = np.float32([0, 1, 3, 3])
    for call in (af.var, af.std, lambda x: af.layer_norm(x, weight=[1, 2, 4, -1])):
        assert_allclose(gradient(library, call, x + 1e7), gradient(library, call, x), rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("function", [af.std, af.logsumexp, af.vector_norm, af.max, af.layer_norm])
def test_narrow_types_round_once(library, function, dtype):
    x = operands()[0].astype(numpy_dtype(dtype))
    options = {"weight": [1.0, 3, 2, 7, 5, 4, 6]} if function is af.layer_norm else {}
    call = functools.partial(function, axis=1, **options)
    expected = gradient(library, call, x.astype("float32")).astype(x.dtype)
    assert gradient(library, call, x).tobytes() == expected.tobytes()


def test_empty_arrays_and_runs(library):
    assert gradient(library, lambda x: af.mean(x, axis=1), np.ones((0, 3))).shape == (0, 3)
    for function in (af.layer_norm, af.softmax, af.prod, af.logsumexp, af.std):
        call = functools.partial(function, axis=1)
        assert gradient(library, call, np.ones((2, 0))).shape == (2, 0)
    assert_array_equal(gradient(library, lambda x: af.segment_reduce("sum", x, [1]), [1, 2]), 0)
    found = gradient(library, lambda x: af.reduce_runs("mean", x, [7, 7, 2])[1], [1, 2, 3])
    assert_array_equal(found, [0.5, 0.5, 1])


def test_scans_and_windows(library):
    def of_windows(name, width, x, **options):
        return gradient(library, lambda x: af.rolling(name, x, width, **options), x)

    found = gradient(library, lambda x: af.cumulative_sum(x, skipna=True), [1, NAN, 2])
    assert_array_equal(found, [3, 0, 1])
    assert_array_equal(of_windows("mean", 2, [1, 2, 3, 4]), [0.5, 1, 1, 0.5])
    assert_array_equal(of_windows("mean", 2, [1, NAN, NAN, 4, 5], skipna=True), [1, 0, 0, 1.5, 0.5])
    assert_array_equal(of_windows("sum", 2, [1, NAN, 3, 4], skipna=True, min_count=2), [0, 0, 1, 1])
    assert_array_equal(of_windows("mean", 2**62, [1, 2]), [0, 0])


def test_a_join_whose_operands_do_not_vary(library):
    def call(x):
        return af.lazy(x) * af.reduce((af.lazy(x) > 1).astype("float64"), af.maximum)

    assert_array_equal(gradient(library, call, [1, 2]), [1, 1])


def test_a_derivative_is_not_bound_by_the_limits_of_expressions(library):
    x, w = operands("float32")
    names = ("mean", "var", "std", "min", "max", "prod")
    found = gradient(library, lambda x: added(af.stats(x, names, 1)), x)
    parts = [gradient(library, functools.partial(getattr(af, name), axis=1), x) for name in names]
    assert found.tobytes() == sum(parts).tobytes()

    def deep(x, is_fused):
        for _ in range(60):
            x = af.sin(x) * 1.25 if is_fused else (af.sin(x) * 1.25).compute()
        return x

    fused, stepwise = (gradient(library, functools.partial(deep, is_fused=f), w) for f in (1, 0))
    assert fused.tobytes() == stepwise.tobytes()


@pytest.mark.libraries("torch-cpu")
@pytest.mark.parametrize(
    "call",
    [
        lambda x, w: af.layer_norm(af.tanh(af.lazy(x) * w) + x, -1, w[0], w[1]),
        lambda x, w: added(af.stats(x, WEIGHTED, 1, weights=w, where=MASK)),
        lambda x, w: af.sum(math.prod(af.log(x) + w[0, i % 7] for i in range(14)), where=x > 0),
    ],
)
def test_second_derivatives_beyond_the_limits(library, call):
    given = [library.put(each).requires_grad_() for each in operands()]
    assert library.module.autograd.gradgradcheck(
        call, given, check_fwd_over_rev=True, fast_mode=True
    )


def test_refusals(library):
    def refuses(error, message, call):
        with pytest.raises(error, match=message):
            gradient(library, call, [1, 2])

    refuses(RuntimeError, "a join has none", lambda x: af.reduce(x, lambda a, b: a + b))
    refuses(RuntimeError, "prod: .* only sums", af.cumulative_prod)
    refuses(RuntimeError, "max: .* only sums", lambda x: af.rolling("max", x, 1))
    refuses(RuntimeError, "mean: .* only sums", lambda x: af.rolling("mean", x, 1, weights=x))
    refuses(RuntimeError, "initial needs a gradient", lambda x: af.sum(x, initial=x[0]))
    refuses(TypeError, "of complex numbers", lambda x: abs(af.lazy(x) * 1j).compute())
    refuses(RuntimeError, "correction .* cannot follow", lambda x: af.var(x, correction=x[0]))
    refuses(RuntimeError, "cannot follow", lambda x: af.Accumulator("sum").update(x))
    refuses(RuntimeError, "cannot follow", lambda x: af.sum(x, out=np.empty(())))
    refuses(RuntimeError, "cannot follow", lambda x: af.exp(x).compute(np.empty(2)))
    refuses(np.exceptions.AxisError, "sum: axis 1", lambda x: af.sum(x, axis=1))
    refuses(ValueError, r"mean: where has shape \(3,\)", lambda x: af.mean(x, where=[True] * 3))
    refuses(TypeError, "one library", lambda x: af.lazy(x) * np.ones(2))
