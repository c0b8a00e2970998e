"""Speed and memory, each beside a peer in the same run.

python -m benchmarks.speed --data FOLDER [--only training,predict,...]
"""

import argparse
from pathlib import Path

from benchmarks import results
from benchmarks.speed import commands, pairs, predict, releases, traffic, training
from unshortcut.report.tables import markdown

PARTS = {
    "commands": commands.run,
    "training": training.run,
    "predict": predict.run,
    "traffic": traffic.run,
    "releases": releases.run,
    "pairs": pairs.run,
}


def _command(part: str, options: argparse.Namespace, parser: argparse.ArgumentParser) -> str:
    changed = [key for key in ("models", "scale") if getattr(options, key) != parser.get_default(key)]
    flags = [f"--only {part}", *(f"--{key} {getattr(options, key)}" for key in changed)]
    return f'make speed DATA=data OPTIONS="{" ".join(flags)}"'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with mnli/, abuse/, crisis/ and sst2/")
    parser.add_argument("--only", default=",".join(PARTS), help="parts to run, separated by commas")
    parser.add_argument("--models", default="tiny,minilm,distilroberta,base", help="for `training`: the encoders")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the steps and rows that are timed")
    parser.add_argument("--out", type=Path, default=Path("build/speed"), help="where exported models are kept")
    options = parser.parse_args()
    for name in options.only.split(","):
        table = PARTS[name](options)
        print(f"## {name}", markdown(table), "", sep="\n\n", flush=True)
        results.record(f"speed-{name}{'-gpu' if results.gpu_name() else ''}", table, _command(name, options, parser))


if __name__ == "__main__":
    main()
