"""Make a study's runs, sum them up by method, and write what they show."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from statistics import mean, stdev

from filelock import FileLock

from unshortcut import files, log
from unshortcut.data import writing
from unshortcut.evaluation import metrics
from unshortcut.evaluation.metrics import Metric, measure
from unshortcut.evaluation.verdict import Both, Comparison
from unshortcut.files import Outputs
from unshortcut.records import MethodSummary, PlantedSummary, RunRecord, SetSummary, Spread, Study, StudyTable
from unshortcut.report import pages, plots, redact, tables
from unshortcut.report import study as study_tables
from unshortcut.studies.paper.tasks import FIGURES, FINDINGS
from unshortcut.studies.runner import PlannedRun, PlannedTable, execute
from unshortcut.tasks import Predictions

FORMAT = 1
PRIOR_CORRECTED = "plain, prior-corrected"
LEAST_GAP = 0.1  # between the oracle and plain, for recovery to mean something
_IMBALANCE = 1.2  # the largest class against the smallest

BySeed = dict[int, dict[str, Predictions]]  # a method's predictions, by seed and set


def run_study(name: str, comparisons: list[PlannedTable], out: Path, shard: tuple[int, int], *, dry_run: bool) -> Study:
    outputs = Outputs(out, f"{name}.json", "tables", _file_names(name), out / "runs" / f".{name}.partial")
    lock = FileLock(out / "runs" / ".lock")  # shards that share the folder take turns with the results
    with files.writing(out), lock if (out / "runs").is_dir() else nullcontext():
        outputs.check_free()
    execute([run for each in comparisons for runs in each.runs.values() for run in runs], shard, dry_run=dry_run)
    tables = [] if dry_run or not log.is_main_process() else [summarise(each, out) for each in comparisons]
    if name.startswith("table"):
        for table in tables:
            for row in table["methods"]:
                for where, scores in row["sets"].items():
                    scores["paper"] = FIGURES.get((row["method"], table["name"], where))
    study: Study = {"format": FORMAT, "name": name, "tables": tables, "paper": FINDINGS.get(name)}
    if any(table["methods"] for table in tables):
        study["audit"] = comparisons[0].benchmark.inputs.audited[1] if name == "compare" else None
        if study["audit"] and comparisons[0].benchmark.settings.redact:
            study["audit"] = redact.audit(study["audit"])
        with lock, outputs.writing(study) as staging:
            _write_files(study, staging)
        log.info(f"Wrote {out / name}.md, with .tex, .csv, .json, .png and a page beside it.")
    return study


def _file_names(study: str) -> tuple[str, ...]:
    """The files that `_write_files` makes, the page last."""
    page = "report.html" if study == "compare" else f"{study}.html"
    return (*(study + ending for ending in (".md", ".tex", ".csv", ".png")), page)


def _write_files(study: Study, out: Path) -> None:
    markdown = list(map(tables.markdown, overview := study_tables.by_source(study)))
    latex = [tables.latex(part, "Each source held out in turn") for part in overview]
    for table in (table for table in study["tables"] if table["methods"]):
        caption, parts = study_tables.caption(table), study_tables.tables_of(table)
        markdown += [tables.escape_markdown(caption), *map(tables.markdown, parts)]
        latex += [tables.latex(part, caption) for part in parts]
    notes = study_tables.notes(study)
    markdown.append("\n".join(f"- {tables.escape_markdown(note)}" for note in notes))
    latex.append("\n".join(f"% {note}" for note in ["Needs the booktabs package.", *notes]))
    for ending, blocks in ((".md", markdown), (".tex", latex)):
        files.write_text(out / (study["name"] + ending), "\n\n".join(blocks) + "\n")
    records = study_tables.long_form(dict(study))
    writing.write(out / f"{study['name']}.csv", records, dict.fromkeys(records[0]))
    (out / f"{study['name']}.png").write_bytes(figure := plots.study_figure(study))
    files.write_text(out / _file_names(study["name"])[-1], pages.study_page(study, figure))


def read_predictions(runs: Sequence[PlannedRun]) -> BySeed:
    return {run.method.settings.seed: run.folder.read_predictions() for run in runs if run.is_done}


def prior_corrected(plain: BySeed, counts: list[int]) -> BySeed:
    """Empty where the classes are about balanced."""
    if max(counts) <= _IMBALANCE * min(counts):
        return {}
    return {seed: {name: own.without_prior(counts) for name, own in sets.items()} for seed, sets in plain.items()}


def summarise(comparison: PlannedTable, out: Path) -> StudyTable:
    """Each method's scores by set, with its differences from plain."""
    benchmark, planned = comparison.benchmark, comparison.runs
    # Each row of the table has predictions, and the label of the runs that they come from.
    rows = {label: (found, label) for label, runs in planned.items() if (found := read_predictions(runs))}
    counts, plain = list(benchmark.inputs.train.class_counts().values()), rows["plain"][0] if "plain" in rows else {}
    if corrected := prior_corrected(plain, counts):
        rows = {"plain": rows["plain"], PRIOR_CORRECTED: (corrected, "plain")} | rows
    for label, (own, _) in list(rows.items()):
        if all("dev +bias" in sets for sets in own.values()):
            rows[f"{label} +bias"] = {seed: {"dev": sets["dev +bias"]} for seed, sets in own.items()}, label
    metric = metrics.f1_of(benchmark.positive) if benchmark.positive else metrics.accuracy
    names = [name for name in benchmark.inputs.sets if comparison.sets is None or name in comparison.sets]
    methods: list[MethodSummary] = []
    for label, (own, source) in rows.items():
        folders = [run.folder for run in planned[source] if run.method.settings.seed in own]
        records, scored = [folder.read() for folder in folders], next(iter(own.values()))
        row: MethodSummary = {
            "method": label,
            "seeds": list(own),
            "seconds": mean(record["seconds"] for record in records),
            "reused": sorted({stage for record in records for stage in record["reused"]}),
            "pairs": _pairs(records),
            "runs": [folder.path.relative_to(out).as_posix() for folder in folders] if source == label else [],
            "sets": {
                name: _scores(name, own, {} if own is plain else plain, metric) for name in names if name in scored
            },
        }
        if benchmark.oracle and "against" in scored:
            row["planted"] = planted_summary(own, len(counts))
        methods.append(row)
    _add_recovery({row["method"]: row["planted"] for row in methods if "planted" in row})
    return {
        "name": benchmark.name,
        "model": benchmark.settings.model,
        "rows": len(benchmark.inputs.train),
        "score": "F1" if benchmark.positive else "accuracy",
        "sets": names,
        "methods": methods,
        "missing": sum(not run.is_done for runs in planned.values() for run in runs),
        "title": comparison.title,
        "x": comparison.x,
    }


def _scores(name: str, own: BySeed, plain: BySeed, metric: Metric) -> SetSummary:
    kinds = (metric, metrics.accuracy, metrics.auroc)
    score, accuracy, auroc = ([measure(kind, sets[name]) for sets in own.values()] for kind in kinds)
    has_auroc = not any(map(math.isnan, auroc))  # a set with one class has none
    scores = SetSummary(score=_spread(score), accuracy=_spread(accuracy), auroc=_spread(auroc) if has_auroc else None)
    if seeds := [seed for seed in own if seed in plain]:
        judged, dev = (Both(*([runs[seed][key] for seed in seeds] for runs in (own, plain))) for key in (name, "dev"))
        comparison = Comparison(judged, None if name == "dev" else dev, metric)
        scores["difference"] = comparison.gain
        scores["outcome"], _, scores["only_shift"] = comparison.ruling()
        if comparison.auroc_gain:
            scores["auroc_difference"] = comparison.auroc_gain
    return scores


def _spread(values: list[float]) -> Spread:
    return {"mean": mean(values), "spread": stdev(values) if len(values) > 1 else None, "by_seed": values}


def _pairs(records: list[RunRecord]) -> float | None:
    found = [[one["retrospection"]["pairs"] for one in each["epochs"] if "retrospection" in one] for each in records]
    return mean(map(sum, found)) if any(found) else None


def planted_summary(own: BySeed, classes: int) -> PlantedSummary:
    """The score is that of the worse of the two sets, so that a model cannot win by inverting the cue."""
    sides = [(sets["against"], sets["with"]) for sets in own.values()]
    scores = [min(measure(metrics.balanced_accuracy, side) for side in both) for both in sides]
    worst = [min(one.correct[one.gold == label].mean() for one in both for label in set(one.gold)) for both in sides]
    return {"score": _spread(scores), "chance": 1 / classes, "worst_group": float(mean(worst)), "recovery": None}


def _add_recovery(planted: dict[str, PlantedSummary]) -> None:
    score = {label: row["score"]["mean"] for label, row in planted.items()}
    if {"plain", "oracle"} <= score.keys() and (gap := score["oracle"] - score["plain"]) >= LEAST_GAP:
        for label, row in planted.items():
            row["recovery"] = (score[label] - score["plain"]) / gap
