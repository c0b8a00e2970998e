"""Prodigy's exports, where a row's `answer` says whether its label holds."""

from collections.abc import Callable, Sequence

from unshortcut.data import contents
from unshortcut.data.table import Cell, Record

ANSWER = "answer"
_CHOICE = "accept.answer"


def has_answers(sample: Sequence[Record]) -> bool:
    answers = set(contents.values(sample, ANSWER))
    return bool(answers) and answers <= {"accept", "reject", "ignore"}


def label_column(sample: Sequence[Record]) -> str | None:
    """Where every row was asked about the same label, the classes are "accept" and "reject"."""
    if not has_answers(sample):
        return None
    if fields(sample):
        return _CHOICE
    if len(set(contents.values(sample, "label"))) == 1:
        return ANSWER
    return "accept" if any("accept" in record for record in sample) else None


def fields(sample: Sequence[Record]) -> dict[str, Callable[[Record], Cell]]:
    """With a single option, an annotator says no by leaving it unticked."""
    offered = [record["options"] for record in sample if isinstance(record.get("options"), list)]
    if not has_answers(sample) or len(set(map(str, offered))) != 1 or len(offered[0]) != 1:
        return {}
    return {_CHOICE: lambda record: "accept" if record.get("accept") and record.get(ANSWER) == "accept" else "reject"}


def unusable_answers(sample: Sequence[Record], label: str | None) -> tuple[str, ...]:
    """Those that leave a row without a label."""
    if label is None or not has_answers(sample):
        return ()
    return ("ignore",) if label in (ANSWER, _CHOICE) else ("ignore", "reject")
