"""Which rows retrospection updates, and what that does to their gradients.

python -m benchmarks.retrospection --data FOLDER [--seeds 1]

It resumes. The runs have the paper's recipe, and no challenge set.
"""

from pathlib import Path

import unshortcut
from benchmarks import results
from benchmarks.common import LENGTH, MODELS, read_examples, records, seeded_parser, stored
from unshortcut.report.tables import markdown, percent

CELLS = [("fever", "tiny", 20_000), ("qqp", "tiny", 20_000), ("qqp", "minilm", 4000)]
HEADER = ["table, encoder, rows", "seed", "before epoch", "confident rows", "of them wrong", "rows updated"]
HEADER += ["partners of a wrong row", "gradient of right rows", "of wrong rows", "change in all gradients, %"]


def epochs(data: Path, table: str, model: str, rows: int, seed: int, folder: Path) -> list[dict]:
    train, dev = (
        records(read_examples(data, f"{table}/{name}"), size) for name, size in (("train", rows), ("dev", 300))
    )
    options = {"model": MODELS[model], "max_length": LENGTH, "shallow_rows": 500, "as_published": True, "seed": seed}
    return unshortcut.train(train, dev=dev, method="ci-snlu", out=folder, **options).record["epochs"][1:]


def measures(epoch: dict) -> list[str]:
    counts, gradients = epoch["retrospection"], epoch["gradients"]
    sizes = [counts[name] for name in ("confident", "confident_wrong", "rows_updated")]
    sizes.append(round(counts["pairs"] / max(counts["confident_wrong"], 1)))
    norms = [
        f"{gradients[f'{kind}_before']:.3f} → {gradients[f'{kind}_after']:.3f}" if f"{kind}_before" in gradients else ""
        for kind in ("right", "wrong")
    ]
    return [str(epoch["epoch"]), *(f"{size:,}" for size in sizes), *norms, percent(gradients["change"])]


def main() -> None:
    options, cells = seeded_parser(__doc__, "build/retrospection").parse_args(), [HEADER]
    for table, model, rows in CELLS:
        for seed in range(options.seeds):
            folder = options.out / f"{table}-{model}-seed{seed}"
            found = stored(folder.with_suffix(".json"), epochs, options.data, table, model, rows, seed, folder)
            cells += [[f"{table}, {model}, {rows:,}", str(seed), *measures(epoch)] for epoch in found]
    print(markdown(cells))
    results.record("retrospection", cells, f"python -m benchmarks.retrospection --data data --seeds {options.seeds}")


if __name__ == "__main__":
    main()
