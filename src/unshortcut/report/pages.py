"""report.html: one file, with no script and nothing to fetch."""

import base64
from collections.abc import Collection, Sequence
from typing import Any

import jinja2
import regex
from markupsafe import Markup, escape

from unshortcut.cues.matcher import Matcher, words
from unshortcut.log import duration, printable
from unshortcut.records import AuditResult, Notes, RunRecord, Study
from unshortcut.report import study as study_report
from unshortcut.report import tables
from unshortcut.report.audit import reliance_table, view_title

_PAIRS_SHOWN = 12
_LONGEST_TEXT = 600


def run_page(record: RunRecord, pairs: Sequence[Notes]) -> str:
    metrics, baseline = record["metrics"], record["baseline_metrics"]
    bars: list[tuple[str, Any, Any]] = [
        (name, metrics[name]["accuracy"], baseline and baseline[name]["accuracy"]) for name in metrics
    ]
    for name, group in metrics["dev"]["slices"]["difficulty"]["groups"].items():
        if group["rows"]:
            theirs = baseline and baseline["dev"]["slices"]["difficulty"]["groups"][name]["accuracy"]
            bars.append((f"dev, {name} rows ({group['rows']:,})", group["accuracy"], theirs))
    return _render(
        "run.html",
        run=record,
        bars=bars,
        scores=tables.scores_table(metrics),
        baseline_scores=baseline and tables.scores_table(baseline),
        slices=tables.slices_table(metrics, baseline),
        pairs=[pair | {"shared": _shared(pair)} for pair in pairs[:_PAIRS_SHOWN]],
        pair_count=len(pairs),
        retrospections=[epoch for epoch in record["epochs"] if "retrospection" in epoch],
    )


def audit_page(audit: AuditResult) -> str:
    views = [{**view, "title": view_title(view)} for view in audit["views"]]
    return _render("audit.html", audit=audit, views=views, reliance=reliance_table(audit))


def study_page(study: Study, figure: bytes) -> str:
    shown = [table for table in study["tables"] if table["methods"]]
    return _render(
        "study.html",
        study=study,
        parts=[(study_report.caption(table), study_report.tables_of(table)) for table in shown],
        findings=[(table["title"], study_report.findings(table)) for table in shown],
        notes=study_report.notes(study),
        figure=base64.b64encode(figure).decode(),
    )


def _render(name: str, **values: Any) -> str:
    options: Any = {"autoescape": True, "undefined": jinja2.StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    environment = jinja2.Environment(loader=jinja2.PackageLoader("unshortcut.report"), **options)
    environment.filters |= {"percent": tables.percent, "marked": _marked, "duration": duration, "count": "{:,}".format}
    return environment.get_template(name).render(**values)


def _shared(pair: Notes) -> set[str]:
    wrong, partner = (
        {word for role in ("text", "pair") for word in words(pair.get(f"{side}_{role}", "")[:_LONGEST_TEXT])}
        for side in ("wrong", "partner")
    )
    return {word for word in wrong & partner if not regex.fullmatch(r"\p{P}", word)}


def _marked(text: str, phrases: Collection[str]) -> Markup:
    """The text, escaped, with the phrases in <mark>."""
    text = printable(" ".join(text[:_LONGEST_TEXT].split())) + "…" * (len(text) > _LONGEST_TEXT)
    parts, end = [], 0
    for start, stop in Matcher(phrases).spans(text):
        parts += [escape(text[end:start]), Markup("<mark>{}</mark>").format(text[start:stop])]
        end = stop
    return Markup().join([*parts, escape(text[end:])])
