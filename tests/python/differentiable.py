"""Calls that have gradients, written once for both frameworks. Each takes x, and w of its shape."""

import numpy as np

import axfold as af

SHAPE = (3, 7)
MASK = (np.arange(21).reshape(SHAPE) % 4 != 1).tolist()
OFFSETS = [1, 3, 3, 6]
LABELS = [1, 0, -1, 1, 0, 2**32, 1]
STATISTICS = ["sum", "prod", "mean", "var", "std", "min", "max", "vector_norm", "logsumexp"]
WEIGHTED = ["mean", "var", "std", "logsumexp"]
FUNCTIONS = [
    "sqrt",
    "rsqrt",
    "exp",
    "expm1",
    "log",
    "log1p",
    "sin",
    "cos",
    "tanh",
    "sigmoid",
    "erf",
]


def of_statistic(name):
    function = getattr(af, name)
    calls = {
        name: lambda x, w: function(x, axis=1),
        f"{name} of all": lambda x, w: function(af.lazy(x) * w[0], keepdims=True),
        f"{name} where": lambda x, w: function(x, axis=0, where=MASK),
        f"{name} segments": lambda x, w: af.segment_reduce(name, x, [1, 3, 6], axis=1),
    }
    if name in WEIGHTED:
        calls[f"{name} weights"] = lambda x, w: function(x, axis=1, weights=w[:1], where=MASK)
    return calls


def of_function(name):
    return lambda x, w: getattr(af, name)(af.lazy(w) + af.abs(x)).compute()


def added(results):
    return sum(map(af.lazy, results)).compute()


CALLS = {
    **{key: call for name in STATISTICS for key, call in of_statistic(name).items()},
    **{name: of_function(name) for name in FUNCTIONS},
    "correction": lambda x, w: af.std(x, axis=1, ddof=1),
    "one weight": lambda x, w: af.var(x, axis=1, weights=2.5, correction=1),
    "norm 1": lambda x, w: af.vector_norm(x, axis=1, ord=1),
    "norm inf": lambda x, w: af.vector_norm(x, axis=1, ord=float("inf")),
    "initial": lambda x, w: af.prod(x, axis=0, initial=3),
    "no axis": lambda x, w: af.sum(x, axis=()),
    "skipna": lambda x, w: af.nanmean(af.where(af.lazy(w) > 1.7, float("nan"), x), axis=1),
    "stats": lambda x, w: added(af.stats(x, ("mean", "argmax", "std", "max"), 1, ddof=1)[::2]),
    "empty segment": lambda x, w: af.segment_reduce("sum", af.lazy(x) * w, OFFSETS, axis=1),
    "weighted segments": lambda x, w: af.segment_reduce("mean", x, [0, 1, 3], weights=w),
    "squared error": lambda x, w: af.sum((af.lazy(x) - w[:, :1]) ** 2),
    "arithmetic": lambda x, w: (-af.lazy(x) / w + af.lazy(x) % w * x - af.lazy(w) // 1).compute(),
    "powers": lambda x, w: (af.lazy(w) ** x + af.lazy(w) ** -2 + 2.0 ** af.lazy(x)).compute(),
    "choices": lambda x, w: af.where(af.lazy(x) > 0, af.minimum(x, w), af.maximum(x, -1)).compute(),
    "scalars": lambda x, w: af.sum(af.lazy(x) / np.float32(3) * np.float64(2), axis=0),
    "index": lambda x, w: af.mean(af.lazy(x) * af.index(x, 1).astype("float32"), axis=1),
    "softmax": lambda x, w: af.softmax(x),
    "softmax where": lambda x, w: af.softmax(af.lazy(x) * w, 0, where=MASK),
    "log_softmax": lambda x, w: af.log_softmax(x, axis=(0, 1)),
    "log_softmax where": lambda x, w: af.exp(af.log_softmax(x, where=MASK)).compute(),
    "layer_norm": lambda x, w: af.layer_norm(x),
    "layer_norm weight": lambda x, w: af.layer_norm(x, -1, w[0], w[1], eps=0.1),
    "layer_norm columns": lambda x, w: af.layer_norm(x, 0, w[:, 0], w),
    "rms_norm": lambda x, w: af.rms_norm(x, eps=0),
    "rms_norm weight": lambda x, w: af.rms_norm(af.tanh(x), weight=w[0]),
}
SLICES = {
    "cumulative_sum": lambda x, w: af.cumulative_sum(x, 1),
    "from empty": lambda x, w: af.cumulative_sum(
        af.lazy(x) * w, 0, include_initial=True, where=MASK
    ),
    "from the end": lambda x, w: af.cumulative_sum(x, 1, reverse=True, include_initial=True),
    "rolling mean": lambda x, w: af.rolling("mean", af.lazy(x) * w[0], 3, 1),
    "rolling where": lambda x, w: added(
        af.rolling(("sum", "mean"), x, 5, 1, where=MASK, min_count=2)
    ),
}
GROUPS = {
    "group sum": lambda x, w: af.group_reduce("sum", x, LABELS, 1, 3, weights=w),
    "group mean": lambda x, w: af.group_reduce("mean", af.lazy(x) * w, [1, 0, 1], 0, 2),
    "group max": lambda x, w: added(af.group_reduce(("max", "var"), x, LABELS, 1, 2)),
}
PRODUCTS = {
    "matmul": lambda x, w: af.matmul(x.T, w),
    "vecdot": lambda x, w: af.vecdot(x, w[0]),
}
WITHOUT_GRADIENTS = {
    "argmax": lambda x, w: af.argmax(x, axis=1, where=af.lazy(w) > 1),
    "bytes": lambda x, w: af.sum((af.lazy(w) * 100).astype("uint8"), axis=0),
    "complex": lambda x, w: af.prod(af.lazy(x) + af.lazy(w) * 1j, axis=0),
    "own initial": lambda x, w: af.stats(x, ["min", "max"], 1, initial={"min": w[0, 0]}).min,
    "join": lambda x, w: af.reduce((x, w), lambda a, b: (a[0] * b[1] + b[0], a[1] * b[1]), 1)[0],
    "joined prefixes": lambda x, w: af.scan(af.maximum, x, 1, reverse=True),
    "joined segments": lambda x, w: af.segment_reduce(af.maximum, x, [0, 0, 2], initial=-1.5),
}
ALL = CALLS | SLICES | GROUPS | PRODUCTS | WITHOUT_GRADIENTS
# Compilers are slow, and treat all statistics alike, and all functions.
_ALIKE = {
    *FUNCTIONS[1:],
    "from the end",
    "group max",
    *(key for name in STATISTICS if name != "var" for key in of_statistic(name)),
}
COMPILED = [name for name in ALL if name not in _ALIKE or name in ("prod segments", "logsumexp")]
SOME = [
    "var weights", "max segments", "stats", "squared error", "index", "softmax where",
    "layer_norm columns", "rms_norm weight", "join", "argmax", "from empty", "rolling mean",
    "group mean", "matmul",
]  # fmt: skip


def operands(dtype="float64", batch=(), seed=0):
    """Multiples of 2^-20, so that they are the same with any libm."""
    generator = np.random.default_rng(seed)
    x, w = generator.integers(2**21, size=(2, *batch, *SHAPE)) / 2**20
    return (2 * x - 2).astype(dtype), (w * 0.75 + 0.5).astype(dtype)


def cotangent_for(result):
    size = int(np.prod(result.shape))
    dtype = str(result.dtype).removeprefix("torch.")
    return ((np.arange(size) % 5 - 1.5) / 3).astype(dtype).reshape(tuple(result.shape))


def derivatives(library, call, arrays, forward=True):
    """As NumPy's: the result, each array's gradient and, if `forward`, the result's tangent."""
    module = library.module
    is_torch = library.name.startswith("torch")
    vjp, jvp = (module.func.vjp, module.func.jvp) if is_torch else (module.vjp, module.jvp)
    given = tuple(map(library.put, arrays))
    result, pull_back = vjp(call, *given)
    found = [result, *pull_back(library.put(cotangent_for(result)))]
    if forward:
        found.append(jvp(call, given, tuple(library.put(cotangent_for(a)) for a in arrays))[1])
    return [library.get(each) for each in found]


def assert_same_bits(found, expected):
    for a, b in zip(found, expected, strict=True):
        a, b = np.asarray(a), np.asarray(b)
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        np.testing.assert_array_equal(a, b)
        assert a.tobytes() == b.tobytes()
