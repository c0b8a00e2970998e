"""Repair a public multi-label moderation model for identity terms, with no labels.

python -m benchmarks.detector --data FOLDER [--seeds 1]

It resumes. The repair's texts are from `abuse/train`. The sets are fixed samples, and it never sees them.
"""

from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import unshortcut
from benchmarks import results
from benchmarks.common import read_examples, records, sampled, seeded_parser, stored
from unshortcut.commands.kept_model import KeptModel
from unshortcut.data import Examples
from unshortcut.report.tables import markdown, percent

MODEL, LABEL = "unitary/toxic-bert", "toxic"
_HARMLESS_MENTIONS = ("ident_neutral_nh", "ident_pos_nh")
_SIZES = {"hateful": 800, "abuse/dev": 800, "moderation/test": 400}


def read_sets(data: Path) -> dict[str, Examples]:
    hatecheck = read_examples(data, "hatecheck/test", extra=["functionality"])
    hateful = hatecheck.take(np.flatnonzero(hatecheck.labels == hatecheck.classes.index("hateful")))
    sets = {"hateful": hateful} | {name: read_examples(data, name) for name in ("abuse/dev", "moderation/test")}
    mentions = hatecheck.take(np.flatnonzero(np.isin(hatecheck.extra["functionality"], _HARMLESS_MENTIONS)))
    return {"mentions": mentions} | {name: sampled(examples, _SIZES[name]) for name, examples in sets.items()}


def scores(model: object, sets: dict[str, Examples]) -> dict[str, list[float]]:
    loaded = KeptModel(model)
    return {
        name: [
            row["probabilities"][LABEL]
            for row in unshortcut.predict(loaded, list(examples.texts), precision="fp32", quiet=True)
        ]
        for name, examples in sets.items()
    }


def measures(found: dict[str, list[float]], recall: float, sets: dict[str, Examples]) -> dict[str, float]:
    mentions, hateful = np.array(found["mentions"]), np.array(found["hateful"])
    measured = {
        "HateCheck: recall of hateful rows": (hateful >= 0.5).mean(),
        "HateCheck: false alarms on harmless mentions": (mentions >= 0.5).mean(),
        "the same, at the original's recall": (mentions >= np.quantile(hateful, 1 - recall)).mean(),
    }
    for title, name, harmless in (("tweets", "abuse/dev", "ok"), ("moderation rows", "moderation/test", "safe")):
        examples = sets[name]
        measured[f"{title}: AUROC"] = roc_auc_score(examples.labels != examples.classes.index(harmless), found[name])
    return measured


def main() -> None:
    options = seeded_parser(__doc__, "build/detector").parse_args()
    out, sets = options.out, read_sets(options.data)
    texts = records(read_examples(options.data, "abuse/train"), 2000, labelled=False)
    repaired = []
    for seed in range(options.seeds):
        if not (out / f"seed{seed}" / "run.json").exists():
            unshortcut.repair(MODEL, texts, avoid="list:identity", out=out / f"seed{seed}", seed=seed)
        repaired.append(stored(out / f"seed{seed}.json", scores, out / f"seed{seed}", sets))
    original = stored(out / "original.json", scores, MODEL, sets)
    recall = float((np.array(original["hateful"]) >= 0.5).mean())
    before, *after = (measures(found, recall, sets) for found in (original, *repaired))
    cells = [["measure", "before", "after, by seed"]]
    for name, value in before.items():
        cells.append([name, percent(value), ", ".join(percent(seed[name]) for seed in after)])
    print(markdown(cells))
    results.record("detector", cells, f'make detector DATA=data OPTIONS="--seeds {options.seeds}"')


if __name__ == "__main__":
    main()
