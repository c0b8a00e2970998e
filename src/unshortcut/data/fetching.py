"""Find a task's files in a folder, or download them to it."""

import shutil
import urllib.request
from dataclasses import replace
from pathlib import Path

from unshortcut import console, files
from unshortcut.data.formats import hub
from unshortcut.data.rows import Rows, read_rows
from unshortcut.data.sources import open_table
from unshortcut.data.tasks import Part
from unshortcut.errors import InputError, first_line
from unshortcut.settings import Reading

_ENDINGS = (".jsonl.gz", ".jsonl", ".parquet", ".tsv", ".tsv.gz", ".csv", ".csv.gz", ".txt")


def read_part(part: Part, path: Path, keep: tuple[str, ...] = ()) -> Rows:
    rows = read_rows(open_table(path, Reading()), Reading(), keep=keep).require_labels()
    names = {str(number): name for number, name in enumerate(part.numbers)}
    return replace(rows, classes=tuple(names.get(label, label) for label in rows.classes))


def fetch(part: Part, folder: Path, *, download: bool) -> Path | None:
    """The part's file. None, with a warning, for an optional one that can't be had."""
    if path := _find(part, folder):
        return path
    is_address = part.origin.startswith(("https://", "http://"))
    ending = (
        Path(part.origin.split("?")[0]).suffix
        if is_address
        else ".parquet"
        if hub.ID.fullmatch(part.origin)
        else ".tsv"
    )
    target, why = folder / (part.stem + ending), ""
    if is_address or ending == ".parquet":
        why = " (--download-only fetches it)"
        if download:
            try:
                _download(part.origin, target)
            except InputError as error:
                why = f" and could not be downloaded ({first_line(error.__cause__ or error)})"
            else:
                return target
    message = f"{part.stem} is not in {folder}{why}. Get it from {part.origin}, and put it at {target}."
    if not part.optional:
        raise InputError(message)
    console.warn(f"{message} Going on without it.")
    return None


def _find(part: Part, folder: Path) -> Path | None:
    own = [folder / (part.stem + ending) for ending in _ENDINGS]
    if found := next((path for path in own if path.is_file()), None):
        return found
    for name in part.published:
        paths = [path for depth in ("", "*/", "*/*/") for path in sorted(folder.glob(depth + name))]
        if len(paths) > 1 and "*" in name:
            raise InputError(
                f"{part.stem} is in several files ({paths[0]}, ...). Join them as {folder / part.stem}.parquet."
            )
        if paths:
            return paths[0]
    return None


def _download(origin: str, target: Path) -> None:
    console.notice(f"Downloading {origin} to {target}.")
    if hub.ID.fullmatch(origin):
        dataset = hub.load(origin, ())
        with files.replacing(target) as partial:
            dataset.to_parquet(str(partial))
        return
    with files.replacing(target) as partial, partial.open("wb") as file:
        try:
            with urllib.request.urlopen(origin, timeout=60) as response:
                if response.headers.get_content_type() == "text/html":
                    raise ValueError("the address gave a web page")
                shutil.copyfileobj(response, file)
                if getattr(response, "length", 0):
                    raise ValueError("the download was cut short")
        except Exception as error:  # sockets, TLS and HTTP each have their own kinds
            raise InputError(origin) from error
