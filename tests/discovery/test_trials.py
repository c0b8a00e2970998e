"""Advice is tried on evidence from outside the table before it is printed or followed."""

import pytest

import unshortcut
from tests.helpers import reviews

TABLE = reviews(1500, 0.95)


def from_two_sites(agreement_elsewhere):
    elsewhere = reviews(600, agreement_elsewhere, 1)
    return [row | {"site": "old"} for row in TABLE] + [row | {"site": "new"} for row in elsewhere]


def evidence(kind, agreement):
    rows = reviews(600, agreement, 1)
    return {
        "answers": (TABLE, {"answers": rows}),
        "traffic": (TABLE, {"traffic": [row["text"] for row in rows]}),
        "source": (from_two_sites(agreement), {"source": "site"}),
    }[kind]


@pytest.mark.parametrize("kind", ["answers", "traffic", "source"])
def test_a_cue_is_advised_against_only_where_it_fails_elsewhere(kind):
    def audited(agreement):
        table, options = evidence(kind, agreement)
        return unshortcut.audit(table, word_model="none", **options)

    fails, holds = audited(0.4), audited(0.95)
    assert "--avoid phone" in fails["next"] or "--avoid laptop" in fails["next"]
    assert holds["next"] is None and holds["trials"] and not any(trial["helps"] for trial in holds["trials"])


def test_without_evidence_there_are_questions_and_no_command():
    found = unshortcut.audit(TABLE, word_model="none")
    assert found["next"] is None and not found["trials"] and "still tell the label" in found["questions"][0]


@pytest.mark.parametrize(("agreement", "is_treated"), [(0.4, True), (0.95, False)])
def test_auto_treats_what_fails_across_sources(tmp_path, quick, agreement, is_treated):
    options = {"model": quick["model"], "epochs": 1, "word_model": "none"}
    run = unshortcut.train(from_two_sites(agreement), source="site", out=tmp_path, **options)
    assert bool(run.record["bias"]["shuffled"] or run.record["bias"]["offset"]) == is_treated


@pytest.mark.parametrize(("agreement", "helps"), [(0.3, True), (0.95, False)])
def test_a_probe_measures_what_the_model_gains_without_a_cue(knowing, agreement, helps):
    texts = [row["text"] for row in TABLE[:200]]
    found = unshortcut.probe(knowing, texts, answers=reviews(300, agreement, 1), test_rows=30)
    assert found["trials"] and any(trial["helps"] for trial in found["trials"]) == helps
