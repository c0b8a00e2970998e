"""Read and check all of a run's tables, before any model loads."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from unshortcut import log
from unshortcut.config import RunConfig, TableConfig
from unshortcut.cues.kinds.column import columns_named
from unshortcut.data import (
    Examples,
    ParsedTable,
    Table,
    TableLike,
    answers_file,
    checks,
    copies,
    labels,
    open_table,
    read_examples,
    splits,
)
from unshortcut.data.columns import LABELS, Columns, Expected, column_key
from unshortcut.data.copies import SeenRows
from unshortcut.data.reading import Skipped
from unshortcut.data.sources import is_path
from unshortcut.data.table import CHALLENGE_SPLITS, TEST_SPLITS, TRAIN_SPLITS
from unshortcut.errors import InputError, listed, quoted
from unshortcut.evaluation.predictions import EvalSet
from unshortcut.evaluation.slices import find_slices
from unshortcut.methods.settings import RunSettings
from unshortcut.records import ShortcutList, TrainingTable
from unshortcut.tasks import task_of
from unshortcut.traffic.rows import ANSWERS, Traffic

TRAINED_ON = "it was trained on, or its near-copy was"


@dataclass(frozen=True)
class Inputs:
    train: Examples
    sets: dict[str, EvalSet]  # "dev", then the challenge sets
    skipped: dict[str, Sequence[Skipped]]  # by "train" and the names of the sets
    traffic: Traffic | None = None
    training_table: TrainingTable | None = None
    as_read: dict[str, Examples] = field(default_factory=dict)  # the sets before any change, to identify a run by

    @cached_property
    def audited(self) -> tuple[dict[str, EvalSet], ShortcutList]:
        """The sets, with dev sliced into easy and hard rows; and the shortcuts in the training rows."""
        from unshortcut.discovery.audit import Audit
        from unshortcut.discovery.summary import shortcut_list
        from unshortcut.discovery.survey import Survey

        audit = Audit(self.train)
        dev = self.sets["dev"]
        if not task_of(self.train).exclusive:  # a row can be easy for one label and hard for another
            return self.sets, shortcut_list(Survey(audit))
        slices = {f"{name} (column)" if name == "difficulty" else name: groups for name, groups in dev.slices.items()}
        slices = {"difficulty": audit.difficulty(dev.examples, dev.class_map)} | slices
        return self.sets | {"dev": replace(dev, slices=slices)}, shortcut_list(Survey(audit))

    def fingerprints(self) -> dict[str, str]:
        tables = {"train": self.train} | {name: table.examples for name, table in self.sets.items()} | self.as_read
        found = {name: examples.fingerprint() for name, examples in tables.items()}
        return found | self.traffic.fingerprints() if self.traffic else found

    def labelled_training_rows(self) -> list[Examples]:
        """All the tables whose labels a run learns."""
        tables = [] if self.train.has_model_labels else [self.train]
        if self.traffic and self.traffic.old_rows:
            tables.append(self.traffic.old_rows)
        if self.traffic and self.traffic.answers:
            tables.append(self.traffic.answers.examples)
        return tables


def read_inputs(table: TableLike, dev: TableLike | None, challenge: TableLike | None, settings: RunSettings) -> Inputs:
    return assemble(*read_tables(table, dev, challenge, settings), settings)


def read_tables(
    table: TableLike, dev: TableLike | None, challenge: TableLike | None, settings: RunSettings
) -> tuple[ParsedTable, dict[str, ParsedTable]]:
    """The training table, and those that are scored."""
    train = read_training_table(table, settings)
    if dev is not None and settings.dev_share != RunConfig.dev_share:
        log.warning("`dev_share` has no effect with `dev`.")
    return train, read_scored(dev, challenge, expected_like(train.examples), settings)


def expected_like(train: Examples) -> Expected:
    return task_of(train).expected(train.columns, train.classes, strict=False)


def read_training_table(table: TableLike, settings: RunSettings, *more_columns: str) -> ParsedTable:
    train = read_labelled(table, settings, "the training table", extra=[*more_columns, *extra_columns(settings)])
    examples = train.examples
    checks.check_targets(examples)
    if settings.class_weight != "none":
        fix = "Leave it out: each label gets its own threshold."
        task_of(examples).require_classes(examples.name, "`class_weight`", fix)
    return train


def read_scored(dev: TableLike, challenge: TableLike, like: Expected, settings: RunSettings) -> dict[str, ParsedTable]:
    sources = ({} if dev is None else {"dev": dev}) | name_tables(challenge, taken=("dev", "train"))
    config = replace(settings, group=None, split=None)
    extra = extra_columns(settings)
    return {
        name: read_labelled(source, config, name, like, extra, TEST_SPLITS if name == "dev" else CHALLENGE_SPLITS)
        for name, source in sources.items()
    }


def assemble(table: ParsedTable, others: Mapping[str, ParsedTable], settings: RunSettings) -> Inputs:
    return without_trained_rows(split(table, others, settings))


def split_rows(
    rows: Examples, settings: RunSettings, holds_out: bool, *, exact: bool = False
) -> tuple[Examples, Examples | None]:
    """The sample to train on, and any dev rows that are held out of it."""
    if settings.max_rows and settings.max_rows < len(rows):
        log.info(f"Using a random sample of {settings.max_rows:,} of {len(rows):,} rows.")
        rows = rows.take(splits.sample(rows.labels, settings.max_rows, settings.seed))
    if not holds_out:
        return rows, None
    train, held = splits.hold_out(rows, settings.dev_share, settings.seed, exact=exact)
    log.info(f"Held out {len(held):,} rows as dev; {len(train):,} are left to train on.")
    group = held.columns.group
    if group:
        values = list(dict.fromkeys(held.extra[group]))
        shown = ", ".join(map(log.excerpt, values[:5])) + ", ..." * (len(values) > 5)
        log.info(f"Dev has all the rows of {len(values):,} of the values of {quoted(group)}: {shown}.")
    return train, replace(held, name=f"{held.name} (held out)")


def split(
    table: ParsedTable, others: Mapping[str, ParsedTable], settings: RunSettings, *, exact: bool = False
) -> Inputs:
    """Sample the training rows, hold out a dev set if `others` has none, and match the labels."""
    tables = {name: other.examples for name, other in others.items()}
    label_map = settings.label_map or {}
    labels.check_map_is_used(label_map, list(tables.values()))
    rows = _without_carved_sets(table.examples, list(tables.values()))
    train, held = split_rows(rows, settings, "dev" not in tables, exact=exact)
    if held:
        tables = {"dev": held, **tables}
    # A map that is meant for a challenge set must not rename the classes that dev shares with train.
    dev_map = {theirs: ours for theirs, ours in label_map.items() if theirs not in train.classes}
    sets = {}
    slices = find_slices(tables, settings.slice)
    for name, examples in tables.items():
        checks.check_same_kind(train, examples)
        class_map = labels.match(examples, train.classes, dev_map if name == "dev" else label_map)
        sets[name] = EvalSet(examples, class_map, slices[name])
    if not train.has_model_labels:
        log.warning(*checks.label_warnings(train))
    return Inputs(train, sets, {"train": table.skipped, "dev": ()} | {name: others[name].skipped for name in others})


def _without_carved_sets(rows: Examples, scored: Sequence[Examples]) -> Examples:
    """A scored set that is mostly a part of the training table was meant to be held out of it."""
    if not scored or copies.is_repetitive(rows):
        return rows
    in_table = SeenRows.of(rows)
    carved = [examples for examples in scored if in_table.found_in(examples).mean() > 0.5]
    is_scored = copies.copied_in(rows, carved)
    if not is_scored.any() or is_scored.mean() > 0.5:
        return rows
    names = listed(examples.name for examples in carved)
    log.warning(f"{rows.name}: {is_scored.sum():,} rows are also in {names}, or nearly, and are not trained on.")
    return rows.take(np.flatnonzero(~is_scored))


def without_trained_rows(inputs: Inputs) -> Inputs:
    """The one check that no scored row is a training row or its near-copy. It comes after all rows are added."""
    train = inputs.train
    if copies.is_repetitive(train):
        log.warning(f"{train.name} repeats a few texts, so scored rows are likely to be training rows. Add more texts.")
    elif copies.has_templates(train):
        log.warning(
            f"{train.name}: many texts differ only in numbers, handles or links. Keeping those together would leave "
            "too few groups, so they count as different texts, and the scores may be too high for new wordings."
        )
    # Where every text has an answer, a dev set with the model's own labels shows only how far its answers moved.
    is_all_answered = inputs.traffic and not inputs.traffic.texts and train.has_model_labels
    in_train = SeenRows.of() if is_all_answered or copies.is_repetitive(train) else SeenRows.of(train)
    in_any = in_train.union(SeenRows.of(*(rows for rows in inputs.labelled_training_rows() if rows is not train)))
    sets = dict(inputs.sets)
    skipped = dict(inputs.skipped)
    for name, table in inputs.sets.items():
        if inputs.traffic and name == ANSWERS:  # twins that never saw them are scored on these
            continue
        seen = in_train if table.examples.has_model_labels else in_any
        sets[name], left_out = unseen_rows(table, seen)
        skipped[name] = sorted([*skipped.get(name, ()), *left_out])
    as_read = {name: table.examples for name, table in inputs.sets.items()} | inputs.as_read
    return replace(inputs, sets=sets, skipped=skipped, as_read=as_read)


def unseen_rows(table: EvalSet, seen: SeenRows) -> tuple[EvalSet, list[Skipped]]:
    """The set without those rows, and the lines that are left out."""
    examples = table.examples
    is_seen = seen.found_in(examples)
    if not is_seen.any():
        return table, []
    if is_seen.all():
        raise InputError(
            f"{examples.name}: every row is a training row or an answer, or a near-copy of one, so it can't measure "
            "the model. Give rows that it does not learn from."
        )
    lines = examples.lines[is_seen].tolist()
    log.warning(
        f"{examples.name}: {len(lines):,} of {len(examples):,} rows are training rows or their near-copies, and are "
        f"not scored ({examples.unit} {lines[0]}, for one)."
    )
    return table.take(np.flatnonzero(~is_seen)), [Skipped(line, TRAINED_ON) for line in lines]


def extra_columns(settings: RunSettings) -> list[str]:
    """The columns besides the texts and the label that the settings name."""
    single = [name for name in (settings.group, settings.source) if name]
    return [*columns_named([*settings.avoid, *settings.keep]), *settings.slice, *single]


def read_labelled(
    source: TableLike,
    config: TableConfig,
    name: str,
    like: Expected | None = None,
    extra: Collection[str] | None = (),
    splits: Sequence[str] = TEST_SPLITS,
) -> ParsedTable:
    """Without `like`, this is a training table. Otherwise `splits` are those to prefer."""
    table = open_table(source, config, name, splits if like else TRAIN_SPLITS)
    if answers_file.is_from_review(table):
        table = answers_file.unguarded(table)
    return labelled_rows(table, config, like, extra)


def labelled_rows(
    table: Table, config: TableConfig, like: Expected | None, extra: Collection[str] | None
) -> ParsedTable:
    columns, classes, *_ = like or Expected()
    config = replace(config, keep_minus_one=config.keep_minus_one or "-1" in classes or "-" in classes)
    if extra is not None and answers_file.is_from_review(table):
        extra = [*extra, answers_file.LABELLED_BY]
    examples, skipped = read_examples(table, config, like, extra)
    checks.check_labelled(examples)
    log.warning(*checks.stray_quote_warnings(examples))
    if columns and columns.group in examples.extra:
        examples = replace(examples, columns=replace(examples.columns, group=columns.group))
    if answers_file.is_from_review(table):
        examples = replace(examples, labelled_by=answers_file.labelling_model(examples))
    return ParsedTable(examples, skipped)


def read_texts(
    source: TableLike,
    config: TableConfig,
    trained: Columns | None,
    extra: Collection[str] = (),
    *,
    labelled: bool = True,
    most: int | None = None,
    seed: int = 0,
) -> ParsedTable:
    """A table that need not have labels. They are read only from a column that is named or has a usual name.

    Of a table with more than `most` rows, only a random sample is held in memory.
    """
    table = open_table(source, config, "the table", TRAIN_SPLITS if labelled else TEST_SPLITS)
    has_label = labelled and bool(label_column(table, config, trained))
    if most:
        table = table.sampled(most, seed)
    return read_examples(table, config, Expected(trained), extra, labelled=has_label)


def label_column(table: Table, config: TableConfig, trained: Columns | None) -> str | None:
    """Of a table that need not have one."""
    names = set(map(column_key, [*LABELS, *([trained.label] if trained and trained.label else [])]))
    usual = (name for name in table.columns if column_key(name) in names and name not in config.ignore)
    return config.label or next(usual, None)


def name_tables(sources: TableLike | None, taken: Collection[str] = ()) -> dict[str, TableLike]:
    """One table, a list of them or a dict of them, each under a name of its own."""
    if sources is None:
        return {}
    if isinstance(sources, Mapping):
        clashes = [name for name in sources if name in taken]
        if clashes:
            raise InputError(f"A challenge set can't be called {clashes[0]!r}. Give it another name.")
        return {str(name): source for name, source in sources.items()}
    several = isinstance(sources, list | tuple) and not any(isinstance(item, Mapping) for item in sources)
    found: dict[str, TableLike] = {}
    for number, source in enumerate(sources if several else [sources], 1):
        names = [f"table {number}"]
        if is_path(source):
            stem = Path(Path(source).name.removesuffix(".gz")).stem
            names = [stem, f"{Path(source).parent.name}/{stem}", f"{stem} {number}"]
        found[next(name for name in names if name not in found and name not in taken)] = source
    return found
