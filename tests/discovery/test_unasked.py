"""Cues that nobody named: the evidence on them, and when `auto` acts."""

import ast
import random
import re

import numpy as np
import pytest

import unshortcut
from tests.helpers import examples_of, reviews
from unshortcut import InputError
from unshortcut.cues.kinds import Length, Phrase
from unshortcut.discovery.assessors import Assessors, Suspect
from unshortcut.discovery.assessors.meaning import _by_direction
from unshortcut.discovery.assessors.sources import _chance_of_failing
from unshortcut.discovery.audit import Audit
from unshortcut.discovery.decision import SignKind
from unshortcut.discovery.planning.options import PlanOptions
from unshortcut.discovery.planning.planner import make_plan
from unshortcut.discovery.survey import Survey

DRAW = random.Random(0)
WORDS = {
    kind: ["".join(DRAW.choices("abcdefghij", k=7)) for _ in range(size)]
    for kind, size in (("good", 60), ("bad", 60), ("plain", 200))
}


def soup(word, rows=1200):
    """Meaningful words among plain ones, and one more word in most of the good rows."""
    draw, table = random.Random(1), []
    for at in range(rows):
        label = ("good", "bad")[at % 2]
        parts = [
            *draw.sample(WORDS["plain"], 8),
            *draw.sample(WORDS[label], 2),
            *[word] * (draw.random() < (0.7, 0.03)[at % 2]),
        ]
        table.append({"text": " ".join(draw.sample(parts, len(parts))), "label": label})
    return table


def embed(words):
    vectors = np.random.default_rng(0).normal(size=(len(words), 16))
    vectors[:, 0] += [6 * ((word in (*WORDS["good"], "lovely")) - (word in WORDS["bad"])) for word in words]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("word", "encoder", "treated"), [("frankly", embed, True), ("lovely", embed, False), ("frankly", None, False)]
)
def test_a_free_word_is_treated_only_if_words_of_like_meaning_do_not_support_it(word, encoder, treated):
    plan = make_plan(examples_of(soup(word)), PlanOptions(embed=encoder))
    assert [step.cue for step in plan.edits] == [word] * treated


@pytest.mark.parametrize(("follows", "treated"), [([""], True), (["is", "was"], False)])
def test_a_word_that_opens_any_sentence_is_free_unless_grammar_holds_it(follows, treated):
    table, draw = soup(""), random.Random(2)
    for at, row in enumerate(table):
        parts, has_word = row["text"].split(), draw.random() < (0.7, 0.03)[at % 2]
        sentences = [f"{draw.choice(['we', 'it', 'you'])} {' '.join(own)}." for own in (parts[:5], parts[5:])]
        sentences.insert(draw.randrange(2), f"frankly {draw.choice(follows)}".strip() * has_word)
        row["text"] = " ".join(sentences).strip()
    rows = examples_of(table)
    evidence = Assessors(Survey(Audit(rows))).assess(Suspect(cue := Phrase("frankly"), "text", cue.rows(rows)))
    assert evidence.has(SignKind.INDEPENDENT) == treated


def lengthened():
    """Most good rows are long. Their other words tell the label too."""
    draw, table = random.Random(3), soup("")
    for at, row in enumerate(table):
        more = draw.sample(WORDS["plain"], 12 * (draw.random() < (0.85, 0.15)[at % 2]))
        row["text"] = " ".join([row["text"], *more])
    return table


def test_a_length_is_not_treated_on_a_guess():
    plan = make_plan(examples_of(lengthened()), PlanOptions())
    assert not plan.offsets and Length().spec in plan.findings[-1].suggested


def signed(sign_off, opening=""):
    """The other words tell the label too."""
    return [
        row | {"text": f"{opening}{row['text']}{sign_off}"} if at % 2 and at % 20 > 1 else row
        for at, row in enumerate(soup(""))
    ]


def test_a_signature_that_the_task_can_do_without_is_treated_and_keep_undoes_that():
    rows = signed(". Click here to unsubscribe.")
    treated = unshortcut.treat(rows)
    frame = treated.to_pandas()
    assert frame["label"][frame["text"].str.contains("unsubscribe")].mean() == pytest.approx(0.5, abs=0.08)
    undo = next(finding for finding in treated.findings if "`keep=" in finding)
    kept = ast.literal_eval(undo.split("keep=")[1].rstrip("`"))
    assert kept == ["unsubscribe"]
    assert unshortcut.treat(rows, keep=kept).to_pandas()["text"].tolist() == [row["text"] for row in rows]


@pytest.mark.parametrize("opening", ["RT @user: ", "Re: "])
def test_a_short_token_is_not_treated_on_a_guess(opening):
    assert not make_plan(examples_of(signed("", opening)), PlanOptions(embed=embed)).edits


def test_a_cue_that_may_be_the_meaning_stays_and_is_asked_about_with_its_cost():
    rows = [row | {"label": "a" if "phone" in row["text"] else "b"} for row in reviews(600, 0.5)]
    treated = unshortcut.treat(rows)
    question = next(finding for finding in treated.findings if finding.startswith("It keeps"))
    assert set(treated.to_pandas()["edit"]) == {"none"} and "`avoid=[" in question
    assert float(re.search(r"by ([\d.]+) points", question)[1]) == pytest.approx(50, abs=5)


@pytest.mark.parametrize("name", ["code", "tag", "unsubscribe"])
def test_a_code_tag_or_footer_that_is_the_label_stays(public, name):
    plan = make_plan(examples_of(public(f"inputs/meaning/{name}.csv")), PlanOptions())
    assert not (plan.edits or plan.offsets) and "costly_guess" in [finding.kind for finding in plan.findings]


def test_a_word_model_that_is_needed_and_missing_is_an_error_and_not_another_plan(tmp_path):
    with pytest.raises(InputError, match="word_model='none'"):
        unshortcut.treat(soup("frankly"), word_model=str(tmp_path))
    assert set(unshortcut.treat(soup("frankly"), word_model="none").to_pandas()["edit"]) == {"none"}


def test_each_word_is_left_out_of_its_own_prediction():
    vectors, ratios = (np.random.default_rng(seed).normal(size=(12, width)) for seed, width in ((0, 4), (1, 2)))
    centred = vectors - vectors.mean(0)
    for at, found in enumerate(_by_direction(vectors, ratios)):
        x, y = np.delete(centred, at, 0), np.delete(ratios, at, 0)
        assert found == pytest.approx(centred[at] @ np.linalg.solve(x.T @ x + np.eye(4), x.T @ y))


def test_a_real_encoder_suspects_a_planted_word_more_than_meaningful_ones(public):
    rows = examples_of(public("data/sst2/train_sentences.jsonl.gz"))
    table = [
        {"text": f"kitchen {text}" if label and at % 3 == 0 else text, "label": f"class {label}"}
        for at, (text, label) in enumerate(zip(rows.texts, rows.labels, strict=True))
    ]
    suspicion = {cue["cue"]: cue["suspicion"] for cue in unshortcut.audit(table)["shortcuts"]}
    assert suspicion["kitchen"] > 0.5 > max(suspicion["bad"], suspicion["dull"])


def test_an_audit_without_the_encoder_says_what_it_lacks(tmp_path):
    assert unshortcut.audit(soup("frankly"), word_model=str(tmp_path))["lacks"] == ["what words mean"]


def test_a_few_rows_of_another_source_are_weak_evidence():
    def chance(both, having):
        return _chance_of_failing(np.array([89, both]), np.array([98, having]), np.array([0.5, 0.5]), 0)

    holds = 1 / (1 + (89.5 / 9.5) ** -0.5)
    assert chance(0, 0) == 0.5 and chance(1, 1) == pytest.approx(0.5 / (0.5 + holds))
    assert chance(45, 50) < 0.01 and chance(25, 50) > 0.99


def test_sources_show_the_cue_that_holds_in_one():
    rows = [
        row | {"site": site}
        for site, share in (("a", 0.95), ("b", 0.5), ("c", 0.5))
        for row in reviews(700, share, ord(site))
    ]
    found = unshortcut.audit(rows, source="site")
    cues = {cue["cue"]: cue for cue in found["shortcuts"]}
    assert "holds in one source only" in cues["phone"]["reasons"]
    words = [cue for cue in cues.values() if "holds in 3 of 3 sources" in cue["reasons"]]
    assert words and all(cue["suspicion"] < cues["phone"]["suspicion"] for cue in words)
    assert found["sources"]["accuracy"] < 0.55 and {own["source"] for own in found["sources"]["sources"]} == set("abc")
    with pytest.raises(InputError, match="no other column 'sight'"):
        unshortcut.audit(rows, source="sight")
