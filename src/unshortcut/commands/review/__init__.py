"""`review`: a few answers about the texts that a model meets, from a person or from another model."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from unshortcut import files, keywords, log
from unshortcut.commands.arguments import (
    ModelLike,
    PathLike,
    output_folder,
    read_settings,
    result_files,
    with_stored_paths,
)
from unshortcut.commands.probe import probe_examples
from unshortcut.commands.review.asking import Judge
from unshortcut.config import HardwareConfig, ProbeConfig
from unshortcut.data import Examples, TableLike, writing
from unshortcut.data.answers_file import RANDOM
from unshortcut.errors import InputError
from unshortcut.evaluation.predictions import Predictor
from unshortcut.methods.settings import RunSettings
from unshortcut.records import ProbeTest, Review, ReviewRow
from unshortcut.runs.folder import RunFolder
from unshortcut.runs.inputs import read_texts
from unshortcut.runs.predictors import GivenModel, classes_of
from unshortcut.settings import ReviewSettings
from unshortcut.traffic.questions import round_sizes

_FIRST_ROWS = 200
_LATER_ROWS = 50
_PROBED_ROWS = 40  # for each test
_PROBED_TEXTS = 5000


def review(
    model: ModelLike,
    table: TableLike,
    *,
    out: PathLike | None = None,
    answers: TableLike | None = None,
    trained_on: TableLike | None = None,
    ask: ModelLike | None = None,
    overwrite: bool = False,
    classes: Sequence[str] | None = None,
    config: PathLike | None = None,
    **settings: Unpack[keywords.Review],
) -> Review:
    """Write a page on which a person labels texts: first random ones, and in later rounds those that teach most.

    Args:
        model: The model to review, in any form that `probe` takes.
        table: The traffic: texts or pairs from where the model is used. They need no labels.
        out: A folder for review.html and review.json.
        answers: The answers so far, to ask the next round. What that saves has them too.
        trained_on: The model's training table, which helps to choose the rows of a later round. A run finds its own.
        ask: Another model, to answer all the rounds in place of a person. Its answers go in answers.csv.
        overwrite: Replace an earlier review in `out`.
        classes: For a function that returns rows of probabilities: the name of each column.
        config: A TOML file of settings. Those that are given directly win.

    Returns:
        The `rows` that were asked, and the `cues`. `train` and `repair` take the saved answers as `answers`.
    """
    from unshortcut.commands.review.rounds import Rounds, in_random_order, rows_of, with_one_answer
    from unshortcut.report.review import answer_rows, review_page
    from unshortcut.runs.earlier import training_rows
    from unshortcut.runs.traffic import MOST_TEXTS, read_answers

    options = read_settings(ReviewSettings, config, settings)
    answers, trained_on = with_stored_paths(config, answers=answers, trained_on=trained_on)
    if out is None:
        raise InputError("`out` must name a folder for the review, such as `out='review/'`.")
    folder = output_folder(out)
    written = "review.html" if ask is None else "answers.csv"
    resumes = ask is not None and not _is_complete(folder)
    outputs = result_files(folder, "review", "cues", overwrite=overwrite or resumes, others=(written,))
    assert outputs
    with log.reporting(quiet=options.quiet):
        given = GivenModel(model, HardwareConfig.of(options), classes)
        asked = None if ask is None else GivenModel(ask, HardwareConfig.of(options), classes)
        read = read_texts(table, options, given.columns, labelled=False, most=MOST_TEXTS, seed=options.seed)
        texts = in_random_order(read.examples, options.seed)
        classes_of(given.predictor, texts.take(np.arange(min(len(texts), _FIRST_ROWS))))
        reviewed = with_one_answer(given, options.positive)
        reading = RunSettings(encoding=options.encoding)
        earlier = []
        old_rows = None
        if answers is not None:
            earlier = rows_of(read_answers(answers, texts.columns, reviewed.classes, reviewed.task, reading, fewest=1))
        if earlier or asked:
            found = training_rows(given, trained_on, reading, holds_out=False)
            old_rows = found.train if found else None
        rounds = Rounds(reviewed, texts, old_rows, earlier, options)
        if not len(rounds.texts):
            raise InputError(f"Every text of {texts.name} has an answer already. Give `repair` those, or more texts.")
        size = options.rows or (_LATER_ROWS if earlier else _FIRST_ROWS)
        record: Review = {
            "format": 1, "model": given.name, "table": texts.name, "classes": list(reviewed.classes),
            "rows": [], "earlier": len(earlier), "cues": [], "asked": asked.name if asked else None, "agreement": None,
        }  # fmt: skip
        if asked:
            judge = Judge(asked, reviewed.classes, folder, resumes=resumes)
            for round_size in round_sizes(size):
                rows = _answered(judge, asked.name, rounds.ask(round_size), texts)
                rounds.answered += [row for row in rows if "label" in row]
                record["rows"] += rows
            record["agreement"] = _agreement(reviewed, record["rows"], texts)
            if not rounds.answered:
                raise InputError(f"{asked.name} answered none of the texts. Check it, and run the same command again.")
        else:
            record["rows"] = rounds.ask(size)
            record["cues"] = [] if earlier else _suspect_cues(given, texts, size, options.seed)
        with outputs.writing(record) as staging:
            if asked:
                saved = answer_rows(rounds.answered)
                writing.write(staging / written, saved, dict.fromkeys(saved[0]))
            else:
                page = review_page(record, earlier, texts.columns.texts, _owners(folder, given))
                files.write_text(staging / written, page)
        log.info(f"Wrote {folder / written}.")
        return record


def _is_complete(folder: Path) -> bool:
    """Whether the folder holds a review that needs nothing more asked."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        record = json.loads((folder / "review.json").read_bytes())
        # Reviews without the key "earlier" did not store their labels in the record.
        return not record["asked"] or "earlier" not in record or all("label" in row for row in record["rows"])
    return False


def _answered(judge: Judge, name: str, rows: list[ReviewRow], like: Examples) -> list[ReviewRow]:
    if not rows:
        return []
    examples = like.with_rows([row["texts"] for row in rows])
    labels = judge.answers(replace(examples, lines=np.array([row["line"] for row in rows])))
    return [
        row if label is None else row | {"label": label, "labelled_by": Path(name).name}
        for row, label in zip(rows, labels, strict=True)
    ]


def _agreement(model: Predictor, rows: Sequence[ReviewRow], like: Examples) -> float | None:
    """On the random rows, since the others were chosen for being hard."""
    measuring = [row for row in rows if row["drawn"] == RANDOM and "label" in row]
    if not measuring:
        return None
    examples = like.with_rows([row["texts"] for row in measuring])
    given = model.decide(examples, model.predict_proba(examples)).argmax(1)
    return float(np.mean([model.classes[answer] == row["label"] for answer, row in zip(given, measuring, strict=True)]))


def _suspect_cues(model: GivenModel, texts: Examples, asked: int, seed: int) -> list[ProbeTest]:
    """Their examples show the model's answers, so they come from the texts that are the last to be asked about."""
    unasked = np.arange(max(asked, len(texts) - _PROBED_TEXTS), len(texts))
    probed = texts.take(unasked) if len(unasked) >= 2 * _PROBED_ROWS else texts
    tests = probe_examples(model, probed, ProbeConfig(test_rows=_PROBED_ROWS, seed=seed), False)["tests"]
    lines_asked = set(texts.lines[:asked].tolist())
    strongest: dict[str, ProbeTest] = {}
    for test in tests:
        if test["stands_out"]:
            examples = [example for example in test["examples"] if example["line"] not in lines_asked]
            strongest.setdefault(test["cue"], test | {"examples": examples})
    return list(strongest.values())


def _owners(folder: Path, model: GivenModel) -> list[str]:
    """A browser keeps the answers for the review's folder, and for the model if that has a place of its own."""
    owners = [str(folder.resolve())]
    if model.stored:
        path = RunFolder.of_model(model.name).path
        owners.append(str(path.resolve()) if path.exists() else model.name)
    return owners
