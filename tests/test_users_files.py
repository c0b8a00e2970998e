"""No command deletes or changes a file that it did not write, and what it writes keeps the user's values."""

import csv
import datetime
import json
import os
import shutil
import stat
from pathlib import Path

import openpyxl
import pandas
import pyarrow.parquet
import pytest

import unshortcut
from tests.helpers import reviews, same_weights, write_csv
from unshortcut import InputError, files
from unshortcut.extend import Objective

RELEASED_RUN = Path(__file__).parent / "runs" / "format_1"
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def plain(table, quick):
    return lambda out, **more: unshortcut.train(table, out=out, **quick | {"method": "plain", "epochs": 1} | more)


@pytest.mark.parametrize(
    "name", ["model/weights.bin", "bias_model/notes.txt", "report.html", "counter_pairs.csv", "run.json"]
)
def test_overwrite_refuses_what_no_run_made(tmp_path, plain, name):
    mine = put(tmp_path / name, '{"format": 1}')
    with pytest.raises(InputError, match=f"{Path(name).parts[0]} is in the way"):
        plain(tmp_path, overwrite=True)
    assert contents(tmp_path) == {mine: b'{"format": 1}'}


@pytest.mark.parametrize("released", [False, True])
def test_overwrite_keeps_files_that_were_added_to_a_run(tmp_path, plain, run, released):
    out = shutil.copytree(RELEASED_RUN if released else run.path, tmp_path / "run")
    mine = [put(out / name) for name in ("model/model.onnx", "model/onnx/config.json", "bias_model/notes.txt")]
    assert same_weights(plain(out, overwrite=True), plain(tmp_path / "fresh"))
    assert all(path.read_text() == "mine" for path in mine)
    assert list((out / "bias_model").iterdir()) == mine[-1:] and not (out / "counter_pairs.csv").exists()


def test_overwrite_refuses_a_result_that_the_user_has_edited(tmp_path, plain, run):
    out = shutil.copytree(run.path, tmp_path / "run")
    card = put(out / "model" / "README.md")
    with pytest.raises(InputError, match=r"README\.md is in the way"):
        plain(out, overwrite=True, model="refused before any model loads")
    card.rename(out / "card.md")
    assert plain(out, overwrite=True).record["settings"]["method"] == "plain"


def test_a_record_cannot_claim_other_files(tmp_path, plain, run):
    out, mine = shutil.copytree(run.path, tmp_path / "run"), put(tmp_path / "mine.txt")
    record = json.loads((out / "run.json").read_text())
    record["files"] |= dict.fromkeys(["../mine.txt", "model/../../mine.txt", str(mine)])
    put(out / "run.json", json.dumps(record))
    plain(out, overwrite=True)
    assert mine.read_text() == "mine"


def test_files_that_appear_while_a_run_trains_or_waits_are_kept(tmp_path, plain, capsys):
    report, notes = tmp_path / "run" / "report.html", tmp_path / "run" / "resume" / "notes.txt"

    class Meanwhile(Objective):
        def before_epoch(self, epoch, classifier):
            put(report), put(notes)
            return {}

    for _ in range(2):  # as it finishes, and as it resumes
        with pytest.raises(InputError, match=r"report\.html is in the way"):
            plain(report.parent, method=Meanwhile)
    report.rename(tmp_path / "moved.html")
    plain(report.parent, method=Meanwhile)
    assert "resuming after step 6 of 6" in capsys.readouterr().err
    assert (tmp_path / "moved.html").read_text() == notes.read_text() == "mine"


@pytest.mark.parametrize("moves", [0, 2, 7])
def test_a_run_that_stopped_while_replacing_another_finishes(tmp_path, plain, run, monkeypatch, moves):
    out, move, left = shutil.copytree(run.path, tmp_path / "run"), shutil.move, iter(range(moves))
    mine = put(out / "model" / "model.onnx")

    def failing(*paths):
        if next(left, None) is None:
            raise KeyboardInterrupt
        move(*paths)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(files.shutil, "move", failing)
        plain(out, overwrite=True)
    assert same_weights(plain(out, overwrite=True), plain(tmp_path / "fresh")) and mine.read_text() == "mine"


@pytest.mark.parametrize("name", ["report.html", "compare.csv", "compare.json", "compare.png"])
def test_a_study_refuses_to_replace_the_users_files(tmp_path, table, quick, name):
    mine = put(tmp_path / name)
    with pytest.raises(InputError, match=f"{name} is in the way"):
        unshortcut.compare(table, out=tmp_path, methods="plain", seeds=1, **quick)
    assert contents(tmp_path) == {mine: b"mine"}


def test_a_study_or_audit_leaves_a_runs_report_and_edited_results_alone(tmp_path, table, quick, run):
    before = contents(out := shutil.copytree(run.path, tmp_path / "run"))
    with pytest.raises(InputError, match=r"report\.html is in the way"):
        unshortcut.compare(table, out=out, methods="plain", seeds=1, **quick)
    with pytest.raises(InputError, match=r"report\.html is in the way"):
        unshortcut.audit(table, out=out, overwrite=True)
    assert contents(out) == before
    unshortcut.compare(table, out=tmp_path / "study", methods="plain", seeds=1, **quick)
    put(tmp_path / "study" / "compare.tex")
    with pytest.raises(InputError, match=r"compare\.tex is in the way"):
        unshortcut.compare(table, out=tmp_path / "study", methods="plain", seeds=2, **quick)


def test_an_audit_replaces_only_an_audit(tmp_path, table):
    for _ in range(2):
        unshortcut.audit(table, out=tmp_path, overwrite=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["audit.json", "report.html"]
    put(tmp_path / "audit.json", "{}")
    with pytest.raises(InputError, match=r"audit\.json is in the way"):
        unshortcut.audit(table, out=tmp_path, overwrite=True)


@pytest.mark.parametrize("verb", ["predict", "audit"])
def test_writing_over_the_input_loses_nothing(tmp_path, run, verb):
    path = write_csv(tmp_path / "in.csv", reviews(60))
    clean, alias = "A title\n" + path.read_text(), tmp_path / "sub" / ".." / "in.csv"
    (tmp_path / "sub").mkdir()

    def write():
        if verb == "predict":
            run.predict(path, out=alias, overwrite=True)
        else:
            unshortcut.audit(path, avoid="phone", export=alias, overwrite=True)

    put(path, clean + "one,too,many\n")
    with pytest.raises(InputError, match=r"line 63: 3 fields.*would lose that row"):
        write()
    assert path.read_text() == clean + "one,too,many\n"
    put(path, clean)
    write()
    assert "probability_positive" in path.read_text() and (tmp_path / "original-1-in.csv").read_text() == clean


def test_guarded_cells_are_counted_and_other_formats_keep_the_text(tmp_path, capsys):
    rows = [row | {"text": "@shop " * (at < 7) + row["text"], "n": -5} for at, row in enumerate(reviews(60))]
    unshortcut.audit(rows, avoid="phone", export=tmp_path / "w.csv", quiet=True)
    said = capsys.readouterr().err
    assert "before 7 cells" in said and ".parquet or .jsonl" in said
    assert sum(row["text"].startswith("'@") for row in csv.DictReader((tmp_path / "w.csv").open())) == 7
    for name, read in (("w.parquet", pandas.read_parquet), ("w.jsonl", lambda p: pandas.read_json(p, lines=True))):
        unshortcut.audit(rows, avoid="phone", export=tmp_path / name, quiet=True)
        assert read(tmp_path / name).text.tolist() == [row["text"] for row in rows]
    assert not capsys.readouterr().err


@pytest.mark.parametrize("kind", ["jsonl", "xlsx", "frame", "dataset", "list"])
def test_parquet_predictions_keep_the_inputs_types(tmp_path, run, kind):
    rows = [
        {"text": "good", "n": 1, "x": 0.5, "ok": True, "code": "007"},
        {"text": "bad", "n": 2, "x": None, "ok": False, "code": "8"},
    ]
    if kind != "jsonl":
        rows = [row | {"when": datetime.datetime(2020, 1, 2, 3, 4)} for row in rows]
    source = rows
    if kind == "jsonl":
        source = put(tmp_path / "t.jsonl", "\n".join(map(json.dumps, rows)))
    elif kind == "xlsx":
        book = openpyxl.Workbook()
        for cells in (rows[0], *(row.values() for row in rows)):
            book.active.append(list(cells))
        book.save(source := tmp_path / "t.xlsx")
    elif kind == "frame":
        source = pandas.DataFrame(rows).astype({"n": "int8"})
    elif kind == "dataset":
        source = pytest.importorskip("datasets").Dataset.from_list(rows)
    run.predict(source, out=tmp_path / "p.parquet")
    written = pyarrow.parquet.read_table(tmp_path / "p.parquet", columns=list(rows[0]))
    assert written.to_pylist() == rows
    assert list(map(str, written.schema.types[1:4])) == ["int8" if kind == "frame" else "int64", "double", "bool"]


def test_parquet_types_widen_and_mixed_columns_become_text(tmp_path, capsys):
    rows = [row | {"wide": 1, "late": None, "mixed": 1, "huge": 2**60 + 1} for row in reviews(20)] * 820
    rows.append(rows[0] | {"wide": 0.5, "late": [1], "mixed": "one", "huge": 0.5})
    unshortcut.audit(rows, avoid="phone", export=tmp_path / "w.parquet")
    first, *_, last = pyarrow.parquet.read_table(tmp_path / "w.parquet").to_pylist()
    assert [(row["wide"], row["late"], row["mixed"], row["huge"]) for row in (first, last)] == [
        (1.0, None, "1", str(2**60 + 1)),
        (0.5, [1], "one", "0.5"),
    ]
    assert "no Parquet type holds all of 'mixed'" in capsys.readouterr().err


@posix
def test_new_files_follow_the_umask_and_replaced_ones_keep_their_mode(tmp_path, plain, table):
    before = os.umask(0o027)
    try:
        run = plain(tmp_path / "run")
        assert {mode(path) for path in contents(run.path)} == {0o640}
        private = [put(tmp_path / "p.csv"), put(tmp_path / "p.parquet"), run.path / "report.html"]
        for path in private:
            path.chmod(0o600)
        for path in private[:2]:
            run.predict(table, out=path, overwrite=True)
        plain(run.path, overwrite=True)
        assert {mode(path) for path in private} == {0o600}
    finally:
        os.umask(before)


@posix
def test_unreadable_weights_are_called_that(tmp_path, run, monkeypatch):
    weights = shutil.copytree(run.path / "model", tmp_path / "copy") / "model.safetensors"
    weights.chmod(0)
    if os.geteuid() == 0:  # root reads anything
        monkeypatch.setattr(os, "access", lambda path, _: mode(Path(path)) != 0)
    with pytest.raises(InputError, match=r"model\.safetensors: permission denied"):
        unshortcut.predict(weights.parent, ["text"])
