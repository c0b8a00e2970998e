import pytest

from tests.helpers import examples_of

RECORDS = [
    {"text": f"t{at}", "pair": f"p{at}", "site": at, "label": "" if at == 1 else "ab"[at % 2]} for at in range(4)
]


def test_rows_keep_their_columns_and_origin_through_take_and_concat():
    examples = examples_of(RECORDS, ["site"])
    both = examples.concat(examples.take([2, 2]).with_texts(1, ["x", "y"]))
    assert (both.texts, both.pairs) == (("t0", "t2", "t3", "t3", "t3"), ("p0", "p2", "p3", "x", "y"))
    assert (both.origin.tolist(), both.labels.tolist(), both.extra["site"]) == (
        [0, 2, 3, 3, 3],
        [0, 0, 1, 1, 1],
        tuple("02333"),
    )
    assert examples.pairs == ("p0", "p2", "p3")


def test_examples_cannot_be_changed_or_misaligned():
    examples = examples_of(RECORDS)
    with pytest.raises(ValueError, match="read-only"):
        examples.labels[0] = 1
    with pytest.raises(TypeError):
        examples.texts[0] = ""
    with pytest.raises(ValueError, match="3 examples and 1 texts"):
        examples.with_texts(0, ["one"])
    with pytest.raises(ValueError, match="same classes and columns"):
        examples.concat(examples_of(RECORDS, ["site"]))
