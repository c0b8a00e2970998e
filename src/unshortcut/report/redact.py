"""Results without the table's own words. Line numbers stay, and so do column names, labels and the user's own cues.

Fields are allowed in, and not filtered out: a new one stays out of redacted results until it is listed here.
"""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar, cast

from unshortcut.cues.kinds.terms import LISTS, is_term_list
from unshortcut.edits.treatment import Finding
from unshortcut.records import Evaluation, Notes, ProbeResult, ProbeTest, RunRecord, Scores, TableSummary

HIDDEN = "(redacted)"
_GENERAL = ("overlap", "length", "style", "style:spelling", *LISTS)
_RUN = "format method_version classes columns versions hardware reused made_rows thresholds chosen_epoch verdict "
_RUN += "verdicts training_table seconds"
_SHORTCUT = "kind label column rows coverage precision base_rate bits p_value artefact suspicion reasons reliance"
_AUDIT = "format rows tried majority views model lacks caution probe"
_TEST = "edit column artefact should_change rows flip_rate interval control_flip_rate stands_out answers_after "
_TEST += "directions worst_rate p_value replaces_a_text"
_NO_ADVICE: Notes = {"trials": [], "questions": [], "next": None}  # it would name the cues
_Record = TypeVar("_Record")


def _allowed(record: object, names: str) -> Notes:
    return {name: value for name, value in cast(Notes, record).items() if name in names.split()}


def _numbers(notes: object) -> Notes:
    """Of a method's own notes, which may hold anything."""
    return {name: value for name, value in cast(Notes, notes).items() if _is_numeric(value)}


def _is_numeric(value: object) -> bool:
    if isinstance(value, dict | list):
        return bool(value) and all(map(_is_numeric, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, int | float)


def cues(specs: Sequence[str], named: Collection[str] = ()) -> tuple[str, ...]:
    return tuple(dict.fromkeys(spec if spec in (*named, *_GENERAL) else HIDDEN for spec in specs))


def finding(found: Finding, named: Collection[str]) -> Finding:
    if found.kind == "counter_pairs":  # it names edits
        return found
    return replace(found, cues=cues(found.cues, named), suggested=cues(found.suggested, named))


def table(summary: TableSummary) -> TableSummary:
    skipped = [{"line": row["line"], "reason": HIDDEN} for row in summary["skipped"]]
    return cast(
        TableSummary, _allowed(summary, "name rows columns labels fingerprint truncated") | {"skipped": skipped}
    )


def audit(found: _Record) -> _Record:
    given = cast(Notes, found)
    shortcuts = []
    for number, cue in enumerate(given["shortcuts"], 1):
        names = _allowed(cue, "cue span avoid")
        if cue["kind"] not in ("overlap", "length", "style", "spelling"):
            names = dict.fromkeys(("cue", "span"), f"{cue['kind']} {number} {HIDDEN}")
            names["avoid"] = cue["avoid"] if cue["kind"] == "column" else HIDDEN
        lines = [{"line": example["line"], "texts": []} for example in cue["examples"]]
        shortcuts.append(_allowed(cue, _SHORTCUT) | names | {"merged": [], "examples": lines})
    whole: Notes = {"table": table(given["table"])} | _NO_ADVICE if "table" in given else {}
    summary = given.get("sources")
    if summary:
        numbered = [
            source | {"source": f"source {number} {HIDDEN}"} for number, source in enumerate(summary["sources"], 1)
        ]
        whole["sources"] = summary | {"sources": numbered}
    return cast(_Record, _allowed(found, _AUDIT) | whole | {"shortcuts": shortcuts})


def probe(result: ProbeResult, named: Collection[str]) -> ProbeResult:
    """Its `not_tested` must have been written without phrases."""
    kept = _allowed(result, "format model table rows answers outcome not_tested untested_cues")
    return cast(ProbeResult, kept | {"tests": tests(result["tests"], named), "sentence": ""} | _NO_ADVICE)


def tests(found: Sequence[ProbeTest], named: Collection[str]) -> list[ProbeTest]:
    specs = sorted({test["cue"] for test in found})
    redacted = []
    for test in found:
        (cue,) = cues([test["cue"]], named)
        span = f"phrase {specs.index(test['cue']) + 1} {HIDDEN}" if cue == HIDDEN else cue
        examples = [_allowed(example, "line answer_before answer_after score_change") for example in test["examples"]]
        names = {"cue": cue, "span": span, "name": f"{span}: {test['edit']}", "examples": examples}
        redacted.append(cast(ProbeTest, _allowed(test, _TEST) | names))
    return redacted


def scores(by_set: Mapping[str, Scores] | None) -> Notes | None:
    """The groups of a slice are named by a column's values, so they are numbered instead."""
    if by_set is None:
        return None
    redacted = cast(Notes, copy.deepcopy(by_set))
    for scored in redacted.values():
        for name, sliced in scored.get("slices", {}).items():
            if name != "difficulty" and not is_term_list(name):
                names = {group: f"group {number} {HIDDEN}" for number, group in enumerate(sliced["groups"], 1)}
                sliced["groups"] = dict(zip(names.values(), sliced["groups"].values(), strict=True))
                sliced["worst"] = names[sliced["worst"]]
    return redacted


def evaluations(by_set: Mapping[str, Evaluation]) -> list[Notes]:
    ours = scores(by_set) or {}
    theirs = scores({name: record["baseline"] for name, record in by_set.items() if "baseline" in record}) or {}
    return [record | ({"baseline": theirs[name]} if name in theirs else {}) for name, record in ours.items()]


def run(record: RunRecord, named: Collection[str]) -> RunRecord:
    """Its findings must have been redacted before they were put into words."""
    avoid = list(cues(record["settings"]["avoid"], named))
    bias = record["bias"] or {}
    warnings = record["warnings"]
    kept = _allowed(record, _RUN) | {
        "settings": record["settings"] | {"avoid": avoid},
        "fingerprints": record["fingerprints"],
        "data": {name: table(summary) for name, summary in record["data"].items()},
        "audit": audit(record["audit"]),
        "bias": _numbers(bias) | _allowed(bias, "reasons") or None,
        "epochs": list(map(_numbers, record["epochs"])),
        "diagnostics": _numbers(record["diagnostics"]),
        "metrics": scores(record["metrics"]),
        "metrics_with_bias": scores(record["metrics_with_bias"]),
        "baseline_metrics": scores(record["baseline_metrics"]),
        "warnings": [],
    }
    if warnings:
        kept["warnings"] = [f"{len(warnings)} were shown during the run. They may quote rows, and are not kept."]
    repair = record.get("repair")
    if repair:
        probed = {"cues": avoid, "before": tests(repair["before"], named), "after": tests(repair["after"], named)}
        kept["repair"] = _allowed(repair, "model labels rows changed") | probed
    return cast(RunRecord, kept)
