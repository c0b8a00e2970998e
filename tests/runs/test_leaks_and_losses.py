"""Under default settings, nothing private is written out, and nothing of the user's is destroyed or reused wrongly."""

import shutil
from pathlib import Path

import pytest

import unshortcut
from tests.helpers import reviews, write_csv
from tests.release.surface import stopped
from unshortcut import InputError
from unshortcut.methods.base import Method
from unshortcut.methods.settings import RunSettings


def contents(folder):
    return b"".join(
        path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and "tokenizer" not in path.name
    )


def test_redacted_results_have_no_canary(command, tmp_path, leaning, quick):
    rows = [
        row | {"text": f"zzyzx{at}@café.example {row['text']}", "owner": f"zzyzx{at % 3}"}
        for at, row in enumerate(reviews(90))
    ]
    table = write_csv(tmp_path / "t.csv", rows)
    table.write_bytes(table.read_text("utf-8").encode("cp1252"))  # so that reading it warns, with a word
    said = [
        command(*start, "--redact", "--out", tmp_path / "out" / start[0])
        for start in (
            ("audit", table, "--model", leaning),
            ("probe", leaning, table, "--test-rows", 20),
            ("train", table, "--model", quick["model"], "--epochs", 1, "--slice", "owner", "--avoid", "column:owner"),
            ("repair", leaning, table, "--epochs", 1),
        )
    ]
    assert [status for status, *_ in said] == [0] * 4 and "Windows-1252" in said[0][2]
    assert b"zzyzx" not in contents(tmp_path / "out") + repr(said).encode()


def test_a_stopped_redacted_run_leaves_no_word_that_was_found(tmp_path, leaning, quick):
    rows = reviews(200, 0.95)
    calls = {
        "repair": lambda out: unshortcut.repair(leaning, rows, out=out, redact=True, epochs=1),
        "auto": lambda out: unshortcut.train(rows, out=out, avoid="laptop", redact=True, **quick),
    }
    for name, call in calls.items():
        stopped(call, tmp_path / name, 2)
        assert b'"settings"' in contents(tmp_path / name) and b"phone" not in contents(tmp_path / name)
        assert "main" in call(tmp_path / name).record["reused"]


@pytest.mark.parametrize(
    ("inside", "model", "out"),
    [(".", "run/baseline_model", "run"), (".", "link", "run"), ("run/model", ".", ".."), (".", "run", "run/model")],
)
def test_a_run_is_never_written_over_the_model_that_it_reads(tmp_path, monkeypatch, run, table, inside, model, out):
    shutil.copytree(run.path, tmp_path / "run")
    (tmp_path / "link").symlink_to(tmp_path / "run" / "model")
    monkeypatch.chdir(tmp_path / inside)
    for call in (
        lambda: unshortcut.repair(model, table, out=out, avoid="phone", overwrite=True),
        lambda: unshortcut.train(table, out=out, model=model, overwrite=True),
        lambda: unshortcut.train(table, out=out, baseline=model, overwrite=True),
    ):
        with pytest.raises(InputError, match="which this command reads"):
            call()
    assert sorted(contents(tmp_path / "run")) == sorted(contents(run.path))


def test_a_run_does_not_resume_once_its_starting_model_has_changed(tmp_path, run, leaning, table):
    source = shutil.copytree(leaning / "model", tmp_path / "source")
    for name, call in {
        "repair": lambda out: unshortcut.repair(source, table, out=out, avoid="phone"),
        "train": lambda out: unshortcut.train(table, out=out, model=source, method="plain"),
    }.items():
        shutil.copy(leaning / "model" / "model.safetensors", source)
        stopped(call, tmp_path / name, 2)
        shutil.copy(run.path / "model" / "model.safetensors", source)
        with pytest.raises(InputError, match="has changed"):
            call(tmp_path / name)


@pytest.mark.parametrize("pattern", [".*Sent from my phone.*", " .*phone"])
def test_an_expression_that_takes_the_text_with_it_is_refused(tmp_path, leaning, pattern):
    rows, avoid = reviews(200), f"regex:{pattern}"
    for call in (
        lambda: unshortcut.treat(rows, avoid=avoid),
        lambda: unshortcut.train(rows, out=tmp_path / "run", avoid=avoid, model="no model"),
        lambda: unshortcut.repair(leaning, rows, out=tmp_path / "run", avoid=avoid),
        lambda: unshortcut.evaluate(leaning, rows, avoid=avoid),
        lambda: unshortcut.probe(leaning, rows, cue=avoid),
    ):
        with pytest.raises(InputError, match="Match the cue alone"):
            call()


def test_a_text_that_is_only_the_cue_is_never_emptied():
    rows = reviews(200, 1.0) + [{"text": "Sent from my phone.", "label": "negative"}] * 20
    texts = unshortcut.treat(rows, avoid=r"regex:Sent from my phone\.").to_pandas()["text"]
    assert all("phone" in text for text in texts[200:]) and all(text.strip() for text in texts)


@pytest.mark.parametrize("change", ["nothing", "version", "default", "model"])
def test_a_study_reuses_a_run_only_if_nothing_that_decides_it_has_changed(
    tmp_path, table, encoders, monkeypatch, change
):
    model = shutil.copytree(encoders(), tmp_path / "encoder")

    def runs():
        study = unshortcut.compare(table, out=tmp_path / "study", methods="plain", seeds=1, model=model, epochs=1)
        return study["tables"][0]["methods"][0]["runs"]

    first = runs()
    if change == "version":
        monkeypatch.setattr(Method, "version", 2)
    elif change == "default":
        monkeypatch.setitem(RunSettings.__init__.__kwdefaults__, "warmup", 0.3)
    elif change == "model":
        shutil.copy(Path(encoders(initializer_range=0.2), "model.safetensors"), model)
    assert (runs() == first) == (change == "nothing") and (tmp_path / "study" / first[0] / "run.json").exists()
