"""Reads .npy: mapped where it lies, or else unpacked to a temporary file."""

import contextlib
import functools
import io
import math
import mmap
import struct
import tempfile
import warnings
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from axfold import _core
from axfold._cli.entry import Entry, Header, map_file, unsupported
from axfold._cli.text import CommandError, UnreadableError, reason

_CHUNK_BYTES = 1 << 22
# Room for half a million fields. NumPy's own limit refuses a few hundred.
_MAX_HEADER_BYTES = 1 << 24


def _read_fields(stream: IO[bytes]) -> tuple[Any, ...]:
    version = npy.read_magic(stream)
    if version == (3, 0):
        # This is 2.0 in UTF-8, and has no public reader. Escapes mean the same in its literal.
        text = stream.read(int.from_bytes(stream.read(4), "little")).decode()
        escaped = text.encode("ascii", "backslashreplace")
        stream = io.BytesIO(struct.pack("<I", len(escaped)) + escaped)
    elif version not in ((1, 0), (2, 0)):
        raise UnreadableError(f"has .npy version {version[0]}.{version[1]}; expected 1.0 to 3.0")
    read = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # NumPy warns of what old versions wrote
        return read(stream, max_header_size=_MAX_HEADER_BYTES)


def _read_header(stream: IO[bytes]) -> Header:
    try:
        shape, fortran_order, dtype = _read_fields(stream)
        np.broadcast_to(0, shape)  # NumPy's reader lets impossible shapes through
    except UnreadableError:
        raise
    except Exception as error:  # it evaluates a Python literal, which fails in many ways
        is_type = isinstance(error.__cause__, TypeError)
        what = "a type that NumPy cannot read" if is_type else "a truncated or damaged .npy header"
        raise UnreadableError(f"has {what}: {reason(error)}") from error
    return Header(shape, fortran_order, dtype, stream.tell())


def read_to_end(stream: IO[bytes]) -> None:
    """A member of an archive compares its checksum there."""
    while stream.read(_CHUNK_BYTES):
        pass


def npy_entries(
    name: str,
    open_stream: Callable[[], contextlib.AbstractContextManager[IO[bytes]]],
    size: int,
    mapped_at: tuple[mmap.mmap, int] | None,
    has_checksum: bool = False,
) -> Iterator[Entry]:
    with open_stream() as stream:
        header = _read_header(stream)
    if header.dtype.hasobject:
        why = "holds pickles, which are never loaded"
        yield Entry(name, header.shape, "object", note=why, is_unreadable=True)
        return
    present = size - header.data_start
    if present < header.nbytes:
        raise CommandError(
            f"truncated: {name}, of shape {header.shape}, needs {header.nbytes} bytes of data,"
            f" and there are {present}"
        )

    def load() -> NDArray[Any]:
        with open_stream() as stream:
            if mapped_at and header.dtype == header.native_dtype:
                array = header.view(mapped_at[0], mapped_at[1] + header.data_start)
            else:
                array = _unpack(stream, header)
            if has_checksum:
                read_to_end(stream)
        return array

    spare = present - header.nbytes
    note = f"is followed by {spare} bytes that were not read" if spare else None
    yield from _fields(name, header.shape, header.dtype, load, note)


def _unpack(stream: IO[bytes], header: Header) -> NDArray[Any]:
    """Map compressed or byte-swapped data from a temporary file, since it may not fit in memory."""
    if header.nbytes == 0:
        return header.view(b"", 0)
    stream.read(header.data_start)  # seeking would turn the checksum off
    chunk_bytes = max(_CHUNK_BYTES // header.dtype.itemsize, 1) * header.dtype.itemsize
    with _using_temporary_space(header.nbytes):
        unpacked = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    with unpacked:
        for done in range(0, header.nbytes, chunk_bytes):
            wanted = min(chunk_bytes, header.nbytes - done)
            chunk = stream.read(wanted)
            if len(chunk) < wanted:
                raise CommandError(f"truncated: the data ends before its {header.nbytes} bytes")
            rest = np.frombuffer(chunk, header.dtype).astype(header.native_dtype).view(np.uint8)
            with _using_temporary_space(header.nbytes):
                while rest.size:
                    rest = rest[unpacked.write(rest.data) :]
        return header.view(map_file(unpacked), 0)


@contextlib.contextmanager
def _using_temporary_space(nbytes: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CommandError(
            f"cannot unpack {nbytes} bytes to a temporary file: {reason(error)};"
            " set TMPDIR to a folder with room"
        ) from error


def _fields(
    name: str,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    load: Callable[[], NDArray[Any]],
    note: str | None,
) -> Iterator[Entry]:
    """Yield the array itself or, for records, each field as an array of its own."""
    if dtype.names:
        records = functools.cache(load)  # unpacked once for all its fields

        def load_field(field: str) -> NDArray[Any]:
            return records()[field]

        for field in dtype.names:
            inner, load_inner = dtype[field], functools.partial(load_field, field)
            yield from _fields(f"{name}.{field}", shape + inner.shape, inner.base, load_inner, note)
    elif dtype.name in _core.dtype_names:
        yield Entry(name, shape, dtype.name, math.prod(shape) * dtype.itemsize, load, note)
    else:
        type_name = dtype.str[1:] if dtype.kind in "SUV" else dtype.name
        # Strings and dates are not numbers. NumPy saves bfloat16 and float8 as raw bytes.
        yield unsupported(name, shape, type_name, is_unreadable=dtype.kind not in "SUM")
