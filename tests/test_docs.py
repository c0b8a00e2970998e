"""The examples in the docs, run as they stand."""

import re
from pathlib import Path

import pytest

import unshortcut
from tests.helpers import reviews

DOCS = Path(__file__).parents[1] / "docs"


def example(page, marker):
    return next(
        code for code in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL) if marker in code
    )


@pytest.mark.parametrize("name", ["Mine", "Exclamations", "Focal"])
def test_your_own_method(tmp_path, quick, name):
    (tmp_path / "mine.py").write_text(example("methods.md", "mine.py"))
    rows = [row | {"text": row["text"] + "!" * (row["label"] == "positive")} for row in reviews(100)]
    bias = unshortcut.train(rows, out=tmp_path / "run", method=f"{tmp_path}/mine.py:{name}", **quick).record["bias"]
    assert "shallow_rows" in bias if name == "Focal" else bias["accuracy"] == 1
