"""Learning from traffic and answers."""

import json
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch.nn.functional import normalize
from transformers import AutoModel, AutoTokenizer

import unshortcut
from tests.helpers import examples_of, matching_pairs, reviews, same_weights, write_csv
from unshortcut import InputError
from unshortcut.cues.kinds import parse_cues
from unshortcut.cues.linear import WeightedModel
from unshortcut.errors import Interrupted
from unshortcut.methods import adapt
from unshortcut.methods.detector import Detector, shift_to_keep_recall
from unshortcut.models.embedding import encode_rows
from unshortcut.models.hardware import Hardware
from unshortcut.models.loading import load_encoder
from unshortcut.models.predictor import ModelPredictor
from unshortcut.tasks import SingleLabel
from unshortcut.training.loop import Loop

TRAFFIC = reviews(500, 0.1, 7)  # here the sign-off misleads
TEXTS = [row["text"] for row in TRAFFIC]
TEST = reviews(300, 0.1, 8)
QUICK = {"lr": 3e-3, "precision": "fp32", "word_model": "none"}
FILLERS = "the is i found its seems to me feels turned out great poor solid"
TOPICS = {"billing": "battery screen strap", "access": "lid cable charger", "shipping": "lens frame manual"}


def tickets(count, seed, topics=tuple(TOPICS)):
    draw = random.Random(seed)
    chosen = draw.choices(topics, k=count)
    words = ([*draw.sample(TOPICS[topic].split(), 2), *draw.choices(FILLERS.split(), k=6)] for topic in chosen)
    return [{"text": " ".join(draw.sample(own, 8)), "label": topic} for own, topic in zip(words, chosen, strict=True)]


def recall(result, name):
    return result[0]["classes"][name]["recall"]


def test_the_teachers_linear_model_is_scikit_learns():
    random = np.random.default_rng(0)
    features, labels, weights = random.normal(size=(60, 4)), random.integers(3, size=60), random.random(60)
    weights[:10] = 0
    reference = LogisticRegression(C=2, fit_intercept=False, tol=1e-8).fit(features, labels, sample_weight=weights)
    ours = WeightedModel(features.astype(np.float32), 3, 2.0).fit(labels, weights)
    np.testing.assert_allclose(ours, reference.predict_log_proba(features), atol=0.01)


def test_the_teachers_vectors_are_the_stock_models_layers_without_padding(encoders):
    folder = encoders(num_hidden_layers=3)
    examples = examples_of(reviews(6))
    model = load_encoder(folder, examples.classes, Hardware(torch.device("cpu")), 0)
    vectors = encode_rows(ModelPredictor(model), examples, None).vectors
    stock = AutoModel.from_pretrained(folder)
    for row, text in enumerate(examples.texts):
        with torch.no_grad():
            layers = stock(**model.tokenizer(text, return_tensors="pt"), output_hidden_states=True).hidden_states
        means = normalize(layers[2][0]).mean(0), layers[3][0].mean(0)
        for ours, mean in zip(vectors, means, strict=True):
            np.testing.assert_allclose(ours[row], mean / mean.norm(), atol=1e-5)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, encoders):
    """A run that leans on the sign-off, and whose table is on disk."""
    folder = tmp_path_factory.mktemp("trained")
    table = write_csv(folder / "train.csv", reviews(1200, 0.95))
    return unshortcut.train(table, out=folder / "run", model=encoders(), method="plain", lr=3e-3, precision="fp32")


@pytest.fixture(scope="module")
def adapted(tmp_path_factory, trained):
    return unshortcut.repair(trained, TEXTS, answers=TRAFFIC[:100], out=tmp_path_factory.mktemp("adapted"), **QUICK)


def test_answers_repair_a_model_on_its_traffic_and_show_the_cost_on_its_own_dev(trained, adapted):
    verdict = adapted.record["verdict"]
    assert (verdict["set"], verdict["outcome"], adapted.metrics["answers"]["rows"]) == ("answers", "better", 100)
    assert adapted.record["baseline_metrics"]["dev"]["accuracy"] == trained.metrics["dev"]["accuracy"]
    result = adapted.evaluate(TEST, baseline=trained)[0]
    assert result["accuracy"] > result["baseline"]["accuracy"] + 0.3


def test_the_report_names_the_sign_off_as_the_cause(adapted):
    causes = adapted.record["causes"]
    assert {cause["shared"].split()[-1].strip(".") for cause in causes[:2]} == {"phone", "laptop"}
    for pair in causes[0]["pairs"]:
        assert all(causes[0]["shared"] in texts[0] for texts in (pair["texts"], pair["training_texts"]))
    assert "What went wrong on the traffic" in (adapted.path / "report.html").read_text()


def test_every_answer_is_learned_and_no_twin_learns_one_that_measures_it(tmp_path, trained, monkeypatch):
    answers = [row | {"drawn": "random" if at < 40 else "chosen"} for at, row in enumerate(TRAFFIC[:60])]
    answers += [row | {"text": f"{row['text'].upper()} 7", "drawn": "chosen"} for row in TRAFFIC[:40]]
    stages, run = {}, Loop.run

    def noting_the_rows(loop, *arguments):
        stages[loop.stage.name] = {text.lower().removesuffix(" 7") for text in loop.stage.treatment.examples.texts}
        return run(loop, *arguments)

    monkeypatch.setattr(Loop, "run", noting_the_rows)
    fixed = unshortcut.repair(trained, TEXTS, answers=answers, out=tmp_path, cache=False, epochs=1, **QUICK)
    measuring = {text.lower() for text in TEXTS[:40]}
    assert fixed.metrics["answers"]["rows"] == 40 and stages["traffic"] == stages["traffic"] | set(
        map(str.lower, TEXTS)
    )
    first, second = (measuring - stages[f"twin {number}"] for number in (1, 2))
    assert first | second == measuring and len(first) == len(second) == 20


def test_answers_that_were_learned_are_not_scored_again(tmp_path, trained, adapted):
    copied = [row | {"text": f"{row['text'].upper()} @you"} for row in TRAFFIC[:100]]
    with pytest.raises(InputError, match="every row is a training row or an answer"):
        unshortcut.repair(trained, TEXTS, answers=TRAFFIC[:100], challenge=copied, out=tmp_path, **QUICK)
    assert adapted.evaluate([*copied, *TEST], baseline=trained)[0]["rows"] == len(TEST)
    again = unshortcut.repair(adapted, TEXTS, answers=TRAFFIC[:130], out=tmp_path, epochs=1, **QUICK)
    assert again.metrics["answers"]["rows"] == 30 and again.metrics["dev"]["rows"] == trained.metrics["dev"]["rows"]


def test_coin_flips_are_no_gain(tmp_path, trained):
    draw = random.Random(0)
    flips = [{"text": text, "label": draw.choice(["positive", "negative"])} for text in TEXTS[:200]]
    run = unshortcut.repair(trained, TEXTS[:300], answers=flips, out=tmp_path, **QUICK)
    assert run.record["verdict"]["outcome"] != "better" and run.metrics["answers"]["accuracy"] < 0.6


def test_it_resumes_to_the_same_weights(tmp_path, trained, adapted, monkeypatch):
    options, rows = {"answers": TRAFFIC[:100], "out": tmp_path, "cache": False, **QUICK}, adapt._Lesson.rows

    def stopping_before_the_last_stage(lesson, known, share):
        if share == 1:
            raise KeyboardInterrupt
        return rows(lesson, known, share)

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(adapt._Lesson, "rows", stopping_before_the_last_stage)
        unshortcut.repair(trained, TEXTS, **options)
    resumed = unshortcut.repair(trained, TEXTS, **options)
    assert {"twin 1", "twin 2"} <= set(resumed.record["reused"]) and same_weights(resumed, adapted)


@pytest.mark.parametrize("knows_its_table", [True, False])
def test_a_class_that_the_answers_lack_is_kept(tmp_path, encoders, knows_its_table):
    table = tickets(600, 0)
    table = write_csv(tmp_path / "train.csv", table) if knows_its_table else table
    old = unshortcut.train(table, out=tmp_path / "old", model=encoders(), method="plain", epochs=6, lr=3e-3)
    traffic, answers = [row["text"] for row in tickets(400, 1)], tickets(100, 2, ("billing", "access"))
    fixed = unshortcut.repair(old, traffic, answers=answers, out=tmp_path / "fixed", **QUICK)
    assert (
        recall(fixed.evaluate(tickets(150, 3)), "shipping") >= recall(old.evaluate(tickets(150, 3)), "shipping") > 0.9
    )


@pytest.mark.parametrize("answer_of", [lambda has: ["billing"] * has, lambda has: "billing" if has else "not billing"])
def test_labels_that_the_answers_never_mention_are_kept(tmp_path, encoders, answer_of):
    def labelled(count, seed):
        pairs = zip(tickets(count, seed), tickets(count, seed + 100), strict=True)
        return [{"text": f"{a['text']} {b['text']}", "label": sorted({a["label"], b["label"]})} for a, b in pairs]

    answers = [row | {"label": answer_of("billing" in row["label"])} for row in labelled(100, 1)]
    options = {"model": encoders(), "method": "plain", "epochs": 8, **QUICK}
    run = unshortcut.train(labelled(600, 0), answers=answers, out=tmp_path, **options)
    assert list(run.metrics["answers"]["classes"]) == ["billing"]
    assert recall(run.evaluate(labelled(100, 2)), "shipping") > 0.9


def test_train_adapts_after_its_method_and_its_baseline_is_the_model_before_that(tmp_path, encoders, trained):
    options = {"model": encoders(), "method": "plain", "baseline": True, **QUICK}
    texts = [row["text"] for row in reviews(1500, 0.1, 7)]
    run = unshortcut.train(reviews(1200, 0.95), traffic=texts, answers=TRAFFIC[:100], out=tmp_path, **options)
    assert run.record["verdict"]["outcome"] == "better", run.verdict
    assert run.record["baseline_metrics"]["dev"]["auroc"] == trained.metrics["dev"]["auroc"]


def test_without_answers_the_traffic_keeps_the_class_shares_that_the_model_gave_it(tmp_path, encoders):
    options = {"model": encoders(), "method": "plain", "epochs": 6, **QUICK}
    traffic = [row["text"] for row in tickets(400, 1, ("billing",) * 8 + ("access", "shipping"))]
    run = unshortcut.train(tickets(600, 0), traffic=traffic, out=tmp_path / "run", **options)
    assert run.evaluate(tickets(150, 3))[0]["accuracy"] > 0.95 and len(run.record["epochs"]) == 6 + 3
    with pytest.raises(InputError, match="only on single texts"):
        unshortcut.train(matching_pairs(90), traffic=matching_pairs(200, 1), out=tmp_path / "pairs", **options)


@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_pairs_and_decoders_learn_from_answers_with_a_real_sentence_encoder(tmp_path, encoders, kind):
    old = unshortcut.train(matching_pairs(90), out=tmp_path / "old", model=encoders(kind), method="plain", epochs=1)
    answers = matching_pairs(45, 1)  # they are all of the table too
    table = [(row["premise"], row["hypothesis"]) for row in answers]
    run = unshortcut.repair(old, table, answers=answers, trained_on=matching_pairs(90), out=tmp_path / "new", epochs=1)
    assert run.metrics["answers"]["rows"] == 45 and "word model's" in run.record["fingerprints"]
    assert not same_weights(old, run)


def test_a_changed_table_is_not_taken_for_the_runs_own(tmp_path, encoders):
    table = write_csv(tmp_path / "train.csv", reviews(200))
    old = unshortcut.train(table, out=tmp_path / "old", model=encoders(), method="plain", epochs=1)
    write_csv(table, reviews(200, seed=1))
    run = unshortcut.repair(old, TEXTS, answers=TRAFFIC[:40], out=tmp_path / "new", epochs=1, **QUICK)
    assert run.metrics["dev"]["agreement"] and run.record["repair"]["labels"] == "your answers"


def test_answers_in_other_words_are_mapped(tmp_path, leaning):
    answers = [row | {"label": {"positive": "up", "negative": "down"}[row["label"]]} for row in TRAFFIC[:200]]
    label_map = {"up": "positive", "down": "negative"}
    run = unshortcut.repair(leaning, TEXTS, answers=answers, label_map=label_map, out=tmp_path, **QUICK)
    assert run.record["verdict"]["outcome"] == "better"


def test_a_model_is_saved_with_all_the_length_that_it_can_read(tmp_path, leaning):
    assert json.loads((leaning / "run.json").read_text())["settings"]["max_length"] == 64
    fixed = unshortcut.repair(leaning, TEXTS, avoid="phone", max_length=32, epochs=1, lr=1e-5, out=tmp_path)
    for folder in (leaning, fixed.path):
        assert AutoTokenizer.from_pretrained(folder / "model").model_max_length == 130


def test_a_detectors_recall_is_kept_unless_that_would_flag_everything():
    is_positive = np.arange(200) < 50
    before = np.where(is_positive, np.linspace(4, -16, 200), -5.0)  # it catches 40 of the 50
    after = before - 2
    shift = shift_to_keep_recall(before, after, is_positive, has_labels=True)
    assert (after[is_positive] + shift >= 0).sum() == 40 and 1.9 < shift <= 2.001
    assert shift_to_keep_recall(before, before + 1, is_positive, has_labels=True) == 0
    sunk = np.where(np.arange(200) % 4 == 0, -9.0, after)  # some positives are now below every harmless row
    assert shift_to_keep_recall(before, sunk, is_positive, has_labels=True) < 7


def test_a_table_whose_rows_all_have_answers_is_repaired_without_its_training_table(tmp_path, leaning):
    run = unshortcut.repair(leaning, TEXTS[:100], answers=TRAFFIC[:100], out=tmp_path, **QUICK)
    assert (run.record["verdict"]["set"], run.metrics["answers"]["rows"]) == ("answers", 100)


def test_given_bias_probabilities_go_with_answers(tmp_path, encoders):
    rows = reviews(200)
    bias = write_csv(tmp_path / "bias.csv", [{"negative": 0.6, "positive": 0.4}] * len(rows))
    options = {"model": encoders(), "method": "given-poe", "bias_probabilities": bias, "epochs": 1, **QUICK}
    run = unshortcut.train(rows, answers=[*TRAFFIC[:40], *rows[:5]], out=tmp_path / "run", **options)
    assert run.record["bias"]["mean_confidence"] == pytest.approx(0.6)


def test_recall_is_kept_among_the_rows_with_a_listed_term():
    rows = examples_of([{"text": f"{'muslim' if at < 100 else 'other'} {at}", "label": "ok"} for at in range(400)])
    before = torch.linspace(3, -3, 100).repeat(4)
    rows = rows.relabelled((before > 0).long().numpy(), ("ok", "toxic"))
    after = before + torch.where(torch.arange(400) < 100, -0.3, 0.2)  # as many rows are flagged in all
    model = SimpleNamespace(task=SingleLabel(), head=torch.nn.Linear(1, 2), tokenize=lambda examples: None)
    model.hardware, model.logits = SimpleNamespace(precision="fp32"), lambda *_: torch.stack([0 * after, after], 1)
    job = SimpleNamespace(model=model, settings=SimpleNamespace(positive=None))
    job.logits = lambda *_: torch.stack([0 * before, before], 1)
    torch.nn.init.zeros_(model.head.bias)
    assert Detector(job, rows).keep_recall() == []
    assert Detector(job, rows, parse_cues(["list:identity"], rows)).keep_recall() == ["toxic"]
    assert model.head.bias[1].item() == pytest.approx(0.27, abs=0.01)
