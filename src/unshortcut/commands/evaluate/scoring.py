"""Score a model on labelled tables, and judge it against a baseline."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from unshortcut import log
from unshortcut.cues.kinds import parse_cue
from unshortcut.data import Examples, Expected, ParsedTable, TableLike, labels, open_table, read_examples
from unshortcut.data.columns import check_names_are_used
from unshortcut.data.copies import SeenRows
from unshortcut.errors import InputError, listed
from unshortcut.evaluation.detection import Detector, Positive, as_yes_no
from unshortcut.evaluation.predictions import EvalSet, Predictor, Slices
from unshortcut.evaluation.slices import by_length, find_slices
from unshortcut.records import Evaluation, Notes
from unshortcut.report import redact
from unshortcut.report.results import Evaluations
from unshortcut.runs.inputs import name_tables, read_labelled, unseen_rows
from unshortcut.runs.judging import Results, SetResult, judge, make_stress_set, score_sets
from unshortcut.runs.predictors import GivenModel, classes_of
from unshortcut.settings import EvaluateSettings
from unshortcut.tasks import task_of, task_of_run


class Evaluated(NamedTuple):
    records: Evaluations
    ours: Results
    theirs: Results  # empty without a baseline


def evaluate_tables(
    model: GivenModel, baseline: GivenModel | None, tables: TableLike, avoid: Sequence[str], settings: EvaluateSettings
) -> Evaluated:
    """With cues to `avoid`, each table is followed by its stress set, which then gets the verdict."""
    parsed = _read(model, baseline, tables, settings)
    examples = {name: table.examples for name, table in parsed.items()}
    labels.check_map_is_used(settings.label_map, list(examples.values()))
    trained = model.trained_rows.union(baseline.trained_rows) if baseline else model.trained_rows
    trained_rows = {name: int(trained.found_in(rows).sum()) for name, rows in examples.items()}
    examples = {name: _to_score(rows, trained, is_compared=bool(baseline)) for name, rows in examples.items()}
    slices = {name: by_length(examples[name]) | named for name, named in find_slices(examples, settings.slice).items()}
    predictor, sets = _prepared(model, examples, slices, avoid, settings, is_compared=baseline is not None)
    their_settings = replace(settings, threshold=settings.threshold_for_baseline)
    other = baseline and _prepared(baseline, examples, slices, avoid, their_settings, is_compared=True)
    ours = score_sets(predictor, sets, settings)
    theirs = score_sets(*other, settings) if other else {}
    records: dict[str, Evaluation] = {}
    for name, table in parsed.items():
        for key in [name, f"{name}, stress"] if avoid else [name]:
            about = {"name": key, "table": ours[key].examples.name, "truncated": ours[key].truncated}
            records[key] = cast(Evaluation, {**about, **ours[key].scores, "skipped": len(table.skipped)})
            if trained_rows[name]:
                records[key]["trained_rows"] = trained_rows[name]
            if theirs:
                records[key]["baseline"] = theirs[key].scores
        if baseline:
            dev = name if avoid else None
            is_stress_set = bool(avoid)
            records[key]["verdict"] = judge(
                key, sets[key], ours, theirs, baseline.name, settings, dev, is_stress_set=is_stress_set
            )
            treated = model.record["settings"].get("avoid") if model.record and not avoid else None
            if treated and records[key]["verdict"]["outcome"] == "worse":
                log.info(
                    f"If {name} still has the cue, a loss is expected. To judge its removal, add `avoid={treated}`"
                )
    mistakes = [row for key, result in ours.items() for row in _mistakes(key, result, predictor.classes)]
    if settings.redact:
        return Evaluated(Evaluations(redact.evaluations(records)), ours, theirs)
    return Evaluated(Evaluations(records.values(), mistakes), ours, theirs)


def _to_score(examples: Examples, trained: SeenRows, *, is_compared: bool) -> Examples:
    """Without the rows that a run was trained on. A training table is scored whole, but gives no verdict so."""
    is_trained = trained.found_in(examples)
    if is_trained.mean() > 0.5 and not is_compared:
        log.warning(
            f"{examples.name}: {is_trained.sum():,} of {len(examples):,} rows were trained on, so these are training "
            "scores. They say nothing of new rows."
        )
        return examples
    return unseen_rows(EvalSet(examples, []), trained)[0].examples


def _read(
    model: GivenModel, baseline: GivenModel | None, tables: TableLike, settings: EvaluateSettings
) -> dict[str, ParsedTable]:
    """A bare model or a function shows its task only once it is loaded or asked, so some texts are read first."""
    sources = name_tables(tables)
    if not sources:
        raise InputError("Give at least one table to score.")
    columns = model.columns or (baseline.columns if baseline else None)
    is_alone = len(sources) == 1

    if model.record:
        task = task_of_run(model.record)
        classes = model.record["classes"]
    else:
        name, source = next(iter(sources.items()))
        with log.reporting(quiet=True, nested=True):
            table = open_table(source, settings, name)
            texts = read_examples(table, settings, Expected(columns, strict=is_alone), labelled=False)
        classes = classes_of(model.predictor, texts.examples)
        task = model.predictor.task
    like = task.expected(columns, classes, strict=is_alone)
    if settings.positive:
        like = task.expected_answers(columns, classes, strict=is_alone)
    parsed = {name: read_labelled(source, settings, name, like, settings.slice) for name, source in sources.items()}
    check_names_are_used(settings, [table.examples.columns for table in parsed.values()])
    return parsed


def _prepared(
    given: GivenModel,
    tables: Mapping[str, Examples],
    slices: Mapping[str, Slices],
    avoid: Sequence[str],
    settings: EvaluateSettings,
    *,
    is_compared: bool,
) -> tuple[Predictor, dict[str, EvalSet]]:
    """A model, and the sets in its classes. All checks are made here, before any scoring."""
    for examples in tables.values():
        classes_of(given.predictor, examples)
    predictor = given.scorer
    label_map = settings.label_map or {}
    sets = {}
    if settings.positive:
        positive = Positive.named(settings.positive, predictor.classes)
        is_alone = not predictor.task.exclusive
        if is_alone or not all(task_of(examples).exclusive for examples in tables.values()):
            tables = {name: as_yes_no(examples, positive.name, label_map) for name, examples in tables.items()}
            label_map = {}
            is_alone = True
        predictor = Detector(predictor, positive, settings.threshold, is_alone)
    classes = predictor.classes
    if is_compared:  # two models may name their classes differently, so each takes the entries that are about its own
        foreign = [
            name
            for name, ours in label_map.items()
            if labels.by_name(name, classes) and not labels.by_name(ours[0], classes)
        ]
        label_map = {name: ours for name, ours in label_map.items() if name not in foreign}
    for name, examples in tables.items():
        sets[name] = EvalSet(examples, labels.match(examples, classes, label_map), slices[name])
        if avoid:
            cues = [parse_cue(spec, examples) for spec in avoid]
            stress = make_stress_set(sets[name], cues, len(classes))
            if not stress:
                raise InputError(
                    f"`avoid`: no edit of {listed(avoid)} makes a stress set from {examples.name}. Leave it out."
                )
            sets[f"{name}, stress"] = stress
    return predictor, sets


def _mistakes(name: str, result: SetResult, classes: Sequence[str]) -> Iterator[Notes]:
    examples = result.examples
    for row, label, prediction, probability in result.predictions.mistakes(classes):
        texts = dict(zip(("text", "pair"), (side[row] for side in examples.sides), strict=False))
        scores = {"label": label, "prediction": prediction, "label_probability": probability}
        yield {"set": name, "line": int(examples.lines[row])} | scores | texts
