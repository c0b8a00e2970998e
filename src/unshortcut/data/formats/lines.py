"""Text with one example a line and no separator: fastText's format, and lines that start or end with their label."""

import re
from collections.abc import Sequence
from statistics import mean

from unshortcut import log
from unshortcut.data.contents import is_name
from unshortcut.data.formats.text import TextFile
from unshortcut.data.table import Malformed, Records, Table
from unshortcut.errors import listed

_FASTTEXT = re.compile(r"(?<!\S)__label__([^\s,]+)(?:\s*,)?")
# "1 Some text", "SPAM Some text", "LOC:city Some text", "spam Some text"; and "Some text@positive".
_LABEL_FIRST = re.compile(r"\s*(?P<label>[+-]?\d{1,4}|[A-Z_]{2,}(?::\w+)?|[a-z_]+(?= +[A-Z])) +(?P<text>.*)")
_LABEL_LAST = re.compile(r"(?P<text>.*\S)@(?P<label>\w+)\s*")


def read_texts(file: TextFile) -> Table:
    def records() -> Records:
        return enumerate(({"text": line.removesuffix("\n")} for line in file.lines()), 1)

    return Table(file.name, ["text"], records, has_header=False)


def is_fasttext(top: Sequence[str]) -> bool:
    filled = [line for line in top if line.strip()] or [""]
    has_header = "__label__" not in filled[0] and is_name(filled[0].strip())
    return not has_header and mean(_FASTTEXT.search(line) is not None for line in filled) > 0.5


def read_fasttext(file: TextFile) -> Table:
    def records() -> Records:
        for number, line in enumerate(file.lines(), 1):
            if line.strip():
                found = _FASTTEXT.findall(line)
                text = _FASTTEXT.sub("", line).strip()
                yield number, {"label": found[0] if len(found) == 1 else found, "text": text}

    return Table(file.name, ["label", "text"], records)


def read_labelled(file: TextFile, top: Sequence[str]) -> Table | None:
    """None unless nearly every line has one of a few labels in the same place."""
    filled = [line.rstrip("\n") for line in top if line.strip()]
    for pattern in (_LABEL_FIRST, _LABEL_LAST):
        found = [match["label"] for line in filled if (match := pattern.fullmatch(line))]
        if len(found) >= 0.95 * len(filled) and 0 < len(set(found)) <= len(found) / 2:
            break
    else:
        return None
    log.info(f"{file.name}: each line has a label ({listed(dict.fromkeys(found), 4)}) and a text.")

    def records() -> Records:
        for number, line in enumerate(file.lines(), 1):
            if line.strip():
                match = pattern.fullmatch(line.rstrip("\n"))
                yield number, match.groupdict() if match else Malformed("no label where the other lines have one")

    return Table(file.name, ["label", "text"], records)
