"""How far a result may be from the float64 one."""

import math

from bench.workloads import Array, Workload

# The 16-bit types round a float32 once. The others leave room for the rounding of a tree of sums
# (in float64, for that of the reference, whose order may be worse).
_TOLERANCES = {
    "float16": 2.0**-10,
    "bfloat16": 2.0**-7,
    "float32": 1e-5,
    "complex64": 1e-5,
    "float64": 1e-10,
}


def tolerance(workload: Workload, library: str) -> float:
    if set(workload.stats) <= {"min", "max"} or workload.result_dtype not in _TOLERANCES:
        return 0.0
    strict = _TOLERANCES[workload.result_dtype]
    # A peer that adds in a worse order is less accurate, but is not wrong.
    return strict if library == "axfold" else max(4 * strict, 1e-3)


def error(workload: Workload, result: Array, reference: Array) -> float:
    """The largest relative error; infinite if only one has a NaN.

    A sum of standard normal values can cancel to nearly nothing, so its error is taken relative
    to the usual size of such a sum as well.
    """
    if result.shape != reference.shape:
        return math.inf
    usual = workload.length ** (0.5 if workload.stats == ("sum",) else -0.5)
    errors = abs(result - reference) / (abs(reference) + usual)
    errors[(result != result) & (reference != reference)] = 0  # nothing was left of a sequence
    largest = float(errors.max())
    return math.inf if math.isnan(largest) else largest
