"""The model card, and report.html: one file, with no script and nothing to fetch."""

import base64
import difflib
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PureWindowsPath

import jinja2
import regex
from markupsafe import Markup, escape

from unshortcut.cues.matcher import Matcher, words
from unshortcut.log import duration, printable
from unshortcut.records import AuditResult, Notes, ProbeResult, RunRecord, Study
from unshortcut.report import advice, findings, probes, tables
from unshortcut.report import study as study_report
from unshortcut.report.findings import reliance_table, view_title
from unshortcut.tasks import task_of_run

_PAIRS_SHOWN = 12
_LONGEST_TEXT = 600


def run_page(record: RunRecord, pairs: Sequence[Notes], made: dict[str, list[Notes]]) -> str:
    metrics = record["metrics"]
    baseline = record["baseline_metrics"]
    task = task_of_run(record)
    score = task.metric
    bars: list[tuple[str, object, object]] = [
        (name, metrics[name].get(score), baseline and baseline[name].get(score)) for name in metrics
    ]
    for name, group in metrics["dev"].get("slices", {}).get("difficulty", {"groups": {}})["groups"].items():
        if group["rows"]:
            theirs = baseline and baseline["dev"]["slices"]["difficulty"]["groups"][name]["accuracy"]
            bars.append((f"dev, {name} rows ({group['rows']:,})", group["accuracy"], theirs))
    shown = [pair | {"shared": _shared(pair)} for pair in pairs[:_PAIRS_SHOWN]]
    return render(
        "run.html", run=record, task=task, bars=bars, pairs=shown, pair_count=len(pairs), made=made, tables=tables
    )


def model_card(record: RunRecord) -> str:
    """A card may be published, so it names a local model or file by its last part alone."""
    verdict = record["verdict"]
    settings = record["settings"]
    baseline = verdict.get("baseline", "plain")
    public = {
        "base": _public_name(record["repair"]["model"] if "repair" in record else settings["model"]),
        "method": PureWindowsPath(settings["method"]).name,
        "sentence": verdict["sentence"].replace(baseline, _public_name(baseline)),
    }
    scores = tables.markdown(tables.scores_table(record["metrics"]))
    return render("card.md", **record, **public, task=task_of_run(record), scores=scores)


def _public_name(model: str) -> str:
    """Only a Hub id keeps its owner. A folder can look like one, so the id must be in the Hub's cache."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):
        if not Path(model).exists() and try_to_load_from_cache(model, "config.json"):
            return model
    return PureWindowsPath(Path(model).resolve()).name


def audit_page(audit: AuditResult) -> str:
    views = [{**view, "title": view_title(view)} for view in audit["views"]]
    return render("audit.html", audit=audit, views=views, reliance=reliance_table(audit), findings=findings)


def probe_page(probe: ProbeResult) -> str:
    return render("probe.html", probe=probe)


def study_page(study: Study, figure: bytes) -> str:
    shown = [table for table in study["tables"] if table["methods"]]
    return render("study.html", study=study, shown=shown, text=study_report, figure=base64.b64encode(figure).decode())


def render(name: str, **values: object) -> str:
    return _environment(escapes=name != "card.md").get_template(name).render(**values)


@cache
def _environment(*, escapes: bool) -> jinja2.Environment:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("unshortcut.report"), autoescape=escapes)
    environment.undefined = jinja2.StrictUndefined
    environment.trim_blocks = True
    environment.lstrip_blocks = True
    environment.filters |= {"percent": tables.percent, "marked": _marked, "duration": duration, "count": "{:,}".format}
    environment.filters |= {"markdown": tables.escape_markdown, "exact_percent": tables.exact_percent}
    environment.globals |= {"changed": _changed, "probes": probes, "cause_sentence": findings.cause_sentence}
    environment.globals["trial_sentence"] = advice.trial_sentence
    return environment


def _shared(pair: Notes) -> set[str]:
    sides = (" ".join(pair.get(f"{side}_{role}", "") for role in ("text", "pair")) for side in ("wrong", "partner"))
    wrong, partner = (set(words(text[: 2 * _LONGEST_TEXT])) for text in sides)
    return {word for word in wrong & partner if not regex.fullmatch(r"\p{P}", word)}


def _changed(text: str, original: str) -> list[str]:
    """The phrases of a text that its original does not have in that place."""
    old, new = (
        words(version[: 2 * _LONGEST_TEXT]) for version in (original, text)
    )  # the cut must not show as a change
    edits = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [" ".join(new[start:end]) for kind, _, _, start, end in edits if kind in ("replace", "insert")]


def _marked(text: str, phrases: Collection[str]) -> Markup:
    """The text, escaped, with the phrases in <mark>."""
    text = printable(" ".join(text[:_LONGEST_TEXT].split())) + "…" * (len(text) > _LONGEST_TEXT)
    parts = []
    end = 0
    for start, stop in Matcher(phrases).spans(text):
        parts += [escape(text[end:start]), Markup("<mark>{}</mark>").format(text[start:stop])]
        end = stop
    return Markup().join([*parts, escape(text[end:])])
