"""report.html: one file, with no script and nothing to fetch."""

import base64
from collections.abc import Collection, Sequence
from typing import Any

import jinja2
import regex
from markupsafe import Markup, escape

from unshortcut.console import duration, printable
from unshortcut.data.words import pattern, words
from unshortcut.report import audit_text, study_tables, tables

_PAIRS_SHOWN = 12
_LONGEST_TEXT = 600


def run_page(record: dict[str, Any], pairs: Sequence[dict[str, Any]]) -> str:
    baseline = record["baseline_metrics"] or {}
    bars = [
        (name, scores["accuracy"], baseline.get(name, {}).get("accuracy")) for name, scores in record["metrics"].items()
    ]
    ours, theirs = (
        metrics.get("dev", {}).get("slices", {}).get("difficulty") for metrics in (record["metrics"], baseline)
    )
    for name, group in ours["groups"].items():
        if group["rows"]:
            bars.append(
                (
                    f"dev, {name} rows ({group['rows']:,})",
                    group["accuracy"],
                    theirs and theirs["groups"][name]["accuracy"],
                )
            )
    return _render(
        "run.html",
        run=record,
        bars=bars,
        scores=tables.scores_table(record["metrics"]),
        baseline_scores=baseline and tables.scores_table(baseline),
        slices=tables.slices_table(record["metrics"], baseline),
        pairs=[pair | {"shared": _shared(pair)} for pair in pairs[:_PAIRS_SHOWN]],
        pair_count=len(pairs),
        retrospections=[epoch for epoch in record["epochs"] if "retrospection" in epoch],
    )


def audit_page(audit: dict[str, Any]) -> str:
    views = [view | {"title": audit_text.view_title(view)} for view in audit["views"]]
    return _render("audit.html", audit=audit, views=views, reliance=audit_text.reliance_table(audit))


def study_page(study: dict[str, Any], figure: bytes) -> str:
    shown = [table for table in study["tables"] if table["methods"]]
    return _render(
        "study.html",
        study=study,
        parts=[(study_tables.caption(table), study_tables.tables_of(table)) for table in shown],
        findings=[(table["title"], study_tables.findings(table)) for table in shown],
        notes=study_tables.notes(study),
        figure=base64.b64encode(figure).decode(),
    )


def _render(name: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("unshortcut.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": tables.percent, "marked": _marked, "duration": duration, "count": "{:,}".format}
    return environment.get_template(name).render(**values)


def _shared(pair: dict[str, Any]) -> set[str]:
    wrong, partner = (
        {word for role in ("text", "pair") for word in words(pair.get(f"{side}_{role}", "")[:_LONGEST_TEXT])}
        for side in ("wrong", "partner")
    )
    return {word for word in wrong & partner if not regex.fullmatch(r"\p{P}", word)}


def _marked(text: str, phrases: Collection[str]) -> Markup:
    """The text, escaped, with the phrases in <mark>."""
    text = printable(" ".join(text[:_LONGEST_TEXT].split())) + "…" * (len(text) > _LONGEST_TEXT)
    parts, end = [], 0
    for start, stop in sorted(found.span() for phrase in phrases for found in pattern(phrase).finditer(text)):
        if start >= end:
            parts += [escape(text[end:start]), Markup("<mark>{}</mark>").format(text[start:stop])]
            end = stop
    return Markup().join([*parts, escape(text[end:])])
