"""A study's results as Markdown, LaTeX, CSV, a figure and a page."""

from pathlib import Path
from typing import Any

from unshortcut import console, files
from unshortcut.data import output
from unshortcut.report import study_tables, tables


def for_terminal(study: dict[str, Any]) -> str:
    parts = [
        part
        for table in study["tables"]
        if table["methods"]
        for part in (console.printable(study_tables.caption(table)), *map(tables.plain, study_tables.tables_of(table)))
    ]
    return "\n\n".join([*parts, "\n".join(study_tables.notes(study))])


def names(study: str) -> tuple[str, ...]:
    """The files that `write` makes, the page last."""
    page = "report.html" if study == "compare" else f"{study}.html"
    return (*(study + ending for ending in (".md", ".tex", ".csv", ".png")), page)


def write(study: dict[str, Any], out: Path) -> None:
    from unshortcut.report import pages, plots  # matplotlib is slow to import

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
    output.write(out / f"{study['name']}.csv", records, dict.fromkeys(records[0]))
    figure = plots.study_figure(study)
    with files.replacing(out / f"{study['name']}.png") as partial:
        partial.write_bytes(figure)
    files.write_text(out / names(study["name"])[-1], pages.study_page(study, figure))
