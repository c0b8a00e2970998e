"""`treat` with `integrations.Trainer`, against `train`, on the cells of single texts.

python -m benchmarks.natural.own_trainer --data FOLDER [--seeds 3]
"""

import tempfile
from statistics import mean

import transformers

import unshortcut
from benchmarks.common import seeded_parser, stored
from benchmarks.natural.cells import GROUPS, Cell, benchmark_of
from unshortcut.config import HardwareConfig
from unshortcut.cues.cue import group_rows
from unshortcut.cues.kinds import Column
from unshortcut.evaluation.metrics import accuracy, auroc, measure
from unshortcut.evaluation.slices import worst_accuracy
from unshortcut.integrations import Trainer
from unshortcut.report.tables import markdown, percent
from unshortcut.runs.predictors import GivenModel
from unshortcut.studies import runner
from unshortcut.studies.summary import read_predictions
from unshortcut.tasks import Predictions


def script(shared: runner.Benchmark, avoid: str, seed: int) -> tuple[object, object]:
    """An ordinary script, with the settings that `train` takes by default for this encoder."""
    train, name = shared.inputs.train, shared.settings.model
    rows = [{"text": text, "label": train.classes[at]} for text, at in zip(train.texts, train.labels, strict=True)]
    data = unshortcut.treat(rows, avoid=avoid, seed=seed, quiet=True).to_dataset()
    transformers.set_seed(seed)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, model_max_length=shared.settings.max_length)
    classes = dict(enumerate(data.features["label"].names))
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name, id2label=classes)
    data = data.map(lambda batch: tokenizer(batch["text"], truncation=True), batched=True)
    with tempfile.TemporaryDirectory() as folder:
        options = {"learning_rate": 3e-4, "per_device_train_batch_size": 32, "warmup_steps": 0.1, "seed": seed}
        arguments = transformers.TrainingArguments(folder, save_strategy="no", disable_tqdm=True, **options)
        Trainer(model, arguments, train_dataset=data, processing_class=tokenizer).train()
    return model, tokenizer


def scores(cell: Cell, shared: runner.Benchmark, predictions: dict[str, Predictions]) -> dict[str, float]:
    found = {}
    for name, own in predictions.items():
        found |= {f"{name}, accuracy": measure(accuracy, own), f"{name}, AUROC": measure(auroc, own)}
        if cell.group:
            groups = group_rows(shared.inputs.sets[name].examples, [Column(cell.group)])
            found[f"{name}, worst group"] = worst_accuracy(own, groups)
    return found


def script_scores(cell: Cell, shared: runner.Benchmark, avoid: str, seed: int) -> dict[str, float]:
    predictor = GivenModel(script(shared, avoid, seed), HardwareConfig()).predictor
    return scores(cell, shared, {name: each.predict(predictor) for name, each in shared.inputs.sets.items()})


def main() -> None:
    options = seeded_parser(__doc__, "build/natural").parse_args()
    table = [["cell", "score", "train", "Trainer", "difference"]]
    for cell in GROUPS["single"]:
        shared, avoid, seeds = benchmark_of(cell, options.data), cell.runs[0][1], range(options.seeds)
        runner.execute(runs := runner.plan(shared, "auto", list(seeds), options.out, avoid=[avoid]), (1, 1))
        ours, theirs = [scores(cell, shared, each) for each in read_predictions(runs).values()], []
        for seed in seeds:
            path = options.out / f"own-trainer-{cell.name}-seed{seed}.json"
            theirs.append(stored(path, script_scores, cell, shared, avoid, seed))
        for name in ours[0]:
            first, second = (mean(each[name] for each in side) for side in (ours, theirs))
            table.append([cell.name, name, percent(first), percent(second), f"{100 * (second - first):+.1f}"])
    print(markdown(table))


if __name__ == "__main__":
    main()
