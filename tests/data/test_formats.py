import csv
import gzip
import json
import zipfile

import openpyxl
import pandas
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unshortcut
from tests.helpers import examples_of, parse
from unshortcut import InputError
from unshortcut.data import limits

RECORDS = [
    {"text": "Café, and then; some", "label": "yes"},
    {"text": 'A 12" "board"', "label": "no"},
    {"text": "Two\nlines", "label": "yes"},
]


def content(rows):
    return [{"text": text, "label": rows.classes[label]} for text, label in zip(rows.texts, rows.labels, strict=True)]


def write(path, records, kind, encoding="utf-8", newline="\r\n"):
    if kind in ",;\t|":
        with path.open("w", encoding=encoding, newline="") as file:
            writer = csv.DictWriter(
                file,
                ["text", "label"],
                delimiter=kind,
                lineterminator=newline,
                quoting=csv.QUOTE_MINIMAL if "\n" in newline else csv.QUOTE_ALL,
            )
            writer.writeheader()
            writer.writerows(records)
    elif kind == "jsonl":
        path.write_text("".join(json.dumps(row, ensure_ascii=False) + newline for row in records), encoding, newline="")
    elif kind == "json":
        path.write_text(json.dumps(records, indent=1, ensure_ascii=False), encoding)
    elif kind == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
    else:
        book = openpyxl.Workbook()
        for row in [["text", "label"], *([row["text"], row["label"]] for row in records)]:
            book.active.append(row)
        for cell in book.active["A"]:
            cell.data_type = "s"
        book.save(path)
    return path


def file_with(tmp_path, data, name="table.csv"):
    (path := tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


texts = st.text(
    st.one_of(
        st.sampled_from(list(",;|\t\"'\n {}[]\\=")),
        st.characters(exclude_categories=["Cs", "Cc", "Cn"], exclude_characters="\ufeff"),
    ),
    min_size=1,
    max_size=12,
)
tables = st.lists(
    st.fixed_dictionaries({"text": texts.filter(str.strip), "label": st.sampled_from(["yes", "no", "None", "N/A"])}),
    min_size=1,
    max_size=6,
)


@pytest.mark.parametrize("kind", [",", ";", "\t", "|", "jsonl", "json", "parquet", "xlsx"])
@settings(max_examples=40)
@given(tables, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n", "\r"]), st.booleans())
def test_random_tables_read_back(tmp_path, kind, records, encoding, newline, packed):
    path = write(tmp_path / "table", records, kind, encoding, newline)
    if packed and kind != "xlsx":
        path.write_bytes(gzip.compress(path.read_bytes()))
    assert content(examples_of(path)) == records


@given(
    st.binary(max_size=60),
    st.sampled_from([b"", b"text,label\n", b'{"text": "a", "label": 1}\n', b"[{", b"PAR1", b"PK\x03\x04", b"\x1f\x8b"]),
)
def test_any_bytes_give_rows_or_a_message(tmp_path, data, start):
    path = file_with(tmp_path, start + data)
    try:
        assert unshortcut.inspect(path)["rows"] > 0
    except InputError as error:
        assert "table.csv" in str(error)


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table"])
def test_every_json_layout_of_pandas(tmp_path, orient):
    pandas.DataFrame(RECORDS).to_json(path := tmp_path / "t.json", orient=orient)
    assert content(examples_of(path)) == RECORDS


def test_a_long_json_list_streams_with_its_line_numbers(tmp_path):
    records = [{"text": f"row {at} " * 20, "label": "ab"[at % 2]} for at in range(2000)]
    rows = examples_of(write(tmp_path / "t.json", records, "json"))
    assert content(rows) == records
    assert rows.lines.tolist() == [2 + 4 * at for at in range(2000)]


@pytest.mark.parametrize(
    "data",
    [
        "Report, May\n\ntext,label\none two,a\n,\nthree,b\n\n",
        "sep=;\nTEXT ; Label\none two;a\nthree;b",
        'text, label\n"one two", a\nthree, "b"\n',
        "text,label,\none two,a,\nthree,b,,\n",
        '\ufeff{"text": "one two", "label": "a"},\n\n\ufeff{"text": "three", "label": "b"}',
        '{\n "text": "one two",\n "label": "a"\n}\n{\n "text": "three",\n "label": "b"\n}',
    ],
)
def test_files_as_people_save_them(tmp_path, data):
    assert content(examples_of(file_with(tmp_path, data))) == [
        {"text": "one two", "label": "a"},
        {"text": "three", "label": "b"},
    ]


def test_a_stray_quote_costs_only_its_own_line(tmp_path):
    rows, skipped = parse(file_with(tmp_path, 'text,label\n"open,a\nsecond,b\n"third, quoted",a\nfourth,b\n'))
    assert rows.texts == ("second", "third, quoted", "fourth")
    assert rows.lines.tolist() == [3, 4, 5]
    assert [row.line for row in skipped] == [2]


def test_bare_quotes_in_tab_separated_text_stay(tmp_path):
    rows = examples_of(file_with(tmp_path, 'text\tlabel\n"open\ta\nmiddle\tb\nclose"\ta\n'))
    assert rows.texts == ('"open', "middle", 'close"')


def test_rows_swallowed_by_two_quotes_are_reported(tmp_path, capsys):
    unshortcut.inspect(file_with(tmp_path, 'text,label\n"open,bad\nmiddle,good\nclose",bad\nlast,good\n'))
    assert "line 2: this text seems to hold other rows" in capsys.readouterr().err


@pytest.mark.parametrize(("good", "bad", "stops"), [(20, 10, False), (20, 11, True), (300, 11, False), (300, 17, True)])
def test_reading_stops_only_past_both_limits(tmp_path, good, bad, stops):
    path = file_with(tmp_path, "text,label\n" + "fine,a\n" * good + "one,too,many\n" * bad)
    if stops:
        with pytest.raises(InputError, match=f"{bad} of {good + bad} rows are malformed.*line {good + 2}"):
            examples_of(path)
    else:
        assert [row.line for row in parse(path).skipped] == list(range(good + 2, good + bad + 2))


def test_windows_1252_is_read_and_other_scripts_are_not_guessed(tmp_path):
    assert content(examples_of(write(tmp_path / "t.csv", RECORDS, ";", "cp1252"))) == RECORDS
    russian = file_with(tmp_path, "text,label\nхороший товар,a\n".encode("cp1251"))  # noqa: RUF001
    with pytest.raises(InputError, match=r"line 2.*`encoding`"):
        examples_of(russian)
    assert examples_of(russian, encoding="cp1251").texts == ("хороший товар",)
    with pytest.raises(InputError, match="line 3"):  # UTF-8 with one broken byte
        examples_of(file_with(tmp_path, "text,label\ncafé,a\n".encode() + b"bad \xff,b\n"))


def test_lone_surrogates_lists_and_bytes_literals_become_text(tmp_path):
    assert examples_of(file_with(tmp_path, '{"text": "a \\ud83d b", "label": 1}')).texts == ("a \ufffd b",)
    assert examples_of([{"text": ["One.", "Two."], "label": 1}]).texts == ("One. Two.",)
    assert examples_of([{"text": "b'caf\\xc3\\xa9'", "label": 1}]).texts == ("café",)


def test_a_workbook_with_several_tables_needs_a_sheet(tmp_path):
    book = openpyxl.load_workbook(path := write(tmp_path / "t.xlsx", RECORDS, "xlsx"))
    book.create_sheet("Notes", 0).append(["Read me first"])
    book.save(path)
    assert content(examples_of(path)) == RECORDS
    more = book.create_sheet("More")
    for row in (["text", "label"], ["other", 1.0]):
        more.append(row)
    book.save(path)
    with pytest.raises(InputError, match="`sheet`"):
        examples_of(path)
    assert content(examples_of(path, sheet="More")) == [{"text": "other", "label": "1"}]


def test_frames_data_sets_and_their_class_names(tmp_path):
    import datasets

    frame = pandas.DataFrame({"text": ["a", "b", None, "d"], "label": [1.0, 0.0, 1.0, None]}, index=[9, 8, 7, 6])
    assert content(examples_of(frame)) == [{"text": "a", "label": "1"}, {"text": "b", "label": "0"}]
    dataset = datasets.Dataset.from_dict({"text": ["a", "b", "c"], "label": [0, 1, -1]})
    dataset = dataset.cast_column("label", datasets.ClassLabel(names=["pos", "neg"]))
    dataset.to_parquet(tmp_path / "t.parquet")
    for source in (dataset, dataset.with_format("numpy"), tmp_path / "t.parquet"):
        assert content(examples_of(source)) == [{"text": "a", "label": "pos"}, {"text": "b", "label": "neg"}]


def test_hub_ids_name_a_config_and_a_split(monkeypatch):
    import datasets

    def load(name, config):
        if name != "owner/set":
            raise FileNotFoundError("no such data set")
        return {
            split: datasets.Dataset.from_list([{"text": f"{config} {split}", "label": "a"}])
            for split in ("train", "validation")
        }

    monkeypatch.setattr(datasets, "load_dataset", load)
    monkeypatch.setattr(datasets, "get_dataset_config_names", lambda name: ["small"])
    found = {name: examples_of(f"owner/set{name}").texts[0] for name in ("", ":small", ":train", ":small:train")}
    assert found == {
        "": "None validation",
        ":small": "small validation",
        ":train": "None train",
        ":small:train": "small train",
    }
    for name, message in (
        ("owner/set:trian", "Did you mean 'train'"),
        ("owner/other", "not a file"),
        ("owner/set.csv", "no file"),
    ):
        with pytest.raises(InputError, match=message):
            examples_of(name)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "empty"),
        ("text,label\n", "no usable rows"),
        (gzip.compress(b"text,label\na,b\n" * 50, mtime=0)[:-12], "Can't read"),
        (b"\xd0\xcf\x11\xe0rest", "Excel"),
        ('[{"text": "a", "label": 1},\n{"text": "b", "lab', "line 2: not valid JSON"),
        ('[{"text": "a", "label": 1}', "not valid JSON .* at the end of the file"),
        ('{"text": "a", "label": 1}\n{"text": "b", "x": ' + "[" * 101 + "]" * 101 + "}", "line 2: nested deeper"),
        ('{"text": ' + "[" * 100_000, "nested deeper"),
        ('{"claim": "a", "evidence": [[[1, null]]], "label": "x"}', "'evidence' holds pointers"),
        ("It was a fine day,odd\nWe hated it all,bad\nBest in the town,good\nJust awful to use,bad\n", "no_header"),
    ],
)
def test_unreadable_files_name_the_cause(tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        examples_of(file_with(tmp_path, data))


def test_limits_refuse(tmp_path, monkeypatch):
    for name, value in {
        "FIELD_CHARS": 50,
        "RECORD_CHARS": 200,
        "CLASSES": 3,
        "EXPANSION_FREE_BYTES": 1000,
        "EXPANSION": 20,
    }.items():
        monkeypatch.setattr(limits, name, value)
    with zipfile.ZipFile(tmp_path / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet", "0" * 10**6)
    for data, message in (
        ("text,label\n" + "x" * 51 + ",a\n", "line 2: 'text' is longer than the limit of 50"),
        ("text,label\n" + "x" * 300 + ",a\n", "line 2: the line is longer"),
        ("text,label\n" + "".join(f"x,{at}\n" for at in range(4)), "line 5.*limit of 3 classes"),
        (gzip.compress(b"text,label\n" + b"x,a\n" * 10**5), "unpacks to more"),
        ((tmp_path / "bomb.xlsx").read_bytes(), "unpacks to more"),
    ):
        with pytest.raises(InputError, match=message):
            examples_of(file_with(tmp_path, data))


@pytest.mark.parametrize("folder", ["messy", "native"])
def test_published_and_messy_files(public, command, folder):
    for name, expected in json.loads(public(f"inputs/{folder}/expected.json").read_text()).items():
        path = public(f"inputs/{folder}/{name}")
        if "error" in expected:
            status, _, said = command("inspect", path)
            assert status == 2 and all(word in said for word in expected["error"]), name
            continue
        found = unshortcut.inspect(path)
        found["skipped"] = len(found["skipped"])
        assert all(found[key] == value for key, value in expected.items() if key != "note"), name


def test_a_markdown_fence_around_json_is_named(tmp_path):
    (path := tmp_path / "table.json").write_text('```json\n[{"text": "a", "label": 1}]\n```')
    with pytest.raises(InputError, match=r"line 1: not valid JSON .* at '```json'"):
        examples_of(path)
