"""A small decoder with LoRA on 2,000 SST-2 rows, with a planted word.

python -m benchmarks.decoder --data FOLDER [--seeds 1]

It resumes. The oracle has the word at random, so its scores are those of plain training on the task itself.
"""

import unshortcut
from benchmarks import results
from benchmarks.common import MODELS, read_examples, records, seeded_parser
from unshortcut.report.study import tables_of
from unshortcut.report.tables import markdown


def main() -> None:
    options = seeded_parser(__doc__, "build/decoder").parse_args()
    train = records(read_examples(options.data, "sst2/train"), 2000)
    dev = records(read_examples(options.data, "sst2/dev"), 300)
    settings = {"model": MODELS["smollm"], "lora": 8, "epochs": 2, "seeds": options.seeds}
    study = unshortcut.compare(train, dev=dev, task="planted", methods="ci-snlu", out=options.out, **settings)
    print(markdown(cells := tables_of(study["tables"][0])[0]))
    results.record("decoder", cells, f'make decoder DATA=data OPTIONS="--seeds {options.seeds}"')


if __name__ == "__main__":
    main()
