"""Made-up files as people save them. `messy/expected.json` gives the right reading of each."""

import json
import re
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent / "messy"
EXPECTED = json.loads((FOLDER / "expected.json").read_bytes())


@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.iterdir() if path.name != "expected.json"))
def test_a_messy_file_reads_as_expected(command, name):
    expected, (status, printed, said) = EXPECTED[name], command("inspect", FOLDER / name, "--rows")
    if "error" in expected:
        assert status == 2 and name in said and re.search(expected["error"], said)
        return
    rows = [[cell for cell in json.loads(line).values() if cell is not None] for line in printed.splitlines()]
    skipped = json.loads(command("inspect", FOLDER / name, "--json")[1])["skipped"]
    assert (rows, [row["line"] for row in skipped]) == (expected["rows"], expected.get("skipped", []))
    assert expected["says"] in said if "says" in expected else ("warning" in said) == bool(skipped)
