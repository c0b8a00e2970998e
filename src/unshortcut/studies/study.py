"""Make a study's runs, and write what they show."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from filelock import FileLock

from unshortcut import files, log
from unshortcut.outputs import Outputs
from unshortcut.records import Study
from unshortcut.report import study_files
from unshortcut.studies.paper.figures import FIGURES, FINDINGS
from unshortcut.studies.runner import Comparison, execute
from unshortcut.studies.summary import summarise

FORMAT = 1


def run_study(
    name: str, comparisons: Sequence[Comparison], out: Path, shard: tuple[int, int], *, dry_run: bool
) -> Study:
    outputs = Outputs(out, f"{name}.json", "tables", study_files.names(name), out / "runs" / f".{name}.partial")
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
        with lock, outputs.writing(study) as staging:
            study_files.write(study, staging)
        log.info(f"Wrote {out / name}.md, with .tex, .csv, .json, .png and a page beside it.")
    return study
