"""Zip and tar archives, which are unpacked into a temporary folder and read as one."""

import tarfile
import zipfile
import zlib
from lzma import LZMAError

from unshortcut.data import limits
from unshortcut.data.formats.text import File
from unshortcut.errors import InputError, first_line, quoted


def unpack(archive: File, folder: str) -> int:
    """Returns the size. Neither library writes outside the folder."""
    try:
        return (_unpack_tar if tarfile.is_tarfile(archive.path) else _unpack_zip)(archive, folder)
    except (
        zipfile.BadZipFile,
        tarfile.TarError,
        zlib.error,
        LZMAError,
        EOFError,
        OSError,
        RuntimeError,
        ValueError,
    ) as error:
        raise InputError(f"Can't unpack {archive.name} ({first_line(error)}). Unpack it yourself.") from error


def _unpack_zip(archive: File, folder: str) -> int:
    try:
        content = zipfile.ZipFile(archive.path, metadata_encoding="utf-8")  # macOS does not mark its names as such
    except UnicodeDecodeError:
        content = zipfile.ZipFile(archive.path)
    with content:
        size = sum(max(member.file_size, limits.LEAST_MEMBER_BYTES) for member in content.infolist())
        limits.check_unpacked(archive.name, size, archive.limit)
        content.extractall(folder)
    return size


def _unpack_tar(archive: File, folder: str) -> int:
    size = 0
    with tarfile.open(archive.path) as content:
        for member in content:
            size += max(member.size, limits.LEAST_MEMBER_BYTES)
            limits.check_unpacked(archive.name, size, archive.limit)
            if not member.isfile() and not member.isdir():
                raise ValueError(f"{quoted(member.name)} is a link or a device")
            content.extract(member, folder, filter="data")
    return size
