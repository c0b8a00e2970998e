"""Does the stand-in by which `auto` prices a guess track the encoder? Each loses a cue, and is scored with it.

python -m benchmarks.guesses --data FOLDER

It resumes.
"""

import random
from pathlib import Path

import unshortcut
from benchmarks import results
from benchmarks.common import MODELS, TITLES, read_examples, records, seeded_parser, stored
from unshortcut.cli.demo import reviews
from unshortcut.config import TableConfig
from unshortcut.cues.kinds import parse_cues
from unshortcut.discovery.guesses import cost_of_removing
from unshortcut.report.tables import markdown, percent
from unshortcut.runs.inputs import read_labelled

Rows = list[dict[str, str]]


def signed(rows: Rows, agreement: float) -> Rows:
    """A signature ends that share of one class's texts, and the rest of that share of the other's."""
    draw, first = random.Random(0), min(row["label"] for row in rows)
    has_it = [draw.random() < (agreement if row["label"] == first else 1 - agreement) for row in rows]
    return [row | {"text": row["text"] + " Sent from my phone." * has} for row, has in zip(rows, has_it, strict=True)]


def cells(data: Path) -> dict[str, tuple[Rows, Rows, str, list[str]]]:
    """The training rows, the held-out rows, the encoder and the cues."""

    def read(name: str, rows: int | None = None) -> Rows:
        return records(read_examples(data, name), rows)

    found = {"ISOT, dateline": (read("isot/train"), read("isot/test"), "tiny", ["reuters"])}
    for agreement in (0.8, 0.9, 1.0):
        rows = reviews(2000, agreement, 0), reviews(1000, agreement, 1)
        found[f"synthetic reviews, sign-off right in {agreement:.0%}"] = (*rows, "tiny", ["phone", "laptop"])
    for agreement in (0.75, 0.95):
        rows = signed(read("sst2/train_sentences", 3000), agreement), signed(read("sst2/dev"), agreement)
        found[f"SST-2, signature right in {agreement:.0%}"] = (*rows, "tiny", ["phone"])
    maze = read("shifts/maze-word/train"), read("shifts/maze-word/dev")
    return found | {"maze, a planted word": (*maze, "sentences", ["honestly"])}


def costs(train: Rows, held_out: Rows, model: str, specs: list[str], folder: Path) -> dict[str, float]:
    examples = read_labelled(train, TableConfig(), "the rows").examples
    options = {"model": MODELS[model], "max_length": 128, "quiet": True, "overwrite": True}
    record = unshortcut.train(train, dev=held_out, avoid=specs, baseline=True, out=folder, **options).record
    plain, treated = (record[side]["dev"]["balanced_accuracy"] for side in ("baseline_metrics", "metrics"))
    return {"stand-in": cost_of_removing(parse_cues(specs, examples), examples), "encoder": plain - treated}


def main() -> None:
    options = seeded_parser(__doc__, "build/guesses").parse_args()
    table = [["table and cue", "encoder", "the stand-in loses", "the encoder loses"]]
    for number, (name, cell) in enumerate(cells(options.data).items()):
        found = stored(options.out / f"{number}.json", costs, *cell, options.out / "run")
        table.append([name, TITLES[cell[2]], percent(found["stand-in"]), percent(found["encoder"])])
    print(markdown(table))
    results.record("guesses", table, "python -m benchmarks.guesses --data data")


if __name__ == "__main__":
    main()
