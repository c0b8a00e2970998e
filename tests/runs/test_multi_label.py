"""Multi-label runs, against scikit-learn's metrics and a stock transformers model."""

import json
import random

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from scipy.special import logit
from sklearn import metrics

import unshortcut
from tests.helpers import examples_of, reviews, write_csv
from unshortcut import InputError
from unshortcut.methods.settings import RunSettings
from unshortcut.runs.traffic import read_answers
from unshortcut.tasks import MultiLabel

WORDS = ("acting", "ending", "plot")
FILLER = ["the", "was", "and", "a", "it", "film", "this"]


def tickets(count, seed=0, signed="plot"):
    """A label is there if its word is. Nearly all the rows of one label are signed."""
    draw, rows = random.Random(seed), []
    for _ in range(count):
        own = [name for name in WORDS if draw.random() < 0.3]
        words = draw.sample([*draw.choices(FILLER, k=7), *own], 7 + len(own))
        signature = ". Sent from my phone" * (draw.random() < (0.95 if signed in own else 0.02))
        rows.append({"text": " ".join(words) + signature, "labels": own})
    return rows


@pytest.fixture(scope="module")
def settings(encoders):
    return {"model": encoders(), "epochs": 4, "lr": 3e-3, "batch_size": 16, "precision": "fp32"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, settings):
    out, moved = tmp_path_factory.mktemp("multi") / "run", tickets(200, 2, "acting")
    return unshortcut.train(
        tickets(700), out=out, dev=tickets(200, 1), challenge=moved, avoid="phone", baseline=True, **settings
    )


def stock_probabilities(run, rows):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(run.path / "model")
    inputs = transformers.AutoTokenizer.from_pretrained(run.path / "model")(
        [row["text"] for row in rows], padding=True, return_tensors="pt"
    )
    assert model.config.problem_type == "multi_label_classification"
    with torch.no_grad():
        return model(**inputs).logits.sigmoid().numpy(), np.array([model.config.thresholds[name] for name in WORDS])


def test_scores_and_predictions_are_those_of_the_stock_checkpoint(trained):
    rows = tickets(200, 3, "ending")
    for row in rows[::7]:  # so that no score is perfect
        row["labels"] = ["acting"]
    p, thresholds = stock_probabilities(trained, rows)
    wanted, given = np.array([[name in row["labels"] for name in WORDS] for row in rows]), p >= thresholds
    results = trained.evaluate(rows)
    expected = {f"{mean}_f1": metrics.f1_score(wanted, given, average=mean) for mean in ("micro", "macro")}
    expected |= {"accuracy": metrics.accuracy_score(wanted, given), "auroc": metrics.roc_auc_score(wanted, p)}
    assert {name: results[0][name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert 0.7 < results[0]["macro_f1"] < 1
    names = [[name for name, has in zip(WORDS, own, strict=True) if has] for own in given]
    assert [row["prediction"] for row in trained.predict(rows)] == names
    worst = results.worst_rows(1000)
    assert sorted(row["line"] - 1 for row in worst) == np.flatnonzero((wanted != given).any(1)).tolist()


def test_each_threshold_is_the_best_on_dev(trained):
    rows = tickets(200, 1)
    p, thresholds = stock_probabilities(trained, rows)
    for at, name in enumerate(WORDS):
        wanted = [name in row["labels"] for row in rows]
        best = max(metrics.f1_score(wanted, p[:, at] >= each / 100) for each in range(1, 100))
        assert metrics.f1_score(wanted, p[:, at] >= thresholds[at]) == pytest.approx(best)


def test_the_signature_is_found_and_removed(trained):
    rows = [row | {"text": row["text"].replace("plot", "")} for row in tickets(700)]  # only the signature tells
    found = unshortcut.audit(rows, model=trained)["shortcuts"]
    signature = next(each for each in found if "phone" in each["span"])
    having = [row for row in tickets(700) if "phone" in row["text"]]
    assert signature["label"] == "plot" and signature["reliance"]["removed"]["changed"] < 0.1
    assert signature["precision"] == pytest.approx(np.mean(["plot" in row["labels"] for row in having]))
    assert (trained.record["verdict"]["metric"], trained.record["verdict"]["set"]) == ("macro_f1", "table 1")
    assert trained.metrics["table 1"]["macro_f1"] > 0.95
    assert "Macro-F1" in (trained.path / "report.html").read_text()
    assert "top_k=None" in (trained.path / "model" / "README.md").read_text()


def test_a_probe_counts_a_change_in_any_label(trained):
    tests = unshortcut.probe(trained, tickets(200, 4), cue=["ending", "phone"])["tests"]
    flips = {(test["cue"], test["edit"]): test["flip_rate"] for test in tests}
    assert flips["ending", "remove"] > 0.9 and flips["phone", "remove"] < 0.1


def test_commands_on_files_and_a_bare_checkpoint(trained, command, tmp_path):
    rows = [
        {"text": row["text"], "team": "ab"[at % 2]} | {name: int(name in row["labels"]) for name in WORDS}
        for at, row in enumerate(tickets(80, 5))
    ]
    path, bare = write_csv(tmp_path / "t.csv", rows), trained.path / "baseline_model"
    flags = ["--label", ",".join(WORDS), "--slice", "team", "--baseline", trained.path, "--avoid", "phone"]
    code, out, _ = command("evaluate", bare, path, *flags, "--json", "--worst", 2)
    assert code == 0 and json.loads(out)[1]["verdict"]["made"]
    assert "micro-averaged" in command("evaluate", bare, path, *flags)[1]
    assert command("predict", trained.path, path, "--out", tmp_path / "p.csv")[0] == 0
    written = pd.read_csv(tmp_path / "p.csv", keep_default_na=False)["prediction"]
    assert list(written) == ["|".join(row["prediction"]) for row in trained.predict(rows)]


def test_treated_rows_have_a_vector_and_offsets_for_the_cues_label():
    rows = tickets(400)
    frame = unshortcut.treat(rows, avoid="length").to_pandas()
    assert frame["label"].tolist() == [[name in row["labels"] for name in WORDS] for row in rows]
    offsets, signed = np.array(frame["logit_offsets"].tolist()), frame["text"].str.contains("phone")
    assert offsets[signed, 2].mean() > 1 > -1 > offsets[~signed, 2].mean()


@pytest.fixture(scope="module")
def leaning(tmp_path_factory, settings):
    """Its rows often lack the word for "plot", so it has learned the signature."""
    return unshortcut.train(unspoken(900), out=tmp_path_factory.mktemp("leaning"), method="plain", **settings)


def unspoken(count, seed=0):
    rows = tickets(count, seed)
    return [row | {"text": row["text"].replace("plot", "")} if at % 3 else row for at, row in enumerate(rows)]


def false_alarms(run):
    """Of "plot", when rows without it are given the signature's words."""
    rows = [row["text"] + " Sent from my phone" for row in tickets(200, 6) if "plot" not in row["labels"]]
    return np.mean(["plot" in row["prediction"] for row in run.predict(rows)])


def test_a_repair_keeps_every_label_and_threshold(leaning, tmp_path):
    texts = [row["text"] for row in tickets(500, 7, "acting") + tickets(500, 8)]
    signed = [
        row | {"text": row["text"] + " Sent from my phone" * ("plot" not in row["labels"])} for row in tickets(200, 9)
    ]
    new = unshortcut.repair(leaning, texts, out=tmp_path, avoid="phone", lr=3e-3, challenge=signed)
    assert false_alarms(leaning) > 0.6 and false_alarms(new) < 0.1
    (before, thresholds), (after, kept) = (stock_probabilities(run, tickets(200, 3)) for run in (leaning, new))
    assert kept.tolist() == thresholds.tolist() and ((before > kept) == (after > kept))[:, :2].mean() > 0.95
    assert new.record["verdict"]["outcome"] == "better" and new.metrics["dev"]["agreement"]


def test_a_repair_takes_tables_of_one_label(leaning, tmp_path):
    def yes_no(rows):
        return [{"text": row["text"], "label": "story" if "plot" in row["labels"] else "other"} for row in rows]

    table, moved = yes_no(tickets(600, 7, "acting")), yes_no(tickets(200, 9, "acting"))
    settings = {"positive": "plot", "label_map": {"story": "plot"}, "avoid": "phone", "lr": 3e-3}
    new = unshortcut.repair(leaning, table, out=tmp_path, challenge=moved, **settings)
    assert new.record["classes"] == list(WORDS) and list(new.metrics["dev"]["classes"]) == ["plot"]
    direct = unshortcut.evaluate(new, moved, positive="plot", label_map={"story": "plot"})[0]["detection"]
    assert new.metrics["table 1"]["detection"] == direct and new.record["verdict"]["outcome"] == "better"


def test_answers_about_one_label_repair_it_and_leave_the_others(leaning, tmp_path):
    texts = [row["text"] for row in tickets(400, 7, "acting")]

    def ask(texts):
        return ["plot" if "plot" in text else "not plot" for text in texts]

    with pytest.raises(InputError, match=r"is multi-label. Name one of .* with `positive`"):
        unshortcut.review(leaning, texts, ask=ask, out=tmp_path / "review")
    review = unshortcut.review(leaning, texts, ask=ask, positive="plot", out=tmp_path / "review")
    assert review["classes"] == ["not plot", "plot"] and 0.5 < review["agreement"] < 0.9
    answers = tmp_path / "review" / "answers.csv"
    new = unshortcut.repair(leaning, texts, answers=answers, positive="plot", lr=3e-3, out=tmp_path / "run")
    assert (new.record["verdict"]["set"], new.record["verdict"]["outcome"]) == ("answers", "better")
    (before, thresholds), (after, _) = (stock_probabilities(run, tickets(200, 3)) for run in (leaning, new))
    assert ((before > thresholds) == (after > thresholds))[:, :2].mean() > 0.95


def test_answers_are_trained_on_by_the_names_of_their_labels():
    answers = [row | {"labels": [name for name in row["labels"] if name != "acting"]} for row in tickets(60, 1)]
    classes = examples_of(tickets(100)).classes
    read = read_answers(answers, None, classes, MultiLabel.of(classes), RunSettings())
    assert [read.examples.label_of(row) for row in range(60)] == [sorted(row["labels"]) for row in answers]
    assert read.covers.tolist() == [name != "acting" for name in classes]


def pull(model):
    signed, bare = ([{"text": f"a film and this{end}"}] for end in (". Sent from my phone", ""))
    return logit(stock_probabilities(model, signed + bare)[0][:, 2]) @ [1, -1]


@pytest.mark.parametrize("method", ["known-reweight", "weak-poe"])
def test_other_sources_take_it_over_too(leaning, tmp_path, settings, method):
    options = {"avoid": "phone"} if method.startswith("known") else {"bias_model": settings["model"]}
    run = unshortcut.train(unspoken(900), out=tmp_path, method=method, **settings | options)
    assert pull(run) < pull(leaning) / 2


@pytest.mark.parametrize("method", ["ci-snlu", "shallow-poe"])
def test_a_bias_model_takes_over_the_signature(leaning, tmp_path, settings, method):
    options = {"shallow_rows": 300, "shallow_epochs": 10, "as_published": True}
    options |= {"tau_p_share": 1.0, "tau": 0.5, "keep_bias_model": True} if method == "ci-snlu" else {}
    run = unshortcut.train(unspoken(900), out=tmp_path, method=method, **settings | options)

    assert pull(run) < pull(leaning) / 2
    if method == "ci-snlu":
        assert run.record["epochs"][1]["retrospection"]["pairs"] and run.record["metrics_with_bias"]
        found = pd.read_csv(tmp_path / "counter_pairs.csv", keep_default_na=False)
        assert (found["wrong_label"] != found["partner_label"]).all()
        assert (found["wrong_label"] != found["wrong_predicted"]).all()


def test_what_has_no_multi_label_form_says_so(trained, run, settings, tmp_path):
    rows, out = tickets(100), tmp_path / "out"
    for call in (
        lambda: unshortcut.train(rows, out=out, method="ltgr", **settings),
        lambda: unshortcut.train(rows, out=out, method="ci-snlu", calibrate=True, **settings),
        lambda: unshortcut.train(rows, out=out, class_weight="balanced", **settings),
        lambda: unshortcut.compare(rows, out=out, **settings),
    ):
        with pytest.raises(InputError, match=r"is multi-label, and .* has no multi-label form"):
            call()
    with pytest.raises(InputError, match="Name the label that the table gives with `positive`"):
        unshortcut.repair(trained, reviews(60), out=out)
    with pytest.raises(InputError, match="has several labels, and a model gives one class per row"):
        unshortcut.repair(run, rows, out=out)
    both = [{"text": "a film", "label": run.record["classes"]}] * 3
    with pytest.raises(InputError, match="has several labels, and a model gives one class per row"):
        run.evaluate(both)
