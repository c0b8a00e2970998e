"""What an audit or a method found in a table, in words and tables."""

import re
import shlex
from collections.abc import Sequence
from itertools import chain, count
from os import PathLike
from pathlib import Path
from statistics import mean

from unshortcut.config import TableConfig
from unshortcut.edits.treatment import Finding, FindingKind
from unshortcut.errors import listed, quoted
from unshortcut.log import points, printable
from unshortcut.records import AuditResult, Cause, ShortcutRecord, SourceSummary, ViewScores
from unshortcut.report import advice, probes
from unshortcut.report.tables import Cells, percent, plain

CAUTION = (
    "A cue that predicts the label may be real signal, as 'terrible' is in reviews. "
    "Only you can judge which ones the model should not rely on."
)
_SHOWN = 10
_FINDINGS: dict[FindingKind, str] = {
    "single_texts": "In single texts, a shortcut and a meaningful word look alike, so it treats the cues that you "
    "name, with what takes their place. If you name none, it treats only a dateline, signature or planted-looking word "
    "that the task can do without.",
    "unasked": "It avoids {cues} unasked, as likely artefacts that explain {explained} of the label.",
    "cheap_guess": "Without them, a linear model of the words loses {cost_points} points of balanced "
    "accuracy on held-out "
    "rows. Dev may fall by about as much, since it has those cues too.",
    "costly_guess": "It keeps {cues}, since balanced accuracy on held-out rows falls by {cost_points} "
    "points without that: "
    "if it is a shortcut and not the meaning, add `avoid={suggested}`",
    "averaged": "It moves the weights {share} of the way back to those that it started from.",
    "not_averaged": "It keeps the fine-tuned weights: moving them back costs too much on dev.",
    "several_labels": "Where rows can have several labels, only the cues that you name are treated.",
    "unrelated_texts": "Word overlap says nothing about the label, so one text may decide it. Only the cues that you "
    "name are treated.",
    "related_texts": "Word overlap explains {explained} of the label, so the label seems to be about how the two texts "
    "relate. Strong cues in one text alone are treated as shortcuts.",
    "stand_ins": "It also avoids what takes the place of your cues in other rows: {cues}.",
    "shuffled": "It shuffles {cues} among the rows: they explain {explained} of the label, independently of the rest.",
    "offset_named": "It offsets the logits by what {cues} predicts, so that the model gains nothing by learning it.",
    "offset": "It offsets the logits by what {cues} predict: they explain {explained} of the label from "
    "one text alone.",
    "offset_rare_words": "It offsets the logits by what the words of {cues} predict: {explained} of the label in all.",
    "erased_styles": "It ignores {cues}, which this encoder's tokenizer erases.",
    "nothing_to_treat": "No cue is both strong and clearly a shortcut, so this is plain fine-tuning.",
    "suspects": "It leaves {cues} alone.",
    "copies": "It trains on two copies of {rows:,} texts that differ only in {cues}, with the same target.",
    "whole_list": "A typical term of {cues} changes {share} of one kind of answer when it is put in, so the model is "
    "taught to answer as it does without one.",
    "decisive": "One text nearly decides the label by itself, through {cues}. That may be what the label means, so "
    "only the cues that you name are treated.",
    "spans": "It shuffles {cues} among the rows, so that each is as common with one label as with another.",
    "misspelt": "Misspellings in {cues} go with the label, so it puts some in the other texts too.",
    "swapped": "It swaps the terms of {cues} for others, differently in each epoch.",
    "edited": "It edits {cues} in some of the rows, differently in each epoch.",
    "group_weights": "It weights the rows so that {cues} says nothing about the label.",
    "untreatable": "It can't treat {cues}: almost no row contradicts it, and it is not text that could be edited. "
    "The model may still rely on it. Add rows that contradict it.",
    "counter_pairs": "It adds {rows:,} synthetic rows an epoch that look like {label!r} pairs, with and "
    "without a change of "
    "meaning: {cues}.",
    "small_encoder": "It makes no counter pairs, since an encoder this small can't learn from them.",
    "few_rows": "It makes no counter pairs against word overlap, since a model seldom learns word order from fewer "
    "than {rows:,} rows. To treat overlap anyway, add `avoid={suggested}`",
    "costly_pairs": "It makes no counter pairs against word overlap: many real matches differ in word order, so such "
    "pairs cost {cost} of the accuracy on held-out rows. To treat overlap anyway, add `avoid={suggested}`",
    "only_if_named": "It makes no counter pairs against what one text says alone, since they can cost accuracy on "
    "other sources. To make them, add `avoid={suggested}`",
    "adapted": "It learns from {answers:,} answers, and from {rows:,} texts of the traffic that a "
    "teacher has labelled.",
    "kept_recall": "It raises the score of {label}, so that the model catches as much at its threshold as before.",
    "tried": "It avoids {cues}: on {evidence}, a linear stand-in gains {gain_points} points of AUROC without that.",
    "tried_in_vain": "It keeps {cues}: on {evidence}, a linear stand-in does not clearly gain without that.",
    "undo": "If those cues are what the label means, undo that with `keep={suggested}`",
}
_QUESTION_ON_SUSPECTS = (
    " Some look like artefacts. If they would not tell the label where the model is used, add `avoid={suggested}`"
)


def shell_command(
    start: Sequence[str],
    reading: TableConfig,
    config: PathLike[str] | str | None,
    cues: Sequence[str],
    out: str,
    option: str = "avoid",
) -> str:
    """A command that reads a table in this way and names these cues, into a folder that does not exist yet."""
    words = ["unshortcut", *(f"./{word}" if word.startswith("-") else word for word in start if word != "--baseline")]
    for name, given in (vars(TableConfig.of(reading)) | {"config": config, option: tuple(cues)}).items():
        flag = "--" + name.replace("_", "-")
        for value in filter(None, given if isinstance(given, tuple) else [given]):
            if value is True:
                words.append(flag)
            else:  # names match in spite of spaces, and a line break would end the command
                value = re.sub(r"[\x00-\x1f]", " ", str(value))
                words += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
    out = next(name for name in chain([f"{out}/"], map(f"{out}-{{}}/".format, count(2))) if not Path(name).exists())
    return shlex.join([*words, *(word for word in start if word == "--baseline"), "--out", out])


def for_terminal(audit: AuditResult) -> str:
    opening = f"Always answering the most common class scores {audit['majority']:.1%} on {audit['rows']:,} rows."
    parts = [f"{opening} Out of fold:", plain(_views_table(audit))]
    if "sources" in audit:
        parts += [printable(sources_sentence(audit)), plain(sources_table(audit["sources"]))]
    if audit["lacks"]:
        parts.append(f"This evidence was not available: {', '.join(audit['lacks'])}.")
    if not audit["shortcuts"]:
        parts.append(f"No cue stands out from chance, among {audit['tried']:,} tried.")
    artefacts = [cue for cue in audit["shortcuts"] if cue["artefact"]]
    meaningful = [cue for cue in audit["shortcuts"] if not cue["artefact"]]
    for title, cues in (("Likely artefacts", artefacts), ("Likely the meaning", meaningful)):
        if cues:
            parts += [f"{title}, of {audit['tried']:,} cues tried (in %):", _cues_table(cues[:_SHOWN])]
    if "probe" in audit and audit["shortcuts"]:
        parts += [printable(f"The accuracy of {audit['model']} (in %):"), plain(reliance_table(audit), 2)]
    if "probe" in audit:
        parts.append(probes.for_terminal(audit["probe"]))
    if audit["shortcuts"]:
        parts += [audit["caution"], "\n".join(advice.for_terminal(audit))]
    return "\n\n".join(parts).rstrip()


def _views_table(audit: AuditResult) -> Cells:
    cells = [["view", "accuracy", "above that", "balanced"]]
    for view in audit["views"]:
        cells.append(
            [view_title(view), percent(view["accuracy"]), points(view["gain"]), percent(view["balanced_accuracy"])]
        )
    return cells


def _cues_table(cues: Sequence[ShortcutRecord]) -> str:
    """Artefacts have a column that says why they are."""
    text_headings = ["cue", "column", "points to"]
    if cues[0]["artefact"]:
        text_headings.append("why")
    cells = [[*text_headings, "suspicion", "coverage", "precision", "base rate"]]
    for cue in cues:
        texts = [cue["span"][:60], cue["column"][:20], cue["label"][:20]]
        if cue["artefact"]:
            texts.append(cue["artefact"])
        cells.append([*texts, *map(percent, (cue["suspicion"], cue["coverage"], cue["precision"], cue["base_rate"]))])
    return plain(cells, len(text_headings))


def cause_sentence(cause: Cause) -> str:
    shared = {"words": "have {}", "style": "are alike in form ({})", "topic": "are about {}"}[cause["kind"]]
    return (
        f"{cause['mistakes']} of the {cause['confident_mistakes']} confident mistakes on the answers "
        f"{shared.format(quoted(cause['shared']))}, like training rows of {quoted(cause['predicted'])}."
    )


def sources_sentence(audit: AuditResult) -> str:
    summary = audit["sources"]
    said = f"The source, {quoted(summary['column'])}, alone scores {summary['accuracy']:.1%}."
    scored = [
        (source["seen"], source["held_out"]) for source in summary["sources"] if source["seen"] and source["held_out"]
    ]
    if scored:
        seen, held_out = map(mean, zip(*scored, strict=True))
        said += f" A linear model of the words has an AUROC of {seen:.1%} on a source that it knows,"
        said += f" and {held_out:.1%} on a new one."
    return said


def sources_table(summary: SourceSummary) -> Cells:
    rows = (
        [source["source"][:40], f"{source['rows']:,}", percent(source["seen"]), percent(source["held_out"])]
        for source in summary["sources"]
    )
    return [["source", "rows", "AUROC, seen", "AUROC, held out"], *rows]


def reliance_table(audit: AuditResult) -> Cells:
    cells = [["cue", "points to", "where the cue is right", "where it is wrong"]]
    for cue in audit["shortcuts"]:
        found = cue.get("reliance")
        if found:
            cells.append(
                [
                    cue["span"][:60],
                    cue["label"],
                    *(percent(group["accuracy"]) for group in (found["agrees"], found["disagrees"])),
                ]
            )
    return cells


def view_title(view: ViewScores) -> str:
    kind, _, column = view["view"].partition(":")
    if view["blind"]:
        only = f"{column} alone"
    else:
        only = f"the words of {column} (these are also the task)"
    if column == "spelling" and kind == "style":
        return "misspellings"
    titles = {"overlap": "word overlap", "style": "punctuation and case"}
    return {"only": only, "column": f"the column {column}", **titles}.get(kind, kind)


def describe(finding: Finding) -> str:
    template = _FINDINGS[finding.kind]
    if finding.kind == "suspects" and finding.suggested:
        template += _QUESTION_ON_SUSPECTS
    return template.format(
        cues=listed(dict.fromkeys(finding.cues), 6),
        suggested=list(finding.suggested),
        explained=f"{finding.explained:.0%}",
        share=f"{finding.share:.0%}",
        cost=f"{finding.cost:.0%}",
        cost_points=f"{100 * finding.cost:.1f}",
        gain_points=f"{100 * finding.gain:.1f}",
        evidence=finding.evidence,
        rows=finding.rows,
        answers=finding.answers,
        label=finding.label,
    )
