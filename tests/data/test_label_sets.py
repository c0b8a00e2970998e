"""Multi-label tables read the same in every form that people save them in."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import examples_of, parse, write_csv
from unshortcut import InputError

NAMES = ["billing", "bug", "urgent"]
SETS = [["billing"], ["bug", "urgent"], [], ["billing", "urgent"], ["bug"], ["urgent"]] * 2
TEXTS = [f"This is ticket number {at}" for at in range(len(SETS))]
FORMS = {
    "list": lambda own: {"labels": own},
    "json": lambda own: {"labels": json.dumps(own)},
    "python": lambda own: {"labels": repr(own)},
    "numpy": lambda own: {"labels": str(np.array(own))},
    "bare": lambda own: {"labels": f"[{', '.join(own)}]"},
    "commas": lambda own: {"labels": ", ".join(own)},
    "bars": lambda own: {"tags": "|".join(own)},
    "semicolons": lambda own: {"labels": "".join(f"{name};" for name in own)},
    "columns": lambda own: {name: int(name in own) for name in NAMES},
    "floats": lambda own: {name: float(name in own) for name in NAMES},
    "words": lambda own: {name: "TRUE" if name in own else "False" for name in NAMES},
}


def table(form, sets=SETS):
    return [{"text": text} | FORMS[form](own) for text, own in zip(TEXTS, sets, strict=False)]


def sets_of(examples):
    return [examples.label_of(at) for at in range(len(examples))]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(tmp_path, form):
    pd.DataFrame(table(form)).to_parquet(tmp_path / "t.parquet")
    for source in (table(form), write_csv(tmp_path / "t.csv", table(form)), tmp_path / "t.parquet"):
        examples = examples_of(source)
        assert (sets_of(examples), list(examples.texts)) == (SETS, TEXTS)
        assert examples.class_counts() == {"billing": 4, "bug": 4, "urgent": 6}


@given(
    st.lists(
        st.text("ab ,;|'\"[]é😀", min_size=1).filter(lambda name: name == " ".join(name.split())),
        min_size=2,
        max_size=4,
        unique=True,
    )
)
def test_any_names_survive_a_list_written_as_text(names):
    for write in (json.dumps, repr):
        rows = [{"text": "one", "label": write(names)}, {"text": "two", "label": write(names[:1])}]
        assert list(map(set, sets_of(examples_of(rows)))) == [set(names), {names[0]}]


def test_numbered_lists_take_their_names_and_vectors_their_positions(tmp_path):
    datasets = pytest.importorskip("datasets")
    ids = [[NAMES.index(name) for name in own] for own in SETS]
    features = datasets.Features(
        text=datasets.Value("string"), labels=datasets.Sequence(datasets.ClassLabel(names=NAMES))
    )
    dataset = datasets.Dataset.from_dict({"text": TEXTS, "labels": ids}, features)
    dataset.to_parquet(tmp_path / "t.parquet")
    assert sets_of(examples_of(dataset)) == sets_of(examples_of(tmp_path / "t.parquet")) == SETS
    vectors = [
        {"text": text, "labels": [float(name in own) for name in NAMES]} for text, own in zip(TEXTS, SETS, strict=True)
    ]
    assert sets_of(examples_of(vectors)) == [list(map(str, own)) for own in ids]


def test_one_label_in_every_row_is_an_ordinary_table():
    rows = table("columns", [[name] for name in NAMES * 4])
    assert sets_of(examples_of(rows)) == NAMES * 4
    assert sets_of(examples_of(rows, multi_label=True)) == [[name] for name in NAMES * 4]


def test_two_columns_are_ambiguous_until_named(capsys):
    rows = [{name: row[name] for name in ("text", "bug", "urgent")} for row in table("columns")]
    with pytest.raises(InputError, match="`label='bug,urgent'` and `multi_label=True`"):
        parse(rows)
    assert sets_of(examples_of(rows, label="Bug, urgent", multi_label=True))[:4] == [
        [],
        ["bug", "urgent"],
        [],
        ["urgent"],
    ]
    assert examples_of(rows, label="bug,urgent").classes == ("0", "1")
    with pytest.raises(InputError, match="no column 'urgnt'"):
        parse(table("columns"), label="billing,bug,urgnt", multi_label=True)


def test_unlabelled_rows_and_rows_with_a_gap_are_reported():
    assert parse([*table("list"), {"text": "Nobody saw it", "labels": None}]).skipped == [(13, "no label")]
    for cells in (dict.fromkeys(NAMES, -1), {"billing": 1, "bug": None, "urgent": 0}):
        assert parse([*table("columns"), {"text": "Not done"} | cells]).skipped == [(13, "no label in some 0/1 column")]


def test_where_only_the_labels_that_apply_are_marked_a_gap_means_no():
    rows = [{name: value or None for name, value in row.items()} for row in table("columns")]
    found, wanted = (parse(own, label=",".join(NAMES), multi_label=True).examples for own in (rows, table("columns")))
    assert found.label_sets.tolist() == wanted.label_sets.tolist()


@pytest.mark.parametrize("reading", [{}, {"label": "billing,bug,urgent", "multi_label": True}])
def test_one_stray_cell_in_the_label_columns_is_named(reading):
    rows = [*table("columns") * 2, {"text": "A slip", "billing": 1, "bug": "o", "urgent": 0}]
    with pytest.raises(InputError, match=r"row 25: 'bug' is 'o'. Put 0 or 1"):
        parse(rows, **reading)
