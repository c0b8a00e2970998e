import json
import shutil

import pandas
import pytest
import torch
import transformers

import unshortcut
from tests.helpers import pairs, reviews, same_weights, write_csv
from unshortcut import InputError
from unshortcut.config import TINY_MODEL


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", "xlm-roberta", "modernbert", TINY_MODEL])
def test_stock_transformers_gives_the_same_probabilities(tmp_path, encoders, ci_snlu, kind):
    settings = ci_snlu | {"model": kind if "/" in kind else encoders(kind), "precision": "auto", "max_length": 24}
    run = unshortcut.train(pairs(90), out=tmp_path, **settings)
    new = [(row["premise"], row["hypothesis"]) for row in pairs(12, 1)] + [("long " * 200, "text"), ("", "")]
    stock = transformers.pipeline(
        "text-classification", str(tmp_path / "model"), truncation=True, top_k=None, device="cpu"
    )
    expected = stock([{"text": [first], "text_pair": [second]} for first, second in new])
    for ours, theirs in zip(run.predict(new), expected, strict=True):
        assert ours["probabilities"] == pytest.approx({each["label"]: each["score"] for each in theirs}, abs=1e-4)


def test_ci_snlu_beats_a_shortcut_with_a_real_encoder(tmp_path):
    tables = {"dev": reviews(200, 0.95, 1), "challenge": {"against": reviews(200, 0.0, 2)}}
    settings = {"method": "ci-snlu", "model": TINY_MODEL, "epochs": 2, "shallow_rows": 300, "baseline": True}
    run = unshortcut.train(reviews(2000, 0.95), out=tmp_path, **settings, **tables)
    assert run.record["baseline_metrics"]["against"]["accuracy"] < 0.4 < 0.7 < run.metrics["against"]["accuracy"]
    assert run.record["verdict"]["outcome"] == "better"


def test_the_seed_decides_the_weights_and_the_cache_does_not(tmp_path, table, ci_snlu, run):
    torch.manual_seed(123)
    before = torch.get_rng_state()
    hit, miss, other = (
        unshortcut.train(table, out=tmp_path / str(at), **ci_snlu, **own)
        for at, own in enumerate([{}, {"cache": False}, {"seed": 1}])
    )
    assert (hit.record["reused"], miss.record["reused"], other.record["reused"]) == (
        ["shallow", "shallow-features"],
        [],
        [],
    )
    assert same_weights(run, hit) and same_weights(run, miss) and not same_weights(run, other)
    assert torch.get_rng_state().equal(before)


def test_the_record_and_the_folder(run):
    record = json.loads((run.path / "run.json").read_text())
    assert record["format"] == 1 and record["settings"]["max_length"] == 64 and record["data"]["train"]["rows"] == 180
    first, second = record["epochs"]
    assert "retrospection" not in first and second["retrospection"]["pairs"] > 0
    assert second["dev"]["accuracy"] == record["metrics"]["dev"]["accuracy"]
    assert record["bias"]["unseen_rows"] == 180 - 64 and 0 < record["diagnostics"]["cka"] < 1
    assert sum(group["rows"] for group in record["metrics"]["dev"]["slices"]["difficulty"]["groups"].values()) == 20
    assert {path.suffix for path in run.path.rglob("*") if path.is_file()} == {
        ".json",
        ".safetensors",
        ".md",
        ".html",
        ".csv",
    }
    assert not (run.path / "resume").exists()


def test_the_baseline_is_a_plain_run_or_the_users_model(tmp_path, table, quick, run):
    tables = {"challenge": {"hard": reviews(60, 0.0, 1)}}
    plain = unshortcut.train(table, out=tmp_path / "a", method="plain", **tables, **quick)
    assert plain.metrics == run.record["baseline_metrics"] and plain.verdict.startswith("No verdict")
    again = unshortcut.train(table, out=tmp_path / "b", method="plain", baseline=plain, **tables, **quick)
    assert again.record["verdict"]["outcome"] == "no clear difference" and again.record["verdict"]["gain"]["mean"] == 0
    with pytest.raises(InputError, match="has no class 'contradiction'"):
        unshortcut.train(pairs(90), out=tmp_path / "c", baseline=plain, **quick)


def test_a_label_map_for_a_challenge_set_leaves_dev_alone(tmp_path, quick):
    rows = [row | {"label": int(row["label"] == "positive")} for row in reviews(240)]
    flipped = [row | {"label": 1 - row["label"]} for row in rows[120:]]
    run = unshortcut.train(
        rows[:120],
        dev=rows[120:],
        challenge={"flipped": flipped},
        label_map={0: 1, 1: 0},
        out=tmp_path,
        **quick | {"method": "plain"},
    )
    assert run.metrics["dev"]["auroc"] == pytest.approx(run.metrics["flipped"]["auroc"])
    assert run.metrics["dev"]["auroc"] > 0.6


ODD_TABLES = {
    "30 rows": reviews(30),
    "a class with one row": [*reviews(60), {"text": "The only one.", "label": "rare"}],
    "200 classes": [row | {"label": f"class {at % 200}"} for at, row in enumerate(reviews(600))],
    "empty second texts": [row | {"hypothesis": ""} for row in pairs(60)],
    "emoji only": [{"text": "😀🎉"[at % 2] * (at + 1), "label": at % 2} for at in range(40)],
    "a lone surrogate": [*reviews(40), {"text": "half \ud83d", "label": "positive"}],
}


@pytest.mark.parametrize("method", ["auto", "ci-snlu"])
@pytest.mark.parametrize("name", ODD_TABLES)
def test_odd_tables_train(tmp_path, encoders, name, method):
    rows = ODD_TABLES[name]
    run = unshortcut.train(
        rows,
        challenge={"one class": rows[:1]},
        out=tmp_path,
        method=method,
        model=encoders(),
        epochs=2,
        shallow_epochs=1,
        baseline=True,
    )
    assert set(run.record["classes"]) == {str(row["label"]) for row in rows}
    assert run.metrics["one class"]["auroc"] is None and len(run.predict(rows)) == len(rows)


def test_warnings_of_the_model_and_the_length_are_kept(tmp_path, table, ci_snlu, run):
    again = unshortcut.train(
        pandas.read_csv(table), out=tmp_path, **ci_snlu | {"model": run.path / "model", "max_length": 8, "epochs": 1}
    )
    said = " ".join(again.record["warnings"])
    assert "`bias_model`" in said and "180 of 180 rows are truncated" in said and "it never does" in said


def test_a_bias_model_of_another_width_enters_as_an_offset(tmp_path, table, ci_snlu, encoders):
    run = unshortcut.train(
        table,
        dev=(dev := reviews(100, seed=1)),
        out=tmp_path,
        bias_model=encoders(hidden_size=16),
        keep_bias_model=True,
        calibrate=True,
        **ci_snlu,
    )
    assert run.evaluate(dev, with_bias=True)[0]["auroc"] == pytest.approx(
        run.record["metrics_with_bias"]["dev"]["auroc"]
    )


def test_nothing_is_overwritten_unasked(tmp_path, table, quick, run):
    copy = shutil.copytree(run.path, tmp_path / "copy")
    (copy / "notes.txt").write_text("mine")
    (tmp_path / "other" / "model").mkdir(parents=True)
    (tmp_path / "jobs" / "resume").mkdir(parents=True)
    write_csv(tmp_path / "jobs" / "resume" / "cv.csv", reviews(2))
    for out, options, message in (
        (copy, {}, "`overwrite=True`"),
        (copy, {"overwrite": True, "model": tmp_path}, "no config.json"),
        (tmp_path / "other", {}, "in the way"),
        (tmp_path / "jobs", {"overwrite": True}, "not a run's saved state"),
    ):
        with pytest.raises(InputError, match=message):
            unshortcut.train(table, out=out, **quick | options)
    assert same_weights(copy, run)
    unshortcut.train(table, out=copy, overwrite=True, **quick | {"method": "plain"})
    assert sorted(path.name for path in copy.iterdir()) == [
        "model",
        "notes.txt",
        "predictions.safetensors",
        "report.html",
        "run.json",
        "trained_rows.safetensors",
    ]


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_learns_what_fp32_does(tmp_path, table, ci_snlu, run, precision):
    half = unshortcut.train(table, out=tmp_path, **ci_snlu | {"precision": precision})
    assert half.record["epochs"][0]["loss"] == pytest.approx(run.record["epochs"][0]["loss"], rel=0.1)
