"""Reductions over any axes of NumPy, PyTorch, CuPy and JAX arrays, with the same bits everywhere.

A result is an array of the input's library, on its device, ordered on that library's current
stream. The statistics share these options, each where it has a meaning:

- `axis`: None for all, an integer, or a tuple of them; the empty tuple reduces nothing
- `keepdims`: keep each reduced axis, with length 1
- `dtype`: the result's type; it can widen the accumulator, and never narrows the input
- `out`: where to write; it has the result's shape and type, and overlaps no input
- `where`: booleans that broadcast to the input; False leaves an element out
- `weights`: a scalar, or an array of the input's rank that broadcasts; 0 leaves an element out
- `initial`: a number, or an array of rank 0, joined once on the left at the end
- `skipna`: leave the input's NaNs out
- `threads`: the most CPU threads to use; None for all that the process may
- `workspace`: scratch on the input's device: contiguous, of rank 1, at least `workspace_bytes`

The input, `where` and `weights` may be expressions, which `lazy` starts. `reduce` folds with a join
of your own. `softmax`, `log_softmax`, `layer_norm` and `rms_norm` give a result for each element,
`scan` for each prefix, `rolling` for each window, and `group_reduce` for each label. `vecdot`
and `matmul` sum products.
"""

from axfold import _core
from axfold._accumulator import Accumulator
from axfold._elementwise import (
    abs,
    cos,
    erf,
    exp,
    expm1,
    index,
    isfinite,
    isnan,
    lazy,
    log,
    log1p,
    maximum,
    minimum,
    rsqrt,
    sigmoid,
    sin,
    sqrt,
    tanh,
    where,
)
from axfold._expr import Expr
from axfold._groups import group_reduce
from axfold._nan_reductions import (
    nanargmax,
    nanargmin,
    nanmax,
    nanmean,
    nanmin,
    nanprod,
    nanstd,
    nansum,
    nanvar,
)
from axfold._plans import explain, workspace_bytes
from axfold._products import matmul, vecdot
from axfold._reduce import reduce
from axfold._reductions import (
    all,
    any,
    argmax,
    argmin,
    count,
    count_nonzero,
    logsumexp,
    max,
    mean,
    min,
    prod,
    std,
    sum,
    var,
    vector_norm,
)
from axfold._rows import layer_norm, log_softmax, rms_norm, softmax
from axfold._scans import cumulative_prod, cumulative_sum, rolling, scan
from axfold._segments import reduce_runs, segment_reduce
from axfold._stats import stats

__version__: str = _core.version

__all__ = [
    "Accumulator",
    "Expr",
    "abs",
    "all",
    "any",
    "argmax",
    "argmin",
    "cos",
    "count",
    "count_nonzero",
    "cumulative_prod",
    "cumulative_sum",
    "erf",
    "exp",
    "explain",
    "expm1",
    "group_reduce",
    "index",
    "isfinite",
    "isnan",
    "layer_norm",
    "lazy",
    "log",
    "log1p",
    "log_softmax",
    "logsumexp",
    "matmul",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "nanargmax",
    "nanargmin",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
    "prod",
    "reduce",
    "reduce_runs",
    "rms_norm",
    "rolling",
    "rsqrt",
    "scan",
    "segment_reduce",
    "sigmoid",
    "sin",
    "softmax",
    "sqrt",
    "stats",
    "std",
    "sum",
    "tanh",
    "var",
    "vecdot",
    "vector_norm",
    "where",
    "workspace_bytes",
]
