"""`unshortcut demo`: find a shortcut in a model, repair it from its traffic and verify that, on synthetic reviews."""

import random
from itertools import count
from pathlib import Path

import unshortcut
from unshortcut import log
from unshortcut.commands.arguments import output_folder
from unshortcut.config import TINY_MODEL
from unshortcut.data import Record, writing
from unshortcut.errors import InputError
from unshortcut.report import findings, probes, tables

# Each one's rows, and how often the cue is right.
_TABLES = {"train": (3000, 0.95), "dev": (1000, 0.95), "traffic": (2000, 0.5), "test": (1000, 0.5)}
_ANSWERS = 100
_NOUNS = "battery screen strap zip handle lid cable charger speaker case lamp blade fabric sole lens frame manual motor"
QUALITIES = {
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
            draw.choice(_FRAMES).format(thing, draw.choice(QUALITIES[mood].split()))
            for thing, mood in zip(draw.sample(_NOUNS.split(), 3), moods, strict=True)
        ]
        sign_off = SIGN_OFFS[label if draw.random() < agreement else other]
        rows.append({"text": " ".join([*remarks, sign_off]), "label": label})
    return rows


def demo(*, out: str | None = None) -> None:
    """Train a small model on synthetic reviews with a shortcut in them. Then find the shortcut, fix it, and verify.

    Args:
        out: A new folder for the tables, the models and the reports. Default: demo/, or demo-2/ if that is taken.
    """
    names = (Path("demo" if number == 1 else f"demo-{number}") for number in count(1))
    folder = output_folder(out) if out else next(path for path in names if not path.exists())
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Choose another --out.")
    log.info(
        "The data is synthetic: made-up reviews in which 95% of the negative ones end "
        f"'{SIGN_OFFS['negative']}' In the traffic and its test set, the sign-off says nothing."
    )
    paths = {name: folder / f"synthetic-{name}.csv" for name in _TABLES}
    traffic_labels = {}
    for seed, (name, (size, agreement)) in enumerate(_TABLES.items()):
        rows = reviews(size, agreement, seed)
        if name == "traffic":
            traffic_labels = {row["text"]: row.pop("label") for row in rows}
        writing.write(paths[name], rows, dict.fromkeys(rows[0]))

    def generator(texts: list[str]) -> list[str]:
        return [traffic_labels[text] for text in texts]

    log.info("First, a model is trained in the ordinary way.")
    plain = unshortcut.train(
        paths["train"], out=folder / "plain", dev=paths["dev"], method="plain", model=TINY_MODEL, quiet=True
    )

    print("1. Find: what does the model rely on? (unshortcut probe)\n")
    found = unshortcut.probe(plain, paths["dev"], out=folder / "probe", quiet=True)
    print(f"{tables.plain(probes.tests_table(found['tests'][:4]), 3)}\n\n{found['sentence']}\n", flush=True)

    print(f"2. Ask: label {_ANSWERS} texts of its traffic. The reviews' generator answers. (unshortcut review)\n")
    review = unshortcut.review(plain, paths["traffic"], out=folder / "review", ask=generator, rows=_ANSWERS, quiet=True)
    print(f"The model agrees with {review['agreement']:.0%} of the answers that were drawn at random.\n", flush=True)

    print("3. Fix: learn from the answers and the traffic. No cue is named. (unshortcut repair --answers)\n")
    answers = folder / "review" / "answers.csv"
    run = unshortcut.repair(plain, paths["traffic"], out=folder / "run", answers=answers, quiet=True)
    print(*map(findings.cause_sentence, run.record.get("causes", ())), sep="\n", end="\n\n", flush=True)

    print("4. Verify: is it better on new traffic? (unshortcut evaluate --baseline)\n")
    results = run.evaluate({name: paths[name] for name in ("dev", "test")}, baseline=plain, quiet=True)
    cells = [
        [row["name"], *(tables.percent(scores["accuracy"]) for scores in (row["baseline"], row))] for row in results
    ]
    print(tables.plain([["accuracy (synthetic data)", "before", "after"], *cells]))
    reports = " and ".join(str(folder / name / "report.html") for name in ("probe", "run"))
    print(f"\n{log.printable(results[-1]['verdict']['sentence'])}\nThe reports are {log.printable(reports)}")
