"""A study's results as Markdown, LaTeX, CSV, a figure and a page."""

from pathlib import Path

from unshortcut import files
from unshortcut.data import writing
from unshortcut.records import Study
from unshortcut.report import pages, plots, tables
from unshortcut.report import study as study_tables


def names(study: str) -> tuple[str, ...]:
    """The files that `write` makes, the page last."""
    page = "report.html" if study == "compare" else f"{study}.html"
    return (*(study + ending for ending in (".md", ".tex", ".csv", ".png")), page)


def write(study: Study, out: Path) -> None:
    markdown, latex = [], []
    for table in (table for table in study["tables"] if table["methods"]):
        caption, parts = study_tables.caption(table), study_tables.tables_of(table)
        markdown += [tables.escape_markdown(caption), *map(tables.markdown, parts)]
        latex += [tables.latex(part, caption) for part in parts]
    notes = study_tables.notes(study)
    markdown.append("\n".join(f"- {tables.escape_markdown(note)}" for note in notes))
    latex.append("\n".join(f"% {note}" for note in ["Needs the booktabs package.", *notes]))
    for ending, blocks in ((".md", markdown), (".tex", latex)):
        files.write_text(out / (study["name"] + ending), "\n\n".join(blocks) + "\n")
    records = study_tables.long_form(study)
    writing.write(out / f"{study['name']}.csv", records, dict.fromkeys(records[0]))
    (out / f"{study['name']}.png").write_bytes(figure := plots.study_figure(study))
    files.write_text(out / names(study["name"])[-1], pages.study_page(study, figure))
