"""How much of a planted word's harm each method undoes: all of them with BERT-tiny, and CI-sNLU with a decoder.

python -m benchmarks.planted --data FOLDER [--only tiny,decoder] [--seeds 1]

It resumes. The oracle has the word at random, so its scores are those of plain training on the task itself.
"""

from pathlib import Path
from typing import Any

import unshortcut
from benchmarks import results
from benchmarks.common import MODELS, read_examples, records, seeded_parser, table_file
from unshortcut.report.tables import Cells, markdown, percent


def tiny(data: Path) -> dict[str, Any]:
    tables = {"table": table_file(data, "qqp/train"), "dev": table_file(data, "qqp/dev"), "bias_text": "question2"}
    recipe = {"model": MODELS["tiny"], "max_rows": 10_000, "as_published": True, "gradient_steps": 2}
    return tables | recipe | {"methods": "all"}


def decoder(data: Path) -> dict[str, Any]:
    train = records(read_examples(data, "sst2/train"), 2000)
    dev = records(read_examples(data, "sst2/dev"), 300)
    return {"table": train, "dev": dev, "methods": "ci-snlu", "model": MODELS["smollm"], "lora": 8, "epochs": 2}


def tabulated(methods: list[dict[str, Any]]) -> Cells:
    table = [["method", "dev", "score", "recovery"]]
    for method in methods:
        dev = method["sets"]["dev"]["score"]["mean"]
        planted = method["planted"]
        table.append(
            [method["method"], percent(dev), percent(planted["score"]["mean"]), f"{100 * planted['recovery']:z.0f}"]
        )
    return table


def main() -> None:
    parts = {"tiny": tiny, "decoder": decoder}
    parser = seeded_parser(__doc__, "build/planted")
    parser.set_defaults(seeds=1)
    parser.add_argument("--only", default=",".join(parts))
    options = parser.parse_args()
    for name in options.only.split(","):
        settings = parts[name](options.data) | {"features": "pooler", "confidence_from": "h"}
        study = unshortcut.compare(**settings, task="planted", seeds=options.seeds, out=options.out / name)
        table = tabulated(study["tables"][0]["methods"])
        print(markdown(table))
        command = f'make planted DATA=data OPTIONS="--only {name} --seeds {options.seeds}"'
        results.record(f"planted-{name}", table, command)


if __name__ == "__main__":
    main()
