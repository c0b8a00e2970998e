"""Training rows per second against `Trainer`, and a whole run scaled from the rates of its stages."""

import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import BATCH, LENGTH, LORA, MODELS, Turns, alternate, mnli
from unshortcut.data import Examples

STEPS = {"tiny": (40, 100, 10), "minilm": (4, 16, 2), "base": (2, 5, 1)}  # to warm up, to time, in a turn
STEPS |= {"deberta": (2, 10, 2), "modernbert": (2, 5, 1), "distilroberta": (2, 8, 2), "smollm": (2, 5, 1)}
WHOLE_RUN = 100_000  # rows


def run(options: Any) -> list[list[list[str]]]:
    rows = mnli(options.mnli)
    speed = [["encoder", "contender", "rows/s", "unshortcut is", "peak MB"]]
    whole = [["encoder", "ci-snlu", "of default's plain run", "of tuned's plain run"]]
    share = [["encoder", "matrix peak, GFLOP/s", "achieved", "share", "time in products", "times tuned, at the peak"]]
    for key in options.models.split(","):
        warm, timed, turn = STEPS[key]
        timed = max(1, round(timed * options.scale))
        grouped, shuffled = _same_rows(rows, MODELS[key], warm, timed)
        forms = {"default": (shuffled, {}), "tuned, bf16": (grouped, {"bf16": True, "optim": "adamw_torch_fused"})}
        forms["tuned, bf16, eager attention"] = grouped, forms["tuned, bf16"][1] | {"attention": "eager"}
        if key == "tiny":  # so narrow a model may gain nothing from bf16
            forms["tuned, fp32"] = grouped, {"optim": "adamw_torch_fused"}
        if not _bf16_is_fast():
            forms = {"default": forms["default"], "tuned, fp32": (grouped, {"optim": "adamw_torch_fused"})}
        contenders = {name: (_trainer, MODELS[key], own, warm, turn, more) for name, (own, more) in forms.items()}
        contenders["unshortcut"] = _ours, MODELS[key], shuffled, warm, turn, options.mnli
        found = alternate(contenders | {"peak": (_matrix_peak, max(1, timed // turn))})
        peak = found.pop("peak")["gflops"]
        rates = {name: timed * BATCH / result["seconds"] for name, result in found.items()}
        ours = found["unshortcut"]
        for name, rate in rates.items():
            speed.append(
                [
                    key,
                    name,
                    f"{rate:.1f}",
                    f"{rates['unshortcut'] / rate:.2f}x",
                    f"{found[name].get('training_peak', found[name]['peak']):,.0f}",
                ]
            )
        tuned = max(rate for name, rate in rates.items() if name.startswith("tuned"))
        debiased = (
            (3 * WHOLE_RUN + 2000 * 5) / rates["unshortcut"] + 3 * WHOLE_RUN / ours["pass_rate"] + ours["other_seconds"]
        )
        tokenising = WHOLE_RUN / ours["tokenising_rate"]
        ratios = ((debiased + tokenising) / (3 * WHOLE_RUN / rate + tokenising) for rate in (rates["default"], tuned))
        whole.append([key, f"{(debiased + tokenising) / 60:.0f} min", *(f"{ratio:.2f}" for ratio in ratios)])
        (options.out / f"profile-{key}.txt").write_text(ours["profile"])
        if key == "deberta":  # `_flops` does not count the products of its relative positions
            continue
        achieved = ours["flops"] / ours["seconds"] / 1e9
        at_peak, shares = rates["unshortcut"] / tuned * peak / achieved, (achieved / peak, ours["in_products"])
        share.append([key, f"{peak:.0f}", f"{achieved:.0f}", *(f"{own:.0%}" for own in shares), f"{at_peak:.2f}"])
    return [speed, whole, share]


def _bf16_is_fast() -> bool:
    from unshortcut.config import HardwareConfig
    from unshortcut.models.hardware import Hardware

    return Hardware.choose(HardwareConfig()).precision == "bf16"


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


def _ours(turns: Turns, model: str, rows: Examples, warm: int, turn: int, folder: Path) -> dict[str, Any]:
    import torch

    from benchmarks.common import peak_megabytes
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
            peak = peak_megabytes()
            threads = torch.get_num_threads()
            torch.set_num_threads(1)  # the profiler does not see the workers that each take half of a batch
            with torch.profiler.profile() as profile:
                for batch in batches[-turn:]:
                    loop._step(batch)
            torch.set_num_threads(threads)
        saving = _seconds(loop._save)
    events = profile.key_averages()
    products = sum(
        event.self_cpu_time_total for event in events if event.key in ("aten::mm", "aten::addmm", "aten::bmm")
    )
    classifier.features(tokens)
    table = mnli(folder)
    some = table.take(np.arange(5000))
    saves = (3 * WHOLE_RUN * turns.seconds / batches[warm:].size / 300 + 7) * saving
    return {
        "training_peak": peak,
        "flops": _flops(classifier, tokens.lengths[batches[warm:].ravel()]),
        "in_products": products / sum(event.self_cpu_time_total for event in events),
        "profile": events.table(sort_by="self_cpu_time_total", row_limit=15),
        "pass_rate": len(tokens) / _seconds(lambda: classifier.features(tokens)),
        "tokenising_rate": len(some) / _seconds(lambda: tokenize(classifier.tokenizer, some.texts, some.pairs)),
        "other_seconds": saves + _audit_seconds(table) + 2 * _search_seconds(classifier.head.in_features, hardware),
    }


def _seconds(action: Any) -> float:
    started = time.perf_counter()
    action()
    _wait()
    return time.perf_counter() - started


def _audit_seconds(table: Examples) -> float:
    from unshortcut.evaluation.predictions import EvalSet
    from unshortcut.runs.inputs import Inputs

    dev = EvalSet(table.take(np.arange(1000)), [[at] for at in range(len(table.classes))], {})
    return _seconds(lambda: Inputs(table, {"dev": dev}, {}).audited)


def _search_seconds(width: int, hardware: Any) -> float:
    import torch

    from benchmarks.pairs import clusters
    from unshortcut.methods.ci_snlu.retrospection import update_g

    h, labels, predicted, confident = (part.to(hardware.device) for part in clusters(WHOLE_RUN, width))
    return _seconds(lambda: update_g(torch.zeros_like(h), h, labels, predicted, confident, tau=0.9, alpha=0.5))


def _flops(classifier: Any, lengths: np.ndarray) -> float:
    """Of the products that the fast path needs, forward and backward, for real tokens only."""
    import torch

    config = classifier.model.config
    width, layers = config.hidden_size, config.num_hidden_layers
    if not classifier.architecture:  # every token passes through every layer. A frozen weight needs no gradient
        weights = [own.weight for own in classifier.model.base_model.modules() if isinstance(own, torch.nn.Linear)]
        linear = sum(weight.numel() * (6 if weight.requires_grad else 4) for weight in weights)
        return float(linear * lengths.sum() + 12 * layers * width * np.square(lengths).sum())
    layer = 4 * width**2 + 2 * width * config.intermediate_size
    full = (layers - 1) * (layer * lengths.sum() + 2 * width * np.square(lengths).sum())
    last = (2 * width**2 + 2 * width) * lengths.sum() + (layer - width**2) * len(lengths)
    return float(6 * (full + last))


def _matrix_peak(turns: Turns, count: int) -> dict[str, float]:
    """GFLOP/s of the best large product in the training precision, alone or two at once. It takes turns with the
    contenders, since on a shared machine the peak itself moves."""
    import torch

    from unshortcut.cli import tune_memory
    from unshortcut.config import HardwareConfig
    from unshortcut.models import threads
    from unshortcut.models.hardware import Hardware

    tune_memory()
    hardware = Hardware.choose(HardwareConfig())
    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[hardware.precision]
    shapes = ((2048, 2048, 2048), (1280, 768, 3072), (4096, 1024, 1024))
    factors = [
        [torch.randn(size, inner, device=hardware.device).to(dtype) for size in (rows, columns)]
        for rows, inner, columns in shapes
    ]
    ways = [map, threads.two_at_a_time] if hardware.device.type == "cpu" and threads.can_divide() else [map]

    def twice(way: Any, first: Any, second: Any) -> None:
        list(way(first.mm, [second.T] * 2))

    seconds = []
    for _ in range(count):
        turns()
        seconds += [[[_seconds(partial(twice, way, *own)) for own in factors] for way in ways] for _ in range(2)]
    return {"gflops": float((4e-9 * np.prod(shapes, axis=1) / np.median(seconds, axis=0)).max())}
