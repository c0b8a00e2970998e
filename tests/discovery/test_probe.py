"""Probes of functions whose rules are known, so that each flip rate has a right value."""

import itertools
import json
import random
import shlex
import zlib
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import unshortcut
from benchmarks.judge import models as judge_models
from tests.helpers import examples_of, matching_pairs, reviews, write_csv
from unshortcut import GateFailed, InputError, UnshortcutError
from unshortcut.cli.demo import QUALITIES
from unshortcut.config import HardwareConfig
from unshortcut.cues.kinds import Phrase, TermList
from unshortcut.cues.kinds.terms import LISTS, read_terms
from unshortcut.cues.matcher import Matcher, words
from unshortcut.discovery.probe import testing
from unshortcut.discovery.probe.answers import Answers
from unshortcut.discovery.probe.sample import Sample
from unshortcut.discovery.probe.testing import matched_p_value
from unshortcut.edits.spans import Insert, Remove
from unshortcut.edits.terms import SwapInFrames, frames
from unshortcut.models.predictor import ModelPredictor
from unshortcut.runs.predictors import GivenModel

ROWS = reviews(200, 0.5)  # the sign-off says nothing about the label here
TEXTS = [row["text"] for row in ROWS]


def honest(texts):
    counts = [[sum(word in QUALITIES[mood].split() for word in words(text)) for mood in QUALITIES] for text in texts]
    return [
        {"positive": (good + 1) / (good + bad + 2.1), "negative": (bad + 1.1) / (good + bad + 2.1)}
        for good, bad in counts
    ]


def keyed_on(word):
    return lambda texts: ["yes" if word in words(text) else "no" for text in texts]


def find(result, cue, edit):
    return next(test for test in result["tests"] if (test["cue"], test["edit"]) == (cue, edit))


def test_a_sign_off_is_found_with_no_labels_and_tested_against_a_control():
    result = unshortcut.probe(keyed_on("phone"), TEXTS)
    assert (result["outcome"], result["tests"][0]["cue"], result["tests"][0]["span"]) == (
        "relies on a cue",
        "phone",
        "sent from my phone .",
    )
    for edit in ("remove", "insert", "swap"):
        test = find(result, "phone", edit)
        assert (test["flip_rate"], test["control_flip_rate"], test["artefact"]) == (1, 0, "fixed place")
        assert test["interval"] == pytest.approx([test["rows"] / (test["rows"] + 1.96**2), 1], abs=1e-4)  # Wilson's
    example = find(result, "phone", "remove")["examples"][0]
    assert example["before"] == [TEXTS[example["line"] - 1]] == [example["after"][0] + " Sent from my phone."]
    assert result["next"] is None  # a function has no weights to repair
    turned = {one["before"]: (one["after"], one["flip_rate"]) for one in find(result, "phone", "insert")["directions"]}
    assert turned == {"no": ("yes", 1)}


def test_a_dateline_on_every_text_is_found_although_the_answers_never_vary():
    cities = random.Random(0).choices(["OSLO", "LIMA", "NEW YORK", "ROME"], k=len(TEXTS))
    result = unshortcut.probe(
        keyed_on("wire"), [f"{city} (Wire) - {text}" for city, text in zip(cities, TEXTS, strict=True)]
    )
    assert (result["answers"], result["tests"][0]["cue"], result["tests"][0]["flip_rate"]) == ({"yes": 200}, "wire", 1)


def test_a_rare_word_in_no_fixed_place_fails_the_gate_if_it_settles_every_answer():
    texts = [text.replace(" ", " zebra ", 1) if at % 10 == 0 else text for at, text in enumerate(TEXTS)]
    with pytest.raises(GateFailed, match="zebra") as failure:
        unshortcut.probe(keyed_on("zebra"), texts, max_flips=0.5)
    assert failure.value.result["tests"][0]["cue"] == "zebra"


def test_an_honest_model_passes_although_meaningful_words_flip_it():
    result = unshortcut.probe(honest, TEXTS, max_flips=0.2, cue="phone")
    assert (result["outcome"], result["next"]) == ("nothing found", None)
    assert any(test["artefact"] is None and test["flip_rate"] > 0 for test in result["tests"])
    assert find(result, "phone", "remove")["flip_rate"] == 0 and any(
        "list:countries" in line for line in result["not_tested"]
    )


def test_listed_terms_and_styles_are_tested_where_no_text_has_them():
    def swayed(texts):
        return [
            int(any(word[0] in "abcdefghi" and word.title() in countries for word in words(text)) or text.isupper())
            for text in texts
        ]

    countries = set(read_terms("list:countries"))
    result = unshortcut.probe(swayed, TEXTS)
    assert find(result, "style", "upper case")["flip_rate"] == 1
    assert find(result, "list:countries", "swap in frames")["flip_rate"] == pytest.approx(0.48, abs=0.12)  # 2 p (1 - p)
    assert find(result, "list:countries", "swap unlisted terms in frames")["flip_rate"] == 0
    assert all(test["cue"] != "style" for test in unshortcut.probe(swayed, TEXTS, keep="style")["tests"])


def test_the_frames_show_that_a_public_sentiment_model_is_swayed_by_listed_terms():
    """Its answers for neutral sentences flip easily, so a control that changes too much would hide that."""
    model = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    predictor = GivenModel(model, HardwareConfig(precision="fp32")).predictor
    sample = Sample(predictor, examples_of(reviews(20)), 20, 0)
    for spec in frames():
        test = testing.Test(SwapInFrames(TermList(spec), sample.examples, None), sample, sample.answers, 100)
        test.compare(100, comparisons=100, may_repeat=True)
        assert test.record("listed terms", comparisons=100)["stands_out"]


def test_the_unlisted_terms_are_in_no_list():
    checks = frames()
    assert len(checks) == 2 and not any(
        Matcher(read_terms(name)).spans(term) for name in LISTS for own in checks.values() for term in own["terms"]
    )


def test_a_bag_of_words_fails_on_order_and_a_model_that_compares_does_not():
    def probed(matches):
        result = unshortcut.probe(
            lambda pairs: ["entailment" if matches(*pair) else "neutral" for pair in pairs], matching_pairs(300)
        )
        return find(result, "overlap", "reorder one text")

    bag, exact = probed(lambda a, b: set(b.split()) <= set(a.split())), probed(lambda a, b: b.lower() in a.lower())
    assert (bag["should_change"], bag["flip_rate"], bag["stands_out"], exact["flip_rate"]) == (True, 1, True, 0)


def test_too_few_rows_or_an_untested_cue_is_no_all_clear():
    assert unshortcut.probe(honest, TEXTS[:5])["outcome"] == "too few rows"
    with pytest.raises(GateFailed, match="too few rows"):
        unshortcut.probe(honest, TEXTS[:5], max_flips=1)
    with pytest.raises(GateFailed, match="could not be tested"):
        unshortcut.probe(honest, TEXTS, cue="regex:\\d{9}", max_flips=1)


@given(
    st.lists(st.sampled_from(["a", "bb", "cue", "d,", "的", "\n", "!"]), min_size=1, max_size=9).map(" ".join),
    st.integers(0, 9),
)
def test_a_control_edits_no_more_words_than_the_test_and_spares_the_cue(text, seed):
    rows = examples_of(["one two cue", "three four five"])
    for kind in (Remove, Insert):
        if case := kind(Phrase("cue"), rows, 0, Matcher(["cue"])).case((text,), random.Random(seed)):
            before, after, control = (words(row[0]) for row in case)
            assert control.count("cue") == before.count("cue") != after.count("cue")
            assert 1 <= abs(len(control) - len(before)) <= abs(len(after) - len(before))


def p_phone(texts):
    return np.array([0.9 if "phone" in words(text) else 0.2 for text in texts])


@pytest.mark.parametrize(
    ("function", "classes"),
    [
        (p_phone, ["positive", "negative"]),
        (lambda texts: np.c_[p_phone(texts), 1 - p_phone(texts)], ["negative", "positive"]),
        (lambda texts: (p_phone(texts) > 0.5).astype(int), ["positive", "negative"]),
        (lambda texts: [{"label": "negative" if p > 0.5 else "positive", "score": 0.7} for p in p_phone(texts)], None),
        (
            lambda texts: [
                [{"label": "negative", "score": p}, {"label": "positive", "score": 1 - p}] for p in p_phone(texts)
            ],
            None,
        ),
        (
            make_pipeline(CountVectorizer(vocabulary=["phone"]), LogisticRegression()).fit(
                ["phone", ""], ["negative", "positive"]
            ),
            None,
        ),
    ],
)
def test_each_form_of_answer_is_read(function, classes):
    rows = reviews(60, 0.8)
    right = np.mean([("phone" in row["text"]) == (row["label"] == "negative") for row in rows])
    assert unshortcut.evaluate(function, rows, classes=classes)[0]["accuracy"] == pytest.approx(right)


@pytest.mark.parametrize(
    ("model", "table", "error", "message"),
    [
        (lambda texts: 1 / 0, TEXTS, UnshortcutError, "failed on a list of 64 inputs .ZeroDivisionError"),
        (lambda texts: [0.5], TEXTS, InputError, "returned 1 answers for 64 texts"),
        (lambda texts: "yes", TEXTS, InputError, "returned a str"),
        (lambda texts: [[-3.0, 2.0]] * len(texts), TEXTS, InputError, "apply a softmax"),
        (lambda texts: [[float("nan"), 1]] * len(texts), TEXTS, InputError, "not probabilities"),
        (lambda texts: np.zeros((len(texts), 2, 2)), TEXTS, InputError, "not probabilities"),
        (lambda texts: [None] * len(texts), TEXTS, InputError, "return a label"),
        (lambda texts: [[0.2] * (2 + len(text) % 2) for text in texts], TEXTS, InputError, "numbers for a text"),
        (honest, [], InputError, "no rows|empty"),
        (42, TEXTS, InputError, "is a int"),
    ],
)
def test_bad_models_and_tables_get_a_clear_error(model, table, error, message):
    with pytest.raises(error, match=message):
        unshortcut.probe(model, table)


def test_the_command_takes_a_function_in_a_file_and_gates_with_status_3(command, tmp_path):
    (tmp_path / "service.py").write_text("def ask(texts): return [int('phone' in text) for text in texts]")
    arguments = "probe", f"{tmp_path}/service.py:ask", write_csv(tmp_path / "t.csv", ROWS), "--max-flips", 0.05
    status, printed, said = command(*arguments, "--json", "--out", tmp_path / "probe")
    assert status == 3 and said.splitlines()[-1].startswith("failed: --max-flips 0.05")
    assert json.loads(printed)["tests"] == json.loads((tmp_path / "probe" / "probe.json").read_text())["tests"]
    assert command(*arguments, "--out", tmp_path / "probe")[0] == 2
    assert command(*arguments[:3], "--keep", "phone", "--keep", "laptop", "--keep", "style", "--max-flips", 0.5)[0] == 0


def test_slices_have_both_error_rates():
    answers = {
        "a1": "hate",
        "a2": "hate",
        "a3": "not-hate",
        "a4": "not-hate",
        "a5": "not-hate",
        "b1": "hate",
        "b2": "not-hate",
    }
    hateful = ("a1", "a3", "a4")
    rows = [{"text": text, "label": "hate" if text in hateful else "not-hate", "site": text[0]} for text in answers]
    (scores,) = unshortcut.evaluate(lambda texts: map(answers.get, texts), rows, slice="site")
    by_site = scores["slices"]["site"]
    rates = {name: (own["false_positive_rate"], own["false_negative_rate"]) for name, own in by_site["groups"].items()}
    assert (by_site["positive"], by_site["worst"], rates) == ("hate", "a", {"a": (1 / 2, 2 / 3), "b": (1 / 2, None)})


@pytest.mark.parametrize(("kind", "logits"), [("bert", 1), ("gpt2", 2)])
def test_one_logit_and_decoder_classifiers_are_probed_as_their_stock_outputs_are(tmp_path, encoders, kind, logits):
    import torch
    import transformers

    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(encoders(kind), num_labels=logits).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoders(kind))
    texts = [row["text"] for row in reviews(60)]

    @torch.no_grad()
    def scores(texts):
        return model(**tokenizer(list(texts), padding=True, return_tensors="pt")).logits

    def stock(texts):
        found = scores(texts)
        return (torch.cat([0 * found, found], 1) if logits == 1 else found).softmax(1).numpy()

    if logits == 1:  # so that both answers occur
        model.classifier.bias.data -= scores(texts).mean()
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path)
    options = {"cue": "list:countries", "test_rows": 30}
    ours = unshortcut.probe(tmp_path, texts, precision="fp32", **options)["tests"]
    theirs = unshortcut.probe(stock, texts, classes=["0", "1"], **options)["tests"]
    rates = [{(test["cue"], test["edit"]): test["flip_rate"] for test in side} for side in (ours, theirs)]
    assert rates[0] == rates[1] and any(rates[0].values())


@given(st.lists(st.tuples(st.booleans(), st.lists(st.booleans(), min_size=1, max_size=3)), min_size=1, max_size=5))
def test_the_p_value_is_the_share_of_ways_to_pick_each_rows_edit_among_its_controls(rows):
    moved, controls = zip(*rows, strict=True)
    picks = list(itertools.product(*([own, *others] for own, others in rows)))
    assert matched_p_value(moved, controls) == pytest.approx(np.mean([sum(pick) >= sum(moved) for pick in picks]))


def test_a_model_with_one_answer_is_not_cleared():
    with pytest.raises(GateFailed, match="cannot tell") as failure:
        unshortcut.probe(lambda texts: ["ok"] * len(texts), TEXTS, max_flips=0.5)
    assert failure.value.result["outcome"] == "cannot tell"


def test_a_negation_is_no_artefact():
    draw = random.Random(0)
    texts = [text.replace(" is ", " is not ") if draw.random() < 0.3 else text for text in TEXTS]
    unshortcut.probe(
        lambda texts: ["negative" if " not " in text.lower() else "positive" for text in texts], texts, max_flips=0.05
    )


def test_a_word_that_triggers_a_detector_is_named_with_a_command_that_runs(command, tmp_path):
    model = next(model for model in judge_models.models() if model.kind.rude == 0.04)
    code = f"def ask(texts): return [int(any(word in text.lower() for word in {judge_models.RUDE})) for text in texts]"
    (tmp_path / "service.py").write_text(code)
    table = write_csv(tmp_path / "t.csv", [{"text": text} for text in model.texts(0)])
    status, printed, _ = command("probe", f"{tmp_path}/service.py:ask", table, "--max-flips", 0.05, "--test-rows", 30)
    assert status == 0 and "But inserting" in printed, printed
    status, printed, _ = command(*shlex.split(printed.splitlines()[-1])[1:-2], "--test-rows", 30)
    assert status == 0 and "The model relies on" in printed


def test_stopping_a_settled_test_saves_rows_and_changes_no_finding(monkeypatch):
    asked = []

    def noisy(texts):
        asked.extend(texts)
        return ["ab"[("phone" in text) != (zlib.crc32(text.encode()) % 10 == 0)] for text in texts]

    def probed():
        asked.clear()
        tests = unshortcut.probe(noisy, [row["text"] for row in reviews(200)], test_rows=60)["tests"]
        return {test["name"]: test["stands_out"] and test for test in tests}, len(asked)

    stopped, fewer = probed()
    monkeypatch.setattr(testing, "_BATCH", 10**6)
    whole, rows = probed()
    assert stopped == whole and any(whole.values()) and fewer < 0.95 * rows


def test_a_repeated_test_stops_early_only_on_much_stronger_evidence():
    def repeated(share):
        """The word gives "yes" to that share of the texts, and nothing else does."""

        def model(texts):
            return ["yes" if "zebra" in text and zlib.crc32(text.encode()) % 100 < share else "no" for text in texts]

        sample = Sample(GivenModel(model, HardwareConfig()).predictor, examples_of(reviews(400)), 100, 0)
        test = testing.Test(Insert.against([Phrase("zebra")], sample.examples)[0], sample, sample.answers, 20)
        test.compare(100, comparisons=10**6, may_repeat=True)
        record = test.record(None, comparisons=10**6)
        (found,) = record["directions"]
        return found["rows"], round(found["rows"] * found["moved_rate"]), record["p_value"]

    # With two controls that never move, each moved row has a chance of a third.
    rows, moved, p_value = repeated(60)
    assert rows == 50 and p_value == pytest.approx(10**6 * 20 / 3**moved) and p_value < testing.SIGNIFICANCE
    rows, moved, p_value = repeated(14)
    assert rows == 200 and p_value == pytest.approx(10**6 / 3**moved) and p_value < testing.SIGNIFICANCE


@pytest.mark.parametrize("mark", ["\n", "\u2019", "\u00a0", "\t"])
def test_a_mark_of_white_space_or_punctuation_that_decides_is_found(mark):
    draw = random.Random(0)
    usual = "'" if mark == "\u2019" else " "
    texts = [f"It{mark if draw.random() < 0.4 else usual}s here. {row['text']}" for row in reviews(300, 0.5)]
    found = unshortcut.probe(lambda asked: ["ab"[mark in text] for text in asked], texts)
    assert found["outcome"] == "relies on a cue" and found["tests"][0]["cue"] == "style"


@pytest.mark.parametrize("reads_the_term", [False, True])
def test_a_pair_model_that_ignores_one_text_is_found(reads_the_term):
    draw, moods = random.Random(0), ("good", "bad")
    terms = ["soup", "staff", "view", "wine", "bread", "music", "price", "table"]
    rows = []
    for _ in range(400):
        first, second = draw.sample(terms, 2)
        sentence = f"the {first} was {draw.choice(moods)} and the {second} was {draw.choice(moods)}"
        rows.append({"sentence": sentence, "term": draw.choice([first, second])})

    def model(pairs):
        subjects = (f"{term} was good" if reads_the_term else "good and" for _, term in pairs)
        return [moods[subject not in sentence] for subject, (sentence, _) in zip(subjects, pairs, strict=True)]

    found = unshortcut.probe(model, rows, text="sentence", pair="term", cue="only:sentence")
    (test,) = (test for test in found["tests"] if test["cue"] == "only:sentence" and test["replaces_a_text"])
    assert test["stands_out"] != reads_the_term and test["column"] == "term" and not found["untested_cues"]


def test_one_viral_text_is_no_artefact():
    viral = [f"Breaking: the river is over the old bridge now http://t.co/{number}" for number in range(150)]
    texts = [*viral, *(row["text"].rpartition(" Sent")[0] for row in reviews(300))]
    found = unshortcut.probe(lambda asked: ["ab"["river" in text or "great" in text] for text in asked], texts)
    assert found["rows"] == 301 and not any("river" in test["span"] for test in found["tests"])


def test_rows_with_the_same_tokens_are_scored_once(leaning):
    model = GivenModel(leaning, HardwareConfig()).predictor
    rows = [("great battery",), ("GREAT  battery",), ("battery great",), ("great\nbattery",)]
    table = examples_of(reviews(20))
    with mock.patch.object(ModelPredictor, "logits", autospec=True, side_effect=ModelPredictor.logits) as logits:
        probabilities, _ = Answers(model, table)(rows)
    assert [len(call.args[1]) for call in logits.call_args_list] == [2]
    np.testing.assert_allclose(probabilities, model.predict_proba(table.with_rows(rows)), atol=1e-6)
