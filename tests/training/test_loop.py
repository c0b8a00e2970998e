from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.helpers import NO_DROPOUT, pairs, parts_of, prepared
from unshortcut.edits.treatment import Treatment
from unshortcut.methods.bias import Bias
from unshortcut.methods.ci_snlu.add import Add
from unshortcut.models.hardware import Hardware
from unshortcut.training import Loss, Stage
from unshortcut.training.deferred_adam import DeferredAdam
from unshortcut.training.loop import Loop
from unshortcut.training.optimizer import schedule


def loop_of(model, train, engine, stage=None):
    return Loop(
        model, stage or Stage(Treatment(train)), model.tokenize(train), engine.config, engine._checkpoints("main")
    )


class Uneven(Loss):
    def weights(self, rows, progress):
        return 1.0 + rows % 5


def distance(first, second):
    return (
        sum((a - b).square().sum() for a, b in zip(first.parameters(), second.parameters(), strict=True)).sqrt().item()
    )


@pytest.mark.parametrize(
    "changes",
    [{}, {"accumulation": 3}, {"fast_path": False}, {"class_weight": "balanced"}, {"weight_decay": 0.5, "warmup": 0.5}],
)
def test_the_loop_equals_a_textbook_one(tmp_path, encoders, changes):
    records = pairs(45) + pairs(30, 1)[::3]
    classifier, train, engine = parts_of(
        prepared(
            tmp_path,
            records,
            model=encoders(**NO_DROPOUT),
            epochs=2,
            batch_size=8,
            lr=1e-3,
            precision="fp32",
            **changes,
        )
    )
    engine.fit(classifier, Stage(Treatment(train, weights=1.0 + np.arange(55) % 2), Uneven()))

    start, reference, labels = engine.load(train.classes), engine.load(train.classes), torch.tensor(train.labels)
    decayed = [own for name, own in reference.named_parameters() if "bias" not in name and "LayerNorm" not in name]
    groups = [{"params": decayed, "weight_decay": changes.get("weight_decay", 0)}]
    groups.append({"params": list(set(reference.parameters()) - set(decayed)), "weight_decay": 0})
    adam, rates = torch.optim.AdamW(groups), iter(schedule(1e-3, 14, changes.get("warmup", 0.1)))
    by_class = 1 / labels.bincount() if "class_weight" in changes else torch.ones(3)
    for epoch in range(2):
        for rows in torch.tensor(np.random.default_rng([0, epoch]).permutation(55)).split(8):
            batch = train.take(rows.numpy())
            logits = reference.model(**reference.tokenizer(*batch.sides, padding=True, return_tensors="pt")).logits
            fixed = (1 + torch.arange(55) % 2) * by_class[labels]
            weights = (1.0 + rows % 5) / (1.0 + rows % 5).sum() * fixed[rows] / fixed.mean()
            adam.zero_grad()
            (torch.nn.functional.cross_entropy(logits, labels[rows], reduction="none") @ weights).backward()
            torch.nn.utils.clip_grad_norm_(reference.parameters(), 1.0)
            adam.param_groups[0]["lr"] = adam.param_groups[1]["lr"] = float(next(rates))
            adam.step()
    assert distance(classifier, reference) < 0.005 * distance(start, reference)


def test_the_schedule_by_hand():
    assert schedule(1.0, 20).tolist() == pytest.approx([0.5, 1, *(np.arange(18, 0, -1) / 19)])
    assert schedule(1.0, 1).tolist() == [1]


def test_deferred_adam_equals_dense_adam_for_rare_words():
    torch.manual_seed(0)
    rates, dense, late = schedule(1e-2, 400), torch.zeros(50, 4, requires_grad=True), torch.zeros(50, 4)
    adam, deferred = torch.optim.Adam([dense]), DeferredAdam(late, rates)
    for step, rate in enumerate(rates):
        rows, gradient = (torch.rand(3) ** 3 * 50).long().unique(), torch.zeros(50, 4)
        deferred.catch_up(rows, step)
        torch.testing.assert_close(late[rows], dense.detach()[rows], atol=1e-4, rtol=1e-3)
        gradient[rows] = 0.1 * torch.randn(len(rows), 4).sign()
        dense.grad, adam.param_groups[0]["lr"] = gradient, float(rate)
        adam.step()
        deferred.step(rows, gradient[rows], step + 1)
    deferred.catch_up(torch.arange(50), 400)
    torch.testing.assert_close(late, dense.detach(), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("before", [True, False])
def test_a_checkpoint_resumes_with_or_without_the_fast_path(tmp_path, encoders, before):
    def loop(folder, fast_path):
        classifier, train, engine = parts_of(
            prepared(
                tmp_path / folder,
                pairs(48),
                model=encoders(**NO_DROPOUT),
                batch_size=8,
                precision="fp32",
                fast_path=fast_path,
                checkpoint_seconds=0,
            )
        )
        return loop_of(classifier, train, engine)

    def stop(rows):
        if first.optimizer.steps == 5:
            raise InterruptedError

    start, whole, first, second = loop("a", True), loop("b", before), loop("c", before), loop("c", not before)
    whole.run(int)
    with pytest.raises(InterruptedError):
        first.run(stop)
    second.run(int)
    assert distance(second.model, whole.model) < 0.005 * distance(start.model, whole.model)


def test_a_step_reads_no_value_back_from_the_device(tmp_path, encoders, monkeypatch):
    """The meta device holds no values, so anything that would make a GPU wait raises there."""
    classifier, train, engine = parts_of(job := prepared(tmp_path, pairs(16), model=encoders(), precision="fp32"))
    loss = Add(job, Bias(torch.zeros(16, 3)))
    classifier.hardware = replace(engine.hardware, device=torch.device("meta"))
    # Autocast, generators, loss scaling and Adam's fused kernel have no meta form.
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda kind: False)
    monkeypatch.setattr(torch, "GradScaler", lambda *_, **__: torch.amp.GradScaler("cpu", enabled=False))
    monkeypatch.setattr(Hardware, "autocast", lambda *_: torch.enable_grad())
    monkeypatch.setattr(Hardware, "seed", lambda *_: None)
    loop = loop_of(classifier.to("meta").train(), train, engine, Stage(Treatment(train, np.zeros((16, 3))), loss))
    monkeypatch.setattr(loop.optimizer.adam, "step", lambda: None)
    loop._step(np.arange(16))
    assert loop.optimizer.steps == 1 and loop.epoch_loss.is_meta
