"""`TreatedData`: a treatment as a table, for a training loop that is not ours."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from unshortcut import extras, log
from unshortcut.config import TableConfig
from unshortcut.data import Examples, Table, TableLike, checks, labels, open_table, read_examples
from unshortcut.data.chats import Chat
from unshortcut.data.columns import label_columns
from unshortcut.data.table import Cell
from unshortcut.edits.treatment import COLUMNS, EDIT, EXCLUDED, OFFSETS, ORIGIN, WEIGHT, Treatment
from unshortcut.errors import InputError, listed
from unshortcut.tasks import task_of

if TYPE_CHECKING:
    from datasets import Dataset
    from pandas import DataFrame

_LARGEST_NUMBER = 1000
_TOKENIZED = ("input_ids", "attention_mask", "token_type_ids", "special_tokens_mask", "offset_mapping")
_LABELS = ("label", "labels", "label_ids")  # a collator takes any of these as the target


class TreatedData:
    """The rows to train on. `label` counts from 0 in `classes`, or is a 0/1 list where a row can have several.

    `findings` says what was done, in sentences.
    """

    def __init__(
        self,
        table: Table,
        given: Examples,
        treatment: Treatment,
        findings: list[str],
        reading: TableConfig,
        numbering: tuple[list[str], np.ndarray] | None = None,
    ) -> None:
        records = [record if isinstance(record, dict) else {} for _, record in table.own_records()]
        self.classes, ids = numbering or _numbering(table, given)
        self.findings = findings
        self._reading = reading
        self._like = task_of(given).expected(given.columns, self.classes, strict=False)
        examples, rows = treatment.examples, len(treatment.examples)
        origin = examples.origin.tolist()
        self._columns: dict[str, Sequence[Cell]] = {
            name: [records[row].get(column) for row in origin] for column, name in _carried(table, given).items()
        }
        self._columns |= dict(zip(examples.columns.texts, map(list, examples.sides), strict=True))
        if examples.has_chats and examples.columns.text in table.columns:
            chats = cast(Sequence[Chat], examples.as_own_chats(examples.texts))
            self._columns[examples.columns.text] = [list(chat.messages) for chat in chats]
        if treatment.weights is None:
            weights = np.ones(rows)
        else:
            weights = treatment.weights / treatment.weights.mean()
        targets, offsets = task_of(examples).for_trainer(examples, treatment.offsets, ids, len(self.classes))
        excluded = np.full(rows, -1) if examples.excluded is None else examples.excluded
        self._columns |= {
            "label": targets.tolist(),
            WEIGHT: weights.tolist(),
            OFFSETS: offsets.tolist(),
            EXCLUDED: np.where(excluded < 0, -1, ids[excluded]).tolist(),
            ORIGIN: origin,
            EDIT: [edit or "none" for edit in examples.edits or [""] * rows],
        }

    def __len__(self) -> int:
        return len(self._columns[ORIGIN])

    def __repr__(self) -> str:
        edited = sum(edit != "none" for edit in self._columns[EDIT])
        return f"TreatedData({len(self):,} rows, {edited:,} made or edited, classes={self.classes})"

    def encode(self, table: TableLike) -> "TreatedData":
        """Another table, such as your dev set, untreated and with its labels numbered as these are."""
        with log.reporting(quiet=True):
            opened = open_table(table, self._reading)
            examples = read_examples(opened, self._reading, self._like).examples
            checks.check_labelled(examples)
            matched = labels.match(examples, self.classes)
        several = [name for name, ours in zip(examples.classes, matched, strict=True) if ours[1:]]
        if several:
            raise InputError(
                f"{examples.name}: {listed(several)} stands for several classes. Score it with `evaluate`."
            )
        return TreatedData(opened, examples, Treatment(examples), [], self._reading, (self.classes, np.ravel(matched)))

    def to_pandas(self) -> "DataFrame":
        return extras.require("pandas", "to_pandas").DataFrame(self._columns)

    def to_dataset(self) -> "Dataset":
        """A `datasets.Dataset`. `label` and `edit` are `ClassLabel`s, since a collator takes only numbers."""
        datasets = extras.require("datasets", "to_dataset")
        edits = datasets.ClassLabel(names=list(dict.fromkeys(["none", *self._columns[EDIT]])))
        dataset = datasets.Dataset.from_dict(self._columns | {EDIT: edits.str2int(self._columns[EDIT])})
        is_list = isinstance(self._columns["label"][0], list)
        if is_list:
            label = datasets.Sequence(datasets.Value("float32"))
        else:
            label = datasets.ClassLabel(names=self.classes)
        return dataset.cast_column(EDIT, edits).cast_column("label", label)


def _numbering(table: Table, examples: Examples) -> tuple[list[str], np.ndarray]:
    """The classes, and where ours are among them. A table's own numbers are kept: its dev set has them."""
    column = examples.columns.label or ""
    if not task_of(examples).exclusive or column not in (*table.columns, *table.nested):
        order = table.class_names.get(column) or label_columns(table, column)
        if not set(examples.classes) <= set(order):
            order = examples.classes
        return _in_order(order, examples)
    names = list(table.class_names.get(column, ()))
    numbers = _numbers_in_table(table, column, examples)
    if names and all(0 <= number < len(names) for number in numbers):
        return names, np.array(numbers)
    if sorted(numbers) == list(range(len(numbers))):
        return [examples.classes[label] for label in np.argsort(numbers)], np.array(numbers)
    if min(numbers) >= 0 and max(numbers) < _LARGEST_NUMBER:
        log.info(f"{table.name}: the labels keep their numbers, so the model needs {max(numbers) + 1} outputs.")
        return list(map(str, range(max(numbers) + 1))), np.array(numbers)
    if all(map(labels.is_number, examples.classes)):
        fix = "Use `encode` for your other tables."
        log.warning(f"{table.name}: the labels {listed(examples.classes)} are numbered from 0. {fix}")
        return _in_order(examples.classes, examples)
    return _in_order(sorted(examples.classes), examples)  # as `datasets` and scikit-learn number names


def _in_order(order: Sequence[str], examples: Examples) -> tuple[list[str], np.ndarray]:
    return list(order), np.array([order.index(name) for name in examples.classes])


def _numbers_in_table(table: Table, column: str, examples: Examples) -> list[int]:
    """What the first row of each class has in the label column. It is -1 where that is no whole number."""
    _, first_rows = np.unique(examples.labels, return_index=True)
    positions = examples.origin[first_rows].tolist()
    numbers = dict.fromkeys(positions, -1)
    for position, (_, record) in enumerate(table.records()):
        if position in numbers and isinstance(record, dict):
            cell = labels.spelling(record[column])
            numbers[position] = int(cell) if cell.isdecimal() else -1
    return list(numbers.values())


def _carried(table: Table, examples: Examples) -> dict[str, str]:
    """The table's other columns, each with its name in the result. A synthetic row has the values of its origin."""
    others = [column for column in table.every_column() if column != examples.columns.label]
    stale = [column for column in others if column in _TOKENIZED]
    if stale:
        log.warning(f"{table.name}: {listed(stale)} left out, since texts are edited. Treat first, then tokenize.")
    taken = (*COLUMNS, *_LABELS)
    clashes = [column for column in others if column in taken]
    if clashes:
        log.warning(f"{table.name}: {listed(clashes)} renamed to input_NAME, since the result needs such names.")
    return {column: f"input_{column}" if column in taken else column for column in others if column not in stale}
