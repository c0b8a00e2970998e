"""Score a model on labelled tables, and judge it against a baseline."""

from collections.abc import Iterator, Sequence
from typing import cast

from unshortcut import log
from unshortcut.cues.kinds import parse_cue
from unshortcut.data import Expected, ParsedTable, TableLike, labels
from unshortcut.data.columns import check_names_are_used
from unshortcut.errors import InputError, listed
from unshortcut.evaluation.predictions import EvalSet
from unshortcut.evaluation.slices import find_slices
from unshortcut.records import Evaluation, Notes
from unshortcut.report.results import Evaluations
from unshortcut.runs.inputs import name_tables, read_labelled
from unshortcut.runs.judging import SetResult, judge, make_stress_set, score_set
from unshortcut.runs.predictors import GivenModel, classes_of
from unshortcut.settings import EvaluateSettings
from unshortcut.tasks import SingleLabel, task_of_run


def evaluate_tables(
    model: GivenModel, baseline: GivenModel | None, tables: TableLike, avoid: Sequence[str], settings: EvaluateSettings
) -> Evaluations:
    """With cues to `avoid`, each table is followed by its stress set, which then gets the verdict."""
    if not (sources := name_tables(tables)):
        raise InputError("Give at least one table to score.")
    known = model.record["classes"] if model.record else []
    columns, is_alone = model.columns or (baseline.columns if baseline else None), len(sources) == 1

    def read(like: Expected) -> dict[str, ParsedTable]:
        return {name: read_labelled(source, settings, name, like, settings.slice) for name, source in sources.items()}

    task = task_of_run(model.record) if model.record else SingleLabel()
    parsed = read(task.expected(columns, known, strict=is_alone))
    check_names_are_used(settings, [table.examples.columns for table in parsed.values()])
    if not model.record and model.predictor.task.rows_have != task.rows_have:  # only now is its task known
        parsed = read(model.predictor.task.expected(columns, known, strict=is_alone))
    examples = {name: table.examples for name, table in parsed.items()}
    labels.check_map_is_used(settings.label_map, list(examples.values()))
    slices = find_slices(examples, settings.slice)

    def sets_for(given: GivenModel, name: str) -> dict[str, EvalSet]:
        own = examples[name]
        classes = given.record["classes"] if given.record else classes_of(given.predictor, own)
        # Two models may name their classes differently, so each takes the entries of the map that are about its own.
        entries = (settings.label_map or {}).items()
        label_map = {
            theirs: ours
            for theirs, ours in entries
            if not (baseline and labels.by_name(theirs, classes) and not labels.by_name(ours[0], classes))
        }
        sets = {name: EvalSet(own, labels.match(own, classes, label_map), slices[name])}
        if avoid:
            cues = [parse_cue(spec, own, must_occur=not spec.startswith("list:")) for spec in avoid]
            if not (stress := make_stress_set(sets[name], cues, len(classes))):
                raise InputError(
                    f"`avoid`: no edit of {listed(avoid)} makes a stress set from {own.name}. Leave it out."
                )
            sets[f"{name}, stress"] = stress
        return sets

    models = [model, *([baseline] if baseline else [])]
    planned = {name: [sets_for(given, name) for given in models] for name in examples}  # all checks before any scoring
    results: list[Evaluation] = []
    mistakes: list[Notes] = []
    for name, by_model in planned.items():
        ours, *theirs = (
            {key: score_set(given.predictor, each) for key, each in sets.items()}
            for given, sets in zip(models, by_model, strict=True)
        )
        for key, found in ours.items():
            skipped = len(parsed[name].skipped)
            about = {"name": key, "table": found.examples.name, "truncated": found.truncated, "skipped": skipped}
            results.append(cast(Evaluation, {**about, **found.scores}))
            mistakes += _mistakes(key, found, model.predictor.classes)
            if theirs:
                results[-1]["baseline"] = theirs[0][key].scores
        if baseline:
            metric, dev = settings.metric, name if avoid else None
            verdict = results[-1]["verdict"] = judge(
                key, by_model[0][key], ours, theirs[0], baseline.name, metric, dev, is_made=bool(avoid)
            )
            if (
                verdict["outcome"] == "worse"
                and not avoid
                and model.record
                and (cues := model.record["settings"].get("avoid"))
            ):
                log.info(f"If {name} still has the cue, a loss is expected. To judge its removal, add `avoid={cues}`")
    return Evaluations(results, mistakes)


def _mistakes(name: str, result: SetResult, classes: Sequence[str]) -> Iterator[Notes]:
    examples = result.examples
    for at, label, prediction, probability in result.predictions.mistakes(classes):
        texts = dict(zip(("text", "pair"), (side[at] for side in examples.sides), strict=False))
        scores = {"label": label, "prediction": prediction, "label_probability": probability}
        yield {"set": name, "line": int(examples.lines[at])} | scores | texts
