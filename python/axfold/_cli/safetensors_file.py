"""Reads .safetensors. Their library parses the header, and the data is mapped."""

import functools
import math
import mmap
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from axfold._cli.entry import Entry, Header, unsupported
from axfold._cli.text import CommandError, reason

_SAFETENSORS_TYPES = {
    "BOOL": "bool",
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "C64": "complex64",
}


def safetensors_entries(path: Path, mapping: mmap.mmap) -> Iterator[Entry]:
    try:
        import ml_dtypes  # noqa: F401 - teaches NumPy the names of the narrow floats
        import safetensors
    except ImportError as error:
        raise CommandError(
            f"reading .safetensors needs {error.name}; pip install 'axfold[cli]'"
        ) from error
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            slices = {name: file.get_slice(name) for name in file.offset_keys()}
            tensors = [(n, tuple(s.get_shape()), s.get_dtype()) for n, s in slices.items()]
    except safetensors.SafetensorError as error:
        raise CommandError(f"truncated or damaged .safetensors: {reason(error)}") from error

    # The library only hands out copies. It has checked that the tensors, in this order, fill the
    # rest of the file without gaps, so their sizes say where each one lies.
    offset = 8 + int.from_bytes(mapping[:8], "little")
    for name, shape, code in tensors:
        bits = re.search(r"\d+", code)  # every code but BOOL names its width first
        nbytes = math.prod(shape) * (int(bits[0]) if bits else 8) // 8
        if type_name := _SAFETENSORS_TYPES.get(code):
            header = Header(shape, False, np.dtype(type_name), offset)
            load = functools.partial(header.view, mapping, offset)
            yield Entry(name, shape, type_name, nbytes, load)
        else:
            yield unsupported(name, shape, code, is_unreadable=True)
        offset += nbytes
