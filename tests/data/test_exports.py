"""Splits, chats, votes and archives."""

import csv
import io
import json
import sqlite3
import tarfile
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

import datasets
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unshortcut
from tests.data.test_formats import texts
from tests.data.test_layouts import ROWS, content, lines, put
from tests.helpers import examples_of, parse
from unshortcut import InputError
from unshortcut.config import TableConfig
from unshortcut.data import open_table, read_examples
from unshortcut.data.table import TRAIN_SPLITS

RECORDS = [{"text": text, "label": label} for text, label in ROWS]
PLACES = ["{}.csv", "{}set.csv", "{}_matched.csv", "tickets{}_raw.csv", "en/{}.csv", "2020-bydate-{}/good/1.txt"]
PLACES += ["good/{}/1.txt", "data/{}-00000-of-00001.csv", "split={}/part-0.csv", "test_cases.{}.csv"]


@settings(max_examples=80)
@given(
    st.sampled_from(PLACES),
    st.sampled_from(["train", "training", "data", None]),
    st.sampled_from(["test", "dev", "validation", "val", "eval", "holdout", "held_out"]),
)
def test_no_row_of_a_test_split_reaches_training(place, first, second):
    with tempfile.TemporaryDirectory() as folder:
        for split in filter(None, (first, second)):
            text = "Held out for scoring" if split == second else "Kept for training"
            name = place.format(split.title() if place.startswith("tickets") else split)
            for own in {name, name.replace("good", "bad").replace("en/", "de/")}:
                put(Path(folder, own), text if own.endswith(".txt") else f"text,label\n{text},good\n")
        try:
            found = set(
                read_examples(open_table(folder, TableConfig(), splits=TRAIN_SPLITS), TableConfig()).examples.texts
            )
        except InputError as error:
            assert first in ("data", None) and "split" in str(error)
        else:
            assert found == {"Kept for training"}


def by_csv(path, columns):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


WRITERS = {
    "csv.csv": by_csv,
    "pandas.csv": lambda path, columns: pandas.DataFrame(columns).to_csv(path, index=False),
    "pandas.tsv": lambda path, columns: pandas.DataFrame(columns).to_csv(path, sep="\t", index=False),
    "pandas.jsonl": lambda path, columns: pandas.DataFrame(columns).to_json(path, orient="records", lines=True),
    "datasets.csv": lambda path, columns: datasets.Dataset.from_dict(columns).to_csv(path),
    "datasets": lambda path, columns: datasets.Dataset.from_dict(columns).save_to_disk(path),
}


@pytest.mark.parametrize("writer", WRITERS)
@settings(max_examples=60)
@given(st.lists(texts.filter(str.strip), min_size=1, max_size=5), st.booleans())
def test_what_a_library_writes_reads_back_equal(tmp_path, writer, written, has_label):
    WRITERS[writer](tmp_path / writer, {"text": written} | ({"label": ["yes"] * len(written)} if has_label else {}))
    assert list(examples_of(tmp_path / writer).texts) == written


AWKWARD = st.lists(
    st.sampled_from(['\\"', '"', '""', "\\", "\\\\", ",", ", ", ";", "\t", "|", "\n", "a b", " "]), max_size=6
)


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
@settings(max_examples=40)
@given(st.lists(st.tuples(AWKWARD, AWKWARD), min_size=1, max_size=6), st.booleans(), st.sampled_from(["\n", "\r\n"]))
def test_quotes_backslashes_and_separators_read_back_equal(tmp_path, separator, quoting, parts, by_pandas, line_end):
    rows = [("".join([*before, "word", *after]), "yes" if at % 2 else "no") for at, (before, after) in enumerate(parts)]
    path, options = tmp_path / "t.csv", {"quoting": quoting, "lineterminator": line_end}
    if by_pandas:
        pandas.DataFrame(rows, columns=["text", "label"]).to_csv(path, sep=separator, index=False, **options)
    else:
        with path.open("w", newline="") as file:
            csv.writer(file, delimiter=separator, **options).writerows([("text", "label"), *rows])
    assert content(path) == rows


def test_the_files_that_map_leaves_are_not_rows(tmp_path):
    datasets.Dataset.from_list(RECORDS).save_to_disk(tmp_path)
    datasets.load_from_disk(tmp_path).map(lambda row: {"text": row["text"].upper()})
    assert list(tmp_path.glob("cache-*")) and content(tmp_path) == ROWS


def test_partitions_are_decoded_and_one_with_no_value_has_no_label(tmp_path):
    rows = [(text, "not good" if label == "bad" else label) for text, label in ROWS]
    put(tmp_path / "year=2020/label=__HIVE_DEFAULT_PARTITION__/0.csv", "text\nNobody saw this\n")
    for at, (text, label) in enumerate(rows):
        put(tmp_path / f"year=202{at}/label={label.replace(' ', '%20')}/0.csv", f"text\n{text}\n")
    assert content(tmp_path) == rows and len(parse(tmp_path).skipped) == 1


def test_a_zip_from_macos_keeps_its_names(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "t.zip", "w") as archive:
        for at, (text, label) in enumerate(ROWS):
            archive.writestr(f"{label.replace('bad', 'nXXXgatif')}/{at}.txt", text)
    path.write_bytes(path.read_bytes().replace(b"XXX", "e\u0301".encode()))
    assert examples_of(path).classes == ("good", "négatif")


@pytest.mark.parametrize("packing", ["", "gz", "bz2", "xz"])
def test_a_tar_archive_is_read_and_stays_in_its_folder(tmp_path, packing):
    def packed(name, kind=tarfile.REGTYPE):
        data, member = lines("{text},{label}").encode(), tarfile.TarInfo(name)
        member.size, member.type, member.linkname = len(data) * (kind == tarfile.REGTYPE), kind, "other.csv"
        with tarfile.open(path := tmp_path / f"t.tar.{packing}", f"w:{packing}") as archive:
            archive.addfile(member, io.BytesIO(data))
        return path

    assert content(packed("data/t.csv")) == ROWS
    for path in (lambda: packed("../t.csv"), lambda: packed("t.csv", tarfile.SYMTYPE)):
        with pytest.raises(InputError, match="Can't unpack"):
            content(path())


def test_a_database_with_several_tables_needs_a_name(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "t.db")) as database:
        pandas.DataFrame(RECORDS).to_sql('my "notes"', database, index=False)
        assert content(path) == ROWS
        database.execute("CREATE TABLE users (name)")
    with pytest.raises(InputError, match="`sheet`"):
        content(path)
    assert content(path, sheet='my "notes"') == ROWS


def test_parallel_files_must_be_as_long(tmp_path):
    put(tmp_path / "sentences.txt", lines("{text}"))
    put(tmp_path / "labels.txt", lines("{label}"))
    assert content(tmp_path) == ROWS
    put(tmp_path / "labels.txt", lines("{label}", ROWS[1:]))
    with pytest.raises(InputError, match="as many lines"):
        content(tmp_path)


def chat(*turns, keys=("role", "content")):
    return [dict(zip(keys, turn, strict=True)) for turn in turns]


def test_a_chat_is_one_text_and_its_last_answer_can_be_the_label(run):
    answered = [
        {"messages": chat(("system", "Judge it."), ("user", text), ("assistant", label))} for text, label in ROWS
    ]
    assert content(answered) == ROWS
    said = [("human", "yes"), ("gpt", "Sure?"), ("human", "yes")]
    rows = [
        {"conversations": chat(("human", text), *said, keys=("from", "value")), "label": label} for text, label in ROWS
    ]
    assert content(rows) == [(f"{text} yes Sure? yes", label) for text, label in ROWS]
    parts = [{"messages": chat(("user", [{"type": "text", "text": text}])), "team": label} for text, label in ROWS]
    assert content(parts) == ROWS
    assert [row["probabilities"] for row in run.predict(answered)] == [
        row["probabilities"] for row in run.predict(RECORDS)
    ]


@pytest.mark.parametrize(
    ("column", "good", "bad", "classes", "rule"),
    [
        ("label", ["good", "bad", "good"], ["bad", "bad", "bad"], ("good", "bad"), "votes"),
        ("label", "['good', 'bad', 'good']", "['bad', 'bad']", ("good", "bad"), "votes"),
        ("votes", [1, 1, 0], [0, 0, 0], ("1", "0"), "votes"),
        ("label", [0.1, 0.9], [0.6, 0.4], ("1", "0"), "probabilities"),
        ("label", 0.6667, 0.0, ("1", "0"), "0.5 or more"),
        ("label", "0,5", "0", ("1", "0"), "0.5 or more"),
        ("label", json.dumps({"choices": ["good"]}), "bad", ("good", "bad"), ""),
    ],
)
def test_annotators_give_one_class_by_a_rule_that_is_said(capsys, column, good, bad, classes, rule):
    rows = [{"text": text, column: good if label == "good" else bad} for text, label in ROWS]
    assert content(rows, label=column) == [(text, classes[label == "bad"]) for text, label in ROWS]
    assert rule in capsys.readouterr().err


def test_a_bookkeeping_column_is_asked_about_and_a_second_text_is_named(capsys):
    with pytest.raises(InputError, match="only 'review_status' could be the label"):
        content([{"text": text, "review_status": label} for text, label in ROWS])
    content([row | {"reply": row["text"][::-1]} for row in RECORDS])
    assert "'reply' and 'text' both hold text" in capsys.readouterr().err


def test_empty_label_lists_are_scored_and_not_called_skipped(capsys):
    rows = [{"text": text, "label": [label][: label == "bad"]} for text, label in ROWS]
    (found,) = unshortcut.evaluate(lambda texts: [{"bad": 0.9, "rude": 0.9}] * len(texts), rows)
    assert found["rows"] == 6 and "skipped" not in capsys.readouterr().err


@pytest.mark.parametrize("above", ["sep=,\n", "Tickets of last week\n\n"])
def test_a_title_above_one_column_is_no_row(tmp_path, above):
    assert content(put(tmp_path / "t.csv", f"{above}text\n" + lines("{text}"))) == [(text, None) for text, _ in ROWS]
