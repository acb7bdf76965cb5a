"""Arrow's arrays and tables. Their own conversion makes NaNs of nulls, and floats of integers."""

from typing import Any

import numpy as np
import pyarrow
from numpy.typing import NDArray


def _decoded(column: Any) -> Any:
    if pyarrow.types.is_run_end_encoded(column.type):
        from pyarrow import compute  # slow to load

        return compute.run_end_decode(column)
    if pyarrow.types.is_dictionary(column.type):
        return column.cast(column.type.value_type)
    return column.cast(pyarrow.float64()) if pyarrow.types.is_null(column.type) else column


def to_array(value: Any) -> NDArray[Any]:
    """A masked array if there are nulls. A table's columns go along axis 1."""
    is_column = isinstance(value, pyarrow.Array | pyarrow.ChunkedArray)
    column = _decoded(value if is_column else pyarrow.chunked_array(value))
    if pyarrow.types.is_struct(column.type):
        fields = [to_array(field) for field in column.flatten()]
        has_nulls = any(map(np.ma.is_masked, fields))
        return np.ma.stack(fields, axis=1) if has_nulls else np.stack(fields, axis=1)
    if column.null_count == 0:
        return np.asarray(column)
    nulls = np.asarray(column.is_null())
    present = np.asarray(column.drop_null())
    data = np.zeros(len(column), present.dtype)
    data[~nulls] = present
    return np.ma.MaskedArray(data, nulls)
