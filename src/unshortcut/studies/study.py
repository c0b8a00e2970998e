"""Make a study's runs, and write what they show."""

from contextlib import nullcontext
from pathlib import Path

from filelock import FileLock

from unshortcut import files, log
from unshortcut.data import writing
from unshortcut.files import Outputs
from unshortcut.records import Study
from unshortcut.report import pages, plots, redact, tables
from unshortcut.report import study as study_tables
from unshortcut.studies.execution import Execution
from unshortcut.studies.paper.tasks import FINDINGS
from unshortcut.studies.runner import PlannedTable
from unshortcut.studies.summary import summarise

FORMAT = 1


def run_study(name: str, comparisons: list[PlannedTable], out: Path, execution: Execution) -> Study:
    outputs = Outputs(out, f"{name}.json", "tables", _file_names(name), out / "runs" / f".{name}.partial")
    lock = FileLock(out / "runs" / ".lock")  # shards that share the folder take turns with the results
    with files.writing(out), lock if (out / "runs").is_dir() else nullcontext():
        outputs.check_free()
    execution.make([run for table in comparisons for run in table.all_runs])
    if execution.dry_run or not log.is_main_process():
        tables = []
    else:
        tables = [summarise(table, out) for table in comparisons]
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
    overview = study_tables.by_source(study)
    markdown = list(map(tables.markdown, overview))
    latex = [tables.latex(part, "Each source held out in turn") for part in overview]
    for table in (table for table in study["tables"] if table["methods"]):
        caption = study_tables.caption(table)
        parts = study_tables.tables_of(table)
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
