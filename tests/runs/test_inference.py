import csv
import gzip
import json
import shutil
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
import torch
import transformers

import unshortcut
from tests.helpers import reviews, write_csv
from unshortcut import InputError
from unshortcut.commands.predict import streaming as predict
from unshortcut.runs.folder import RunFolder


def test_evaluate_agrees_with_the_run_and_with_predict(run):
    rows = reviews(60, 0.0, 1)
    for model in (run, run.path / "model"):
        (scores,) = unshortcut.evaluate(model, rows)
        assert {key: scores[key] for key in run.metrics["hard"]} == run.metrics["hard"]
    assert scores["accuracy"] == sum(row["prediction"] == row["label"] for row in run.predict(rows)) / 60
    assert scores["accuracy"] == RunFolder(run.path).read_predictions()["hard"].correct.mean()


def test_any_classifier_is_matched_by_its_label_names(tmp_path, run):
    folder, rows = shutil.copytree(run.path / "model", tmp_path / "stock"), reviews(41)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"id2label": {"0": "POSITIVE", "1": "NEGATIVE"}}))
    assert unshortcut.evaluate(folder, rows)[0]["accuracy"] == pytest.approx(1 - run.evaluate(rows)[0]["accuracy"])


@torch.no_grad()
def test_with_bias_adds_the_shallow_models_h_and_intercept(run):
    main, shallow = (
        transformers.AutoModelForSequenceClassification.from_pretrained(run.path / name)
        for name in ("model", "bias_model")
    )
    inputs = transformers.AutoTokenizer.from_pretrained(run.path / "model")("The lid is great.", return_tensors="pt")
    logits = (
        main.classifier(main.bert(**inputs).pooler_output + shallow.bert(**inputs).pooler_output)
        + shallow.classifier.bias
    )
    (row,) = run.predict(["The lid is great."], with_bias=True)
    assert list(row["probabilities"].values()) == pytest.approx(logits.softmax(1)[0].tolist(), abs=1e-5)


def test_one_row_out_for_each_row_in(tmp_path, run, monkeypatch):
    monkeypatch.setattr(predict, "_CHUNK", 2)
    (path := tmp_path / "t.csv").write_text(
        "id,text,prediction\n007,The lid is great.,old\n2,,\n3,too,many,fields\n4,poor,x\n5,a b c d e f,\n"
    )
    rows = run.predict(path)
    assert [(row["id"], row["input_prediction"]) for row in rows] == [
        ("007", "old"),
        ("2", ""),
        (None, None),
        ("4", "x"),
        ("5", ""),
    ]
    assert rows.pop(2)["prediction"] is None
    for row in rows:
        assert row["probabilities"] == pytest.approx(run.predict([row["text"]])[0]["probabilities"], abs=1e-5)
    path.write_text('text\nfirst\n\n""\nlast\n\n')
    assert [row["text"] for row in run.predict(path)] == ["first", "", "", "last"]


def test_output_files_keep_the_columns_and_run_no_formula(tmp_path, run):
    rows = [{"text": "=1+1", "n": -5}] * 1100 + [{"text": "@a", "n": 2, "late": {"k": 1}}]
    for name in ("p.csv", "p.jsonl.gz", "p.json"):
        assert run.predict(rows, out=tmp_path / name) == []
    written = list(csv.DictReader((tmp_path / "p.csv").read_text().splitlines()))
    assert list(written[0]) == ["text", "n", "late", "prediction", "probability_negative", "probability_positive"]
    assert [(row["text"], row["n"], row["late"]) for row in written[-2:]] == [
        ("'=1+1", "-5", ""),
        ("'@a", "2", '{"k": 1}'),
    ]
    lines = gzip.decompress((tmp_path / "p.jsonl.gz").read_bytes()).splitlines()
    assert list(map(json.loads, lines)) == json.loads((tmp_path / "p.json").read_text()) == run.predict(rows)
    with pytest.raises(InputError, match="`overwrite=True`"):
        run.predict(rows, out=tmp_path / "p.csv")
    pyarrow.parquet.write_table(
        pyarrow.table({"text": ["a"], "n": pyarrow.array([1], "int8")}), tmp_path / "in.parquet"
    )
    run.predict(tmp_path / "in.parquet", out=tmp_path / "out.parquet")
    assert list(map(str, pyarrow.parquet.read_schema(tmp_path / "out.parquet").types)) == [
        "string",
        "int8",
        "string",
        "double",
        "double",
    ]


def test_a_table_that_does_not_fit_the_model_is_refused(tmp_path, run):
    with pytest.raises(InputError, match="has pairs, but the model reads 'text'"):
        run.predict(write_csv(tmp_path / "t.csv", [{"premise": "a", "hypothesis": "b"}]))
    with pytest.raises(InputError, match="no class 'mixed'"):
        run.evaluate([{"text": "a", "label": "mixed"}])


def test_a_stored_format_1_run_opens_anywhere(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "format_1", tmp_path / "moved")
    run, rows = unshortcut.Run(folder), json.loads((folder / "dev.json").read_text())
    assert run.record["format"] == 1 and run.verdict.startswith(("Better", "Worse", "No clear"))
    assert run.evaluate(rows)[0]["accuracy"] == run.metrics["dev"]["accuracy"]
    for name, answers in RunFolder(folder).read_predictions().items():
        now = [list(row["probabilities"].values()) for row in run.predict(rows, with_bias="+bias" in name)]
        assert answers.probabilities == pytest.approx(torch.tensor(now).numpy(), abs=1e-4)
    for content, message in (('{"format": 2}', "newer unshortcut"), ('{"format": 1', "damaged"), ("[]", "damaged")):
        (folder / "run.json").write_text(content)
        with pytest.raises(InputError, match=message):
            unshortcut.Run(folder)
