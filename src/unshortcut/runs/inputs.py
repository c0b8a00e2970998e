"""Read and check all of a run's tables, before any model loads."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from unshortcut import log
from unshortcut.config import RunConfig, TableConfig
from unshortcut.cues.kinds.column import columns_named
from unshortcut.data import Examples, ParsedTable, Table, TableLike, checks, labels, open_table, read_examples, splits
from unshortcut.data.columns import LABELS, Columns, Expected, column_key
from unshortcut.data.reading import Skipped
from unshortcut.data.sources import is_path
from unshortcut.data.table import TEST_SPLITS, TRAIN_SPLITS
from unshortcut.errors import InputError, quoted
from unshortcut.evaluation.predictions import EvalSet, Predictor
from unshortcut.evaluation.slices import find_slices
from unshortcut.records import ShortcutList
from unshortcut.settings import RunSettings
from unshortcut.tasks import task_of

_FEWEST_ANSWERS = 20
_ANSWER_REPEATS = 3  # they are few, and the only rows from where the model is used


@dataclass(frozen=True)
class Inputs:
    train: Examples
    sets: dict[str, EvalSet]  # "dev", then the challenge sets
    skipped: dict[str, Sequence[Skipped]]  # by "train" and the names of the sets

    @cached_property
    def audited(self) -> tuple[dict[str, EvalSet], ShortcutList]:
        """The sets, with dev sliced into easy and hard rows; and the shortcuts in the training rows."""
        from unshortcut.discovery.audit import Audit
        from unshortcut.discovery.summary import shortcut_list
        from unshortcut.discovery.survey import Survey

        audit, dev = Audit(self.train), self.sets["dev"]
        if not task_of(self.train).exclusive:  # a row can be easy for one label and hard for another
            return self.sets, shortcut_list(Survey(audit))
        slices = {f"{name} (column)" if name == "difficulty" else name: groups for name, groups in dev.slices.items()}
        slices = {"difficulty": audit.difficulty(dev.examples, dev.class_map)} | slices
        return self.sets | {"dev": replace(dev, slices=slices)}, shortcut_list(Survey(audit))

    def fingerprints(self) -> dict[str, str]:
        tables = {"train": self.train} | {name: each.examples for name, each in self.sets.items()}
        return {name: examples.fingerprint() for name, examples in tables.items()}


def read_inputs(
    table: TableLike,
    dev: TableLike | None,
    challenge: TableLike | None,
    settings: RunSettings,
    answers: TableLike | None = None,
) -> Inputs:
    examples = (train := read_training_table(table, settings)).examples
    if dev is not None and settings.dev_share != RunConfig.dev_share:
        log.warning("`dev_share` has no effect with `dev`.")
    like = task_of(examples).expected(examples.columns, examples.classes, strict=False)
    others = read_scored(dev, challenge, like, settings)
    return assemble_with_answers(train, others, read_answers(answers, like, settings), settings)


def read_training_table(table: TableLike, settings: RunSettings, *more_columns: str) -> ParsedTable:
    train = read_labelled(table, settings, "the training table", extra=[*more_columns, *extra_columns(settings)])
    checks.check_targets(examples := train.examples)
    if settings.class_weight != "none":
        fix = "Leave it out: each label gets its own threshold."
        task_of(examples).require_classes(examples.name, "`class_weight`", fix)
    return train


def read_scored(dev: TableLike, challenge: TableLike, like: Expected, settings: RunSettings) -> dict[str, ParsedTable]:
    sources = ({} if dev is None else {"dev": dev}) | name_tables(challenge, taken=("dev", "train"))
    config, extra = replace(settings, group=None), extra_columns(settings)
    return {name: read_labelled(source, config, name, like, extra) for name, source in sources.items()}


def read_answers(source: TableLike | None, like: Expected, settings: RunSettings) -> Examples | None:
    reading = TableConfig(encoding=settings.encoding)  # the other settings name the main table's columns
    return (
        None
        if source is None
        else read_labelled(source, reading, "the answers", like, extra_columns(settings)).examples
    )


def assemble_with_answers(
    table: ParsedTable,
    others: Mapping[str, ParsedTable],
    answers: Examples | None,
    settings: RunSettings,
    repaired: Predictor | None = None,
) -> Inputs:
    """Half of the answers are trained on, and the others are the set "answers". No text is on both sides."""
    if answers is None:
        return assemble(table, others, settings)
    train = table.examples
    class_map = labels.match(answers, train.classes, settings.label_map)
    if any(ours[1:] for ours in class_map) or "answers" in others or len(answers) < _FEWEST_ANSWERS:
        needed = (
            f"{_FEWEST_ANSWERS} rows or more, each with one of the model's classes, and no challenge set of that name"
        )
        raise InputError(f"{answers.name}: `answers` needs {needed}.")
    taught, measured = splits.hold_out(answers, 0.5, 0)
    answered = {tuple(text.lstrip("'") for text in row) for row in answers.rows()}  # a CSV guards formulas with '
    unanswered = [tuple(text.lstrip("'") for text in row) not in answered for row in train.rows()]
    if not any(unanswered):
        raise InputError(f"{answers.name} has every text of {train.name}. Give a table with more texts.")
    kept = table._replace(examples=train.take(np.flatnonzero(unanswered)))
    inputs = assemble(kept, {**others, "answers": ParsedTable(measured)}, settings)
    log.info(f"Of the answers, {len(taught):,} are trained on, and {len(measured):,} measure the result.")
    taught = _as_rows_of(train, taught, class_map, repaired)
    return replace(inputs, train=inputs.train.concat(taught.take(np.tile(np.arange(len(taught)), _ANSWER_REPEATS))))


def _as_rows_of(train: Examples, answers: Examples, class_map: labels.ClassMap, repaired: Predictor | None) -> Examples:
    """Of several labels, one that the answers never mention keeps a repaired model's own score, and is else absent."""
    task, scores = task_of(train), np.zeros((len(answers), len(train.classes)))
    if repaired and not repaired.task.exclusive:
        task, scores = repaired.task, repaired.predict_proba(answers)
    rows, answered = task.taught(answers, scores, class_map, corrected=False), np.ravel(class_map)
    scores[:, answered] = np.column_stack([rows.has_label(label) for label in answered])
    extra = {name: rows.extra.get(name, [""] * len(rows)) for name in train.extra}
    targets = None if train.targets is None else scores
    return replace(rows, classes=train.classes, targets=targets, extra=extra, origin=rows.origin + train.table_rows)


def assemble(table: ParsedTable, others: Mapping[str, ParsedTable], settings: RunSettings) -> Inputs:
    """Sample the training rows, hold out a dev set if `others` has none, and match the labels."""
    train, tables = table.examples, {name: other.examples for name, other in others.items()}
    label_map, max_rows, seed = settings.label_map or {}, settings.max_rows, settings.seed
    labels.check_map_is_used(label_map, list(tables.values()))
    if max_rows and max_rows < len(train):
        log.info(f"Using a random sample of {max_rows:,} of {len(train):,} rows.")
        train = train.take(splits.sample(train.labels, max_rows, seed))
    if "dev" not in tables:
        train, held = splits.hold_out(train, settings.dev_share, seed)
        log.info(f"Held out {len(held):,} rows as dev; {len(train):,} are left to train on.")
        if group := held.columns.group:
            values = list(dict.fromkeys(held.extra[group]))
            shown = ", ".join(map(log.excerpt, values[:5])) + ", ..." * (len(values) > 5)
            log.info(f"Dev has all the rows of {len(values):,} of the values of {quoted(group)}: {shown}.")
        tables = {"dev": replace(held, name=f"{held.name} (held out)"), **tables}
    # A map that is meant for a challenge set must not rename the classes that dev shares with train.
    dev_map = {theirs: ours for theirs, ours in label_map.items() if theirs not in train.classes}
    sets, slices = {}, find_slices(tables, settings.slice)
    for name, examples in tables.items():
        checks.check_same_kind(train, examples)
        class_map = labels.match(examples, train.classes, dev_map if name == "dev" else label_map)
        sets[name] = EvalSet(examples, class_map, slices[name])
        log.warning(*checks.leak_warnings(train, examples))
    if not train.has_model_labels:
        log.warning(*checks.label_warnings(train))
    return Inputs(train, sets, {"train": table.skipped, "dev": ()} | {name: others[name].skipped for name in others})


def extra_columns(settings: RunSettings) -> list[str]:
    """The columns besides the texts and the label that the settings name."""
    group = [settings.group] if settings.group else []
    return [*columns_named([*settings.avoid, *settings.keep]), *settings.slice, *group]


def read_labelled(
    source: TableLike, config: TableConfig, name: str, like: Expected | None = None, extra: Collection[str] | None = ()
) -> ParsedTable:
    """Without `like`, this is a training table."""
    columns, classes, *_ = like or Expected()
    config = replace(config, keep_minus_one=config.keep_minus_one or "-1" in classes)
    table = open_table(source, config, name, TEST_SPLITS if like else TRAIN_SPLITS)
    examples, skipped = read_examples(table, config, like, extra)
    checks.check_labelled(examples)
    log.warning(*checks.stray_quote_warnings(examples))
    if columns and columns.group in examples.extra:
        examples = replace(examples, columns=replace(examples.columns, group=columns.group))
    return ParsedTable(examples, skipped)


def read_texts(
    source: TableLike,
    config: TableConfig,
    trained: Columns | None,
    extra: Collection[str] = (),
    *,
    labelled: bool = True,
) -> ParsedTable:
    """A table that need not have labels. They are read only from a column that is named or has a usual name."""
    table = open_table(source, config, "the table", TRAIN_SPLITS if labelled else TEST_SPLITS)
    has_label = labelled and bool(label_column(table, config, trained))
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
        if clashes := [name for name in sources if name in taken]:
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
