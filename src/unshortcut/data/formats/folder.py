"""A folder or an archive as one table: shards, a file or a folder for each class, or what `save_to_disk` writes."""

import json
import os
import re
import tempfile
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import count
from operator import and_
from pathlib import Path
from urllib.parse import unquote

from unshortcut import log
from unshortcut.config import TableConfig
from unshortcut.data import contents, limits
from unshortcut.data.columns import TEXT_NAMES, column_key, name_words
from unshortcut.data.formats import archives
from unshortcut.data.formats.text import File, TextFile
from unshortcut.data.table import SPLIT_NAMES, Malformed, Record, Records, Table, choose_split
from unshortcut.errors import InputError, listed, quoted

OpenFile = Callable[[File], Table]

_NOT_DATA = re.compile(
    r"(?i)(\.|~\$).*|_(success|(common_)?metadata|started_.*|committed_.*)|(state|dataset_(infos?|dict))\.json|thumbs\.db"
)
_NOTE = re.compile(r"(?i:(.*\.)?readme(\..*)?|(licen[cs]e|citation)(\.(md|cff))?)|(LICEN[CS]E|CITATION)\..*")
_TABLE = re.compile(r"(?i)\.(csv|tsv|jsonl?|ndjson|parquet|pq|arrow|xlsx)(\.gz)?$")
_SPLIT = re.compile(rf"\b({'|'.join(SPLIT_NAMES)}|hold out|held out)(?:s|sets?|data|split)?\b")
_LABELS = {"label", "labels", "y"}
_NOT_TEXT = re.compile(r"(?i)\.(png|jpe?g|gif|pdf|py|ipynb|zip|tar|tgz|pkl|bin|safetensors|ya?ml|toml|lock)$")


def read_archive(archive: File, splits: Sequence[str], open_file: OpenFile, config: TableConfig) -> Table:
    """Its temporary folder lasts as long as the table does. Members that are packed again share its limit."""
    folder = tempfile.TemporaryDirectory(prefix="unshortcut-")
    expansion = archive.limit / max(archives.unpack(archive, folder.name), 1)
    table = Folder(Path(folder.name), archive.name, splits, open_file, config, expansion).read()
    return replace(table, keeps_alive=(folder, table.keeps_alive))


def read_files(paths: list[Path], name: str, splits: Sequence[str], open_file: OpenFile, config: TableConfig) -> Table:
    """Those that match a pattern. One that selects a single split is taken at its word."""
    folder = Folder(_common(paths), name, splits, open_file, config)
    paths = sorted(paths, key=_natural_order)
    return folder.read_paths(paths if len(_by_split(paths, folder.root)) == 1 else folder.of_one_split(paths))


@dataclass(frozen=True)
class Folder:
    root: Path
    name: str
    splits: Sequence[str]
    open_file: OpenFile
    config: TableConfig
    expansion: float | None = None  # in an archive: how many times its size a member may unpack to

    def read(self) -> Table:
        return self.read_paths(self.of_one_split(self._files()))

    def read_paths(self, paths: list[Path]) -> Table:
        tables = [path for path in paths if _TABLE.search(path.name)]
        has_tables = len(tables) >= len(paths) / 10  # among thousands of texts, a table is only an index of them
        in_folders = [] if has_tables else _in_class_folders(paths)
        chosen = tables if has_tables else in_folders or paths
        self._report(log.warning, set(paths) - set(chosen))
        if in_folders:
            return self._documents(chosen, labelled=True)
        if not has_tables and len(chosen) > 1 and any(_LABELS & set(name_words(path.name)) for path in chosen):
            return self._parallel(chosen)
        first = self.open_file(self._file(chosen[0]))
        if len(chosen) == 1:
            return first
        if not first.has_header and len(first.columns) == 1 and _are_numbered(chosen):
            return self._documents(chosen, labelled=False)
        opened = {chosen[0]: first} | {path: self.open_file(self._file(path)) for path in chosen[1:]}
        side_files = _side_files(opened)
        self._report(log.warning, side_files)
        main_files = [path for path in chosen if path not in side_files]
        return self._joined(main_files, [opened[path] for path in main_files])

    def _report(self, say: Callable[[str], None], left: Collection[Path]) -> None:
        if left:
            say(f"{self.name}: these files are not read: {listed(map(self._short, sorted(left)), 8)}.")

    def _files(self) -> list[Path]:
        found = set()
        notes = set()
        for folder, folders, names in os.walk(self.root):
            folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
            paths = {Path(folder, name) for name in names if not _NOT_DATA.fullmatch(name)}
            notes |= {path for path in paths if _NOTE.fullmatch(path.name) and not _TABLE.search(path.name)}
            if "state.json" in names:  # it lists a saved data set's own files, beside which `map` leaves others
                state = TextFile(Path(folder, "state.json")).read()
                notes |= {path for path in paths if path.suffix == ".arrow" and json.dumps(path.name) not in state}
            found |= paths
        unread = {path for path in found - notes if _NOT_TEXT.search(path.name) or not path.is_file()}
        self._report(log.info, notes)
        self._report(log.warning, unread)
        if not found - notes - unread:
            raise InputError(f"{self.name} holds no table and no text file. Check the path.")
        return sorted(found - notes - unread, key=_natural_order)

    def of_one_split(self, paths: list[Path]) -> list[Path]:
        """Train and test files must never be joined."""
        by_split = _by_split(paths, self.root)
        fix = "Give the path of one split's file or folder."
        unnamed = by_split.pop("", [])
        if not by_split or self.config.label in ("file", "folder"):
            return paths
        (first, *_), *more = by_split.values()
        if not more and (alike := [path for path in unnamed if path.suffix == first.suffix]):
            both = f"{quoted(self._short(first))} is named as a split, and {quoted(self._short(alike[0]))} is not"
            raise InputError(f"{self.name}: {both}. {fix} If the names are classes, give `label='file'` or 'folder'.")
        chosen = by_split[choose_split(self.name, list(by_split), self.splits, fix)]
        self._report(log.info, set(paths) - set(chosen) - set(unnamed))
        self._report(log.warning, unnamed)
        return chosen

    def _parallel(self, paths: list[Path]) -> Table:
        """A file of texts and a file of labels, line for line."""
        paths = sorted(paths, key=lambda path: len(_LABELS & set(name_words(path.name))))
        files = [TextFile(self._file(path), self.config.encoding) for path in paths]
        if len(files) > 2 or len(set(map(_last_filled_line, files))) > 1:
            fix = "Give a folder with one file of texts and one of labels, with as many lines."
            raise InputError(f"{self.name}: {listed(map(self._short, paths))} seem to be texts and labels. {fix}")
        log.info(
            f"{self.name}: each line of {quoted(paths[1].name)} is the label of that line of {quoted(paths[0].name)}."
        )

        def records() -> Records:
            for number, (text, label) in enumerate(zip(*(file.lines() for file in files), strict=False), 1):
                yield number, {"text": text.rstrip("\n"), "label": label.strip()}

        return Table(self.name, ["text", "label"], records)

    def _joined(self, paths: list[Path], tables: list[Table]) -> Table:
        """Unless the files are numbered shards, their names or their folders' may be the labels."""
        first = tables[0]
        for table in tables:
            if set(table.columns) != set(first.columns) and not (
                first.ragged and set(first.columns) & set(table.columns)
            ):
                raise InputError(
                    f"{table.name} has the columns {listed(table.columns)}, and {first.name} has "
                    f"{listed(first.columns)}. Make them the same, or give one file or a pattern such as 'DIR/*.csv'."
                )
            if table.class_names != first.class_names:
                raise InputError(f"{table.name} and {first.name} number their classes differently. Give one file.")
        added = [
            {name: value for name, value in path_values.items() if name not in first.columns}
            for path_values in _named_by(paths)
        ]
        log.info(f"{self.name}: reading {len(paths):,} files as one table.")

        def records() -> Records:
            numbers = count(1)
            for table, added_values in zip(tables, added, strict=True):
                for number, record in table.records():
                    if isinstance(record, Malformed):
                        yield next(numbers), Malformed(f"{record.reason} ({table.where(number)})")
                    else:
                        yield next(numbers), record | added_values

        columns = [*dict.fromkeys(column for table in tables for column in table.columns), *added[0]]
        return replace(first, name=self.name, columns=columns, records=records, unit="row", keeps_alive=tables)

    def _documents(self, paths: list[Path], *, labelled: bool) -> Table:
        """Each file is one text, and its folder is its class."""
        common = _common(paths)
        name = "folder" if self.config.label == "folder" else "label"
        guessed: set[Path] = set()

        def records() -> Records:
            for number, path in enumerate(paths, 1):
                try:
                    file = TextFile(self._file(path), self.config.encoding, warn=not guessed)
                    text = file.read()
                except InputError as error:
                    yield number, Malformed(str(error).rstrip("."))
                    continue
                if file.is_guessed:  # one warning is enough
                    guessed.add(path)
                label = {name: _class_of(path, common)} if labelled else {}
                yield number, {"file": self._short(path), "text": text.strip(), **label}

        log.info(f"{self.name}: each of {len(paths):,} files is one text.")
        return Table(self.name, ["file", "text", name] if labelled else ["file", "text"], records, "row")

    def _file(self, path: Path) -> File:
        if self.expansion is None:
            return File.at(path)
        allowed = self.expansion * max(path.stat().st_size, limits.LEAST_MEMBER_BYTES)
        return File(path, f"{self.name}/{self._short(path)}", int(allowed), in_archive=True)

    def _short(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()


def _side_files(tables: dict[Path, Table]) -> list[Path]:
    """Beside tables of texts: those with other columns that hold no texts, or a single record of metadata."""
    if len({frozenset(table.columns) for table in tables.values()}) == 1:
        return []
    main_layouts = {frozenset(table.columns) for table in tables.values() if _has_texts(table)}
    return [path for path, table in tables.items() if main_layouts and frozenset(table.columns) not in main_layouts]


def _has_texts(table: Table) -> bool:
    if any(column_key(column) in TEXT_NAMES for column in table.columns):
        return True
    sample = table.sample()
    return len(sample) > 1 and any(contents.is_wordy(contents.values(sample, column)) for column in table.columns)


def _common(paths: list[Path]) -> Path:
    """The deepest folder that holds them all."""
    return Path(os.path.commonpath([path.parent for path in paths]))


def _class_of(path: Path, common: Path) -> str:
    return unicodedata.normalize("NFC", path.relative_to(common).parts[0])


def _in_class_folders(paths: list[Path]) -> list[Path]:
    """Those in the first level that has several folders, without any loose files above it."""
    while paths:
        common = _common(paths)
        in_folders = [path for path in paths if path.parent != common]
        if len(in_folders) == len(paths):
            break
        paths = in_folders
    return paths


def _named_by(paths: list[Path]) -> list[Record]:
    """The columns that each file's name or folder gives its rows."""
    common = _common(paths)
    folders = [path.relative_to(common).parts[:-1] for path in paths]
    partitions = list(map(_partition_values, folders))
    if all(partitions):
        return partitions
    if any(folders):
        return [{"folder": _class_of(path, common)} for path in paths]
    if _are_numbered(paths):
        return [{} for _ in paths]
    names = [Path(_class_of(path, common).removesuffix(".gz")) for path in paths]
    have_distinct_stems = len({name.stem for name in names}) == len(paths)
    return [{"file": name.stem if have_distinct_stems else name.suffix[1:]} for name in names]


def _partition_values(folder_names: Sequence[str]) -> Record:
    """From folders called COLUMN=VALUE, as Spark and Arrow write them."""
    values: Record = {}
    for name in folder_names:
        if "=" in name:
            column, value = map(unquote, name.split("=", 1))
            values[column] = None if value == "__HIVE_DEFAULT_PARTITION__" else value
    return values


def _last_filled_line(file: TextFile) -> int:
    return max((number for number, line in enumerate(file.lines()) if line.strip()), default=0)


def _by_split(paths: list[Path], root: Path) -> dict[str, list[Path]]:
    """By the split that any part of each path names, or "". A few texts may have such a name by chance."""

    def named(name: str) -> Counter[str]:
        return Counter(found[1].replace(" ", "") for found in _SPLIT.finditer(" ".join(name_words(name))))

    are_telling = sum(bool(named(path.name)) for path in paths) >= len(paths) / 5
    counted = (path if are_telling or _TABLE.search(path.name) else path.parent for path in paths)
    found = [named(str(path.relative_to(root))) for path in counted]
    shared = reduce(and_, found)  # as "test" is in test_cases_train.csv and test_cases_dev.csv
    shared = shared if all(path_words - shared for path_words in found) else Counter()
    by_split = defaultdict(list)
    for path, path_words in zip(paths, found, strict=True):
        by_split[max(path_words - shared, key=SPLIT_NAMES.index, default="")].append(path)
    return by_split


def _are_numbered(paths: list[Path]) -> bool:
    """Whether the names differ only in numbers and hashes, as those of shards do."""
    patterns = {re.sub(r"[0-9a-f-]{8,}|\d+", "#", path.name) for path in paths}
    return len(patterns) == 1


def _natural_order(path: Path) -> list[str]:
    return [re.sub(r"\d+", lambda number: number[0].zfill(20), part) for part in path.parts]
