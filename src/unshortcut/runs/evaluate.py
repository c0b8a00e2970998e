"""Score a model on labelled tables, and judge it against a baseline."""

from collections.abc import Iterator, Sequence
from typing import Any

from unshortcut import log
from unshortcut.config import ScoringConfig, TableConfig, VerdictConfig
from unshortcut.cues.cue import Cue
from unshortcut.data import Expected, TableLike, labels
from unshortcut.data.columns import check_names_are_used
from unshortcut.errors import InputError, listed
from unshortcut.evaluation.predictions import EvalSet
from unshortcut.evaluation.slices import find_slices
from unshortcut.records import Evaluation
from unshortcut.report.results import Evaluations, Row
from unshortcut.runs.inputs import name_tables, read_labelled
from unshortcut.runs.judging import SetResult, judge, make_stress_set, score_set
from unshortcut.runs.predictors import GivenModel, classes_of


def evaluate_tables(
    model: GivenModel, baseline: GivenModel | None, tables: TableLike, avoid: Sequence[str], values: dict[str, Any]
) -> Evaluations:
    """With cues to `avoid`, each table is followed by its stress set, which then gets the verdict."""
    scoring, reading = ScoringConfig.pick(values), TableConfig.pick(values)
    if not (sources := name_tables(tables)):
        raise InputError("Give at least one table to score.")
    known = model.record["classes"] if model.record else []
    like = Expected(
        model.columns or (baseline.columns if baseline else None),
        known,
        len(sources) == 1,
        bool(model.record and "thresholds" in model.record),
    )
    parsed = {name: read_labelled(source, reading, name, like, scoring.slice) for name, source in sources.items()}
    check_names_are_used(reading, [table.examples.columns for table in parsed.values()])
    if not model.record and model.predictor.thresholds is not None:  # only now is it known to be multi-label
        like = like._replace(multi_label=True)
        parsed |= {
            name: read_labelled(sources[name], reading, name, like, scoring.slice)
            for name, table in parsed.items()
            if table.examples.label_sets is None
        }
    examples = {name: table.examples for name, table in parsed.items()}
    labels.check_map_is_used(scoring.label_map, list(examples.values()))
    slices = find_slices(examples, scoring.slice)

    def sets_for(given: GivenModel, name: str) -> dict[str, EvalSet]:
        own = examples[name]
        classes = given.record["classes"] if given.record else classes_of(given.predictor, own)
        # Two models may name their classes differently, so each takes the entries of the map that are about its own.
        entries = (scoring.label_map or {}).items()
        label_map = {
            theirs: ours
            for theirs, ours in entries
            if not (baseline and labels.by_name(theirs, classes) and not labels.by_name(ours[0], classes))
        }
        sets = {name: EvalSet(own, labels.match(own, classes, label_map), slices[name])}
        if avoid:
            cues = [Cue.parse(spec, own, must_occur=not spec.startswith("list:")) for spec in avoid]
            if not (stress := make_stress_set(sets[name], cues, len(classes))):
                raise InputError(
                    f"`avoid`: no edit of {listed(avoid)} makes a stress set from {own.name}. Leave it out."
                )
            sets[f"{name}, stress"] = stress
        return sets

    models = [model, *([baseline] if baseline else [])]
    planned = {name: [sets_for(given, name) for given in models] for name in examples}  # all checks before any scoring
    results: list[Evaluation] = []
    mistakes: list[Row] = []
    for name, by_model in planned.items():
        ours, *theirs = (
            {key: score_set(given.predictor, each) for key, each in sets.items()}
            for given, sets in zip(models, by_model, strict=True)
        )
        for key, found in ours.items():
            skipped = len(parsed[name].skipped)
            about: Any = {"name": key, "table": found.examples.name}
            results.append(about | found.scores | {"truncated": found.truncated, "skipped": skipped})
            mistakes += _mistakes(key, found, model.predictor.classes)
            if theirs:
                results[-1]["baseline"] = theirs[0][key].scores
        if baseline:
            metric, dev = VerdictConfig.pick(values).metric, name if avoid else None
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


def _mistakes(name: str, result: SetResult, classes: Sequence[str]) -> Iterator[Row]:
    examples = result.examples
    for at, label, prediction, probability in result.predictions.mistakes(classes):
        texts = dict(zip(("text", "pair"), (side[at] for side in examples.sides), strict=False))
        scores = {"label": label, "prediction": prediction, "label_probability": probability}
        yield {"set": name, "line": int(examples.lines[at])} | scores | texts
