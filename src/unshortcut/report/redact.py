"""Results without the table's own words. Line numbers stay, and so do column names, labels and the user's own cues."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from unshortcut.cues.treatment import Finding
from unshortcut.records import ProbeResult, ProbeTest, RunRecord, ShortcutList

HIDDEN = "(redacted)"
_GENERAL = ("overlap", "length", "style", "style:spelling", "list:identity", "list:gender", "list:countries")
_Audit = TypeVar("_Audit", bound=ShortcutList)


def audit(found: _Audit) -> _Audit:
    shortcuts = []
    for number, cue in enumerate(found["shortcuts"], 1):
        hidden: Any = {"merged": [], "examples": [{"line": each["line"], "texts": []} for each in cue["examples"]]}
        if cue["kind"] in ("word", "phrase", "column"):
            hidden |= dict.fromkeys(("cue", "span"), f"{cue['kind']} {number} {HIDDEN}")
            hidden["avoid"] = cue["avoid"] if cue["kind"] == "column" else HIDDEN
        shortcuts.append(cue | hidden)
    return cast(_Audit, {**found, "shortcuts": shortcuts})


def probe(result: ProbeResult, named: Collection[str]) -> ProbeResult:
    return result | {"tests": tests(result["tests"], named)}


def tests(found: Sequence[ProbeTest], named: Collection[str]) -> list[ProbeTest]:
    specs, redacted = sorted({test["cue"] for test in found}), []
    for test in found:
        is_known = test["cue"] in (*named, *_GENERAL)
        span = test["cue"] if is_known else f"phrase {specs.index(test['cue']) + 1} {HIDDEN}"
        examples: Any = [
            {key: value for key, value in each.items() if key not in ("before", "after")} for each in test["examples"]
        ]
        redacted.append(
            test
            | {
                "cue": span if is_known else HIDDEN,
                "span": span,
                "name": f"{span}: {test['edit']}",
                "examples": examples,
            }
        )
    return redacted


def cues(specs: Sequence[str], named: Collection[str] = ()) -> tuple[str, ...]:
    return tuple(dict.fromkeys(spec if spec in (*named, *_GENERAL) else HIDDEN for spec in specs))


def finding(found: Finding, named: Collection[str]) -> Finding:
    return (
        found
        if found.kind == "counter_pairs"
        else replace(found, cues=cues(found.cues, named), suggested=cues(found.suggested, named))
    )


def run(record: RunRecord, named: Collection[str]) -> RunRecord:
    """Its findings must have been redacted before they were put into words."""
    bias = {
        key: value for key, value in (record["bias"] or {}).items() if key == "reasons" or not isinstance(value, list)
    }
    avoid = list(cues(record["settings"]["avoid"], named))
    record = record | {
        "audit": audit(record["audit"]),
        "bias": bias or None,
        "settings": record["settings"] | {"avoid": avoid},
    }
    if repair := record.get("repair"):
        record["repair"] = repair | {
            "cues": avoid,
            "before": tests(repair["before"], named),
            "after": tests(repair["after"], named),
        }
    return cast(RunRecord, record)
