"""Zip and tar archives, which are unpacked into a temporary folder and read as one."""

import shutil
import tarfile
import zipfile
import zlib
from lzma import LZMAError
from pathlib import Path

from unshortcut.data import limits
from unshortcut.data.formats.text import File
from unshortcut.errors import InputError, first_line, quoted


def unpack(archive: File, folder: str) -> int:
    """Returns the size. Nothing is written outside the folder."""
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
        raise InputError(
            f"Can't unpack {archive.name} ({first_line(error)}). Copy it again, or unpack it yourself."
        ) from error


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
            if not member.isdir():
                _extract(content, member, Path(folder).resolve())
        _check_end(archive, content)
    return size


def _extract(content: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    """tarfile's own filter needs Python 3.11.4."""
    target = (folder / member.name.lstrip("/")).resolve()
    if not member.isfile() or not (source := content.extractfile(member)):
        raise ValueError(f"{quoted(member.name)} is a link or a device")
    if not target.is_relative_to(folder):
        raise ValueError(f"{quoted(member.name)} lies outside the archive's folder")
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as file:
        shutil.copyfileobj(source, file)


def _check_end(archive: File, content: tarfile.TarFile) -> None:
    """tarfile takes a cut or damaged header for the end. The real end has only blocks of zeros."""
    content.fileobj.seek(content.offset)
    zeros = 0
    while (block := content.fileobj.read(2**20)) and not block.strip(b"\0"):
        zeros += len(block)
        limits.check_unpacked(archive.name, zeros, archive.limit)
    if block or zeros < tarfile.BLOCKSIZE:
        raise ValueError("it is cut short or damaged")
