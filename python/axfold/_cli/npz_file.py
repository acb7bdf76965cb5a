"""Reads .npz, a zip archive of .npy members."""

import contextlib
import lzma
import mmap
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from axfold._cli.entry import Entry
from axfold._cli.npy_file import npy_entries, read_to_end
from axfold._cli.text import CommandError, UnreadableError, reason

_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError)
# A member's local header ends with the lengths of the two fields between it and the data.
_ZIP_LOCAL_HEADER = struct.Struct("<26xHH")


@contextlib.contextmanager
def _reading_zip(subject: str) -> Iterator[None]:
    try:
        yield
    except UnreadableError:
        raise
    except CommandError as error:
        raise CommandError(f"{subject}: {error}") from error
    except RuntimeError as error:  # encrypted, or compressed by an unknown method
        raise UnreadableError(f"cannot be unpacked: {reason(error)}") from error
    except _ZIP_ERRORS as error:
        cause = "its CRC-32 checksum does not match" if "Bad CRC" in str(error) else reason(error)
        raise CommandError(f"{subject} is truncated or damaged: {cause}") from error


def open_archive(file: IO[bytes]) -> zipfile.ZipFile:
    with _reading_zip("the zip archive"):
        return zipfile.ZipFile(file)


def npz_entries(archive: zipfile.ZipFile, mapping: mmap.mmap) -> Iterator[Entry]:
    members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    if members and not any(member.filename.endswith(".npy") for member in members):
        raise CommandError(
            f"not a .npz file: this zip archive holds {members[0].filename} and no .npy member"
        )
    for member in members:
        name = member.filename.removesuffix(".npy")
        if name == member.filename or name.startswith("__MACOSX/"):  # Finder's notes on each file
            yield Entry(name, None, None, note="is not a .npy member")
            continue
        try:
            yield from _member_entries(name, archive, member, mapping)
        except UnreadableError as error:
            yield Entry(name, None, None, note=str(error), is_unreadable=True)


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
    try:
        return list(npy_entries(name, open_member, size, mapped_at, has_checksum=True))
    except UnreadableError:
        with open_member() as stream:
            read_to_end(stream)  # in case the cause is damage
        raise
