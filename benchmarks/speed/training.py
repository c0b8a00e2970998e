"""Training rows per second against `Trainer`."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import BATCH, LENGTH, LORA, MODELS, TITLES, mnli
from benchmarks.speed.turns import Turns, alternate
from unshortcut.data import Examples
from unshortcut.report.tables import Cells

STEPS = {"tiny": (40, 100, 10), "minilm": (2, 12, 2), "base": (1, 3, 1)}  # to warm up, to time, in a turn
STEPS |= {"deberta": (2, 10, 2), "modernbert": (2, 5, 1), "distilroberta": (1, 5, 1), "smollm": (2, 5, 1)}


def run(options: Any) -> Cells:
    rows = mnli(options.data / "mnli")
    table = [["encoder", "rows a second", "times default Trainer", "times tuned Trainer", "peak MB", "tuned: peak MB"]]
    for key in options.models.split(","):
        model = MODELS[key]
        warm_steps, timed_steps, turn_steps = STEPS[key]
        timed_steps = max(1, round(timed_steps * options.scale))
        grouped, shuffled = _same_rows(rows, model, warm_steps, timed_steps)
        contenders = {
            "unshortcut": (_ours, model, shuffled, warm_steps, turn_steps),
            "default": (_trainer, model, shuffled, warm_steps, turn_steps, {}),
        }
        for name, arguments in _tunings().items():
            contenders[name] = (_trainer, model, grouped, warm_steps, turn_steps, arguments)
        found = alternate(contenders)
        ours = found.pop("unshortcut")
        default = found.pop("default")
        tuned = min(found.values(), key=lambda result: result["seconds"])
        rate = timed_steps * BATCH / ours["seconds"]
        ratios = [f"{peer['seconds'] / ours['seconds']:.2f}" for peer in (default, tuned)]
        table.append([TITLES[key], f"{rate:,.1f}", *ratios, f"{ours['peak']:,.0f}", f"{tuned['peak']:,.0f}"])
    return table


def _tunings() -> dict[str, dict[str, Any]]:
    """The settings among which the peer's best is found."""
    from unshortcut.config import HardwareConfig
    from unshortcut.models.hardware import Hardware

    fused = {"optim": "adamw_torch_fused"}
    if Hardware.choose(HardwareConfig()).precision != "bf16":
        return {"fp32": fused}
    return {"fp32": fused, "bf16": fused | {"bf16": True}, "eager": fused | {"bf16": True, "attention": "eager"}}


def _same_rows(rows: Examples, model: str, warm: int, timed: int) -> tuple[Examples, Examples]:
    """The same rows in two orders. Grouping by length needs a large table to work well, so the
    batches are those that `Trainer`'s sampler makes of one, taken evenly from short to long."""
    import torch
    from transformers import AutoTokenizer
    from transformers.trainer_pt_utils import get_length_grouped_indices

    pool = rows.take(np.arange(BATCH * 400))
    encoded = AutoTokenizer.from_pretrained(model)(*map(list, pool.sides), truncation=True, max_length=LENGTH)
    lengths = np.array([len(ids) for ids in encoded["input_ids"]])
    batches = np.reshape(
        get_length_grouped_indices(lengths, BATCH, generator=torch.Generator().manual_seed(0)), (-1, BATCH)
    )
    batches = batches[np.argsort(lengths[batches].sum(1))]
    random = np.random.default_rng(0)
    parts = [batches[((np.arange(count) + 0.5) * len(batches) / count).astype(int)] for count in (warm, timed)]
    grouped = np.concatenate([random.permutation(part).ravel() for part in parts])
    return pool.take(grouped), pool.take(np.concatenate([random.permutation(part.ravel()) for part in parts]))


def _wait() -> None:
    import torch

    if torch.accelerator.is_available():
        torch.accelerator.synchronize()


def _trainer(turns: Turns, model: str, rows: Examples, warm: int, turn: int, arguments: dict[str, Any]) -> None:
    from transformers import TrainerCallback

    from benchmarks import peer

    class Taking(TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            done = state.global_step
            if done >= warm and ((done - warm) % turn == 0 or done == state.max_steps):
                _wait()
                turns()

    trainer = peer.trainer(model, rows, num_train_epochs=1, train_sampling_strategy="sequential", **arguments)
    trainer.add_callback(Taking())
    trainer.train()


def _ours(turns: Turns, model: str, rows: Examples, warm: int, turn: int) -> None:
    from unshortcut.cli import tune_memory
    from unshortcut.config import HardwareConfig, TrainConfig
    from unshortcut.edits.treatment import Treatment
    from unshortcut.models.hardware import Hardware
    from unshortcut.models.loading import for_training, load_encoder
    from unshortcut.models.tokens import tokenize
    from unshortcut.training import Stage
    from unshortcut.training.loop import Loop
    from unshortcut.training.storage import Checkpoints

    tune_memory()  # as the command does
    hardware = Hardware.choose(HardwareConfig())
    classifier = for_training(load_encoder(model, rows.classes, hardware, 0), TrainConfig(lora=LORA.get(model)))
    classifier.tokenizer.model_max_length = LENGTH
    tokens = tokenize(classifier.tokenizer, rows.texts, rows.pairs)
    batches = np.arange(len(rows)).reshape(-1, BATCH)
    with tempfile.TemporaryDirectory() as place:
        config = TrainConfig(epochs=2, lr=5e-5, batch_size=BATCH)
        loop = Loop(classifier, Stage(Treatment(rows)), tokens, config, Checkpoints(Path(place), "main", hardware, 300))
        classifier.train()
        with loop.optimizer.epoch():
            for done, batch in enumerate(batches, 1):  # the very batches that default Trainer gets
                loop.position.batch = done
                loop._step(batch)
                if done >= warm and ((done - warm) % turn == 0 or done == len(batches)):
                    _wait()
                    turns()
