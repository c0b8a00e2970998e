"""`review`: a few answers about the texts that a model meets, from a person or from another model."""

from collections.abc import Sequence

import numpy as np

from unshortcut import files, log
from unshortcut.api.probing import probe_examples
from unshortcut.api.settings import ModelLike, PathLike, read_settings, result_files
from unshortcut.config import HardwareConfig, ProbeConfig
from unshortcut.data import Examples, TableLike, labels, writing
from unshortcut.errors import InputError, listed, quoted
from unshortcut.evaluation.detection import Detector, Positive
from unshortcut.evaluation.predictions import Predictor
from unshortcut.records import ProbeTest, Review
from unshortcut.runs.inputs import read_texts
from unshortcut.runs.predictors import GivenModel, classes_of
from unshortcut.settings import ReviewSettings

_PROBED_ROWS = 40


def review(
    model: ModelLike,
    table: TableLike,
    *,
    out: PathLike | None = None,
    ask: ModelLike | None = None,
    overwrite: bool = False,
    classes: Sequence[str] | None = None,
    config: PathLike | None = None,
    **settings: object,
) -> Review:
    """Write a page on which a person labels a random sample of texts, and judges the cues that a model relies on.

    Args:
        model: The model to review, in any form that `probe` takes.
        table: Texts or pairs from where the model is used. They need no labels.
        out: A folder for review.html and review.json.
        ask: Another model, to answer in place of a person. Its answers go in answers.csv.
        overwrite: Replace an earlier review in `out`.
        classes: For a function that returns rows of probabilities: the name of each column.
        config: A TOML file of settings. Those that are given directly win.

    Returns:
        The sampled `rows` and the `cues`. `train` and `repair` take the saved answers as `answers`.
    """
    options = read_settings(ReviewSettings, config, settings)
    written = "review.html" if ask is None else "answers.csv"
    if not (outputs := result_files(out, "review", "cues", overwrite=overwrite, others=(written,))):
        raise InputError("`out` must name a folder for the review, such as `out='review/'`.")
    with log.reporting(quiet=options.quiet):
        given = GivenModel(model, HardwareConfig.of(options), classes)
        judge = None if ask is None else GivenModel(ask, HardwareConfig.of(options), classes)
        examples = read_texts(table, options, given.columns, labelled=False).examples
        distinct = np.array(list({row: at for at, row in enumerate(examples.rows())}.values()))
        sample = examples.take(np.random.default_rng(options.seed).permutation(distinct)[: options.rows])
        classes_of(given.predictor, sample)
        reviewed = _with_one_answer(given, options.positive)
        cues = [] if judge else _suspect_cues(given, examples, options.seed)
        rows = [{"line": int(line), "texts": list(row)} for line, row in zip(sample.lines, sample.rows(), strict=True)]
        record: Review = {
            "format": 1, "model": given.name, "table": examples.name, "classes": list(reviewed.classes),
            "rows": rows,
            "cues": cues, "asked": judge.name if judge else None, "agreement": None,
        }  # fmt: skip
        answers = _in_classes(judge, sample, record["classes"]) if judge else []
        if answers:
            record["agreement"] = float(np.mean(np.array(answers) == _answers(reviewed, sample)))

        from unshortcut.report.review import answer_rows, review_page

        with outputs.writing(record) as staging:
            if judge:
                answered = answer_rows(record, answers)
                writing.write(staging / written, answered, dict.fromkeys(answered[0]))
            else:
                files.write_text(staging / written, review_page(record))
        log.info(f"Wrote {outputs.folder / written}.")
        return record


def _with_one_answer(model: GivenModel, positive: str | None) -> Predictor:
    """A key gives one class, so a multi-label model is reviewed on one of its labels."""
    predictor = model.predictor
    if predictor.task.exclusive:
        if positive:
            raise InputError(f"`positive` is for a multi-label model, and {model.name} gives one class. Leave it out.")
        return predictor
    if not positive:
        raise InputError(f"{model.name} is multi-label. Name one of {listed(predictor.classes)} with `positive`.")
    return Detector(predictor, Positive.named(positive, predictor.classes), alone=True)


def _suspect_cues(model: GivenModel, examples: Examples, seed: int) -> list[ProbeTest]:
    tests = probe_examples(model, examples, ProbeConfig(test_rows=_PROBED_ROWS, seed=seed), False)["tests"]
    strongest: dict[str, ProbeTest] = {}
    for test in tests:
        if test["stands_out"]:
            strongest.setdefault(test["cue"], test)
    return list(strongest.values())


def _answers(model: Predictor, examples: Examples) -> list[str]:
    given = model.decide(examples, model.predict_proba(examples))
    return [model.classes[at] for at in given.argmax(1).tolist()]


def _in_classes(judge: GivenModel, examples: Examples, classes: Sequence[str]) -> list[str]:
    answers = _answers(judge.predictor, examples)
    judge.predictor.task.require_classes(judge.name, "`ask`", "Give a function that returns one label.")
    matched = {answer: labels.by_name(answer, classes) for answer in answers}
    if unknown := [answer for answer, ours in matched.items() if len(ours) != 1]:
        raise InputError(f"{judge.name} answers {quoted(unknown[0])}. It must give one of {listed(classes)}.")
    return [classes[matched[answer][0]] for answer in answers]
