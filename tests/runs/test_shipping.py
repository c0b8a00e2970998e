"""Windows, calibration and exports, against stock transformers and the binomial law."""

import json
import logging
import runpy
import shutil
import signal
from itertools import pairwise
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import unshortcut
from tests.helpers import reviews, write_csv
from tests.models.test_own_libraries import build, edit, load
from unshortcut import InputError, UnshortcutError, signals
from unshortcut.evaluation import budgets
from unshortcut.models import windows
from unshortcut.serving import runtimes
from unshortcut.serving.graph import write_graph
from unshortcut.serving.predictor import ExportedPredictor

ROWS = reviews(900, 0.5, 7)
TEXTS = [row["text"] for row in ROWS]
HARMLESS = [row["text"] for row in ROWS if row["label"] == "positive"]
LONG = [" ".join(TEXTS[start : start + 12]) for start in range(0, 60, 12)]
FLAG = {"positive": "negative"}


@pytest.fixture(scope="module", autouse=True)
def one_graph_for_each_model(tmp_path_factory):
    """PyTorch's exporter takes seconds, and gives the same graph each time."""
    folders = {}

    def write_once(model, path):
        if model.name not in folders:
            folders[model.name] = tmp_path_factory.mktemp("graph")
            write_graph(model, folders[model.name] / path.name)
        shutil.copytree(folders[model.name], path.parent, dirs_exist_ok=True)

    with mock.patch("unshortcut.commands.export.checking.write_graph", write_once):
        yield


def flagged_by_pipeline(folder, texts, label, multi_label=False):
    pipeline = transformers.pipeline("text-classification", str(folder), device="cpu", top_k=None if multi_label else 1)
    found = pipeline(texts, batch_size=64)
    return np.array(
        [any(part["label"] == label and part["score"] >= 0.5 * multi_label for part in row) for row in found]
    )


@pytest.mark.parametrize(("budget", "needed"), [(0.01, 299), (0.05, 59), (0.001, 2995)])
def test_the_rows_that_a_budget_needs(budget, needed):
    assert budgets.rows_needed(budget) == needed


@pytest.mark.parametrize("rows", [59, 200, 1000])
def test_a_budget_is_broken_in_at_most_one_calibration_of_twenty(rows):
    draws = np.random.default_rng(0).normal(size=(2000, rows))
    true_rates = stats.norm.sf([budgets.upper_threshold(scores, 0.05) for scores in draws])
    assert 0.015 < (true_rates > 0.05).mean() < 0.06


@given(st.integers(0, 400), st.sampled_from([None, "is it good?"]))
def test_windows_cover_every_token_and_each_is_a_whole_input(encoders, words, question):
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoders(), model_max_length=32)
    text = " ".join(" ".join(TEXTS).split()[: words + 5])
    row = (text,) if question is None else (question, text)
    found = windows._windows(tokenizer, row)
    assert found[0].start == 0 and found[-1].end == len(text)
    assert all(later.start < earlier.end for earlier, later in pairwise(found))
    expected = tokenizer(*row[:-1], text[: found[0].end])
    assert (found[0].ids, found[0].segments) == (expected.input_ids, expected.token_type_ids)
    assert {len(window.ids) for window in found} == {min(32, len(tokenizer(*row, verbose=False).input_ids))}


@pytest.mark.parametrize("rule", ["max", "mean", "first"])
def test_windows_are_combined_as_the_rule_says(leaning, rule):
    model, tokenizer = load(leaning / "model")
    found = unshortcut.predict(leaning, [*LONG, TEXTS[0]], windows=rule, precision="fp32", **FLAG)
    for row in found:
        parts = windows._windows(tokenizer, [row["text"]])
        logits = torch.cat([model(torch.tensor([window.ids])).logits for window in parts]).detach()
        deciding = {"max": int((logits[:, 0] - logits[:, 1]).argmax()), "first": 0}.get(rule)
        expected = (logits.mean(0) if deciding is None else logits[deciding]).softmax(0)[0]
        assert row["probabilities"]["negative"] == pytest.approx(float(expected), abs=1e-4)
        span = (0, len(row["text"])) if deciding is None else (parts[deciding].start, parts[deciding].end)
        assert (row["window_start"], row["window_end"]) == span
        assert row["window_truncated"] == (rule == "first" and row["text"] in LONG)


def test_a_passage_at_the_end_is_found_and_the_probe_says_when_it_is_not(leaning, tmp_path):
    calm = [text for text, row in zip(TEXTS, unshortcut.predict(leaning, TEXTS), strict=True) if "laptop" in text]
    alarming = " ".join(text for text in TEXTS[:40] if "phone" in text)
    rows = [{"text": f"{' '.join(calm[at : at + 40])} {alarming}", "label": "negative"} for at in range(30)]
    rows += [{"text": text, "label": "positive"} for text in calm[:30]]
    cut, whole = (unshortcut.evaluate(leaning, rows, **FLAG, **more)[0] for more in ({"windows": "first"}, {}))
    assert (cut["detection"]["recall"], whole["detection"]["recall"]) == (0, 1)
    assert [group["rows"] for group in whole["slices"]["length in characters"]["groups"].values()] == [30, 30]
    probed = unshortcut.probe(leaning, TEXTS[:200], windows="first", test_rows=20, **FLAG)
    (hidden,) = (test for test in probed["tests"] if test["edit"] == "put it before a flagged text")
    assert hidden["stands_out"] and hidden["flip_rate"] > 0.8
    unshortcut.predict(leaning, LONG, out=tmp_path / "found.csv", **FLAG)
    assert "window_start,window_end,window_truncated" in (tmp_path / "found.csv").read_text()


@pytest.mark.parametrize("kind", ["two classes", "three classes", "several labels"])
def test_a_stock_pipeline_keeps_the_budget(tmp_path, encoders, kind):
    is_multi_label = kind == "several labels"
    folder = build(tmp_path / "model", encoders, "roberta", outputs=2 if kind == "two classes" else 3)
    if is_multi_label:
        thresholds = {"LABEL_0": 0.3, "LABEL_1": 0.8, "LABEL_2": 0.6}
        edit(tmp_path / "model" / "config.json", problem_type="multi_label_classification", thresholds=thresholds)
    found = unshortcut.calibrate(folder, TEXTS[:300], positive="LABEL_1", false_alarms=0.1, out=tmp_path / "final")
    is_flagged = flagged_by_pipeline(tmp_path / "final" / "model", TEXTS, "LABEL_1", is_multi_label)
    allowed = max(count for count in range(300) if stats.binom.cdf(count, 300, 0.1) <= 0.05)
    assert allowed - 3 <= is_flagged[:300].sum() == found["sources"]["all"]["false_alarms"] <= allowed
    assert 0.03 < is_flagged[300:].mean() <= 0.1
    ours = unshortcut.predict(tmp_path / "final", TEXTS)
    assert ["LABEL_1" in row["prediction"] for row in ours] == is_flagged.tolist()


def test_one_logit_is_calibrated_for_either_side(tmp_path, encoders):
    folder = build(tmp_path / "model", encoders, "roberta", outputs=1)
    for side in "01":
        found = unshortcut.calibrate(folder, TEXTS[:200], positive=side, false_alarms=0.2, out=tmp_path / side)
        flagged = sum(row["prediction"] == side for row in unshortcut.predict(tmp_path / side, TEXTS[:200]))
        assert 25 < flagged == found["sources"]["all"]["false_alarms"] < 40


def test_a_recall_holds_in_each_source_and_the_rule_for_windows_is_remembered(leaning, tmp_path, command):
    rows = [row | {"site": "phone" if "phone" in row["text"] else "laptop"} for row in ROWS]
    flags = ["--positive", "negative", "--at-recall", "0.9", "--windows", "mean", "--source", "site"]
    status, printed, _ = command(
        "calibrate", leaning, write_csv(tmp_path / "t.csv", rows), *flags, "--out", tmp_path / "a"
    )
    assert status == 0 and "catches at least 90%" in printed
    (scores,) = unshortcut.evaluate(tmp_path / "a", rows, slice="site")
    recalls = [group["classes"]["negative"]["accuracy"] for group in scores["slices"]["site"]["groups"].values()]
    assert 0.9 < min(recalls) < 0.96
    remembered, asked = (unshortcut.predict(tmp_path / "a", LONG, **more) for more in ({}, {"windows": "mean"}))
    assert remembered == asked != unshortcut.predict(tmp_path / "a", LONG, windows="max")


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (HARMLESS[:100] * 4, {"false_alarms": 0.01}, "100 distinct 'not negative' rows, and that bound needs 299"),
        (ROWS[:100], {"at_recall": 0.99}, "'negative' rows, and that bound needs 299"),
        (HARMLESS, {"at_recall": 0.9}, "label"),
        (ROWS, {}, "Give one bound"),
        (reviews(1200, 0.95)[:50], {"false_alarms": 0.2}, "that bound needs 14"),  # it was trained on nearly all
    ],
)
def test_rows_that_cannot_show_a_bound_are_refused(leaning, tmp_path, rows, options, message):
    with pytest.raises(InputError, match=message):
        unshortcut.calibrate(leaning, rows, out=tmp_path / "final", **FLAG, **options)
    assert not (tmp_path / "final").exists()


def test_models_are_compared_at_one_budget_whatever_their_thresholds():
    noise = np.random.default_rng(0).normal(size=(2, 3000))
    rows = [{"text": f"row {at}", "label": "spam" if at % 3 == 0 else "ham"} for at in range(3000)]

    def model(skill, offset, own_noise):
        def scores(texts):
            numbers = np.array([int(text.split()[1]) for text in texts])
            logits = skill * (numbers % 3 == 0) + offset + own_noise[numbers]
            return [{"spam": p, "ham": 1 - p} for p in stats.logistic.cdf(logits)]

        return scores

    def compared(new):
        return unshortcut.evaluate(new, rows, baseline=model(2, 0, noise[0]), positive="spam", false_alarms=0.05)[0]

    better = compared(model(3, -6, noise[1]))
    assert better["verdict"]["outcome"] == "better" and "recall at 5% false alarms" in better["verdict"]["sentence"]
    assert better["verdict"]["score"] == pytest.approx(stats.norm.sf(stats.norm.isf(0.05) - 3), abs=0.03)
    assert better["detection"]["false_alarm_rate"] == pytest.approx(0.05, abs=0.005)
    assert compared(model(2, -3, noise[0]))["verdict"]["outcome"] == "no clear difference"
    assert compared(model(1, 3, noise[1]))["verdict"]["outcome"] == "worse"


@pytest.fixture(scope="module")
def calibrated(leaning, tmp_path_factory):
    unshortcut.calibrate(leaning, ROWS, false_alarms=0.6, out=(out := tmp_path_factory.mktemp("final")), **FLAG)
    return out


@pytest.mark.parametrize("runtime", ["onnx", "openvino"])
def test_an_export_and_its_example_answer_as_the_model_does(calibrated, tmp_path, runtime):
    found = unshortcut.export(calibrated, format=runtime, check=ROWS[:50], out=tmp_path)
    assert (found["precision"], found["check"]["changed"]) == ("fp32", 0)
    texts = [*TEXTS[:20], *LONG]
    ours, exported = (unshortcut.predict(model, texts, precision="fp32") for model in (calibrated, tmp_path))
    assert [row["probabilities"] for row in exported] == [pytest.approx(row["probabilities"], abs=1e-4) for row in ours]
    served = runpy.run_path(str(tmp_path / "serve.py"))
    assert list(map(served["classify"], texts)) == [row["prediction"] for row in ours]
    tokenizer = load(calibrated / "model")[1]
    for row in ([LONG[0], None], ["is it good?", LONG[1]]):
        expected = [window.ids for window in windows._windows(tokenizer, list(filter(None, row)))]
        assert served["windows"](*row)["input_ids"].tolist() == expected
    assert (
        unshortcut.evaluate(tmp_path, ROWS[:50])[0]["accuracy"]
        == unshortcut.evaluate(calibrated, ROWS[:50])[0]["accuracy"]
    )


@pytest.mark.parametrize(("runtime", "check"), [("onnx", TEXTS), ("openvino", ROWS)], ids=["onnx", "openvino"])
def test_int8_is_judged_on_rows_that_did_not_calibrate_it(leaning, tmp_path, runtime, check):
    found = unshortcut.export(leaning, format=runtime, int8=True, check=check, out=tmp_path)
    assert found["precision"] == "int8" and found["check"]["rows"] == len(set(TEXTS)) - 128
    ours, exported = (
        [row["probabilities"]["negative"] for row in unshortcut.predict(model, TEXTS[:50])]
        for model in (leaning, tmp_path)
    )
    assert 1e-6 < np.abs(np.subtract(ours, exported)).max() < 0.1


def test_an_int8_export_that_harms_spares_layers_or_writes_nothing(leaning, tmp_path, monkeypatch):
    load_graph, harmed = runtimes.Onnx.load, {"int8"}

    def with_harm(self, folder, precision):
        forward = load_graph(self, folder, precision)
        return lambda inputs: forward(inputs) * (-1 if folder.name in harmed else 1)

    monkeypatch.setattr(runtimes.Onnx, "load", with_harm)
    assert unshortcut.export(leaning, int8=True, check=TEXTS, out=tmp_path / "a")["precision"] == "int8 and fp32"
    harmed.add("int8 and fp32")
    with pytest.raises(UnshortcutError, match="nothing is written"):
        unshortcut.export(leaning, int8=True, check=reviews(400, 0.95, 9), out=tmp_path / "b")
    assert not (tmp_path / "b").exists()
    with pytest.raises(InputError, match="needs rows to `check`"):
        unshortcut.export(leaning, int8=True, out=tmp_path / "b")


def test_an_export_leaves_the_root_logger_without_a_handler(leaning, tmp_path, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    unshortcut.export(leaning, int8=True, check=TEXTS[:200], out=tmp_path)
    assert not logging.root.handlers


def test_openvino_spares_the_second_product_of_each_feed_forward_block(leaning, tmp_path):
    unshortcut.export(leaning, format="openvino", out=tmp_path)
    graph = runtimes._openvino_core().read_model(tmp_path / "openvino_model.xml")
    config = json.loads((tmp_path / "config.json").read_text())
    spared = [sorted(node.get_input_shape(1)) for node in graph.get_ops() if runtimes._narrows(node)]
    assert spared.count([config["hidden_size"], config["intermediate_size"]]) == config["num_hidden_layers"]


def test_an_export_replaces_no_file_of_the_users(leaning, tmp_path):
    shutil.copy(leaning / "model" / "config.json", tmp_path)
    with pytest.raises(InputError, match="in the way"):
        unshortcut.export(leaning, out=tmp_path, overwrite=True)
    assert json.loads((tmp_path / "config.json").read_text())["model_type"] == "bert"


def test_a_signal_arrives_after_several_openvino_models_were_freed(leaning, tmp_path):
    unshortcut.export(leaning, format="openvino", out=tmp_path)
    first, second = (ExportedPredictor(tmp_path) for _ in range(2))
    del first, second
    with signals.postponed() as received:
        signal.raise_signal(signal.SIGTERM)
    assert received == [signal.SIGTERM]
