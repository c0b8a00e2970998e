"""Tables as people bring them: with no header, in lines, nested, in folders and in archives."""

import gzip
import json
import tempfile
import zipfile

import openpyxl
import pandas
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unshortcut
from tests.helpers import examples_of, parse, reviews, write_csv
from unshortcut import InputError
from unshortcut.data import limits

ROWS = [
    ("The kettle boils in a minute", "good"),
    ("Its handle came off on day two", "bad"),
    ("A quiet and sturdy little fan", "good"),
    ("The cord is far too short", "bad"),
    ("It still works after five years", "good"),
    ("The lid never closed at all", "bad"),
]
NUMBERED = [(text, str(int(label == "good"))) for text, label in ROWS]


def content(source, **reading):
    examples = examples_of(source, **reading)
    return [
        (text, examples.classes[at] if at >= 0 else None)
        for text, at in zip(examples.texts, examples.labels, strict=True)
    ]


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def lines(layout, rows=ROWS):
    return "".join(layout.format(text=text, label=label, n=at) + "\n" for at, (text, label) in enumerate(rows, 1))


@pytest.mark.parametrize("folder", ["layouts", "exports", "reports"])
def test_the_layouts_that_were_reported(public, command, folder):
    for name, expected in json.loads(public(f"inputs/{folder}/expected.json").read_text()).items():
        if "commands" in expected:  # it needs a model
            continue
        arguments = ["inspect", public(f"inputs/{folder}/{name}"), *expected.get("args", [])]
        status, printed, said = command(*arguments, "--json")
        if "error" in expected or "no_silent_class" in expected:
            assert all(word in said for word in expected.get("error") or [expected["no_silent_class"]]), name
            continue
        if status:
            assert all(word in said for word in expected["or_asks_for"]), said
            flag, *value = expected["or_asks_for"]
            printed = command(*(arguments := [*arguments, flag, *value]), "--json")[1]
        found = json.loads(printed)
        found["skipped"] = len(found["skipped"])
        assert all(found[key] == expected[key] for key in expected.keys() & found.keys()), name
        texts = [json.loads(line)["text"] for line in command(*arguments, "--rows")[1].splitlines()]
        assert expected.get("has", texts[0]) in texts, name


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (lines("{text},{label}"), ROWS),
        (lines("{label}\t{text}"), ROWS),
        (lines("{n};{text};{label}"), ROWS),
        (lines('"{label}","{text}"', NUMBERED), NUMBERED),
        ("0,1\n" + lines("{text},{label}", NUMBERED), NUMBERED),
        ("remark,verdict\n" + lines("{text},{label}"), ROWS),
        ("Class Index,Description\n" + lines("{label},{text}", NUMBERED), NUMBERED),
        ("note\tverdict\n" + lines("{n}\t{text}\t{label}"), ROWS),
        ("text,verdict_id,verdict\n" + "".join(f"{text},{len(label)},{label}\n" for text, label in ROWS), ROWS),
        ("text,version,verdict\n" + lines("{text},v2,{label}"), ROWS),
        (lines("__label__{label} {text}"), ROWS),
        (lines("{text}\t__label__{label}"), ROWS),
        (lines("__label__{label} , {text}"), ROWS),
        (lines("{label} {text}", NUMBERED), NUMBERED),
        (lines("{label} {text}"), ROWS),
        (lines("{text}@{label}"), ROWS),
        (lines("{text}"), [(text, None) for text, _ in ROWS]),
        (lines("{text}, says buyer {n}"), [(f"{text}, says buyer {n}", None) for n, (text, _) in enumerate(ROWS, 1)]),
        (lines('["{text}", "{label}"]'), ROWS),
        (json.dumps(ROWS), ROWS),
        (json.dumps([["text", "label"], *ROWS], indent=1), ROWS),
        (json.dumps({"train": ROWS[:2], "val": ROWS}), ROWS),
        (json.dumps({"export": {"items": [{"text": text, "label": label} for text, label in ROWS]}, "v": 1}), ROWS),
        (lines('{{"data": {{"body": "{text}"}}, "meta": {{"label": "{label}", "site": "s"}}}}'), ROWS),
        (lines('{{"text": "{text}", "label": {{"name": "{label}", "id": {n}}}}}'), ROWS),
        (lines('{{"text": "{text}", "cats": {{"{label}": true, "other": false}}}}'), ROWS),
        (lines('{{"text": "{text}", "accept": ["{label}"], "_task_hash": {n}, "answer": "accept"}}'), ROWS),
    ],
)
def test_a_layout_reads_with_no_flag(tmp_path, data, expected):
    assert content(put(tmp_path / ("t.json" if data[0] in "[{" else "t.txt"), data)) == expected


@settings(max_examples=150)
@given(
    st.permutations(ROWS),
    st.sampled_from(["", "text", "question", "rare", "7"]),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_a_first_row_is_never_lost_in_silence(tmp_path, capsys, rows, first_label, separator, label_first):
    rows = [(rows[0][0], first_label or rows[0][1]), *rows[1:]]
    path = put(tmp_path / "t.csv", lines(separator.join(["{text}", "{label}"][:: -1 if label_first else 1]), rows))
    capsys.readouterr()
    try:
        assert content(path) == rows or "`no_header=True`" in capsys.readouterr().err
    except InputError as error:
        assert "`no_header=True`" in str(error)
    assert content(path, no_header=True) == rows


def test_a_long_header_is_asked_about_and_can_be_named(tmp_path):
    path = put(tmp_path / "t.csv", "What did you think of the kettle?,verdict\n" + lines("{text},{label}"))
    with pytest.raises(InputError, match="line 1 could be a header or a row"):
        content(path)
    assert content(path, label="verdict") == ROWS


def test_label_studio_with_several_annotators(tmp_path):
    def task(number, text, *votes):
        results = [{"result": [{"from_name": "c", "value": {"choices": [vote]}}], "lead_time": 1.5} for vote in votes]
        guesses = [{"result": [{"value": {"choices": ["bad"]}}]}]
        return {
            "id": number,
            "annotations": results,
            "predictions": guesses,
            "data": {"review": text},
            "updated_by": number % 2,
        }

    tasks = [task(at, text, label, label) for at, (text, label) in enumerate(ROWS)] + [task(9, "Nobody saw this one")]
    assert content(put(tmp_path / "t.json", json.dumps(tasks))) == ROWS
    disputed = [task(10, "They are tied on it", "good", "bad"), task(11, "Most like this one", "good", "bad", "good")]
    path = put(tmp_path / "t.json", json.dumps([*tasks, *disputed]))
    assert content(path) == [*ROWS, ("Most like this one", "good")] and len(parse(path).skipped) == 2


def test_nested_fields_can_be_named_and_are_not_written_back(tmp_path, run):
    rows = [
        {"doc": {"a": text, "b": text[::-1]}, "by": {"team": label, "site": "xy"[at % 2]}}
        for at, (text, label) in enumerate(ROWS)
    ]
    with pytest.raises(InputError, match=r"'doc\.a', 'doc\.b'"):
        content(rows)
    assert content(rows, text="doc.a", label="by.team") == ROWS
    assert run.predict(rows, text="doc.a")[0].keys() == {"doc", "by", "prediction", "prediction_value", "probabilities"}


def test_rejected_answers_are_skipped_unless_they_are_the_label():
    rows = [{"text": text, "label": label, "answer": "accept" if label == "good" else "reject"} for text, label in ROWS]
    assert [row.line for row in parse(rows).skipped] == [2, 4, 6]
    assert examples_of(rows, label="answer").class_counts() == {"accept": 3, "reject": 3}


def test_backslash_quotes_and_overflow(tmp_path):
    path = put(tmp_path / "t.csv", 'text,label\n"A \\"5\\", or less",bad\n"in C:\\temp \\"x\\"",good\n')
    assert content(path) == [('A "5", or less', "bad"), ('in C:\\temp "x"', "good")]
    assert content(put(path, 'text,label\n"ends in \\",bad\n')) == [("ends in \\", "bad")]
    put(path, "v1,v2,,\n" + lines("{label},{text},,") + "bad,It hums, rattles, and smells\n")
    assert content(path) == [*ROWS, ("It hums, rattles, and smells", "bad")]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"note": [text for text, _ in ROWS], "a": "xyxyxy", "label_id": "010011"}, "could be 'a', 'label_id'"),
        (
            {
                "topic": ["Is the kettle any good"] * 7 + ["What about that old fan"] * 5,
                "note": [f"{text} {n}" for n in "ab" for text, _ in ROWS],
                "label": "01" * 6,
            },
            "'topic' and 'note' both hold text",
        ),
    ],
)
def test_two_likely_columns_get_a_question(columns, message):
    with pytest.raises(InputError, match=message):
        content(pandas.DataFrame({name: list(values) for name, values in columns.items()}))


def test_a_joined_label_is_quoted(capsys):
    content(
        [{"text": text, "label": label} for text, label in [*ROWS, ("Both at once", "good#bad"), ("Odd", "not-bad")]]
    )
    assert "joined in 'good#bad'." in capsys.readouterr().err


def test_each_table_has_its_own_column_names(tmp_path, quick, run):
    def renamed(text, label, rows, **more):
        return [
            {text: row["text"], label: row["label"], **{name: values[at % 2] for name, values in more.items()}}
            for at, row in enumerate(rows)
        ]

    train = renamed("body", "team", reviews(60), site="xy")
    sets = {
        "dev": renamed("sentence", "gold", reviews(20), source="ab"),
        "challenge": renamed("t", "truth", reviews(10), second=["positive", "negative"]),
    }
    with pytest.raises(InputError, match=r"could be 'truth', 'second'.*NAME,NAME"):
        unshortcut.train(train, out=tmp_path, label="team", **sets, **quick)
    for at, naming in enumerate([{"label": "team,truth"}, {"ignore": ["site"], "label": "truth,team"}]):
        data = unshortcut.train(train, out=tmp_path / str(at), **naming, **sets, **quick).record["data"]
        assert [table["columns"]["label"] for table in data.values()] == ["team", "gold", "truth"]
    assert [scores["rows"] for scores in run.evaluate({"a": train, "b": reviews(9)}, label="team")] == [60, 9]
    with pytest.raises(InputError, match="No table has the column 'teem'"):
        run.evaluate({"a": reviews(5), "b": reviews(9)}, label="teem")
    assert "column:site" not in [view["view"] for view in unshortcut.audit(train, ignore="site")["views"]]


def by_class(folder):
    for at, (text, label) in enumerate(ROWS):
        put(folder / "data" / "test" / label / f"{at}.txt", (text + "\r\n").encode("utf-16"))
        put(folder / "data" / "train" / label / f"{at}.txt", "Another split")
    put(folder / "data" / "test" / "good" / ".DS_Store", b"\0\1")
    put(folder / "README.md", "About")


def file_per_class(folder):
    for name in ("good", "bad"):
        put(folder / f"reviews.{name}", lines("{text}", [row for row in ROWS if row[1] == name]))


def shards(folder):
    for name, rows in (("dev-10", ROWS[3:]), ("dev-9", ROWS[:3]), ("train-0", ROWS[:1])):
        put(folder / f"{name}.csv.gz", gzip.compress(("text,label\n" + lines("{text},{label}", rows)).encode()))
    put(folder / "_SUCCESS", "")


def partitions(folder):
    pandas.DataFrame(ROWS, columns=["text", "verdict"]).to_parquet(folder, partition_cols=["verdict"])


def saved(folder):
    import datasets

    table = datasets.Dataset.from_list([{"text": text, "label": label} for text, label in ROWS]).class_encode_column(
        "label"
    )
    datasets.DatasetDict(train=table.select([0]), test=table).save_to_disk(folder, num_shards={"train": 1, "test": 2})


@pytest.mark.parametrize("make", [by_class, file_per_class, shards, partitions, saved])
@pytest.mark.parametrize("zipped", [False, True])
def test_a_folder_or_its_zip_is_one_table(tmp_path, make, zipped, capsys):
    make(source := tmp_path / "table")
    if zipped:
        with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
            for path in source.rglob("*"):
                archive.write(path, path.relative_to(tmp_path))
            archive.writestr("__MACOSX/._table", b"\0")
        source = tmp_path / "t.zip"
    found = content(source)
    assert (found if make in (shards, saved) else sorted(found, key=ROWS.index)) == ROWS
    assert "warning" not in capsys.readouterr().err


def test_a_folder_that_is_not_one_table_says_why(tmp_path, run):
    write_csv(put(tmp_path / "january.csv", ""), [{"text": text, "team": label} for text, label in ROWS])
    other = put(tmp_path / "february.csv", "text,team\n" + lines("{text},{label}") + "one,too,many\n")
    with pytest.raises(InputError, match="could be 'team', 'file'"):
        content(tmp_path)
    assert "february.csv, line 8" in parse(tmp_path, label="team").skipped[0].reason
    with pytest.raises(InputError, match="which is being read"):
        run.predict(tmp_path, out=other, overwrite=True)
    put(other, "body,team\nfine,good\n")
    with pytest.raises(InputError, match="Make them the same"):
        content(tmp_path)


def test_a_zip_stays_in_a_temporary_folder_and_within_the_limits(tmp_path, monkeypatch):
    (temporary := tmp_path / "a" / "tmp").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))

    def zipped(members):
        with zipfile.ZipFile(tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        return tmp_path / "t.zip"

    assert content(zipped({"../../t.csv": lines("{text},{label}")})) == ROWS
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a", "t.zip", "tmp"]
    monkeypatch.setattr(limits, "EXPANSION_FREE_BYTES", 10**5)
    monkeypatch.setattr(limits, "EXPANSION", 20)
    inner = gzip.compress(b"text,label\n" + b"x,a\n" * 10**4)  # each is within the limit, and together they are not
    for members, message in (
        ({"t.csv": "0" * 10**6}, "t.zip unpacks to more"),
        ({f"{at}.csv.gz": inner for at in range(10)}, r"t.zip/0.csv.gz unpacks to more"),
        ({"t.csv": zipped({"t.csv": "text\na"}).read_bytes()}, "an archive inside another"),
    ):
        with pytest.raises(InputError, match=message):
            content(zipped(members))


@pytest.mark.parametrize("layout", ["dictionary", "nested", "prefixes"])
def test_parquet_is_measured_as_it_decodes(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(limits, "EXPANSION_FREE_BYTES", 10**6)
    texts = ["word " * 4000] * 500
    table = pyarrow.table({"text": [[text] for text in texts] if layout == "nested" else texts})
    options = {"use_dictionary": False, "column_encoding": {"text": "DELTA_BYTE_ARRAY"}} if layout == "prefixes" else {}
    pyarrow.parquet.write_table(table, tmp_path / "t.parquet", compression="zstd", **options)
    with pytest.raises(InputError, match="unpacks to more"):
        content(tmp_path / "t.parquet")
    pyarrow.parquet.write_table(table[:20], tmp_path / "t.parquet", **options)
    assert len(content(tmp_path / "t.parquet")) == 20


def test_parquet_values_that_python_has_no_type_for_pass_through(tmp_path, run):
    times = {
        "day": pyarrow.array([3_000_000, 1], pyarrow.date32()),
        "at": pyarrow.array([1, 1000], pyarrow.time64("ns")),
    }
    table = pyarrow.table(
        {"text": ["one", "two"], "days": pyarrow.array([[3_000_000], []], pyarrow.list_(pyarrow.date32())), **times}
    )
    pyarrow.parquet.write_table(table, path := tmp_path / "t.parquet")
    assert run.predict(path)[0]["day"] == "10183-09-21"
    run.predict(path, out=tmp_path / "p.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "p.parquet", columns=["day", "days"]).equals(
        table.select(["day", "days"])
    )


def test_a_spreadsheets_errors_and_formulas_are_not_classes(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ("text", "label", "length"),
        *((*row, "=LEN(A2)") for row in ROWS),
        ("Lost its label", "#N/A"),
        ("This too", "#REF!"),
    ]:
        book.active.append(row)
    book.save(path := tmp_path / "t.xlsx")
    assert content(path) == ROWS and [row.reason for row in parse(path).skipped] == [
        "no label ('#N/A')",
        "no label ('#REF!')",
    ]
    book.active["B3"] = '=IF(1,"bad")'
    book.save(path)
    with pytest.raises(InputError, match=r"row 3: the formula '=IF.*has no stored value"):
        content(path)
