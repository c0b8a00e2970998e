"""Train with CI-sNLU, which is told nothing about the shortcut, and compare it with plain training.

python examples/ci_snlu.py TRAIN.csv HARD.csv [--model ID] [--out ci-snlu]

HARD.csv holds rows on which the shortcut misleads. `unshortcut demo` writes tables to try it on.
"""

import argparse

import unshortcut

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("train")
parser.add_argument("hard")
parser.add_argument("--model", default="google/bert_uncased_L-2_H-128_A-2")
parser.add_argument("--out", default="ci-snlu")
options = parser.parse_args()

run = unshortcut.train(
    options.train, method="ci-snlu", model=options.model, challenge=options.hard, baseline=True, out=options.out
)
shallow = run.record["bias"]
print(f"The shallow model saw {shallow['shallow_rows']} rows, and is right on {shallow['accuracy']:.1%} of the others.")
pairs = sum(epoch.get("retrospection", {}).get("pairs", 0) for epoch in run.record["epochs"])
print(f"Retrospection found {pairs} pairs.")
print(run.verdict)
