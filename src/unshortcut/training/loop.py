"""The training loop. Its randomness follows from the seed and the position, so it resumes exactly.

Ctrl-C and SIGTERM wait for the end of a step, when the state can be saved.
"""

import math
import signal
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import cast

import numpy as np
import torch
from torch import Tensor

from unshortcut import log, signals
from unshortcut.arrays import Indices
from unshortcut.config import TrainConfig
from unshortcut.errors import Interrupted, UnshortcutError
from unshortcut.models.classifier import Classifier
from unshortcut.models.tokens import Tokens
from unshortcut.records import EpochRecord
from unshortcut.tasks import task_of
from unshortcut.training.optimizer import Optimizer, schedule
from unshortcut.training.stage import Stage, Step
from unshortcut.training.storage import Checkpoints, State, prefixed

History = list[EpochRecord]
AfterEpoch = Callable[[EpochRecord], None] | None
Track = Callable[[dict[str, float], int], None]  # takes named values and their step

_CHECK_EVERY = 50  # steps between checks that the loss is finite, since each check makes a GPU wait


@dataclass
class _Position:
    epoch: int = 0
    batch: int = 0
    history: History = field(default_factory=list)  # an entry for each epoch that has begun


class Loop:
    """Trains a model on one stage. `config` has that stage's epochs and rate."""

    def __init__(self, model: Classifier, stage: Stage, tokens: Tokens, config: TrainConfig, saves: Checkpoints):
        self.model = model
        self.stage = stage
        self.tokens = tokens
        self.config = config
        self.checkpoints = saves
        self.hardware = hardware = model.hardware
        self.title = "Training" if stage.name == "main" else f"Training the {stage.name} model"
        treatment, labels = stage.treatment, stage.treatment.examples.labels
        self.rows = np.arange(len(labels)) if stage.rows is None else stage.rows
        self.labels = hardware.to_device(labels)
        weights = np.ones(len(labels)) if treatment.weights is None else treatment.weights
        if config.class_weight == "balanced":
            weights = weights / np.bincount(labels[self.rows], minlength=model.head.out_features).clip(1)[labels]
        # Scaled over all the rows. Scaled within each batch, a rare class would get much less than its share.
        self.weights = hardware.to_device((weights / weights[self.rows].mean()).astype(np.float32))
        self.groups = None if treatment.groups is None else hardware.to_device(treatment.groups)
        excluded = treatment.examples.excluded
        self.excluded = None if excluded is None else hardware.to_device(excluded)
        self.task = task_of(treatment.examples)
        self.targets = hardware.to_device(self.task.targets(treatment.examples))
        self.offsets = None
        if treatment.offsets is not None:
            self.offsets = self.task.bounded(hardware.to_device(treatment.offsets.astype(np.float32)))
        self.loss = stage.loss.to(hardware.device)
        self.batches = math.ceil(len(self.rows) / config.batch_size)
        rates = schedule(cast(float, config.lr), config.epochs * self.batches, config.warmup)
        self.optimizer = Optimizer(model, self.loss, rates, config.weight_decay)
        self.track: Track = lambda values, step: None
        self.position = _Position()
        self.epoch_loss = torch.zeros((), device=hardware.device)  # summed over the epoch's steps

    def run(self, after_step: Callable[[int], None], after_epoch: AfterEpoch = None) -> History:
        """Train from the latest checkpoint on. `after_step` gets the batch size; `after_epoch` can add to a record."""
        self._restore()
        position = self.position
        while position.epoch < (self.stage.stop_after or self.config.epochs):
            notes = {}
            if len(position.history) == position.epoch:
                self.hardware.seed(self.config.seed, position.epoch)
                notes = self.loss.before_epoch(position.epoch, self.model)
                position.history.append(cast(EpochRecord, {"epoch": position.epoch + 1, **notes}))
            with signals.postponed() as received:
                if notes:  # the loss has done work that is worth keeping
                    self._save()
                self._epoch(after_step, received)
                position.history[-1]["loss"] = self._finite_loss() / self.batches
                if after_epoch:  # it can take minutes, so the state is saved first and a signal need not wait
                    self._save()
                self._stop_if_asked(received)
            if after_epoch:
                after_epoch(position.history[-1])
            position.epoch = position.epoch + 1
            position.batch = 0
            self.epoch_loss.zero_()
        self.model.eval()
        self.model.zero_grad()
        return position.history

    def _epoch(self, after_step: Callable[[int], None], received: list[int]) -> None:
        config = self.config
        position = self.position
        if self.stage.treatment.redrawn:
            self.tokens = self.model.tokenize(self.stage.treatment.examples_of(position.epoch))
        order = np.random.default_rng([config.seed, position.epoch]).permutation(self.rows)
        title = f"{self.title}, epoch {position.epoch + 1} of {config.epochs}"
        done = min(position.batch * config.batch_size, len(order))
        self.model.train(self.stage.dropout)
        with self.optimizer.epoch(), log.progress(title, len(order), done) as advance:
            for start in range(done, len(order), config.batch_size):
                batch = order[start : start + config.batch_size]
                self._step(batch)
                position.batch += 1
                advance(len(batch))
                after_step(len(batch))
                if position.batch % _CHECK_EVERY == 0:
                    self._finite_loss()
                if position.batch % _CHECK_EVERY == 0 or position.batch == self.batches:
                    rate = float(self.optimizer.rates[self.optimizer.steps - 1])
                    self.track(
                        {"loss": self.epoch_loss.item() / position.batch, "learning_rate": rate}, self.optimizer.steps
                    )
                if self.hardware.any_process(bool(received) or self.checkpoints.due()):
                    self._stop_if_asked(received)
                    self._save()

    def _step(self, batch: Indices) -> None:
        hardware = self.hardware
        optimizer = self.optimizer
        hardware.seed(self.config.seed, self.position.epoch, self.position.batch + 1, hardware.rank)
        progress = optimizer.steps / max(len(optimizer.rates) - 1, 1)
        rows = hardware.to_device(batch)
        weights = self.loss.weights(rows, progress)
        if weights is None:
            weights = torch.ones_like(self.weights[rows])
        # Of the whole batch, however it is split.
        weights = self.weights[rows] * weights / weights.sum().clamp(min=1e-30)
        total = torch.zeros_like(self.epoch_loss)
        parts = hardware.processes * self.config.accumulation
        for first in range(hardware.rank, min(parts, len(batch)), hardware.processes):
            part = slice(first, None, parts)
            part_rows = rows[part]
            h = self._encode(batch[part])
            offsets = None if self.offsets is None else self.offsets[part_rows]
            groups = None if self.groups is None else self.groups[part_rows]
            excluded = None if self.excluded is None else self.excluded[part_rows]
            targets = None if self.targets is None else self.targets[part_rows]
            batch_part = h, self.model.head, self.labels[part_rows], part_rows, progress, self._encode
            step = Step(*batch_part, offsets, groups, excluded, targets, self.task)
            loss = self.loss(step) @ weights[part]
            optimizer.backward(loss)
            total += loss.detach()
        optimizer.step()
        self.loss.after_step(hardware)
        self.epoch_loss += hardware.all_reduce(total)

    def _encode(self, rows: Indices) -> Tensor:
        return self.model(self.tokens, rows, self.hardware.precision)  # type: ignore[no-any-return]

    def _finite_loss(self) -> float:
        loss = self.epoch_loss.item()
        if not math.isfinite(loss):
            raise self._diverged()
        return loss

    def _diverged(self) -> UnshortcutError:
        return UnshortcutError(
            f"{self.title}: the loss or a weight stopped being a finite number in epoch {len(self.position.history)}; "
            "the last good checkpoint is kept. Run again with `precision='fp32'`, or with `overwrite=True` and "
            f"`lr` below {self.config.lr:g}."
        )

    def _stop_if_asked(self, received: list[int]) -> None:
        if self.hardware.any_process(bool(received)):
            self._save()
            raise Interrupted(received[0] if received else signal.SIGTERM)

    def _save(self) -> None:
        self._finite_loss()
        if not torch.stack([weight.sum() for weight in self.optimizer.parameters]).isfinite().all():
            raise self._diverged()
        optimizer, optimizer_notes = self.optimizer.state()
        tensors = {"loss": self.epoch_loss} | prefixed("optimizer.", optimizer)
        tensors |= prefixed("classifier.", self.model.learned()) | prefixed("objective.", self.loss.state_dict())
        notes = {"position": asdict(self.position), "optimizer": optimizer_notes, "found": self.loss.found}
        frozen = [name for name, weight in self.model.named_parameters() if not weight.requires_grad]
        self.checkpoints.save(State(tensors, notes | {"frozen": frozen}))

    def _restore(self) -> None:
        state = self.checkpoints.latest()
        if state is None:
            return
        self.epoch_loss.copy_(state.tensors["loss"])
        self.model.load_learned(state.under("classifier."))
        for name, weight in self.model.named_parameters():
            weight.requires_grad_(name not in state.notes.get("frozen", ()))
        shapes = {name: values.shape for name, values in self.loss.state_dict().items()}
        fitting = {
            name: values for name, values in state.under("objective.").items() if shapes.get(name) == values.shape
        }
        self.loss.load_state_dict(fitting, strict=False)
        self.loss.found = state.notes["found"]
        self.position = _Position(**state.notes["position"])
        self._fit_schedule(state.notes["optimizer"]["steps"])
        self.optimizer.load(state.under("optimizer."), state.notes["optimizer"])
        log.info(f"{self.title}: resuming after step {self.optimizer.steps:,} of {len(self.optimizer.rates):,}.")

    def _fit_schedule(self, steps_taken: int) -> None:
        """An older version of a method may have made other rows, and so have taken another number of steps."""
        self.position.batch = min(self.position.batch, self.batches)
        done = self.position.epoch * self.batches + self.position.batch
        rates = self.optimizer.rates
        if done != steps_taken:
            rates = np.r_[np.resize(rates[:done], steps_taken), rates[done:]]
            self.optimizer = Optimizer(self.model, self.loss, rates, self.config.weight_decay)
