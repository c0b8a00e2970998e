"""All that `train` reads: its table, the sets that it scores, and any traffic and answers."""

from collections.abc import Sequence
from dataclasses import replace

from unshortcut import log
from unshortcut.cues.kinds import parse_cues
from unshortcut.data import Examples, TableLike
from unshortcut.errors import InputError, listed
from unshortcut.methods.settings import RunSettings
from unshortcut.runs import earlier
from unshortcut.runs.folder import RunFolder
from unshortcut.runs.inputs import Inputs, read_tables, split, without_trained_rows
from unshortcut.runs.traffic import (
    map_for_scored_sets,
    read_answers,
    read_traffic,
    texts_to_learn_from,
    with_traffic,
    without_copies,
)
from unshortcut.tasks import task_of
from unshortcut.traffic.rows import Traffic


def read_train_inputs(
    table: TableLike,
    dev: TableLike | None,
    challenge: TableLike | None,
    traffic: TableLike | None,
    answers: TableLike | None,
    folder: RunFolder,
    settings: RunSettings,
) -> Inputs:
    parsed, others = read_tables(table, dev, challenge, settings)
    exact_split = folder.was_split_by_exact_copies() and not settings.overwrite
    label_map = settings.label_map
    if answers is not None:
        label_map = map_for_scored_sets(label_map, [other.examples for other in others.values()])
    inputs = split(parsed, others, replace(settings, label_map=label_map), exact=exact_split)
    rows = inputs.train
    inputs = replace(inputs, training_table=earlier.describe(table, dev, rows, settings, exact_split=exact_split))
    if traffic is None and answers is None:
        return without_trained_rows(inputs)
    if answers is None and (rows.pairs is not None or not task_of(rows).exclusive):
        raise InputError(
            "Without `answers`, `traffic` is shown to help only on single texts with one class each. "
            "Train without it, label some of it with `review`, and give those `answers` to `repair`."
        )
    texts = None
    answered = None
    if traffic is not None:
        texts = read_traffic(traffic, rows.columns, settings.encoding, texts_to_learn_from(rows), settings.seed)
    if answers is not None:
        answered = read_answers(answers, rows.columns, rows.classes, task_of(rows), settings).as_chats_of(texts or rows)
        unanswered = without_copies(rows, [answered.examples])
        if not unanswered:
            raise InputError(f"{answered.examples.name} has every text of {rows.name}. Train on the answers alone.")
        inputs = replace(inputs, train=unanswered)
    return without_trained_rows(with_traffic(inputs, Traffic(texts, answered, inputs.train), settings, None))


def without_absent_cues(settings: RunSettings, train: Examples) -> RunSettings:
    """A review of the traffic can show a cue that no training row has. That is then no typing error."""

    def present(specs: Sequence[str], option: str) -> tuple[str, ...]:
        cues = parse_cues(specs, train, option, must_occur=False)
        absent = [spec for spec, cue in zip(specs, cues, strict=True) if cue.phrase and cue.is_absent(train)]
        if absent:
            log.warning(f"`{option}` {listed(absent)} matches no row of {train.name}, so training leaves it alone.")
        return tuple(spec for spec in specs if spec not in absent)

    return replace(settings, avoid=present(settings.avoid, "avoid"), keep=present(settings.keep, "keep"))
