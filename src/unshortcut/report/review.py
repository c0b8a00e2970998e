"""The review page: one file, whose only script is allowed by its hash."""

import base64
import hashlib
import json
import shlex
from collections.abc import Sequence
from importlib.resources import files

from markupsafe import Markup

from unshortcut.records import Notes, Review
from unshortcut.report.pages import render

_COLUMNS = ("text", "pair")


def answer_rows(review: Review, answers: Sequence[str]) -> list[Notes]:
    rows = (dict(zip(_COLUMNS, row["texts"], strict=False)) for row in review["rows"])
    return [row | {"label": answer} for row, answer in zip(rows, answers, strict=True)]


def review_page(review: Review) -> str:
    """The model's answers are not shown, since they would sway the person's."""
    script = (files("unshortcut.report") / "templates" / "review.js").read_text("utf-8")
    data: Notes = {"classes": review["classes"], "rows": [row["texts"] for row in review["rows"]], "columns": _COLUMNS}
    data["cues"] = [shlex.quote(test["cue"]) for test in review["cues"]]
    key = hashlib.sha256(json.dumps(data).encode()).hexdigest()  # answers belong to these rows alone
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return render("review.html", review=review, data=data | {"key": key}, script=Markup(script), script_hash=digest)
