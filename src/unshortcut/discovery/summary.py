"""An audit's shortcuts as they are returned and stored."""

from unshortcut.cues.spans import Pattern, grow
from unshortcut.data import Examples
from unshortcut.discovery.assessors import Assessors
from unshortcut.discovery.assessors.form import sample_texts
from unshortcut.discovery.audit import Shortcut
from unshortcut.discovery.decision import Evidence
from unshortcut.discovery.survey import Survey
from unshortcut.records import ShortcutList, ShortcutRecord


def shortcut_list(survey: Survey, assessors: Assessors | None = None) -> ShortcutList:
    assessors = assessors or Assessors(survey)
    audit = survey.audit
    records = [_record(shortcut, assessors.of_shortcut(shortcut), audit.examples) for shortcut in audit.shortcuts]
    return {"rows": len(audit.examples), "tried": audit.tests, "shortcuts": records}


def pattern_of(shortcut: Shortcut, examples: Examples) -> Pattern:
    """For a phrase: the dateline, signature or longer word that it is part of."""
    return grow(shortcut.word or shortcut.feature.key, sample_texts(examples, shortcut.feature.column, shortcut.rows))


def _record(shortcut: Shortcut, evidence: Evidence, examples: Examples) -> ShortcutRecord:
    kind = shortcut.cue.kind
    span = shortcut.feature.name
    if shortcut.is_phrase:
        kind = "phrase" if len(shortcut.feature.words) > 1 else "word"
        span = str(pattern_of(shortcut, examples))
    agreeing = shortcut.rows[examples.has_label(shortcut.label)[shortcut.rows]]
    return {
        "kind": kind,
        "cue": shortcut.feature.name,
        "span": span,
        "label": examples.classes[shortcut.label],
        "column": shortcut.feature.column,
        "rows": len(shortcut.rows),
        "coverage": len(shortcut.rows) / len(examples),
        "precision": shortcut.precision,
        "base_rate": shortcut.base_rate,
        "bits": shortcut.bits,
        "p_value": shortcut.p_value,
        "merged": shortcut.merged[:8],
        "avoid": shortcut.narrowest_cue.spec,
        "artefact": evidence.artefact,
        "suspicion": evidence.suspicion,
        "reasons": [sign.description for sign in evidence.signs],
        "examples": [
            {"line": int(examples.lines[row]), "texts": [texts[row][:400] for texts in examples.sides]}
            for row in agreeing[:3].tolist()
        ],
    }
