"""Lists the arrays of a file. NumPy, zipfile and safetensors parse it; the data is mapped."""

import contextlib
import functools
import io
import lzma
import math
import mmap
import os
import re
import stat
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from axfold._cli.text import CommandError, reason

_CHUNK_BYTES = 1 << 22
_ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError)
# A member's local header ends with the lengths of the two fields between it and the data.
_ZIP_LOCAL_HEADER = struct.Struct("<26xHH")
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
_NUMBER_TYPES = {*_SAFETENSORS_TYPES.values(), "complex128"}


@dataclass(frozen=True)
class Entry:
    """One array. Only an array of numbers can be loaded; for any other, `note` says why not."""

    name: str
    shape: tuple[int, ...] | None
    type_name: str | None
    nbytes: int = 0
    load: Callable[[], NDArray[Any]] | None = None
    note: str | None = None


@dataclass(frozen=True)
class _Header:
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    data_start: int

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def native_dtype(self) -> np.dtype[Any]:
        return self.dtype.newbyteorder("=")

    def view(self, mapping: mmap.mmap | bytes, offset: int) -> NDArray[Any]:
        order: Any = "F" if self.fortran_order else "C"
        return np.ndarray(self.shape, self.native_dtype, mapping, offset, order=order)


@contextlib.contextmanager
def open_entries(path: Path) -> Iterator[list[Entry]]:
    """Check the file's structure and list its arrays. The format is told by content, not name."""
    if not stat.S_ISREG(path.stat().st_mode):
        kind = "a directory" if path.is_dir() else "a pipe or device, which cannot be mapped"
        raise CommandError(f"is {kind}; expected a .npy, .npz or .safetensors file")
    with path.open("rb") as file:
        start = file.read(24)
        if not start:
            raise CommandError("the file is empty")
        if npy.MAGIC_PREFIX.startswith(start[: len(npy.MAGIC_PREFIX)]):
            size = os.fstat(file.fileno()).st_size
            yield list(_npy_entries(path.stem, lambda: path.open("rb"), size, (_map(file), 0)))
        elif start[8:9] == b"{" and b"\0" in start[:8]:  # a length, then JSON
            yield list(_safetensors_entries(path, _map(file)))
        elif any(magic.startswith(start[:4]) for magic in _ZIP_MAGICS):
            with _reading_zip("the zip archive"):
                archive = zipfile.ZipFile(file)
            with archive:
                yield list(_npz_entries(archive, _map(file)))
        else:
            raise CommandError(
                f"not a .npy, .npz or .safetensors file, or a truncated one: it starts {start!r}"
            )


def _map(file: IO[bytes]) -> mmap.mmap:
    """The mapping outlives `file`, and goes with the last array that views it."""
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _read_header(stream: IO[bytes]) -> _Header:
    try:
        version = npy.read_magic(stream)
        if version == (1, 0):
            fields = npy.read_array_header_1_0(stream)
        elif version == (2, 0):
            fields = npy.read_array_header_2_0(stream)
        elif version == (3, 0):
            # This is 2.0 in UTF-8, and has no public reader. Escapes mean the same in its literal.
            text = stream.read(int.from_bytes(stream.read(4), "little")).decode()
            escaped = text.encode("ascii", "backslashreplace")
            fields = npy.read_array_header_2_0(
                io.BytesIO(struct.pack("<I", len(escaped)) + escaped)
            )
        else:
            raise ValueError(f"its version is {version[0]}.{version[1]}; expected 1.0 to 3.0")
        header = _Header(*fields, data_start=stream.tell())
        np.broadcast_to(0, header.shape)  # NumPy's reader lets impossible shapes through
    except Exception as error:  # it evaluates a Python literal, which fails in many ways
        raise CommandError(f"the .npy header is truncated or damaged: {reason(error)}") from error
    return header


def _npy_entries(
    name: str,
    open_stream: Callable[[], contextlib.AbstractContextManager[IO[bytes]]],
    size: int,
    mapped_at: tuple[mmap.mmap, int] | None,
) -> Iterator[Entry]:
    with open_stream() as stream:
        header = _read_header(stream)
    if header.dtype.hasobject:
        yield Entry(name, header.shape, "object", note="holds pickles, which are never loaded")
        return
    present = size - header.data_start
    if present < header.nbytes:
        raise CommandError(
            f"truncated: {name}, of shape {header.shape}, needs {header.nbytes} bytes of data,"
            f" and there are {present}"
        )

    def load() -> NDArray[Any]:
        if mapped_at and header.dtype == header.native_dtype:
            return header.view(mapped_at[0], mapped_at[1] + header.data_start)
        with open_stream() as stream:
            return _unpack(stream, header)

    spare = present - header.nbytes
    note = f"is followed by {spare} bytes that were not read" if spare else None
    yield from _fields(name, header.shape, header.dtype, load, note)


def _unpack(stream: IO[bytes], header: _Header) -> NDArray[Any]:
    """Map compressed or byte-swapped data from a temporary file, since it may not fit in memory."""
    if header.nbytes == 0:
        return header.view(b"", 0)
    stream.seek(header.data_start)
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
        return header.view(_map(unpacked), 0)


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
    elif dtype.name in _NUMBER_TYPES:
        yield Entry(name, shape, dtype.name, math.prod(shape) * dtype.itemsize, load, note)
    else:
        type_name = dtype.str[1:] if dtype.kind in "SUV" else dtype.name
        yield _unsupported(name, shape, type_name)


def _unsupported(name: str, shape: tuple[int, ...], type_name: str) -> Entry:
    return Entry(name, shape, type_name, note=f"has type {type_name}, which axfold does not reduce")


@contextlib.contextmanager
def _reading_zip(subject: str) -> Iterator[None]:
    try:
        yield
    except CommandError as error:
        raise CommandError(f"{subject}: {error}") from error
    except RuntimeError as error:  # encrypted, or compressed by an unknown method
        raise CommandError(f"{subject} cannot be read: {reason(error)}") from error
    except _ZIP_ERRORS as error:
        raise CommandError(f"{subject} is truncated or damaged: {reason(error)}") from error


def _npz_entries(archive: zipfile.ZipFile, mapping: mmap.mmap) -> Iterator[Entry]:
    members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    if members and not any(member.filename.endswith(".npy") for member in members):
        raise CommandError(
            f"not a .npz file: this zip archive holds {members[0].filename} and no .npy member"
        )
    for member in members:
        name = member.filename.removesuffix(".npy")
        if name == member.filename:
            yield Entry(name, None, None, note="is not a .npy member")
        else:
            yield from _member_entries(name, archive, member, mapping)


def _member_entries(
    name: str, archive: zipfile.ZipFile, member: zipfile.ZipInfo, mapping: mmap.mmap
) -> list[Entry]:
    subject = f"member {member.filename}"

    @contextlib.contextmanager
    def open_member() -> Iterator[IO[bytes]]:
        with _reading_zip(subject), archive.open(member) as stream:
            yield stream

    with open_member():  # which checks the local header
        if member.compress_type != zipfile.ZIP_STORED:
            size, mapped_at = member.file_size, None
        else:
            lengths = _ZIP_LOCAL_HEADER.unpack_from(mapping, member.header_offset)
            start = member.header_offset + _ZIP_LOCAL_HEADER.size + sum(lengths)
            size = min(member.file_size, member.compress_size, len(mapping) - start)
            mapped_at = mapping, start
    return list(_npy_entries(name, open_member, size, mapped_at))


def _safetensors_entries(path: Path, mapping: mmap.mmap) -> Iterator[Entry]:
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
            header = _Header(shape, False, np.dtype(type_name), offset)
            load = functools.partial(header.view, mapping, offset)
            yield Entry(name, shape, type_name, nbytes, load)
        else:
            yield _unsupported(name, shape, code)
        offset += nbytes
