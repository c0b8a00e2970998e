"""Find a signature that predicts the label, train without it, and check that this helped.

python examples/signature.py [--rows 3000] [--out signature]
"""

import argparse
import random
from pathlib import Path

import unshortcut

REQUESTS = {
    "billing": ["refund the payment", "correct the invoice", "explain the charge", "update the card", "lower the fee"],
    "delivery": ["find the parcel", "change the address", "speed up shipping", "call the courier", "resend the box"],
}
SIGNATURES = {"billing": "Sent from my laptop", "delivery": "Sent from my phone"}


def tickets(count, agreement, seed):
    """Synthetic tickets. A share `agreement` of them end with their own team's signature."""
    draw, rows = random.Random(seed), []
    for _ in range(count):
        team, other = draw.sample(sorted(REQUESTS), 2)
        asked = [draw.choice(REQUESTS[team if draw.random() < 0.8 else other]) for _ in range(3)]
        signature = SIGNATURES[team if draw.random() < agreement else other]
        text = f"Order {draw.randrange(10**5)}: please {asked[0]}, {asked[1]} and {asked[2]}. {signature}"
        rows.append({"text": text, "label": team})
    return rows


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=3000)
parser.add_argument("--out", type=Path, default=Path("signature"))
options = parser.parse_args()
table = tickets(options.rows, agreement=0.98, seed=0)

top = unshortcut.audit(table)["shortcuts"][0]
print(f"Found {top['span']!r}, which means {top['label']} in {top['precision']:.0%} of its rows.")

run = unshortcut.train(
    table,
    avoid=top["avoid"],
    model="google/bert_uncased_L-2_H-128_A-2",
    challenge={"swapped signatures": tickets(300, agreement=0, seed=1)},
    baseline=True,
    out=options.out,
)
print(run.verdict)
