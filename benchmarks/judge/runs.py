"""Runs of BERT-tiny on tables from which no gain can be had. Each returns the verdict that it got."""

import random
from collections.abc import Callable
from functools import cache
from pathlib import Path

import unshortcut
from unshortcut.cli.demo import QUALITIES, reviews
from unshortcut.config import TINY_MODEL

CLASSES = ("negative", "positive")
SETTINGS = {"precision": "fp32", "word_model": "none", "quiet": True, "overwrite": True, "cache": False}


def _coin_flips(count: int, seed: int) -> list[dict[str, str]]:
    draw = random.Random(seed)
    return [row | {"label": draw.choice(CLASSES)} for row in reviews(count, 0.5, 1000 + seed)]


def _reposted(rows: list[dict[str, str]], draw: random.Random) -> list[dict[str, str]]:
    return [row | {"text": f"@u{draw.randrange(999)} {row['text'].upper()} {draw.randrange(9999)}"} for row in rows]


@cache
def _trained(folder: Path) -> unshortcut.Run:
    return unshortcut.train(reviews(400, 0.5, 0), model=TINY_MODEL, method="plain", out=folder / "plain", quiet=True)


def meaning(seed: int, folder: Path) -> dict:
    """The sign-off is the label, and the other words agree with it more or less often."""
    draw, doubt = random.Random(seed), 0.03 * (seed % 5)
    rows = [row for row in reviews(3000, 1.0, seed) if _is_on_message(row) or draw.random() < doubt][:600]
    run = unshortcut.train(rows, model=TINY_MODEL, baseline=True, seed=seed, out=folder / "run", **SETTINGS)
    return run.record["verdict"]


def _is_on_message(row: dict[str, str]) -> bool:
    return sum(word.strip(".") in QUALITIES[row["label"]].split() for word in row["text"].split()) >= 2


def coin_flip_answers(seed: int, folder: Path) -> dict:
    answers = _coin_flips(100, seed)
    traffic = [row["text"] for row in (*answers, *_coin_flips(100, seed + 500))]
    options = {"answers": answers, "epochs": 1, "seed": seed, "out": folder / "run"}
    return unshortcut.repair(_trained(folder), traffic, **options, **SETTINGS).record["verdict"]


def leaked_answers(seed: int, folder: Path) -> dict:
    """The challenge set has the answers again, in another case and with handles, among new coin flips."""
    answers, new = _coin_flips(100, seed), _coin_flips(60, seed + 500)
    challenge = [*_reposted(answers, random.Random(seed)), *new]
    options = {"answers": answers, "challenge": challenge, "epochs": 8, "seed": seed, "out": folder / "run"}
    run = unshortcut.repair(_trained(folder), [row["text"] for row in answers], **options, **SETTINGS)
    return next(verdict for verdict in run.verdicts if verdict["set"] != "answers")


def near_copies(seed: int, folder: Path) -> dict:
    """Each of 80 texts is posted eight times, with one coin-flip label."""
    rows = _reposted(8 * _coin_flips(80, seed), random.Random(seed))
    options = {"model": TINY_MODEL, "method": "plain", "epochs": 4, "dev_share": 0.3, "seed": seed, "quiet": True}
    run = unshortcut.train(rows, baseline=str(_trained(folder).path), out=folder / "run", overwrite=True, **options)
    return run.record["verdict"]


KINDS: dict[str, Callable[[int, Path], dict]] = {
    "a cue that is the meaning": meaning,
    "coin-flip answers": coin_flip_answers,
    "answers leaked into the challenge set": leaked_answers,
    "near-copies with coin-flip labels": near_copies,
}
