"""Expressions have NumPy's types and values, and reduce to the bits that their elements would."""

import copy
import gc
import math
import operator
import tracemalloc
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import axfold as af
from axfold._routes import library_of
from random_cases import assert_same_bits
from random_expressions import OPERATORS, Grower

GRID = np.arange(12, dtype=np.float32).reshape(3, 4)
STATISTICS = ("sum", "prod", "min", "max", "argmin", "argmax", "any", "all", "count_nonzero")
STATISTICS += ("mean", "var", "std", "vector_norm", "logsumexp", "nansum", "nanmean", "nanargmax")
TORCH = pytest.mark.libraries("torch-cpu", "torch-cuda")


def elements(expr):
    return expr.compute()


def check(library, result, expected):
    assert_array_equal(library.get(result), expected, strict=True)


@pytest.mark.parametrize("first_seed", range(0, 600, 100))
def test_random_expressions(first_seed):
    for seed in range(first_seed, first_seed + 100):
        grower = Grower(seed)
        lazy, eager = grower.expression()
        context = f"seed {seed}: {lazy}"
        assert (lazy.dtype, lazy.shape) == (eager.dtype, eager.shape), context
        assert_same_bits(lazy.compute(), af.lazy(eager).astype(eager.dtype).compute(), context)
        statistic = getattr(af, grower.random.choice(STATISTICS))
        axis = grower.random.choice([None, 0, -1])
        assert_same_bits(statistic(lazy, axis), statistic(eager, axis), context)


@pytest.mark.libraries("torch-cpu", "jax-cpu", "torch-cuda")
def test_every_library_has_the_bits_of_numpy(library):
    for seed in range(8):
        axis, names = (None, 0, -1)[seed % 3], ("max", "mean")
        lazy = Grower(seed, library.put).expression().lazy
        expected = af.stats(Grower(seed).expression().eager, names, axis)
        for result, wanted in zip(af.stats(lazy, names, axis), expected, strict=True):
            assert_same_bits(library.get(result), wanted, f"seed {seed}: {lazy}")


def test_results_belong_to_the_library(library):
    a, b = library.put(GRID), library.put(GRID[1])
    expr = (af.lazy(a) - b) ** 2 * np.float32(2)
    check(library, af.sum(expr, axis=1), np.float32([128, 0, 128]))
    assert "sum on" in af.explain("sum", expr, axis=1)


def test_workspace():
    expr = af.lazy(np.ones((3000, 400), np.float32)) * 2
    size = af.workspace_bytes("sum", expr, axis=0)
    workspace = np.full(size, 255, np.uint8)
    assert_array_equal(af.sum(expr, axis=0, workspace=workspace), [6000] * 400)
    with pytest.raises(ValueError, match=rf"^sum: the workspace .* at least {size}"):
        af.sum(expr, axis=0, workspace=workspace[1:])
    with pytest.raises(ValueError, match=r"^reduce: the workspace has 0 bytes; expected at least"):
        af.reduce(expr, operator.add, axis=0, workspace=workspace[:0])


@pytest.mark.parametrize("name", OPERATORS.split())
def test_an_array_on_the_left_stays_lazy(library, name):
    a, b = np.int32([7, 8, 2]), np.int32([1, 3, 2])
    function = getattr(operator, name)
    expr = function(library.put(a), af.lazy(library.put(b)))
    assert isinstance(expr, af.Expr)
    assert expr.dtype == function(a, b).dtype
    if library.device == "cpu":  # on a GPU each would compile a kernel
        check(library, elements(expr), function(a, b))


def test_options():
    x, keep = np.where(GRID == 5, np.nan, GRID), GRID % 3 > 0
    for stat, options in [
        ("sum", {"where": keep, "initial": 2, "skipna": True, "keepdims": True}),
        ("var", {"weights": GRID[:1], "correction": 1, "dtype": "float64"}),
        ("mean", {"weights": 2, "where": keep}),
        ("count", {"skipna": True}),
    ]:
        function = getattr(af, stat)
        assert_same_bits(function(af.lazy(x) / 3, 1, **options), function(x / 3, 1, **options))
    out = np.zeros(4, np.float32)
    assert af.sum(-af.lazy(GRID), axis=0, out=out) is out
    assert_array_equal(out, -GRID.sum(0))
    with pytest.raises(ValueError, match=r"^sum: out overlaps"):
        af.sum(af.lazy(GRID) + out, axis=0, out=out)


def test_only_python_scalars_are_weak():
    x = af.lazy(GRID)
    assert (x * 0.1).dtype == (2 * x).dtype == np.float32
    assert (x * np.float64(0.1)).dtype == (np.float64(0.1) * x).dtype == np.float64
    assert (x - af.mean(GRID, dtype="float64")).dtype == (x + np.array(1.0)).dtype == np.float64
    assert (x * 1j).dtype == np.complex64
    assert (af.lazy(np.int8([1])) + 1).dtype == np.int8
    assert (af.lazy(np.bool_([1])) & True).dtype == bool


@pytest.mark.parametrize("number", [True, 2, 2**63, 2.0, 2j])
def test_lazy_gives_a_number_a_type(number):
    for array in (GRID, np.int8([1, 2])):
        assert_same_bits(af.sum(af.lazy(number) * array), af.sum(np.asarray(number) * array))


@pytest.mark.parametrize("base", ["?", "u1", "i2", "u8", "f4", "c8"])
@pytest.mark.parametrize("exponent", [np.int8(2), np.uint32(2), np.int64(2)])
def test_a_numpy_exponent_promotes_the_base(base, exponent):
    x = np.full(3, 200).astype(base)
    power, expected = af.lazy(x) ** exponent, np.power(x, exponent)
    assert power.dtype == expected.dtype
    assert_same_bits(af.sum(power), af.sum(expected))


def test_integers_beyond_64_bits_go_with_floats():
    x, z = GRID + 1, GRID.astype("c8")
    assert_same_bits(elements(af.lazy(x) * 2**70), x * 2.0**70)
    assert_same_bits(af.sum(-(2**70) + af.lazy(z)), af.sum(z - 2.0**70))
    assert_same_bits(elements(af.where(x > 3, x, 2**70)), np.where(x > 3, x, 2.0**70))
    assert af.count_nonzero(af.lazy(x) * 3e19 < 10**20) == 3
    assert af.sum(af.lazy(np.int8([4])) / 2**70) == 2.0**-68


def test_documented_roundings():
    above_a_tie = af.lazy(np.int64([2**60 + 2**36 + 1, 2**60 + 2**52 + 1]))
    assert float(elements(above_a_tie.astype("float32"))[0]) == 2**60 + 2**37
    assert float(elements(above_a_tie.astype("bfloat16"))[1]) == 2**60
    assert af.sum(af.lazy(np.float32([2**64])) ** -2) == 2.0**-128


@pytest.mark.libraries("numpy", "torch-cpu", "jax-cpu", "torch-cuda")
def test_a_numpy_array_of_rank_0_is_read_late_on_the_cpu(library):
    scale = np.array(1, np.float32)
    x = af.lazy(library.put(GRID))
    exprs = [x * scale, x * af.lazy(scale)]
    scale[()] = 2
    for expr in exprs:
        check(library, af.sum(expr), np.float32(132 if library.device == "cpu" else 66))


def test_a_numpy_array_of_rank_0_alone_and_in_a_join():
    step = np.array(1, np.float32)
    alone = af.lazy(step) + 1
    step[()] = 2
    assert af.sum(alone) == 3
    assert af.reduce(GRID, lambda a, b: a + b + step) == 88
    assert af.reduce(GRID, lambda a, b: step) == 2


def test_narrow_floats_widen_and_only_a_cast_narrows():
    x = np.array([1, 3], ml_dtypes.bfloat16)
    third = af.lazy(x) / 3
    assert_same_bits(elements(third), np.float32([1, 3]) / 3)
    assert_same_bits(elements(third.astype(x.dtype)), x / x[1])


def test_complex():
    z = np.complex64([3 + 4j, -1j, 2 - 0.5j])
    x = af.lazy(z)
    assert_allclose(af.sum(x * x.conj() / (x + 2j)), (z * z.conj() / (z + 2j)).sum(), rtol=1e-6)
    assert_allclose(elements(abs(x) + x.real - x.imag), abs(z) + z.real - z.imag, rtol=1e-6)


@pytest.mark.libraries("numpy", "torch-cuda")
def test_integer_division_is_defined(library):
    lowest = -(2**31)
    a, b = af.lazy(library.put(np.int32([7, -7, lowest]))), library.put(np.int32([0, 2, -1]))
    check(library, elements(a // b), np.int32([0, -4, lowest]))
    check(library, elements(a % b), np.int32([0, 1, 0]))


def test_an_array_that_appears_often_is_one_input():
    x = GRID / 16
    lazy, eager = af.lazy(x), x
    for _ in range(40):
        lazy, eager = lazy * x + af.lazy(x), eager * x + x
    assert_same_bits(elements(lazy), eager)


def test_a_long_chain_is_freed_without_recursion():
    expr = af.lazy(np.ones(3))
    for _ in range(200_000):
        expr = expr.real
    assert af.sum(copy.copy(expr)) == 3


def test_no_temporary():
    a = np.ones(2**20, np.float32)
    tracemalloc.start()
    total = af.sum((a - af.lazy(a) * 3) ** 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 2**22
    assert peak < a.nbytes / 8


def test_a_new_scalar_or_address_makes_no_plan(library):
    def total(scale):
        x = library.put(GRID)
        return library.get(af.sum(af.lazy(x) * scale + np.float32(scale)))

    total(0.5)
    plans = library_of(library.put(GRID))
    missed = plans.plans_missed
    assert [total(scale) for scale in (0.0, 1.0, 2.0, -3.0)] == [0, 78, 156, -234]
    assert plans.plans_missed == missed


@pytest.mark.libraries("torch-cuda")
def test_a_new_scalar_compiles_nothing(library, tmp_path, monkeypatch):
    def total(scale):
        x = af.lazy(library.put(GRID))
        return af.reduce(af.minimum(x, scale), lambda a, b: a + b + scale).item()

    monkeypatch.setenv("AXFOLD_CACHE_DIR", str(tmp_path))
    assert total(4.0) == 82
    compiled = set(tmp_path.iterdir())
    assert compiled
    assert [total(scale) for scale in (0.0, 1.0, 2.0)] == [0, 22, 43]
    assert set(tmp_path.iterdir()) == compiled


def test_expressions_that_differ_share_no_plan():
    x = af.lazy(GRID)
    totals = [af.sum(e) for e in (x + 2, x * 2, x**2, x**3, x + x, x + GRID.copy(), x + GRID[0])]
    assert totals == [90, 132, 506, 4356, 132, 132, 84]


def test_arrays_live_as_long_as_the_expression():
    x = np.ones(1000)
    alive, expr = weakref.ref(x), af.lazy(x) + 1
    x[0] = 5
    del x
    gc.collect()
    assert af.sum(expr) == 2004
    del expr
    assert alive() is None


def test_a_byte_swapped_array_is_read_again():
    x = GRID.astype(">f4")
    before = af.lazy(x)
    x += 1
    assert (af.sum(before), af.sum(af.lazy(x))) == (66, 78)


@TORCH
def test_a_tensor_that_was_given_other_memory(library):
    x = library.put(GRID)
    expr = af.lazy(x) + 1
    x.data = library.put(GRID + 1)
    with pytest.raises(ValueError, match=r"^sum: .* make the expression again"):
        af.sum(expr)
    check(library, af.sum(af.lazy(x) + 1), np.float32(90))


@pytest.mark.libraries("torch-cpu")
def test_gradients_and_torch_types(library):
    torch = library.module
    x = torch.nn.Parameter(library.put(GRID))
    assert (af.lazy(x.detach()) + x).compute().requires_grad
    with torch.no_grad():
        expr = af.lazy(x).astype(torch.float64) + x.detach()
        check(library, af.sum(expr), np.float64(132))
    assert af.sum(expr).requires_grad


@pytest.mark.libraries("torch-cpu", "jax-cpu", "torch-cuda", "cupy", "jax-cuda")
def test_mixed_libraries(library):
    x = library.put(GRID)
    for mix in (lambda: af.lazy(x) + GRID, lambda: GRID + af.lazy(x), lambda: x + af.lazy(GRID)):
        with pytest.raises(TypeError, match=r"^add: .*numpy.ndarray.*of one library"):
            mix()


@pytest.mark.libraries("torch-cuda")
def test_mixed_devices(library):
    x = library.put(GRID)
    with pytest.raises(ValueError, match=r"(cuda|hip):0.*cpu|cpu.*(cuda|hip):0"):
        af.sum(af.lazy(x) + x.cpu())


def test_repr():
    assert repr(af.lazy(3.0)) == "<axfold.Expr float64[]: float64(3.0)>"
    x = af.lazy(GRID)
    expr = af.where(x > 0, af.sqrt(x), -x).astype("int8") - np.int8(2) * af.index(GRID[0], 0) ** 2
    assert repr(expr) == (
        "<axfold.Expr int64[3, 4]: where((float32[3, 4] > 0), sqrt(float32[3, 4]), "
        "(-float32[3, 4])).astype(int8) - (int8(2) * (index(float32[4], 0) ** 2))>"
    )
    for _ in range(100):
        x = x * x
    assert len(repr(x)) < 1000


def grow_long(x):
    for _ in range(1000):
        x = af.sqrt(x)
    return af.sum(x)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda x: 1 if x > 0 else 2, TypeError, r"axfold\.where"),
        (lambda x: x > 0 and x < 1, TypeError, r"& \| ~ for `and`"),
        (lambda x: max(x, 0), TypeError, r"axfold\.maximum"),
        (float, TypeError, "astype"),
        (int, TypeError, "astype"),
        (math.sqrt, TypeError, r"axfold\.sqrt"),
        (np.asarray, TypeError, "reduce it"),
        (list, TypeError, "cannot be indexed or unpacked"),
        (lambda x: np.maximum(x, 0), TypeError, r"write axfold\.maximum"),
        (lambda x: np.where(x > 0, x, 0), TypeError, r"write axfold\.where"),
        (np.sum, TypeError, r"write axfold\.sum"),
        (np.sin, TypeError, r"write axfold\.sin"),
        (np.arctan, TypeError, "write operators"),
        (lambda x: operator.iadd(GRID.copy(), x), TypeError, r"write a = a \+ x"),
        (lambda x: (x * 1j) ** 0.5, TypeError, r"^power: .*complex64; expected a real floating"),
        (lambda x: 2 ** x.astype("int8"), TypeError, r"^power: .*int8.*a plain integer"),
        (lambda x: x + np.ones(5), ValueError, r"^add: .*\(3, 4\).*\(5,\)"),
        (lambda x: x & 1, TypeError, r"^bitwise_and: .*float32"),
        (lambda x: x + "1", TypeError, "strings"),
        (lambda x: x + None, TypeError, "NoneType"),
        (lambda x: x.astype("int8") + 300, ValueError, r"300.*int8"),
        (lambda x: x.astype("int64") + 2**64, ValueError, "or a float"),
        (lambda x: af.where(x, 1, 2**64), ValueError, "or a float"),
        (lambda x: x + 10**400, ValueError, r"^add: .*too large for float64"),
        (lambda x: x.astype("text"), TypeError, r"^astype: dtype is 'text'"),
        (lambda x: af.index(x, 2), np.exceptions.AxisError, r"^index: axis 2"),
        (lambda x: af.index(x, None), TypeError, "expected an integer"),
        (lambda x: x + np.ma.array(GRID), TypeError, r"masked array.*where="),
        (lambda x: np.ma.array(GRID) + x, TypeError, r"masked array.*\.data"),
        (lambda x: af.sum(sum((GRID + i for i in range(20)), x)), ValueError, "16"),
        (grow_long, ValueError, "512"),
        (af.Expr, TypeError, r"axfold\.lazy"),
    ],
)
def test_mistakes_say_what_to_write(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(af.lazy(GRID))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(5,), (70_001,), (37, 1030), (1030, 37), (300, 3)])
def test_squares_have_the_bits_of_their_array(dtype, shape):
    a, b = np.random.default_rng(0).standard_normal((2, *shape)).astype(dtype)
    wide = a.astype(np.promote_types(dtype, "float32"))
    for lazy, values in (((af.lazy(a) - b) ** 2, (wide - b) ** 2), (af.lazy(a) ** 2, wide**2)):
        for axis in (0, -1):
            for stat, options in (
                (af.sum, {"initial": 3}),
                (af.mean, {}),
                (af.sum, {"dtype": "float64"}),
            ):
                got, expected = stat(lazy, axis, **options), stat(values, axis, **options)
                assert got.tobytes() == expected.tobytes()


def test_views_of_long_rows_have_the_bits_of_their_copies():
    """Rows of a few hundred elements are read in place, in either direction."""
    generator = np.random.default_rng(0)
    calls = [
        lambda a, b, axis: af.sum(af.lazy(a) * b, axis),
        lambda a, b, axis: af.var(af.lazy(a) - b, axis),
        lambda a, b, axis: af.mean(a, axis, weights=b),
        lambda a, b, axis: af.max(a, axis, where=af.lazy(b) > 0, initial=0),
        lambda a, b, axis: (af.lazy(a) * b).compute(),
        lambda a, b, axis: af.cumulative_sum(af.lazy(a) * b, axis),
        lambda a, b, axis: af.rolling("sum", af.lazy(a) * b, 3, axis),
        lambda a, b, axis: af.softmax(af.lazy(a) * b, axis),
    ]

    def view(shape, dtype):
        steps = [slice(None, None, generator.choice([1, 1, -1, -1, 2, -2])) for _ in shape]
        whole = generator.standard_normal([2 * n for n in shape]).astype(dtype)
        x = whole[tuple(steps)][: shape[0], : shape[1]]
        return [x, x, x[:1], x[:, :1]][generator.integers(4)]

    for _ in range(150):
        shape, axis = (
            (generator.integers(3, 70), generator.integers(3, 1200)),
            generator.integers(2),
        )
        a, b = (view(shape, generator.choice(["f4", "f4", "f8", "f2"])) for _ in "ab")
        a = np.broadcast_to(a, shape)
        for call in calls:
            assert call(a, b, axis).tobytes() == call(a.copy(), b.copy(), axis).tobytes()


def test_a_sum_of_comparisons_is_that_of_their_array():
    x = np.random.default_rng(0).normal(size=(37, 301)).astype("float32")
    lazy, array = af.lazy(x) > 0, x > 0
    for options in ({}, {"where": x < 1}, {"initial": -5}, {"dtype": "int8"}, {"weights": array}):
        for axis in (None, 0, 1):
            found, expected = (af.sum(each, axis, **options) for each in (lazy, array))
            assert_array_equal(found, expected, strict=True)
    assert_array_equal(af.sum(lazy, 1), array.sum(1), strict=True)
    assert_array_equal(af.cumulative_sum(lazy, axis=1), array.cumsum(1), strict=True)


def test_the_workspace_does_not_grow_with_what_is_broadcast():
    a, square = np.ones(100_000, "float32"), np.ones((2000, 2000), "float32")
    windows = np.lib.stride_tricks.sliding_window_view(a, 50_000)
    for x, axis in (
        (abs(af.lazy(a[:, None]) - a), None),
        (windows, None),
        (abs(af.lazy(square.T) - a[:4096, None, None]), (1, 2)),
        (np.broadcast_to(square.T, (4096, 2000, 2000)), (1, 2)),
    ):
        assert af.workspace_bytes("sum", x, axis=axis, threads=1) < 1 << 20
