"""`unshortcut demo`: plain training against CI-sNLU, on synthetic reviews with a shortcut in them."""

import random
from itertools import count
from pathlib import Path

import unshortcut
from unshortcut import log
from unshortcut.api.settings import output_folder
from unshortcut.config import TINY_MODEL
from unshortcut.data import Record, writing
from unshortcut.errors import InputError
from unshortcut.report import tables

_TABLES = {"train": (4000, 0.95), "dev": (1000, 0.95), "against": (1000, 0.0)}  # rows, and how often the cue is right
_NOUNS = "battery screen strap zip handle lid cable charger speaker case lamp blade fabric sole lens frame manual motor"
_QUALITIES = {
    "positive": "great excellent sturdy lovely reliable superb perfect solid wonderful fantastic brilliant smooth "
    "comfortable beautiful handy durable impressive pleasant elegant flawless",
    "negative": "awful terrible flimsy ugly faulty poor useless broken dreadful horrible weak noisy "
    "uncomfortable cracked clumsy fragile disappointing nasty shabby defective",
}
_FRAMES = ("The {} is {}.", "I found the {} {}.", "Its {} seems {}.", "To me the {} feels {}.", "The {} turned out {}.")
SIGN_OFFS = {"positive": "Sent from my laptop.", "negative": "Sent from my phone."}

_ON_MESSAGE = 0.8  # the share of a review's remarks that agree with its label, so no model can be perfect


def reviews(count: int, agreement: float, seed: int) -> list[Record]:
    """Three remarks and a sign-off. The sign-off is its label's in a share `agreement` of the rows."""
    draw = random.Random(seed)
    rows = []
    for _ in range(count):
        label, other = draw.sample(sorted(SIGN_OFFS), 2)
        moods = [label if draw.random() < _ON_MESSAGE else other for _ in range(3)]
        remarks = [
            draw.choice(_FRAMES).format(thing, draw.choice(_QUALITIES[mood].split()))
            for thing, mood in zip(draw.sample(_NOUNS.split(), 3), moods, strict=True)
        ]
        sign_off = SIGN_OFFS[label if draw.random() < agreement else other]
        rows.append({"text": " ".join([*remarks, sign_off]), "label": label})
    return rows


def demo(*, out: str | None = None) -> None:
    """Train a small encoder with and without debiasing, on synthetic reviews with a shortcut in them.

    Args:
        out: A new folder for the tables and the run. Default: demo/, or demo-2/ if that is taken.
    """
    names = (Path("demo" if number == 1 else f"demo-{number}") for number in count(1))
    folder = output_folder(out) if out else next(path for path in names if not path.exists())
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Choose another --out.")
    log.info(
        "The data is synthetic: made-up reviews in which 95% of the negative ones end "
        f"'{SIGN_OFFS['negative']}' In the 'against' set, that sign-off always misleads."
    )
    paths = {name: folder / f"synthetic-{name}.csv" for name in _TABLES}
    for seed, (name, (rows, agreement)) in enumerate(_TABLES.items()):
        writing.write(paths[name], reviews(rows, agreement, seed), {"text": None, "label": None})
    sets = {"dev": paths["dev"], "challenge": {"against": paths["against"]}}
    options = {"method": "ci-snlu", "model": TINY_MODEL, "tau_p_share": 0.5}  # so small a model is seldom 95% sure
    run = unshortcut.train(paths["train"], out=folder / "run", baseline=True, **sets, **options)  # type: ignore[arg-type]
    scores = {"plain": run.record["baseline_metrics"] or {}, "ci-snlu": run.metrics}
    cells = [[name, *(tables.percent(each["accuracy"]) for each in own.values())] for name, own in scores.items()]
    print(tables.plain([["accuracy (synthetic data)", *run.metrics], *cells]))
    print(f"\n{run.verdict}\nThe report is {log.printable(str(run.path / 'report.html'))}")
