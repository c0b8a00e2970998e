"""A folder or a zip as one table: shards, a file or a folder for each class, or what `save_to_disk` writes."""

import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from unshortcut import log
from unshortcut.data import limits
from unshortcut.data.formats.text import File, TextFile
from unshortcut.data.table import SPLIT_NAMES, Malformed, Records, Table, choose_split
from unshortcut.errors import InputError, first_line, listed

OpenFile = Callable[[File], Table]

_NOT_DATA = re.compile(
    r"(?i)(\.|~\$).*|_(success|(common_)?metadata|started_.*|committed_.*)|(readme|licen[cs]e|citation)(\..*)?|(state|dataset_(infos?|dict))\.json|thumbs\.db"
)
_TABLE = re.compile(r"(?i)\.(csv|tsv|jsonl?|ndjson|parquet|pq|arrow|xlsx)(\.gz)?$")
_NOT_TEXT = re.compile(r"(?i)\.(png|jpe?g|gif|pdf|py|ipynb|zip|tar|tgz|pkl|bin|safetensors|ya?ml|toml|lock)$")


def read_zip(archive: File, splits: Sequence[str], open_file: OpenFile, encoding: str | None) -> Table:
    """It is unpacked into a temporary folder, which lasts as long as the table does."""
    folder = tempfile.TemporaryDirectory(prefix="unshortcut-")
    try:
        with zipfile.ZipFile(archive.path) as content:
            size = sum(max(member.file_size, limits.LEAST_MEMBER_BYTES) for member in content.infolist())
            limits.check_unpacked(archive.name, size, archive.limit)
            content.extractall(folder.name)  # it drops "/" and ".." from names, and makes no links
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise InputError(f"Can't unpack {archive.name} ({first_line(error)}). Unpack it yourself.") from error
    # Members that are packed again share the archive's limit, by their size.
    table = _Folder(Path(folder.name), archive.name, splits, open_file, encoding, archive.limit / max(size, 1)).read()
    return replace(table, keeps_alive=(folder, table.keeps_alive))


def read_folder(path: Path, splits: Sequence[str], open_file: OpenFile, encoding: str | None) -> Table:
    return _Folder(path, str(path), splits, open_file, encoding, None).read()


@dataclass(frozen=True)
class _Folder:
    root: Path
    name: str
    splits: Sequence[str]
    open_file: OpenFile
    encoding: str | None
    expansion: float | None  # in an archive: how many times its size a member may unpack to

    def read(self) -> Table:
        paths = self._of_one_split(self._files())
        tables = [path for path in paths if _TABLE.search(path.name)]
        common = _common(paths)
        in_folders = [path for path in paths if path.parent != common]
        chosen = paths
        if len(tables) >= len(paths) / 10:  # among thousands of texts, a table is only an index of them
            chosen = tables
        elif len({_class_of(path, common) for path in in_folders}) > 1:
            chosen = in_folders
        if left := sorted(set(paths) - set(chosen)):
            log.warning(f"{self.name}: these files are not read: {listed((self._short(path) for path in left), 5)}.")
        if chosen is in_folders:
            return self._documents(chosen, labelled=True)
        first = self.open_file(self._file(chosen[0]))
        if len(chosen) == 1:
            return first
        if not first.has_header and len(first.columns) == 1 and _are_numbered(chosen):
            return self._documents(chosen, labelled=False)
        return self._joined(chosen, [first, *(self.open_file(self._file(path)) for path in chosen[1:])])

    def _files(self) -> list[Path]:
        found = []
        for folder, folders, names in os.walk(self.root):
            folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
            found += [Path(folder, name) for name in names if not _NOT_DATA.fullmatch(name)]
        if unread := [path for path in found if _NOT_TEXT.search(path.name) or not path.is_file()]:
            log.warning(f"{self.name}: these files are not read: {listed((self._short(path) for path in unread), 5)}.")
        if not (found := sorted(set(found) - set(unread), key=_natural_order)):
            raise InputError(f"{self.name} holds no table and no text file. Check the path.")
        return found

    def _of_one_split(self, paths: list[Path]) -> list[Path]:
        """Train and test files must never be joined."""
        by_split: dict[str, list[Path]] = {}
        common = _common(paths)
        for path in paths:
            *folders, name = path.relative_to(common).parts
            words = folders[:1] if folders else re.split(r"[\W_]+", name)
            by_split.setdefault(next((word for word in map(str.lower, words) if word in SPLIT_NAMES), ""), []).append(
                path
            )
        if len(named := [split for split in by_split if split]) < 2:
            return paths
        return by_split[choose_split(self.name, named, self.splits, "Give the path of one split's file or folder.")]

    def _joined(self, paths: list[Path], tables: list[Table]) -> Table:
        """Unless the files are numbered shards, their names or their folders' may be the labels."""
        first, common = tables[0], _common(paths)
        for table in tables:
            if set(table.columns) != set(first.columns) and not (
                first.ragged and set(first.columns) & set(table.columns)
            ):
                raise InputError(
                    f"{table.name} has the columns {listed(table.columns)}, and {first.name} has "
                    f"{listed(first.columns)}. Make them the same, or give one file."
                )
            if table.class_names != first.class_names:
                raise InputError(f"{table.name} and {first.name} number their classes differently. Give one file.")
        column, names = "folder", [_class_of(path, common) for path in paths]
        if all(path.parent == common for path in paths):
            stems = [path.name.partition(".")[0] for path in paths]
            column, names = "file", stems if len(set(stems)) == len(paths) else [path.suffix[1:] for path in paths]
        if all("=" in name for name in names):  # partitions, as Spark and Arrow write them
            column, names = names[0].partition("=")[0], [name.partition("=")[2] for name in names]
        added = [] if column in first.columns or (column == "file" and _are_numbered(paths)) else [column]
        log.info(f"{self.name}: reading {len(paths):,} files as one table.")

        def records() -> Records:
            numbers = count(1)
            for table, name in zip(tables, names, strict=True):
                for number, record in table.records():
                    if isinstance(record, Malformed):
                        yield next(numbers), Malformed(f"{record.reason} ({table.where(number)})")
                    else:
                        yield next(numbers), record | dict.fromkeys(added, name)

        columns = [*dict.fromkeys(column for table in tables for column in table.columns), *added]
        return replace(first, name=self.name, columns=columns, records=records, unit="row", keeps_alive=tables)

    def _documents(self, paths: list[Path], *, labelled: bool) -> Table:
        """Each file is one text, and its folder is its class."""
        common = _common(paths)
        guessed: set[Path] = set()

        def records() -> Records:
            for number, path in enumerate(paths, 1):
                try:
                    file = TextFile(self._file(path), self.encoding, warn=not guessed)
                    text = file.read()
                except InputError as error:
                    yield number, Malformed(str(error).rstrip("."))
                    continue
                if file.is_guessed:  # one warning is enough
                    guessed.add(path)
                label = {"label": _class_of(path, common)} if labelled else {}
                yield number, {"file": self._short(path), "text": text.strip(), **label}

        log.info(f"{self.name}: each of {len(paths):,} files is one text.")
        return Table(self.name, ["file", "text", "label"] if labelled else ["file", "text"], records, "row")

    def _file(self, path: Path) -> File:
        if self.expansion is None:
            return File.at(path)
        allowed = self.expansion * max(path.stat().st_size, limits.LEAST_MEMBER_BYTES)
        return File(path, f"{self.name}/{self._short(path)}", int(allowed), in_archive=True)

    def _short(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()


def _common(paths: list[Path]) -> Path:
    """The deepest folder that holds them all."""
    return Path(os.path.commonpath([path.parent for path in paths]))


def _class_of(path: Path, common: Path) -> str:
    return path.relative_to(common).parts[0]


def _are_numbered(paths: list[Path]) -> bool:
    """Whether the names differ only in numbers and hashes, as those of shards do."""
    patterns = {re.sub(r"[0-9a-f-]{8,}|\d+", "#", path.name) for path in paths}
    return len(patterns) == 1


def _natural_order(path: Path) -> list[str]:
    return [re.sub(r"\d+", lambda number: number[0].zfill(20), part) for part in path.parts]
