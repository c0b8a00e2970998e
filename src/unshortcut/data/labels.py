"""From the values of a label column to named classes, and from a table's classes to a model's."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from unshortcut import log
from unshortcut.config import LabelMap
from unshortcut.data.examples import Examples
from unshortcut.data.table import Cell, is_missing, without_surrogates
from unshortcut.errors import InputError, listed, quoted, suggestion

ClassMap = list[list[int]]  # for each of a table's classes, the model's classes that count as that answer

_WHOLE = re.compile(r"([+-]?\d{1,18})(?:\.0+|,00?)?")
_FULL_STOP = re.compile(r"(?<=[^\W\d_])[.。]$")
_BLANK_NUMBERS = {"na", "nan", "n/a", "#n/a", "<na>", "null"}
_NLI_LETTERS = {"e": "entailment", "n": "neutral", "c": "contradiction"}
SPREADSHEET_ERRORS = {
    "#N/A",
    "#NAME?",
    "#NULL!",
    "#NUM!",
    "#REF!",
    "#VALUE!",
    "#DIV/0!",
    "#SPILL!",
    "#CALC!",
    "#ERROR!",
}
YES_NO = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_RARE = 0.05


def spelling(value: Cell) -> str:
    """A label as text, so that 1, 1.0 and "1.0" are the same; "" where there is none."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple) and len(value) <= 1:
        return spelling(value[0] if value else None)
    if isinstance(value, bytes):
        value = value.decode("utf-8", "replace")
    if is_missing(value):
        text = ""
    else:
        text = without_surrogates(str(value).strip()).replace("\u2212", "-")
    whole = _WHOLE.fullmatch(text)
    if whole and not re.match(r"0\d", text):  # "007" is a code, not a number
        return str(int(whole[1]))
    return text


def key(label: str) -> str:
    """Labels with the same key are one class."""
    return _FULL_STOP.sub("", " ".join(unicodedata.normalize("NFKC", label).casefold().split()))


def is_number(label: str) -> bool:
    return _WHOLE.fullmatch(label) is not None


def typed_values(classes: Sequence[str]) -> dict[str, Cell]:
    """Each class as a whole number or a boolean if they all are, and otherwise as its name."""
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in classes):
        return {name: int(name) for name in classes}
    if set(map(key, classes)) == {"true", "false"}:
        return {name: key(name) == "true" for name in classes}
    return {name: name for name in classes}


def in_order(classes: Collection[str]) -> tuple[str, ...]:
    if all(map(is_number, classes)):
        return tuple(sorted(classes, key=lambda name: (int(name), name)))
    return tuple(sorted(classes, key=key))


def resolve(
    table: str, counts: Mapping[str, int], *, keep_minus_one: bool, names: Sequence[str] | None, nli: bool
) -> dict[str, str]:
    """The class of each spelling. A spelling that means "no label" is left out."""
    found = {label: count for label, count in counts.items() if label and label not in SPREADSHEET_ERRORS}
    if "-" in found and not keep_minus_one and (nli or not _dash_is_a_class(found)):
        del found["-"]  # SNLI's and MNLI's mark for annotators who disagreed
    numbers = {label: count for label, count in found.items() if key(label) not in _BLANK_NUMBERS}
    if len(numbers) > 1 and all(map(is_number, numbers)):
        found = numbers
    if "-1" in found and not keep_minus_one and (names or _minus_one_is_no_label(found)):
        fix = "If it is a class, give `keep_minus_one=True`."
        log.warning(f"{table}: the label -1 ({found.pop('-1'):,} rows) is read as 'no label'. {fix}")
    elif "-1" in found and "2" in found and "-2" not in found and not keep_minus_one:
        log.warning(
            f"{table}: the label -1 is common, so it is read as a class. If it means 'no label', remove those rows."
        )
    if names:
        by_number = {str(number): name for number, name in enumerate(names)}
        return {label: by_number.get(label, label) for label in found}
    if nli and found and found.keys() <= _NLI_LETTERS.keys():
        log.info(f"{table}: reading the labels e, n, c as entailment, neutral, contradiction.")
        return {label: _NLI_LETTERS[label] for label in found}
    return _merge_spellings(table, found)


def _dash_is_a_class(counts: Mapping[str, int]) -> bool:
    """As in logs, where it marks the ordinary lines: it is the commonest value, or there is only one other."""
    others = {key(label): count for label, count in counts.items() if label != "-"}
    if others.keys() <= set(_NLI_LETTERS.values()):
        return False
    return "+" in others or len(others) == 1 or counts["-"] > max(others.values())


def _minus_one_is_no_label(counts: Mapping[str, int]) -> bool:
    """Where it is alone, or rare beside classes that count from 0."""
    others = {label: count for label, count in counts.items() if label != "-1"}
    if not all(is_number(label) and int(label) >= 0 for label in others) or len(others) == 1:
        return False
    return (
        not others
        or counts["-1"] < _RARE * sum(counts.values())
        or (len(others) > 2 and counts["-1"] < max(min(others.values()) / 2, 5))
    )


def _merge_spellings(table: str, counts: Mapping[str, int]) -> dict[str, str]:
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for label, count in counts.items():
        spellings[key(label)][label] = count
    commonest = {
        name: min(spelling_counts, key=lambda variant: (-spelling_counts[variant], variant != name, variant))
        for name, spelling_counts in spellings.items()
    }
    merged = [name for name, found in spellings.items() if len(found) > 1]
    if merged:
        log.warning(
            f"{table}: labels that differ only in case, spaces, letter width or a full stop are one class; "
            f"for example {listed(spellings[merged[0]])} are read as {quoted(commonest[merged[0]])}."
        )
    return {label: commonest[key(label)] for label in counts}


def match(examples: Examples, classes: Sequence[str], label_map: LabelMap | None = None) -> ClassMap:
    """Match a table's classes to a model's by name, never by position."""
    given = {key(spelling(theirs)): ours for theirs, ours in (label_map or {}).items()}
    class_map = []
    for label in examples.classes:
        ours = given.get(key(label))
        if ours is not None:
            class_map.append(sorted({_mapped(name, classes) for name in ours}))
        elif (found := by_name(label, classes)) and (
            examples.label_sets is None or _position(label, classes) is not None
        ):
            class_map.append(found)
            if len(found) > 1:
                log.info(f"{examples.name}: {quoted(label)} stands for {listed(classes[index] for index in found)}.")
        else:
            line = examples.lines[examples.has_label(examples.classes.index(label)).argmax()]
            raise InputError(
                f"{examples.name}, {examples.unit} {line}: the model has no class {quoted(label)}, only "
                f"{listed(classes)}. Say what it means with `label_map={ ({label: 'CLASS'}) }`, or remove those rows."
            )
    for first, meant in enumerate(map(set, class_map)):
        for second in range(first):
            if meant & set(class_map[second]) and meant != set(class_map[second]):
                both = f"{examples.name}: {quoted(examples.classes[second])} and {quoted(examples.classes[first])}"
                raise InputError(f"{both} overlap in the model's classes. Give each its own with `label_map`.")
    if (
        not given
        and examples.label_sets is None
        and 0 < len(class_map) < len(classes)
        and all(map(is_number, examples.classes))
    ):
        log.warning(
            f"{examples.name} has the label numbers {listed(examples.classes)}, and the model {listed(classes)}. "
            "If the numbers mean something else here, give `label_map`."
        )
    return class_map


def by_name(label: str, classes: Sequence[str]) -> list[int]:
    """The class of that name or, for "non-X" and "not X", every class but X."""
    same = _position(label, classes)
    if same is not None:
        return [same]
    negated = re.fullmatch(r"(?:non|not)[-_ ](.+)", label, re.IGNORECASE)
    if negated and (other := _position(negated[1], classes)) is not None:
        return [index for index in range(len(classes)) if index != other]
    return []


def check_map_is_used(label_map: LabelMap | None, tables: Sequence[Examples]) -> None:
    present = {key(label): label for examples in tables for label in examples.classes}
    for theirs in label_map or {}:
        if key(spelling(theirs)) not in present:
            if present:
                fix = suggestion(theirs, present.values())
            else:
                fix = "It is for `dev` and `challenge` tables."
            raise InputError(f"`label_map` names {quoted(theirs)}, which no scored table has. {fix}")


def _mapped(name: str, classes: Sequence[str]) -> int:
    index = _position(spelling(name), classes)
    if index is None:
        raise InputError(f"`label_map`: the model has no class {quoted(name)}. {suggestion(name, classes)}")
    return index


def _position(label: str, classes: Sequence[str]) -> int | None:
    def loosely(name: str) -> str:
        return re.sub(r"(?<=[^\W\d])[-_ ](?=\w)", " ", key(name))

    for normalize in (key, loosely):
        wanted = normalize(label)
        found = [index for index, name in enumerate(classes) if normalize(name) == wanted]
        if len(found) == 1:
            return found[0]
    return None
