"""Stop a public sentiment model from judging a sentence by the country that it names. No labels are needed.

python examples/repair_public_model.py [--model NAME] [--table reviews.csv] [--rows 2000] [--out repaired]

Without a table it uses synthetic sentences. Your own texts preserve the model's other behaviour better.
"""

import argparse
import itertools
import random
from pathlib import Path

import unshortcut

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SUBJECTS = ["the plot", "the acting", "this film", "the ending", "its music", "the script", "the cast", "the pace"]
VERBS = ["is", "was", "seems", "felt", "stays", "turns out"]
DEGREES = ["rather", "very", "never", "often", "a bit"]
QUALITIES = ["dull", "moving", "clever", "tedious", "fresh", "ordinary", "weak", "lovely", "long", "familiar"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default=MODEL)
parser.add_argument("--table", type=Path)
parser.add_argument("--rows", type=int, default=2000)
parser.add_argument("--out", type=Path, default=Path("repaired"))
options = parser.parse_args()
sentences = [" ".join(words) for words in itertools.product(SUBJECTS, VERBS, DEGREES, QUALITIES)]
table = options.table or random.Random(0).sample(sentences, len(sentences))

run = unshortcut.repair(options.model, table, avoid="list:countries", max_rows=options.rows, out=options.out)

report = run.record["repair"]
for before in report["before"]:
    after = next(test for test in report["after"] if test["name"] == before["name"])
    print(f"{before['name']}: flips {before['flip_rate']:.0%} before, {after['flip_rate']:.0%} after")
print(f"{report['changed']:.1%} of the ordinary predictions changed. The checkpoint is in {run.path / 'model'}.")
