"""A kind of cue, an edit or an assessor is one new file and one line in a list. Each test adds just that."""

import json
import runpy

import pytest

import unshortcut
from tests.helpers import examples_of, reviews
from unshortcut.cues import kinds
from unshortcut.discovery import assessors
from unshortcut.discovery.planning.plan import Plan, PlannedEdit
from unshortcut.edits import registry

NEW_CUE = """
from unshortcut.cues.cue import Cue
from unshortcut.cues.views import Feature, measured_view
import numpy as np

class Stars(Cue):
    kind = spec = "stars"
    form = "formatting"

    @classmethod
    def audited(cls, examples):
        return [cls()]

    def view(self, examples):
        feature = Feature(examples.columns.text, "stars", "is between stars")
        return measured_view(examples, lambda rows: {feature: np.array([t[0] == t[-1] == "*" for t in rows.texts])})
"""
NEW_EDIT = """
from unshortcut.edits.base import Edit

class ToggleStars(Edit):
    name = "toggle the stars"

    @classmethod
    def fits(cls, cue, examples):
        return cue.spec == "stars"

    def change(self, row, draw):
        return (row[0].strip("*") if row[0].startswith("*") else f"*{row[0]}*",)
"""
NEW_ASSESSOR = """
from unshortcut.discovery.assessors import Assessor
from unshortcut.discovery.decision import Sign, SignKind

class Devices(Assessor):
    def assess(self, suspect):
        return Sign(SignKind.SET_APART, "names a device", 1.0) if {"phone", "laptop"} & set(suspect.cue.terms) else None
"""
STARRED = [row | {"text": f"*{row['text']}*"} if row["label"] == "positive" else row for row in reviews(300, 0.5)]


@pytest.fixture
def add(tmp_path, monkeypatch):
    def added(code, name, module, listed_in):
        (path := tmp_path / f"{name}.py").write_text(code)
        getattr(module, listed_in).append(part := runpy.run_path(path)[name])
        parts.append((getattr(module, listed_in), part))

    parts = []
    yield added
    for listed, part in parts:
        listed.remove(part)


def test_a_new_kind_of_cue_is_audited_and_can_be_avoided(add):
    add(NEW_CUE, "Stars", kinds, "KINDS")
    assert {view["view"]: view["accuracy"] for view in unshortcut.audit(STARRED)["views"]}["stars"] == 1
    noisy = [row | {"label": "negative"} if at % 10 == 0 else row for at, row in enumerate(STARRED)]
    frame = unshortcut.treat(noisy, avoid="stars").to_pandas()
    odds = frame["logit_offsets"].str[1] - frame["logit_offsets"].str[0]
    assert ((odds > 0) == frame["text"].str.startswith("*")).all()


def test_a_new_edit_serves_training_the_probe_stress_sets_and_repair(add, tmp_path, quick):
    add(NEW_CUE, "Stars", kinds, "KINDS")
    add(NEW_EDIT, "ToggleStars", registry, "EDITS")

    def leaning(texts):
        return ["positive" if text.startswith("*") else "negative" for text in texts]

    run = unshortcut.train(STARRED, out=tmp_path / "run", avoid="stars", **quick)
    assert run.record["made_rows"]["toggle the stars"] == pytest.approx(135, abs=25)

    test = next(test for test in unshortcut.probe(leaning, STARRED)["tests"] if test["cue"] == "stars")
    assert (test["edit"], test["flip_rate"], test["stands_out"]) == ("toggle the stars", 1, True)

    assert [scores["accuracy"] for scores in unshortcut.evaluate(leaning, STARRED, avoid="stars")] == [1, 0]

    rows = [row | {"text": f"*{row['text']}*"} if "phone" in row["text"] else row for row in reviews(900, 0.95)]
    rows = [row | {"text": row["text"].replace("phone", "laptop")} for row in rows]
    old = unshortcut.train(rows, out=tmp_path / "old", method="plain", model=quick["model"], lr=3e-3, epochs=3)
    repair = unshortcut.repair(old, rows, out=tmp_path / "new", avoid="stars", lr=3e-3, epochs=6).record["repair"]
    assert repair["before"][0]["flip_rate"] > 0.6 and repair["after"][0]["flip_rate"] < 0.2


def test_a_new_assessor_informs_the_audit_and_what_it_asks_about(add):
    rows = reviews(600, 0.95)
    add(NEW_ASSESSOR, "Devices", assessors, "ASSESSORS")
    found = unshortcut.audit(rows)
    assert {cue["avoid"]: cue["artefact"] for cue in found["shortcuts"]}["phone"] == "names a device"
    assert "`avoid='phone'`" in " ".join(found["questions"])


def test_a_plan_is_saved_with_its_run_and_can_be_edited_and_applied(tmp_path, quick):
    rows = reviews(300, 0.95)
    run = unshortcut.train(rows, out=tmp_path, dev=reviews(20, seed=1), avoid="phone", **quick)
    plan, examples = Plan.from_json(run.record["plan"]), examples_of(rows)
    made = [json.loads(line) for line in (tmp_path / "made_rows.jsonl").read_text().splitlines()]
    again = plan.apply(examples).examples
    assert [row["text"] for row in made] == [text for text, edit in zip(again.texts, again.edits, strict=True) if edit]
    assert set(Plan(edits=[PlannedEdit("shuffle", "battery")]).apply(examples).examples.edits) == {"", "shuffle"}
