"""A table of an SQLite database."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from unshortcut.data.formats.text import File
from unshortcut.data.table import Record, Table, choose_split, from_records
from unshortcut.errors import InputError, first_line, quoted, suggestion


def read(source: File, wanted: str | None, splits: Sequence[str]) -> Table:
    # Even read-only, SQLite makes files beside a database in WAL mode, unless it is told that nobody writes to it.
    has_journal = any(Path(f"{source.path}-{kind}").exists() for kind in ("wal", "journal"))
    address = f"{source.path.resolve().as_uri()}?mode=ro&immutable={int(not has_journal)}"

    def query(sql: str) -> Iterator[Record]:
        try:
            with closing(sqlite3.connect(address, uri=True)) as database:
                database.row_factory = sqlite3.Row
                yield from map(dict, database.execute(sql))
        except sqlite3.Error as error:
            raise InputError(f"Can't read {source.name} ({first_line(error)}). Export its table as CSV.") from error

    names = [
        row["name"] for row in query("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'")
    ]
    if wanted is not None and wanted not in names:
        raise InputError(f"{source.name} has no table {quoted(wanted)} (`sheet`). {suggestion(wanted, names)}")
    name = wanted or (names[0] if len(names) == 1 else choose_split(source.name, names, splits, "Choose with `sheet`."))
    escaped = name.replace('"', '""')
    return from_records(source.name, lambda: enumerate(query(f'SELECT * FROM "{escaped}"'), 1), "row")
