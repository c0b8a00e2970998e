"""Made-up product reviews with a shortcut in them, for the demo."""

import random

from unshortcut.data.table import Record

_THINGS = (
    "battery screen strap zip handle lid cable charger speaker case lamp blade fabric sole lens frame manual motor"
)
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
            for thing, mood in zip(draw.sample(_THINGS.split(), 3), moods, strict=True)
        ]
        sign_off = SIGN_OFFS[label if draw.random() < agreement else other]
        rows.append({"text": " ".join([*remarks, sign_off]), "label": label})
    return rows
