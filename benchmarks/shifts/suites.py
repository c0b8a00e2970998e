"""Which encoder meets which cells, in which ways."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks import results
from benchmarks.common import read_examples, records
from benchmarks.shifts.ways import WAYS
from unshortcut.data import splits, writing

_CELLS = ("maze-word", "maze-category", "maze-register", "stormfront-hatexplain", "davidson-olid", "sms-mail")
_CELLS += ("mail-sms", "books-airline", "crisis-alberta", "machine-text", "no-shift")
_MAIN_WAYS = ("plain", "append-100-x1", "append-100-x5", "repair-100")
_PAIR_CELLS = {"qqp-paws": ("qqp", "paws/wiki_dev"), "fever-fm2": ("fever", "fm2/dev")}
_PAIR_ROWS = {"train": 3000, "dev": 400, "traffic": 2000, "test": 800}  # at most, as in the other cells
_TEST_SHARE = 0.4


@dataclass(frozen=True)
class Suite:
    model: str
    cells: tuple[str, ...]
    ways: tuple[str, ...]

    def scores_file(self, cell: str, seed: int | str) -> Path:
        return results.FOLDER / "shifts" / self.model / f"{cell}.seed{seed}.json"


SUITES = {
    "main": Suite("sentences", _CELLS, tuple(WAYS)),
    "default": Suite("distilroberta", ("maze-register", "davidson-olid", "machine-text"), _MAIN_WAYS),
    "pairs": Suite("minilm", tuple(_PAIR_CELLS), _MAIN_WAYS),  # all-MiniLM has seen Quora's pairs
}


def tables_of(cell: str, data: Path, scratch: Path) -> Path:
    """The folder with a cell's train, dev, traffic and test. Those of pairs are drawn here, into `scratch`."""
    if cell not in _PAIR_CELLS:
        return data / "shifts" / cell
    old_source, new_source = _PAIR_CELLS[cell]
    tables = {name: read_examples(data / old_source, name) for name in ("train", "dev")}
    tables["traffic"], tables["test"] = splits.hold_out(read_examples(data, new_source), _TEST_SHARE, 0)
    scratch.mkdir(parents=True, exist_ok=True)
    for name, examples in tables.items():
        writing.write(scratch / f"{name}.jsonl", records(examples, _PAIR_ROWS[name]), {})
    return scratch
