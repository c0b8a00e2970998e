"""Fields that say what a row is, flags that beat guesses, and containers that must not lose rows."""

import io
import json
import sqlite3
import tarfile
from contextlib import closing

import pandas
import pytest

from tests.data.test_layouts import ROWS, content, lines, put
from tests.helpers import examples_of, parse
from unshortcut import InputError

UNLABELLED = [(text, None) for text, _ in ROWS]


@pytest.mark.parametrize("column", ["predicted_label", "prediction", "y_pred", "modelLabel", "output.predicted_class"])
def test_a_models_prediction_is_the_label_only_when_it_is_named(column, capsys):
    rows = [{"text": text, column: label} for text, label in ROWS]
    assert content(rows) == UNLABELLED and "a model's output" in capsys.readouterr().err
    assert content(rows, label=column) == ROWS
    assert content([row | {"team": label} for row, (_, label) in zip(rows, ROWS, strict=True)]) == ROWS


@pytest.mark.parametrize("suffix", ["_conf", ":confidence", "_prob", "_score"])
def test_a_confidence_beside_each_label_is_no_label(suffix):
    names = ["pests", "rot", "weeds"]
    rows = [
        {"text": text} | {name + end: (at + place) % 2 for place, name in enumerate(names) for end in ("", suffix)}
        for at, (text, _) in enumerate(ROWS)
    ]
    assert examples_of(rows).classes == tuple(names)


@pytest.mark.parametrize(
    ("labels", "flags", "classes"),
    [("----ab", {}, "-ab"), ("-aaaaa", {}, "-a"), ("-aaabb", {}, "ab"), ("-aaabb", {"keep_minus_one": True}, "-ab")],
)
def test_a_dash_is_a_class_where_it_is_the_usual_one(labels, flags, classes):
    rows = [{"text": text, "label": label} for (text, _), label in zip(ROWS, labels, strict=True)]
    assert examples_of(rows, **flags).classes == tuple(classes)


def annotation(cancelled=False, kind="choices", **answers):
    results = [{"from_name": name, "value": {kind: chosen}} for name, chosen in answers.items()]
    return {"result": results, "was_cancelled": cancelled}


def tasks(annotations_of):
    return [{"data": {"text": text}, "annotations": annotations_of(label)} for text, label in ROWS]


def test_a_cancelled_annotation_does_not_count():
    rows = tasks(
        lambda label: [annotation(True, mood=["odd"]), annotation(True, mood=["odd"]), annotation(mood=[label])]
    )
    assert content(rows) == content(rows, label="annotations.result.value.choices") == ROWS
    skipped = {"data": {"text": "Nobody judged this one"}, "annotations": [annotation(True, mood=["good"])]}
    assert len(parse([*rows, skipped]).skipped) == 1


def test_one_of_several_questions_is_chosen_by_name():
    rows = tasks(lambda label: [annotation(mood=[label], topics=["price", "size"][: len(label) - 2])])
    with pytest.raises(InputError, match=r"questions 'mood', 'topics'\. Choose one with `label`"):
        content(rows)
    assert content(rows, label="mood") == ROWS
    topics = examples_of(rows, label="topics")
    assert [topics.label_of(at) for at in range(6)] == [["price", "size"][: len(label) - 2] for _, label in ROWS]


def test_a_taxonomys_path_is_one_class():
    rows = tasks(lambda label: [annotation(kind="taxonomy", mood=[["all", label]])])
    assert content(rows) == [(text, f"all/{label}") for text, label in ROWS]


def test_prodigys_question_about_one_label_keeps_its_noes():
    expected = [(text, "accept" if label == "good" else "reject") for text, label in ROWS]
    assert content([{"text": text, "label": "GOOD", "answer": answer} for text, answer in expected]) == expected
    ticked = [
        {"text": text, "options": [{"id": "GOOD"}], "accept": ["GOOD"] * (label == "good"), "answer": "accept"}
        for text, label in ROWS
    ]
    assert content([*ticked, ticked[0] | {"answer": "ignore"}]) == expected


def test_a_named_column_makes_a_header_even_if_it_is_also_a_class(tmp_path):
    assert content(put(tmp_path / "t.tsv", "remarks\tgood\n" + lines("{text}\t{label}")), label="good") == ROWS


def test_a_logs_lines_are_whole_and_the_separator_can_be_given(tmp_path):
    log = put(tmp_path / "t.log", lines("2026-03-02 09:00:1{n},343 INFO {text}"))
    assert list(examples_of(log).texts) == log.read_text().splitlines()
    table = put(tmp_path / "t.txt", lines("{text},{label}"))
    assert list(examples_of(table, separator="none").texts) == table.read_text().splitlines()
    assert content(put(table, lines("{text}^{label}")), separator="^") == ROWS
    with pytest.raises(InputError, match="one character, tab or none"):
        content(table, separator="::")


def test_side_files_are_named_and_a_pattern_chooses_files(tmp_path, capsys):
    for shop, rows in (("north", ROWS[:3]), ("south", ROWS[3:])):
        put(tmp_path / shop / "about.json", json.dumps({"about": "A shop that sells cases"}))
        put(tmp_path / shop / "ids.csv", "ticket,sampled\n1,Y\n2,N\n")
        put(tmp_path / shop / "train.csv", "text,label\n" + lines("{text},{label}", rows))
    assert content(str(tmp_path / "*" / "train.csv")) == ROWS
    for path in tmp_path.glob("*/train.csv"):
        path.rename(path.with_name("tickets.csv"))
    assert content(tmp_path) == ROWS and "north/about.json" in capsys.readouterr().err
    put(tmp_path / "west" / "tickets.csv", "remark,label\n" + lines("{text},{label}"))
    with pytest.raises(InputError, match="Make them the same"):
        content(tmp_path)


def test_a_pattern_never_joins_splits(tmp_path):
    put(tmp_path / "train.csv", "text,label\n" + lines("{text},{label}", ROWS[:4]))
    put(tmp_path / "test.csv", "text,label\n" + lines("{text},{label}", ROWS[4:]))
    assert content(str(tmp_path / "*.csv")) == ROWS[4:]


def test_a_hypothesis_makes_a_pair():
    assert examples_of([{"text": text, "hypothesis": text[::-1], "label": label} for text, label in ROWS]).pairs


def test_pieces_that_keep_their_spaces_get_no_more():
    rows = [{"text": ["I cannot ", "sign", " in", "."]}, {"text": ["I", "cannot", "sign", "in."]}]
    assert set(examples_of(rows).texts) == {"I cannot sign in."}


@pytest.mark.parametrize("damage", ["cut at a header", "cut in a header", "changed header", "zeroed header"])
def test_a_damaged_tar_archive_loses_no_row_in_silence(tmp_path, damage):
    with tarfile.open(path := tmp_path / "t.tar", "w") as archive:
        for at, row in enumerate(ROWS):
            data, member = ("text,label\n" + lines("{text},{label}", [row])).encode(), tarfile.TarInfo(f"{at}.csv")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    assert content(path) == ROWS
    before, after = path.read_bytes()[:2048], path.read_bytes()[2048:]
    rest = {"cut at a header": b"", "cut in a header": after[:99], "changed header": b"x" + after[1:]}
    path.write_bytes(before + rest.get(damage, bytes(512) + after[512:]))
    with pytest.raises(InputError, match="cut short or damaged"):
        content(path)


def test_a_database_in_wal_mode_is_read_whole_and_gains_no_file(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "t.db")) as database:
        database.execute("PRAGMA journal_mode=WAL")
        pandas.DataFrame(ROWS, columns=["text", "label"]).to_sql("notes", database, index=False)
        assert content(path) == ROWS  # they are still in the log
    assert content(path) == ROWS and list(tmp_path.iterdir()) == [path]
