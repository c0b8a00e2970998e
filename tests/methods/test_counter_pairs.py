import json
import math
import random
from collections import Counter

import numpy as np
import pytest
import torch

import unshortcut
from tests.helpers import examples_of, matching_pairs, pairs, same_weights
from unshortcut import InputError
from unshortcut.cues.kinds import Overlap, Phrase, Words
from unshortcut.data import splits
from unshortcut.discovery import thresholds
from unshortcut.discovery.planning.options import PlanOptions
from unshortcut.discovery.planning.planner import make_plan
from unshortcut.edits.pairs import rewrites
from unshortcut.edits.pairs.lexicon import Lexicon
from unshortcut.edits.pairs.make import make_counter_pairs, prior_offsets
from unshortcut.edits.pairs.table import find_match_class
from unshortcut.edits.registry import edits_against
from unshortcut.edits.treatment import Treatment
from unshortcut.report.findings import describe
from unshortcut.training import Step
from unshortcut.training.engine import TimeEstimate
from unshortcut.training.optimizer import Optimizer

ROWS = examples_of(matching_pairs(300))
LEXICON = Lexicon(ROWS.texts)
PAIR_EDITS = edits_against([Overlap(), Words("premise"), Phrase("not")], ROWS, "training")


def treat(rows, options):
    return make_plan(rows, options).apply(rows)


@pytest.mark.parametrize(
    ("edit", "before", "after"),
    [
        (rewrites.reorder, ("the Tamar saw Ode", "so Tamar met Ode"), ("the Ode saw Tamar", "so Ode met Tamar")),
        (rewrites.reorder, ("it is 40 by 25", "so 40 to 25"), ("it is 25 by 40", "so 25 to 40")),
        (rewrites.reorder, ("the Tamar and Ode", "the Tamar and Ode"), None),
        (rewrites.negate, ("It is a boat.", "So it is a red boat."), ("It is not a boat.", "So it is not a red boat.")),
        (rewrites.negate, ("Ode is a singer.", "Ode is a cook who became a singer."), None),
        (rewrites.negate, ("It is a boat.", "It is never a boat."), None),
        (rewrites.negate, ("Is it a boat?", "Is it a boat?"), None),
    ],
)
def test_an_edit_makes_the_same_change_to_both_texts(edit, before, after):
    assert edit(before, LEXICON, random.Random(0)) == after


def test_a_harmless_move_changes_one_text():
    text = "by Tamar and Ode"
    assert set(rewrites.move_harmlessly((text, text), LEXICON, random.Random(0))) == {text, "by Ode and Tamar"}


def test_a_name_becomes_one_that_stands_in_the_same_place_and_other_words_stay():
    lexicon = Lexicon(["it is part of Peru", "it is north of Mali", "it is made by Tamar", "it is sung by Ode"])
    pair = ("so it is part of Peru", "it is part of Peru")
    found = {rewrites.substitute(pair, lexicon, random.Random(at)) for at in range(20)}
    assert found == {("so it is part of Mali", "it is part of Mali")}


def test_a_table_without_names_has_its_other_words_substituted():
    lexicon = Lexicon([text.lower() for text in ROWS.texts])
    first, second = rewrites.substitute(("so it is by ruri", "it is by ruri"), lexicon, random.Random(0))
    assert first == f"so {second}" and second.startswith("it is by ") and "ruri" not in second


def test_rows_that_differ_by_a_word_are_offset_by_their_own_class_shares():
    match = find_match_class(ROWS)
    (made,) = make_counter_pairs(PAIR_EDITS, 0)
    offsets = Treatment(ROWS, np.ones((len(ROWS), 3))).extended([made], prior_offsets(made, PAIR_EDITS)).offsets
    real, own, chosen = offsets[: len(ROWS)], offsets[len(ROWS) :], np.isin(made.edits, ["substitution", "negation"])
    share = (made.labels[chosen] == match).mean()
    assert (real == 1).all() and not own[~chosen].any() and not np.delete(own, match, 1).any()
    assert own[chosen, match] == pytest.approx(math.log(share / (1 - share)))


def test_the_match_class_is_found_without_its_name():
    rows = examples_of([row | {"label": "xy"[row["label"] == "entailment"]} for row in matching_pairs(300)])
    assert rows.classes[find_match_class(rows)] == "y"
    assert find_match_class(examples_of(pairs(300))) is None
    asked = examples_of([row | {"premise": row["premise"] + "?"} for row in matching_pairs(300)])
    assert find_match_class(asked) is None


def test_made_rows_have_their_origin_and_a_partial_label():
    match = find_match_class(ROWS)
    first, second = make_counter_pairs(PAIR_EDITS, 0, epochs=2)
    assert set(first.edits) == {"order", "self-pair", "harmless move", "substitution", "negation"} and len(
        first
    ) <= 0.75 * len(ROWS)
    assert first.texts != second.texts and first.edits == second.edits and (first.labels == second.labels).all()
    assert ((first.excluded == match) == (first.labels != match)).all()
    labels = {}
    for at in np.flatnonzero(np.isin(first.edits, ["order", "substitution", "negation"])):
        assert ROWS.labels[first.origin[at]] == match
        changed = first.texts[at] != ROWS.texts[first.origin[at]], first.pairs[at] != ROWS.pairs[first.origin[at]]
        labels.setdefault(changed, set()).add(first.labels[at] == match)
    assert labels == {(True, True): {True}, (True, False): {False}, (False, True): {False}}


def test_a_partial_label_costs_the_log_of_the_other_classes_together():
    logits = torch.tensor([[0.5, 0.3, 0.2]] * 2).log().requires_grad_()
    step = Step(logits, None, torch.tensor([1, 1]), torch.arange(2), 0, None, excluded=torch.tensor([0, -1]))
    losses = step.cross_entropy(logits)
    assert losses.tolist() == pytest.approx([-math.log(0.5), -math.log(0.3)])
    losses.sum().backward()
    assert logits.grad.flatten().tolist() == pytest.approx([0.5, -0.3, -0.2, 0.5, -0.7, 0.2])


def test_auto_makes_them_unless_overlap_is_kept_or_the_encoder_is_small(monkeypatch):
    monkeypatch.setattr(thresholds, "FEWEST_ROWS_FOR_ORDER", len(ROWS))
    found = treat(ROWS, PlanOptions())
    assert "self-pair" in found.cues("counter_pairs") and len(found.examples) > len(ROWS)
    assert "overlap" in next(each.suggested for each in found.findings if each.kind == "undo")
    for wishes in (PlanOptions(keep=[Overlap()]), PlanOptions(layers=2)):
        assert len(treat(ROWS, wishes).examples) == len(ROWS)


def test_a_table_whose_matches_are_in_any_order_gets_none(monkeypatch):
    monkeypatch.setattr(thresholds, "FEWEST_ROWS_FOR_ORDER", len(ROWS))
    draw, texts = random.Random(0), [text.split() for text in ROWS.pairs]
    for parts in texts:
        first, second = draw.sample(range(len(parts)), 2)
        parts[first], parts[second] = parts[second], parts[first]
    rows = ROWS.with_texts(1, list(map(" ".join, texts)))
    found = treat(rows, PlanOptions())
    assert len(found.examples) == len(rows) and "costly_pairs" in [finding.kind for finding in found.findings]
    assert len(treat(rows, PlanOptions(avoid=[Overlap()])).examples) > len(rows)


def test_fever_gets_made_claims_only_when_their_cue_is_named(public):
    rows = examples_of(public("data/fever/train.jsonl.gz"))
    rows = rows.take(splits.sample(rows.labels, 3000, 0))
    unasked = make_plan(rows, PlanOptions())
    (hint,) = (finding.suggested for finding in unasked.findings if finding.kind == "only_if_named")
    named = make_plan(rows, PlanOptions.read(hint, [], rows))
    assert {"substitution", "negation"} & {step.edit for step in unasked.counter_pairs} == set()
    assert "negation" in {step.edit for step in named.counter_pairs}


def test_a_small_table_gets_them_only_when_overlap_is_named():
    found = treat(ROWS, PlanOptions())
    assert found.examples.sides == ROWS.sides and found.offsets is None
    assert any(
        "fewer than 5,000 rows" in text and "avoid=['overlap']" in text for text in map(describe, found.findings)
    )
    assert "self-pair" in treat(ROWS, PlanOptions(avoid=[Overlap()])).cues("counter_pairs")


@pytest.mark.parametrize("method", [{"method": "counter-pairs"}, {"method": "ci-snlu", "counter_pairs": True}])
def test_a_run_saves_its_made_rows(tmp_path, quick, method):
    run = unshortcut.train(matching_pairs(150), out=tmp_path, **quick, **method)
    rows = [json.loads(line) for line in (tmp_path / "made_rows.jsonl").read_text().splitlines()]
    assert Counter(row["edit"] for row in rows if row["epoch"] == 1) == run.record["made_rows"]
    assert {row["label"] for row in rows} == {"entailment", "not entailment"}
    assert "Made and edited rows" in (tmp_path / "report.html").read_text()


def test_the_estimate_of_time_counts_the_rows_that_auto_makes(tmp_path, quick, encoders, monkeypatch):
    quick = quick | {"model": encoders(num_hidden_layers=6), "epochs": 1}

    def left(**settings):
        """The estimated work, less the rows that were trained on."""
        steps = []
        monkeypatch.setattr(TimeEstimate, "step", lambda self, rows, _: steps.append((self.work, rows)))
        unshortcut.train(matching_pairs(40), out=tmp_path / settings["method"], **quick | settings)
        return steps[0][0] - sum(rows for _, rows in steps), steps[0][0]

    (plain, fewer), (auto, more) = left(method="plain"), left(method="auto", avoid="overlap")
    assert more > fewer and auto == pytest.approx(plain)


def test_a_table_without_a_match_class_is_refused(tmp_path):
    with pytest.raises(InputError, match="no such class"):
        unshortcut.train(pairs(90), out=tmp_path / "run", method="counter-pairs", model="no model")


@pytest.mark.parametrize(
    "method",
    [
        {"method": "counter-pairs"},
        {"method": "auto", "avoid": "list:countries"},
        {"method": "group-dro", "avoid": "column:source"},
    ],
)
def test_a_run_resumes_in_a_later_epoch_to_the_same_weights(tmp_path, quick, monkeypatch, method):
    settings, rows = quick | method | {"epochs": 3, "checkpoint_seconds": 0}, matching_pairs(100)
    step, steps = Optimizer.step, []

    def counted(*arguments):
        steps.append(1)
        if len(steps) == stop:
            raise InterruptedError
        return step(*arguments)

    monkeypatch.setattr(Optimizer, "step", counted)
    stop = 0
    whole = unshortcut.train(rows, out=tmp_path / "whole", **settings)
    total = len(steps)
    stop = total + total // 2 + 1
    with pytest.raises((InterruptedError, InputError)):
        unshortcut.train(rows, out=tmp_path / "cut", **settings)
    resumed = unshortcut.train(rows, out=tmp_path / "cut", **settings)
    assert len(steps) == 2 * total + 1 and same_weights(resumed, whole)
