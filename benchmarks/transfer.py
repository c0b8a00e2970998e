"""What a model is worth on another source when no cue is named, and what 200 answers from that source add.

python -m benchmarks.transfer --data FOLDER [--seeds 2] [--cells stormfront,sms] [--models sentences,distilroberta]

It resumes, and tabulates every run that `--out` holds. "own source" is a set that played no part in the run.
Only all-MiniLM-L6 is also given answers.
"""

import json
from itertools import product
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import numpy as np

import unshortcut
from benchmarks import results
from benchmarks.common import MODELS, read_examples, records, seeded_parser, stored
from unshortcut.config import TableConfig
from unshortcut.data import Examples
from unshortcut.discovery.planner import PlanOptions, make_plan
from unshortcut.models.words import embedded
from unshortcut.report.tables import Cells, markdown, percent
from unshortcut.runs.inputs import read_labelled

_SET_ROWS, _ANSWERS, _TAUGHT_WITH = 800, 400, 600  # half of the answers are trained on
_SETTINGS = {"epochs": 2, "max_length": 64, "quiet": True}
Rows = list[dict[str, str]]


class Cell(NamedTuple):
    table: str
    rows: int
    held_out: str | None = None  # a value of the column `source`


CELLS = {"stormfront": Cell("stormfront", 4000), "sms": Cell("spam", 2500, "sms")}
CELLS |= {"spamassassin": Cell("spam", 2500, "spamassassin")}
CELLS |= {name: Cell("abuse", 3000, name) for name in ("davidson", "olid")}
CELLS |= {name: Cell("reviews", 2000, name) for name in ("airline", "books", "dvd", "electronics", "kitchen")}
_MAIN_MODEL = "sentences"


def tables(cell: Cell, data: Path) -> tuple[Rows, dict[str, Rows], Rows]:
    """The training rows, the sets to score, and other rows from the source of the first new set."""
    if cell.held_out:
        train, dev = (read_examples(data, f"{cell.table}/{split}", extra=["source"]) for split in ("train", "dev"))
        (own, answers), (seen, new) = (_split(examples, cell.held_out) for examples in (train, dev))
        sets = {"own source": records(seen, _SET_ROWS), cell.held_out: records(new, _SET_ROWS)}
        return records(own, cell.rows), sets, records(answers, _ANSWERS)
    files = {"own source": "stormfront/dev", "HateXplain": "hatexplain/test"}
    files |= {"templates": "dixon_templates/test_small", "HateCheck": "hatecheck/test"}
    sets = {name: _as_hate(records(read_examples(data, file), _SET_ROWS)) for name, file in files.items()}
    answers = _as_hate(records(read_examples(data, "hatexplain/train"), _ANSWERS))
    return records(read_examples(data, "stormfront/train"), cell.rows), sets, answers


def _split(examples: Examples, source: str) -> tuple[Examples, Examples]:
    is_held = np.array(examples.extra["source"]) == source
    return examples.take(np.flatnonzero(~is_held)), examples.take(np.flatnonzero(is_held))


def _as_hate(rows: Rows) -> Rows:
    hateful = ("hate", "hatespeech", "toxic", "hateful")
    return [row | {"label": "hate" if row["label"] in hateful else "not-hate"} for row in rows]


def trained(cell: Cell, data: Path, folder: Path, model: str, seed: int) -> dict:
    train, sets, _ = tables(cell, data)
    if not (folder / "run.json").exists():
        options = {"model": MODELS[model], "seed": seed, "out": folder, **_SETTINGS}
        unshortcut.train(train, method="wise-ft", challenge=sets, baseline=True, **options)
    record = unshortcut.Run(folder).record
    scores = {name: [record[side][name]["auroc"] for side in ("baseline_metrics", "metrics")] for name in sets}
    return {"sets": scores, "share": record["diagnostics"].get("weight_share"), "seconds": record["seconds"]}


def answered(cell: Cell, data: Path, folder: Path, seed: int) -> dict[str, float]:
    train, sets, answers = tables(cell, data)
    out, sets = folder.with_name(f"{folder.name}-answers"), dict(list(sets.items())[:2])
    if not (out / "run.json").exists():
        options = {"max_rows": _TAUGHT_WITH, "out": out, "seed": seed, "quiet": True}
        unshortcut.repair(folder, train, answers=answers, **options)
    return {name: unshortcut.evaluate(out, rows, quiet=True)[0]["auroc"] for name, rows in sets.items()}


def with_auto(cell: Cell, data: Path, folder: Path, model: str, seed: int) -> dict[str, float]:
    train, sets, _ = tables(cell, data)
    if not (folder / "run.json").exists():
        unshortcut.train(train, challenge=sets, model=MODELS[model], seed=seed, out=folder, **_SETTINGS)
    return {name: unshortcut.Run(folder).record["metrics"][name]["auroc"] for name in sets}


def treated(cell: Cell, data: Path) -> list[str]:
    """What `auto` would do to these rows. With nothing, it is plain training."""
    examples = read_labelled(tables(cell, data)[0], TableConfig(), "the rows").examples
    plan = make_plan(examples, PlanOptions(embed=embedded))
    return sorted({step.cue for step in (*plan.edits, *plan.offsets)}) or ["nothing"]


def tabulated(out: Path) -> Cells:
    cells = [["training table", "seeds", "auto treats", "AUROC on", "plain", "auto", "wise-ft", "then 200 answers"]]
    for name in CELLS:
        runs, by_auto, taught = (
            [json.loads(path.read_text()) for path in sorted(out.glob(f"{name}-seed?{kind}.json"))]
            for kind in ("", "-auto", "-answers")
        )
        if not runs:
            continue
        cues = json.loads((out / f"{name}-plan.json").read_text())
        title = [_title(name), str(len(runs)), ", ".join(cues)]
        for at, key in enumerate(runs[0]["sets"]):
            plain, averaged = (percent(mean(run["sets"][key][side] for run in runs)) for side in (0, 1))
            auto, more = (
                percent(mean(run[key] for run in own)) if own and key in own[0] else "" for own in (by_auto, taught)
            )
            cells.append([*([""] * len(title) if at else title), key, plain, auto, averaged, more])
    return cells


def by_encoder(out: Path, names: list[str], models: list[str]) -> Cells:
    """For the first seed: plain's AUROC, and what weight averaging adds."""
    cells, minutes = [["training table", "AUROC on", *(MODELS[name].split("/")[1] for name in models)]], []
    for name in names:
        runs = [json.loads((out / model / f"{name}-seed0.json").read_text()) for model in models]
        minutes.append([run["seconds"] / 60 for run in runs])
        for at, key in enumerate(runs[0]["sets"]):
            scores = [run["sets"][key] for run in runs]
            shown = [f"{percent(plain)} ({100 * (averaged - plain):+.1f})" for plain, averaged in scores]
            cells.append(["" if at else _title(name), key, *shown])
    return [*cells, ["minutes a run", "", *(f"{mean(own):.1f}" for own in zip(*minutes, strict=True))]]


def _title(name: str) -> str:
    return CELLS[name].table + (f" without {name}" if CELLS[name].held_out else "")


def run_cell(name: str, data: Path, out: Path, model: str, seed: int) -> None:
    cell, folder = CELLS[name], out / f"{name}-seed{seed}"
    found = stored(folder.with_suffix(".json"), trained, cell, data, folder, model, seed)
    if stored(out / f"{name}-plan.json", treated, cell, data) != ["nothing"]:
        auto = out / f"{folder.name}-auto"
        stored(auto.with_suffix(".json"), with_auto, cell, data, auto, model, seed)
    if list(found["sets"].values())[1][0] < 0.9 and model == _MAIN_MODEL:
        stored(out / f"{folder.name}-answers.json", answered, cell, data, folder, seed)


def main() -> None:
    parser = seeded_parser(__doc__, "build/transfer")
    parser.add_argument("--cells", default=",".join(CELLS))
    parser.add_argument("--models", default=_MAIN_MODEL, help="with several, the table compares them")
    options = parser.parse_args()
    names, models, out = options.cells.split(","), options.models.split(","), options.out
    for seed, name, model in product(range(options.seeds), names, models):
        run_cell(name, options.data, out / model, model, seed)
    if len(models) > 1:
        table, cells = "encoders", by_encoder(out, names, models)
        flags = f"--seeds 1 --models {options.models} --cells {options.cells}"
    else:
        table, cells = models[0], tabulated(out / models[0])
        flags = f"--seeds {options.seeds}"
    print(markdown(cells))
    results.record(f"transfer-{table}", cells, f'make transfer DATA=data OPTIONS="{flags}"')


if __name__ == "__main__":
    main()
