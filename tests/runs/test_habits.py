"""The user's process, paths and habits; and results that must not be wrong in silence."""

import ctypes
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas
import pytest
import torch

import unshortcut
from tests.helpers import as_flags, parts_of, prepared, reviews, same_weights, write_csv
from unshortcut import InputError
from unshortcut.edits.treatment import Treatment
from unshortcut.training import Loss, Stage


def test_a_library_call_leaves_the_allocator_alone(run, monkeypatch):
    opened, library = [], ctypes.CDLL
    monkeypatch.setattr(
        ctypes, "CDLL", lambda name, *more, **options: opened.append(name) or library(name, *more, **options)
    )
    unshortcut.predict(run.path, ["text"])
    assert "libc.so.6" not in opened


def test_home_is_expanded_and_a_run_is_a_model_and_survives_chdir(tmp_path, table, quick, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.toml").write_text("epochs = 1")
    first = unshortcut.train(table, out="first", **quick)
    unshortcut.train(table, out="~/second", config="~/c.toml", model="~/first")
    unshortcut.audit(table, avoid="phone", export="~/w.csv", model="~/second")
    monkeypatch.chdir(table.parent)
    first.predict(table, out="~/p.csv")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c.toml", "first", "p.csv", "second", "w.csv"]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_callers_grad_mode_changes_nothing(tmp_path, table, ci_snlu, run, mode):
    with mode():
        again = unshortcut.train(table, out=tmp_path, cache=False, **ci_snlu)
        assert again.evaluate(table) == run.evaluate(table) and not torch.is_grad_enabled()
    assert same_weights(again, run)


def test_common_slips_get_their_fix(run):
    with pytest.raises(InputError, match="texts go in a list"):
        run.predict("a sentence to classify")
    with pytest.raises(InputError, match=r"is a Linear.*save_pretrained"):
        unshortcut.predict(torch.nn.Linear(1, 1), ["text"])


def test_quiet_silences_auto(tmp_path, table, encoders, capsys):
    model = encoders()
    capsys.readouterr()
    unshortcut.train(table, out=tmp_path, model=model, epochs=1, avoid="phone", quiet=True)
    assert [line for line in capsys.readouterr().err.splitlines() if not line.startswith("warning")] == []


def test_settings_that_do_nothing_get_a_warning(tmp_path, table, quick, capsys):
    idle = {"bias_model": "x", "bias_text": "text", "gradient_steps": 2, "dev_share": 0.2, "sheet": "One"}
    said = " ".join(unshortcut.train(table, dev=reviews(30, seed=1), out=tmp_path, **quick, **idle).record["warnings"])
    assert all(f"`{name}`" in said for name in idle)
    unshortcut.audit(table, label_map={"a": "b"})
    assert "`label_map` has no effect without `model`" in capsys.readouterr().err


def test_the_printed_command_runs_with_odd_names_and_keeps_the_settings(tmp_path, command, quick, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(Path("it's.csv"), [{"-the\ntext": row["text"], "$team": row["label"], "id": "x"} for row in reviews(80)])
    Path("c.toml").write_text("seed = 3")
    Path("run").mkdir()
    write_csv(Path("answers.csv"), reviews(300, 0.2, 1))
    flags = ["--text=-the\ntext", "--ignore", "id", "--config", "c.toml", "--answers", "answers.csv"]
    printed = command("audit", "it's.csv", *flags)[1]
    assert command(*shlex.split(printed.splitlines()[-1])[1:], *as_flags(quick))[0] == 0
    assert unshortcut.Run("run-2").record["settings"]["seed"] == 3


def test_the_slice_table_says_when_it_shows_only_the_worst(tmp_path, command, run):
    path = write_csv(tmp_path / "t.csv", [row | {"site": at % 29} for at, row in enumerate(reviews(58))])
    assert "the worst 12 of 29 groups" in command("evaluate", run.path, path, "--slice", "site")[1]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_stopped_predict_leaves_no_partial_file(tmp_path, run):
    path, out = write_csv(tmp_path / "t.csv", reviews(100) * 3000), tmp_path / "out" / "p.csv"
    with subprocess.Popen([sys.executable, "-m", "unshortcut", "predict", run.path, path, "--out", out]) as process:
        while process.poll() is None and not (partial := list(out.parent.glob(".*.partial"))):
            time.sleep(0.05)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM and not list(out.parent.iterdir())
    partial[0].write_text("as SIGKILL would leave it")
    run.predict(["text"], out=out)
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("labels", [(0, 1), (False, True), ("007", "7")])
def test_a_prediction_comes_in_the_labels_type_too(tmp_path, quick, labels):
    frame = pandas.DataFrame([row | {"label": labels[row["label"] == "positive"]} for row in reviews(100, 1.0)])
    run = unshortcut.train(frame, out=tmp_path / "run", **quick | {"epochs": 8})
    rows = run.predict(frame)
    assert all(
        row["prediction"] == str(row["prediction_value"]) and type(row["prediction_value"]) is type(labels[0])
        for row in rows
    )
    assert (rows.to_pandas().prediction == frame.label).mean() == run.evaluate(frame)[0]["accuracy"] > 0.5


def test_balanced_weights_give_a_rare_class_half_of_the_loss(tmp_path, quick):
    rows = [row | {"label": "rare" if at % 100 == 0 else "common"} for at, row in enumerate(reviews(640))]
    model, train, engine = parts_of(prepared(tmp_path, rows, **quick | {"class_weight": "balanced", "epochs": 1}))

    class OneIfRare(Loss):
        def forward(self, step):
            return step.labels + 0 * step.logits.sum(1)

    assert engine.fit(model, Stage(Treatment(train), OneIfRare()))[0]["loss"] == pytest.approx(0.5, abs=1e-4)


def test_a_rare_class_that_is_never_found_suggests_balanced_weights(tmp_path, quick):
    rows = [row | {"label": "rare" if at % 20 == 0 else "common"} for at, row in enumerate(reviews(300))]
    said = " ".join(unshortcut.train(rows, out=tmp_path, **quick).record["warnings"])
    assert "no dev row of 'rare'" in said and "`class_weight='balanced'`" in said


def test_dev_does_not_change_autos_weights(tmp_path, table, quick):
    devs = reviews(40, seed=1), sorted(reviews(40, seed=1), key=lambda row: row["label"])[:25]
    runs = [unshortcut.train(table, dev=dev, out=tmp_path / str(len(dev)), avoid="length", **quick) for dev in devs]
    assert same_weights(*runs)


def test_a_plain_model_is_not_trained_again_as_its_own_baseline(tmp_path, table, quick, monkeypatch):
    monkeypatch.setattr("unshortcut.training.Engine.fit_cached", None)
    record = unshortcut.train(table, out=tmp_path, baseline=True, keep=["phone", "laptop"], **quick).record
    assert record["baseline_metrics"] == record["metrics"] and record["verdict"]["outcome"] == "no clear difference"


def test_the_audit_finds_cues_among_hundreds_of_classes():
    draw = np.random.default_rng(0)
    rows = [
        {
            "text": " ".join([f"name{at % 400}", *(f"w{word}" for word in draw.integers(1200, size=12))]),
            "label": f"c{at % 400}",
        }
        for at in range(2400)
    ]
    audit = unshortcut.audit(rows)
    assert len(audit["shortcuts"]) == 40 and all(each["cue"][4:] == each["label"][1:] for each in audit["shortcuts"])
    assert audit["views"][0]["accuracy"] > 0.5
