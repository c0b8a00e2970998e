import pytest

from tests.helpers import examples_of
from unshortcut import InputError

PROSE = [f"This is sentence number {at}" for at in range(8)]
CLASSES = ["a", "b"] * 4


def frame(**columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@pytest.mark.parametrize(
    ("columns", "flags", "chosen"),
    [
        ({"id": range(8), "complaint": PROSE, "team": CLASSES}, {}, ("complaint", None, "team")),
        (
            {"Hypothesis": PROSE, "Premise": PROSE, "genre": CLASSES, "label": CLASSES},
            {},
            ("Premise", "Hypothesis", "label"),
        ),
        (
            {"sentence1": PROSE, "sentence2": PROSE, "claim": PROSE, "evidence": PROSE, "label": CLASSES},
            {},
            ("claim", "evidence", "label"),
        ),
        (
            {"premise": PROSE, "hypothesis": PROSE, "label": CLASSES},
            {"text": "hypothesis"},
            ("hypothesis", None, "label"),
        ),
        ({"text": PROSE, "topic": CLASSES, "mood": CLASSES}, {"label": "MOOD"}, ("text", None, "mood")),
        ({"text": PROSE, "customer": CLASSES, "mood": CLASSES}, {"group": "customer"}, ("text", None, "mood")),
    ],
)
def test_columns_are_found(columns, flags, chosen):
    found = examples_of(frame(**columns), **flags).columns
    assert (found.text, found.pair, found.label) == chosen


@pytest.mark.parametrize(
    ("columns", "flags", "message"),
    [
        ({"text": PROSE, "topic": CLASSES, "mood": CLASSES}, {}, "'topic', 'mood'.*`label`"),
        ({"title": PROSE, "body": PROSE, "label": CLASSES}, {}, "'title', 'body'.*`text`"),
        ({"text": PROSE, "label": CLASSES}, {"label": "lable"}, "Did you mean 'label'"),
        ({"text": PROSE, "Label": CLASSES, "LABEL": CLASSES}, {}, "Rename"),
        ({"text": PROSE, "label": CLASSES}, {"text": "text", "label": "text"}, "must differ"),
    ],
)
def test_ambiguity_is_refused(columns, flags, message):
    with pytest.raises(InputError, match=message):
        examples_of(frame(**columns), **flags)


def test_a_repeated_header_name_is_not_picked_in_silence(tmp_path):
    (path := tmp_path / "t.csv").write_text("text,label,label\nfine,a,b\n")
    with pytest.raises(InputError, match="Rename"):
        examples_of(path)
