"""`Examples`: the rows that are trained on and scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from unshortcut.arrays import Flags, Indices
from unshortcut.data import chats
from unshortcut.data.columns import Columns, column_key
from unshortcut.records import Notes


@dataclass(frozen=True, eq=False)
class Examples:
    """Texts or pairs of texts, with their labels. Immutable: every method returns a new object."""

    name: str  # of the table, for messages
    columns: Columns
    texts: Sequence[str]
    pairs: Sequence[str] | None  # the second text of each pair
    labels: Indices  # positions in `classes`; -1 throughout an unlabelled table
    classes: tuple[str, ...]
    origin: Indices  # the table row that each example is, or was made from; skipped rows count too
    lines: Indices  # that row's number in messages
    unit: str = "line"  # what `lines` counts
    table_rows: int = 0
    extra: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the other columns that were read
    other_columns: tuple[str, ...] = ()  # the names of all columns but the texts and the label
    edits: Sequence[str] | None = None  # for each example, the edit that made or changed it, or ""
    excluded: Indices | None = None  # -1; or, where the label is only "any class but this one", that class
    targets: NDArray[np.floating] | None = None  # [rows, classes]: probabilities to train on in place of `labels`
    # [rows, classes], in a multi-label table. `labels` then holds each row's rarest label, to sample and split by.
    label_sets: Flags | None = None

    has_model_labels: bool = False  # the labels are the repaired model's answers, so a score is only agreement
    labelled_by: str = ""  # another model that gave the labels, if the table says so

    def __post_init__(self) -> None:
        frozen: dict[str, object] = dict(zip(("texts", "pairs"), map(tuple, self.sides), strict=False))
        frozen["extra"] = {column: tuple(values) for column, values in self.extra.items()}
        for name in ("labels", "origin", "lines"):
            frozen[name] = values = np.array(getattr(self, name), np.int64)
            values.setflags(write=False)
        vars(self).update(frozen, edits=self.edits and tuple(self.edits))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def sides(self) -> list[Sequence[str]]:
        """The text columns: side 0 is `texts`, and side 1 is `pairs` if there are any."""
        return [self.texts] if self.pairs is None else [self.texts, self.pairs]

    @property
    def both_sides(self) -> tuple[Sequence[str], Sequence[str] | None]:
        return self.texts, self.pairs

    def take(self, rows: Indices) -> Self:
        """The examples at these positions, in this order."""
        positions = np.asarray(rows).tolist()

        def taken(values: Sequence[str]) -> list[str]:
            return [values[row] for row in positions]

        arrays = {}
        for name in ("labels", "origin", "lines", "excluded", "targets", "label_sets"):
            if getattr(self, name) is not None:
                arrays[name] = getattr(self, name)[rows]
        return replace(
            self,
            texts=taken(self.texts),
            pairs=None if self.pairs is None else taken(self.pairs),
            extra={column: taken(values) for column, values in self.extra.items()},
            edits=self.edits and taken(self.edits),
            **arrays,
        )

    def concat(self, other: Self) -> Self:
        """These examples, then others with the same classes and columns."""
        if (self.classes, len(self.sides), set(self.extra)) != (other.classes, len(other.sides), set(other.extra)):
            raise ValueError("Only examples with the same classes and columns can be concatenated.")
        texts, *pairs = ([*first, *second] for first, second in zip(self.sides, other.sides, strict=True))
        extra = {column: [*values, *other.extra[column]] for column, values in self.extra.items()}
        arrays: Notes = {
            name: np.r_[getattr(self, name), getattr(other, name)] for name in ("labels", "origin", "lines")
        }
        if self.edits or other.edits:
            arrays["edits"] = [name for part in (self, other) for name in part.edits or [""] * len(part)]
        if self.excluded is not None or other.excluded is not None:
            parts = (np.full(len(part), -1) if part.excluded is None else part.excluded for part in (self, other))
            arrays["excluded"] = np.concatenate(list(parts))
        for name in ("targets", "label_sets"):
            if getattr(self, name) is not None:
                arrays[name] = np.r_[getattr(self, name), getattr(other, name)]
        return replace(self, texts=texts, pairs=pairs[0] if pairs else None, extra=extra, **arrays)

    def relabelled(self, labels: Indices, classes: Sequence[str]) -> Self:
        """The same texts, each with one of other classes."""
        return replace(self, labels=labels, classes=tuple(classes), excluded=None, targets=None, label_sets=None)

    def with_texts(self, side: int, texts: Sequence[str]) -> Self:
        """The same examples, with other texts on one side."""
        if len(texts) != len(self):
            raise ValueError(f"There are {len(self)} examples and {len(texts)} texts.")
        if side == 0:
            return replace(self, texts=chats.edited_like(self.texts, texts))
        return replace(self, pairs=texts)

    def rows(self) -> list[tuple[str, ...]]:
        """Each example's text, or its two texts."""
        return list(zip(*self.sides, strict=True))

    def with_rows(self, rows: Sequence[Sequence[str]], made_from: Sequence[int] | None = None) -> Self:
        """Other texts in these columns. Each has the label and origin of the example that it was made from."""
        texts, *pairs = ([row[side] for row in rows] for side in range(len(self.sides)))
        chosen = self.take(np.array([0] * len(rows) if made_from is None else made_from, np.int64))
        if made_from is None:
            chat_texts = self.as_own_chats(texts)
        else:
            chat_texts = chats.edited_like(chosen.texts, texts)
        return replace(chosen, texts=chat_texts, pairs=pairs[0] if pairs else None)

    @property
    def has_chats(self) -> bool:
        return any(isinstance(text, chats.Chat) for text in self.texts[:1])

    def as_own_chats(self, texts: Sequence[str]) -> Sequence[str]:
        """In a table of chats, a plain text is the chat in which that was said, or else one turn of a user's."""
        if not self.has_chats:
            return texts
        own_chats = dict(zip(self.texts, self.texts, strict=True))
        return [
            text if isinstance(text, chats.Chat) else own_chats.get(text) or chats.Chat.of([]).saying(text)
            for text in texts
        ]

    def column(self, name: str) -> Sequence[str]:
        """The values of a text column or an extra one."""
        if name in self.columns.texts:
            return self.sides[self.columns.texts.index(name)]
        return self.extra[name]

    def find_extra(self, name: str) -> str | None:
        """The extra column that a user means by this name, which may differ in case and punctuation."""
        alike = (column for column in self.extra if column_key(column) == column_key(name))
        return name if name in self.extra else next(alike, None)

    def has_label(self, label: int) -> Flags:
        if self.label_sets is None:
            return np.asarray(self.labels == label)
        return self.label_sets[:, label]

    def label_matrix(self) -> Flags:
        """Whether each row has each class: [rows, classes]."""
        return np.column_stack([self.has_label(label) for label in range(len(self.classes))])

    def label_places(self) -> tuple[Indices, Indices]:
        """The row and the class of each label that the table gives."""
        if self.label_sets is None:
            return np.arange(len(self)), self.labels
        rows, classes = np.nonzero(self.label_sets)
        return rows, classes

    def label_of(self, row: int) -> str | list[str]:
        """A row's label by name, or the list of them in a multi-label table."""
        if self.label_sets is None:
            return self.classes[int(self.labels[row])]
        return [self.classes[label] for label in np.flatnonzero(self.label_sets[row])]

    def one_label(self, label: int) -> Self:
        """The yes/no table of one label."""
        name = self.classes[label]
        return self.relabelled(self.has_label(label).astype(np.int64), (f"not {name}", name))

    def class_counts(self) -> dict[str, int]:
        counts = np.bincount(self.labels[self.labels >= 0], minlength=len(self.classes))
        counts = counts if self.label_sets is None else self.label_sets.sum(0)
        return dict(zip(self.classes, counts.tolist(), strict=True))

    def fingerprint(self) -> str:
        """Changes with any cell that was read, or their order, but not with the file's name or format."""
        digest = xxhash.xxh3_128(self.labels.astype("<i8").tobytes())
        digest.update(b"" if self.excluded is None else self.excluded.astype("<i8").tobytes())
        digest.update(b"" if self.label_sets is None else self.label_sets.tobytes())
        for texts in (self.classes, *self.sides, *self.extra.values()):
            for text in texts:
                digest.update(text.encode() + b"\xff")  # no UTF-8 text has this byte
        return digest.hexdigest()
