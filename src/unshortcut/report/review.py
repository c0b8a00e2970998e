"""The review page: one file, whose only script is allowed by its hash."""

import base64
import hashlib
import json
import shlex
from collections.abc import Sequence
from importlib.resources import files

from markupsafe import Markup

from unshortcut.data.answers_file import DRAWN, LABELLED_BY, guarded
from unshortcut.records import Notes, Review, ReviewRow
from unshortcut.report.pages import render

_COLUMNS = ("text", "pair")


def answer_rows(answered: Sequence[ReviewRow]) -> list[Notes]:
    """The rows of answers.csv."""
    rows = []
    for row in answered:
        cells = dict(zip(_COLUMNS, row["texts"], strict=False))
        cells |= {"label": row["label"], DRAWN: row["drawn"], LABELLED_BY: row["labelled_by"]}
        rows.append({column: guarded(cell) for column, cell in cells.items()})
    return rows


def review_page(review: Review, earlier: Sequence[ReviewRow], names: Sequence[str], owners: Sequence[str]) -> str:
    """`names` are those of the text columns. Pages that share one of `owners` share their answers.

    The model's answers are not shown, since they would influence the person's.
    """
    script = (files("unshortcut.report") / "templates" / "review.js").read_text("utf-8")
    data = {
        "classes": review["classes"],
        "rows": [{"id": _digest(row["texts"]), "texts": row["texts"], "drawn": row["drawn"]} for row in review["rows"]],
        "earlier": list(earlier),
        "columns": _COLUMNS[: len(names)],
        "names": list(names),
        "cues": [shlex.quote(test["cue"]) for test in review["cues"]],
        "scopes": [f"unshortcut {_digest([owner, *sorted(review['classes'])])}" for owner in owners],
    }
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return render("review.html", review=review, data=data, script=Markup(script), script_hash=script_hash)


def _digest(parts: Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]
