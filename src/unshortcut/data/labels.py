"""From what a label column holds to named classes."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from unshortcut import console
from unshortcut.data.cells import is_missing, without_surrogates
from unshortcut.errors import listed, shown

_WHOLE = re.compile(r"([+-]?\d{1,18})(?:\.0+|,00?)?")
_FULL_STOP = re.compile(r"(?<=[^\W\d_])[.。]$")
_BLANK_NUMBERS = {"na", "nan", "n/a", "#n/a", "<na>", "null"}
_NLI_LETTERS = {"e": "entailment", "n": "neutral", "c": "contradiction"}
_RARE = 0.05


def spelling(value: Any) -> str:
    """A label as text, so that 1, 1.0 and "1.0" are the same; "" where there is none."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple) and len(value) <= 1:
        return spelling(value[0] if value else None)
    if isinstance(value, bytes):
        value = value.decode("utf-8", "replace")
    text = "" if is_missing(value) else without_surrogates(str(value).strip()).replace("\u2212", "-")
    if (whole := _WHOLE.fullmatch(text)) and not re.match(r"0\d", text):  # "007" is a code, not a number
        return str(int(whole[1]))
    return text


def key(label: str) -> str:
    """Labels with the same key are one class."""
    return _FULL_STOP.sub("", " ".join(unicodedata.normalize("NFKC", label).casefold().split()))


def is_number(label: str) -> bool:
    return _WHOLE.fullmatch(label) is not None


def in_order(classes: Collection[str]) -> tuple[str, ...]:
    numbered = all(map(is_number, classes))
    return tuple(sorted(classes, key=(lambda name: (int(name), name)) if numbered else (lambda name: (0, key(name)))))


def resolve(
    table: str, counts: Mapping[str, int], *, keep_minus_one: bool, names: Sequence[str] | None, nli: bool
) -> dict[str, str]:
    """The class of each spelling. A spelling that means "no label" is left out."""
    found = {label: count for label, count in counts.items() if label}
    if "+" not in found:
        found.pop("-", None)  # SNLI's and MNLI's mark for annotators who disagreed
    numbers = {label: count for label, count in found.items() if key(label) not in _BLANK_NUMBERS}
    if len(numbers) > 1 and all(map(is_number, numbers)):
        found = numbers
    if "-1" in found and not keep_minus_one and (names or _minus_one_is_no_label(found)):
        console.warn(
            f"{table}: the label -1 ({found.pop('-1'):,} rows) is read as 'no label'. "
            "If it is a class, give --keep-minus-one."
        )
    if names:
        by_number = {str(number): name for number, name in enumerate(names)}
        return {label: by_number.get(label, label) for label in found}
    if nli and found and found.keys() <= _NLI_LETTERS.keys():
        console.notice(f"{table}: reading the labels e, n, c as entailment, neutral, contradiction.")
        return {label: _NLI_LETTERS[label] for label in found}
    return _merge_spellings(table, found)


def _minus_one_is_no_label(counts: Mapping[str, int]) -> bool:
    others = set(counts) - {"-1"}
    if not all(is_number(label) and int(label) >= 0 for label in others):
        return False
    if others == {"0", "1"}:
        return counts["-1"] < _RARE * sum(counts.values())
    return len(others) != 1


def _merge_spellings(table: str, counts: Mapping[str, int]) -> dict[str, str]:
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for label, count in counts.items():
        spellings[key(label)][label] = count
    commonest = {
        name: min(found, key=lambda label: (-found[label], label != name, label)) for name, found in spellings.items()
    }
    if merged := [name for name, found in spellings.items() if len(found) > 1]:
        console.warn(
            f"{table}: labels that differ only in case, spaces, letter width or a full stop are one class; "
            f"for example {listed(spellings[merged[0]])} are read as {shown(commonest[merged[0]])}."
        )
    return {label: commonest[key(label)] for label in counts}
