"""`unshortcut demo`: plain against debiased, on made-up data."""

from itertools import count
from pathlib import Path

import unshortcut
from unshortcut import console
from unshortcut.api.options import folder_for
from unshortcut.data import output, synthetic
from unshortcut.errors import InputError
from unshortcut.report import tables
from unshortcut.settings import TINY_MODEL

_TABLES = {"train": (4000, 0.95), "dev": (1000, 0.95), "against": (1000, 0.0)}  # rows, and how often the cue is right


def demo(*, out: str | None = None) -> None:
    """Train a small encoder with and without debiasing, on synthetic reviews with a shortcut in them.

    Args:
        out: A new folder for the tables and the run. Default: demo/, or demo-2/ if that is taken.
    """
    names = (Path("demo" if number == 1 else f"demo-{number}") for number in count(1))
    folder = folder_for(out, {}) if out else next(path for path in names if not path.exists())
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Choose another --out.")
    console.say(
        "The data is synthetic: made-up reviews in which 95% of the negative ones end "
        f"'{synthetic.SIGN_OFFS['negative']}' In the 'against' set, that sign-off always misleads."
    )
    paths = {name: folder / f"synthetic-{name}.csv" for name in _TABLES}
    for seed, (name, (rows, agreement)) in enumerate(_TABLES.items()):
        output.write(paths[name], synthetic.reviews(rows, agreement, seed), {"text": None, "label": None})
    run = unshortcut.train(
        paths["train"],
        dev=paths["dev"],
        challenge={"against": paths["against"]},
        out=folder / "run",
        method="ci-snlu",
        model=TINY_MODEL,
        tau_p_share=0.5,  # so small a model is seldom 95% sure
        baseline=True,
    )
    scores = {"plain": run.record["baseline_metrics"], "ci-snlu": run.metrics}
    rows_out = [
        [method, *(tables.percent(own["accuracy"]) for own in metrics.values())] for method, metrics in scores.items()
    ]
    print(tables.plain([["accuracy (synthetic data)", *run.metrics], *rows_out]))
    print(f"\n{run.verdict}\nThe report is {console.printable(str(run.path / 'report.html'))}")
