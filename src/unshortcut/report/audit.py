"""An audit, in words and tables."""

import shlex
from collections.abc import Sequence

from unshortcut.config import TableConfig
from unshortcut.log import points, printable
from unshortcut.records import AuditResult, ViewScores
from unshortcut.report.tables import Cells, percent, plain

CAUTION = (
    "A cue that predicts the label may be real signal, as 'terrible' is in reviews. "
    "Only you can judge which ones the model should not lean on."
)
_SHOWN = 15


def train_command(table: str, config: TableConfig, avoid: Sequence[str]) -> str | None:
    """The shell command that trains on the table without these cues."""
    words = ["unshortcut", "train", table]
    for name, value in [*vars(config).items(), *(("avoid", cue) for cue in avoid)]:
        if value:
            words += ["--" + name.replace("_", "-"), *([] if value is True else [value])]
    return shlex.join([*words, "--baseline", "--out", "run/"]) if avoid else None


def for_terminal(audit: AuditResult) -> str:
    views = [
        [view_title(view), percent(view["accuracy"]), points(view["gain"]), percent(view["balanced_accuracy"])]
        for view in audit["views"]
    ]
    parts = [
        f"Always answering the commonest class scores {audit['majority']:.1%} on {audit['rows']:,} rows. Out of fold:",
        plain([["blind view", "accuracy", "above that", "balanced"], *views]),
    ]
    if not audit["shortcuts"]:
        return "\n\n".join([*parts, f"No cue stands out from chance, among {audit['tried']:,} tried."])
    cues = [
        [
            cue["cue"][:60],
            cue["column"][:20],
            cue["label"][:20],
            *map(percent, (cue["coverage"], cue["precision"], cue["base_rate"])),
        ]
        for cue in audit["shortcuts"][:_SHOWN]
    ]
    parts += [
        f"The top {len(cues)} cues, of {audit['tried']:,} tried (in %):",
        plain([["cue", "column", "points to", "coverage", "precision", "base rate"], *cues], text_columns=3),
    ]
    if audit["model"]:
        parts += [
            printable(f"How much {audit['model']} relies on them (in %):"),
            plain(reliance_table(audit), text_columns=2),
        ]
    return "\n\n".join(
        [*parts, audit["caution"], "To train without those that you reject:\n  " + printable(audit["next"] or "")]
    )


def reliance_table(audit: AuditResult) -> Cells:
    cells = [["cue", "points to", "accuracy, cue right", "accuracy, cue wrong", "answers changed without it"]]
    for cue in audit["shortcuts"]:
        if found := cue.get("reliance"):
            changed = found["removed"]["changed"] if found["removed"] else None
            shares = found["agrees"]["accuracy"], found["disagrees"]["accuracy"], changed
            cells.append([cue["cue"][:60], cue["label"], *map(percent, shares)])
    return cells


def view_title(view: ViewScores) -> str:
    kind, _, column = view["view"].partition(":")
    titles = {
        "only": f"{column} alone" if view["blind"] else f"the words of {column} (not blind: this is also the task)",
        "column": f"the column {column}",
        "overlap": "word overlap",
        "style": "punctuation and case",
    }
    return titles.get(kind, kind)
