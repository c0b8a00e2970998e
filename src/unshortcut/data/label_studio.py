"""Label Studio's JSON export: each question is a field, whose value its annotators decide by a vote."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from unshortcut.data.table import Cell, Record

_ANNOTATION_COLUMNS = ("annotations", "completions")  # the second in exports before version 1


def without_cancelled(task: Record) -> Record:
    """An annotator who skips a task leaves whatever was selected in a cancelled annotation."""
    return task | {name: _annotations(task, name) for name in _ANNOTATION_COLUMNS if _is_annotated(task.get(name))}


def questions(sample: Sequence[Record]) -> list[str]:
    """The names of those that are answered with classes."""
    names = []
    for task in sample:
        for results in _results_by_annotator(task):
            names += [_question(result) for result in results if _chosen(result)]
    return list(dict.fromkeys(names))


def fields(sample: Sequence[Record]) -> dict[str, Callable[[Record], Cell]]:
    return {question: partial(_answer, question=question) for question in questions(sample)}


def _answer(task: Record, question: str) -> list[str] | None:
    """The class with the most votes; or, where an annotator chose several, those that half of them chose."""
    choices = [
        {label for result in results if _question(result) == question for label in _chosen(result)}
        for results in _results_by_annotator(task)
    ]
    votes = Counter(label for chosen in choices for label in chosen)
    if any(len(chosen) > 1 for chosen in choices):
        return sorted(label for label, count in votes.items() if count >= len(choices) / 2)
    winners = [label for label, count in votes.items() if count == max(votes.values())]
    return winners if choices and len(winners) <= 1 else None


def _is_annotated(cell: Cell) -> bool:
    return isinstance(cell, list) and all(isinstance(item, dict) and "result" in item for item in cell)


def _annotations(task: Record, name: str) -> list[Record]:
    annotations = task[name] if _is_annotated(task.get(name)) else []
    return [item for item in annotations if not item.get("was_cancelled") and not item.get("skipped")]


def _results_by_annotator(task: Record) -> list[list[Record]]:
    results = (annotation["result"] for name in _ANNOTATION_COLUMNS for annotation in _annotations(task, name))
    return [[item for item in items if isinstance(item, dict)] for items in results if isinstance(items, list)]


def _question(result: Record) -> str:
    return str(result.get("from_name") or "label")


def _chosen(result: Record) -> list[str]:
    """A taxonomy gives the path to each class."""
    value = result.get("value")
    if not isinstance(value, dict) or "start" in value:  # a choice about a span does not classify the text
        return []
    chosen = value.get("choices") or value.get("taxonomy") or []
    return ["/".join(map(str, item)) if isinstance(item, list) else str(item) for item in chosen]
