"""An audit, for the terminal."""

from typing import Any

from unshortcut.console import printable
from unshortcut.report.tables import Cells, percent, plain
from unshortcut.scoring.intervals import points

_SHOWN = 15


def for_terminal(audit: dict[str, Any]) -> str:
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
            *(percent(cue[key]) for key in ("coverage", "precision", "base_rate")),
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
        [*parts, audit["caution"], "To train without those that you reject:\n  " + printable(audit["next"])]
    )


def reliance_table(audit: dict[str, Any]) -> Cells:
    cells = [["cue", "points to", "accuracy, cue right", "accuracy, cue wrong", "answers changed without it"]]
    for cue in audit["shortcuts"]:
        if found := cue.get("reliance"):
            accuracies = (percent(found[kind]["accuracy"]) for kind in ("agrees", "disagrees"))
            cells.append(
                [cue["cue"][:60], cue["label"], *accuracies, percent(found["removed"] and found["removed"]["changed"])]
            )
    return cells


def view_title(view: dict[str, Any]) -> str:
    kind, _, column = view["view"].partition(":")
    titles = {
        "only": f"{column} alone" if view["blind"] else f"the words of {column} (not blind: this is also the task)",
        "column": f"the column {column}",
        "overlap": "word overlap",
        "style": "punctuation and case",
    }
    return titles.get(kind, str(kind))
