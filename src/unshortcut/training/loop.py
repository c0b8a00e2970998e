"""The training loop."""

import math
import signal
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unshortcut import console
from unshortcut.data.rows import Indices
from unshortcut.encoder.classifier import Classifier
from unshortcut.encoder.tokens import Tokens
from unshortcut.errors import UnshortcutError
from unshortcut.training import signals
from unshortcut.training.checkpoints import Checkpoints
from unshortcut.training.objective import Objective, Step
from unshortcut.training.optimizer import Optimizer, schedule
from unshortcut.training.storage import Saved, prefixed

_CHECK_EVERY = 50  # steps between looks at the loss, since each look makes a GPU wait

History = list[dict[str, Any]]


@dataclass(frozen=True)
class Plan:
    title: str
    tokens: Tokens
    labels: Indices
    rows: Indices  # those of `tokens` to train on
    epochs: int
    lr: float
    batch_size: int
    seed: int
    accumulation: int = 1
    balanced: bool = False
    stop_after: int | None = None  # epochs, to see a model part of the way through its schedule


@dataclass
class _Position:
    epoch: int = 0
    batch: int = 0
    history: History = field(default_factory=list)  # an entry for each epoch that has begun


class Loop:
    def __init__(
        self, classifier: Classifier, objective: Objective, plan: Plan, checkpoints: Checkpoints | None = None
    ) -> None:
        self.classifier, self.plan, self.checkpoints = classifier, plan, checkpoints
        self.hardware = hardware = classifier.hardware
        self.objective = objective.to(hardware.device)
        self.batches = math.ceil(len(plan.rows) / plan.batch_size)
        self.optimizer = Optimizer(classifier, objective, schedule(plan.lr, plan.epochs * self.batches))
        self.labels = hardware.put(plan.labels)
        counts = np.maximum(np.bincount(plan.labels[plan.rows], minlength=classifier.head.out_features), 1)
        self.class_weights = hardware.put((1 / counts if plan.balanced else counts * 0 + 1).astype(np.float32))
        self.position = _Position()
        self.loss = torch.zeros((), device=hardware.device)  # summed over this epoch's steps

    def run(
        self,
        after_step: Callable[[int], None] = lambda rows: None,
        after_epoch: Callable[[dict[str, Any]], None] | None = None,
    ) -> History:
        """Train from wherever the checkpoints left off. `after_epoch` may add to the epoch's entry."""
        self._restore()
        plan, position = self.plan, self.position
        while position.epoch < (plan.stop_after or plan.epochs):
            notes = {}
            if len(position.history) == position.epoch:
                self.hardware.seed(plan.seed, position.epoch)
                notes = self.objective.before_epoch(position.epoch, self.classifier)
                position.history.append({"epoch": position.epoch + 1, **notes})
            with signals.postponed() as received:
                if notes:
                    self._save()
                self._epoch(after_step, received)
                position.history[-1]["loss"] = self._finite_loss() / self.batches
                if after_epoch:  # the main model; the others are stored when they are done
                    self._save()
                self._stop_if_asked(received)
            if after_epoch:  # it can take minutes, so a signal does not wait for it
                after_epoch(position.history[-1])
            position.epoch, position.batch = position.epoch + 1, 0
            self.loss.zero_()
        self.classifier.eval()
        self.classifier.zero_grad()
        return position.history

    def _epoch(self, after_step: Callable[[int], None], received: list[int]) -> None:
        plan, position = self.plan, self.position
        order = np.random.default_rng([plan.seed, position.epoch]).permutation(plan.rows)
        title = f"{plan.title}, epoch {position.epoch + 1} of {plan.epochs}"
        self.classifier.train()
        done = min(position.batch * plan.batch_size, len(order))
        with self.optimizer.running(), console.progress(title, len(order), done) as advance:
            for start in range(done, len(order), plan.batch_size):
                batch = order[start : start + plan.batch_size]
                self._step(batch)
                position.batch += 1
                advance(len(batch))
                after_step(len(batch))
                if position.batch % _CHECK_EVERY == 0:
                    self._finite_loss()
                if self.hardware.anyone(bool(received or (self.checkpoints and self.checkpoints.due()))):
                    self._stop_if_asked(received)
                    self._save()

    def _step(self, batch: Indices) -> None:
        plan, hardware, optimizer = self.plan, self.hardware, self.optimizer
        hardware.seed(plan.seed, self.position.epoch, self.position.batch + 1, hardware.rank)
        progress = optimizer.steps / max(len(optimizer.rates) - 1, 1)
        rows = hardware.put(batch)
        labels = self.labels[rows]
        weights = self.class_weights[labels]
        if (own := self.objective.weights(rows, progress)) is not None:
            weights = weights * own
        weights = weights / weights.sum()  # over the whole batch, however it is split below
        loss = torch.zeros_like(self.loss)
        parts = hardware.processes * plan.accumulation
        for first in range(hardware.rank, min(parts, len(batch)), hardware.processes):
            mine = slice(first, None, parts)
            step = Step(
                self._encode(batch[mine]), self.classifier.head, labels[mine], rows[mine], progress, self._encode
            )
            part = self.objective(step) @ weights[mine]
            optimizer.backward(part)
            loss += part.detach()
        optimizer.step()
        self.loss += hardware.sum(loss)

    def _encode(self, rows: Indices) -> Tensor:
        return self.classifier(self.plan.tokens, rows, self.hardware.precision)  # type: ignore[no-any-return]

    def _finite_loss(self) -> float:
        if not math.isfinite(loss := self.loss.item()):
            raise self._diverged()
        return loss

    def _diverged(self) -> UnshortcutError:
        return UnshortcutError(
            f"{self.plan.title}: the loss or a weight stopped being a finite number in epoch "
            f"{len(self.position.history)}; the last good checkpoint is kept. Run again with --precision fp32, "
            f"or with --overwrite and a --lr below {self.plan.lr:g}."
        )

    def _stop_if_asked(self, received: list[int]) -> None:
        if self.hardware.anyone(bool(received)):
            self._save()
            raise signals.Interrupted(received[0] if received else signal.SIGTERM)

    def _save(self) -> None:
        if self.checkpoints is None:
            return
        self._finite_loss()
        if not torch.stack([weight.sum() for weight in self.optimizer.trained]).isfinite().all():
            raise self._diverged()
        optimizer, notes = self.optimizer.state()
        tensors = {
            "loss": self.loss,
            **prefixed("classifier.", self.classifier.state_dict()),
            **prefixed("objective.", self.objective.state_dict()),
            **prefixed("optimizer.", optimizer),
        }
        self.checkpoints.save(
            Saved(tensors, {"position": asdict(self.position), "optimizer": notes, "found": self.objective.found})
        )

    def _restore(self) -> None:
        if self.checkpoints is None or (saved := self.checkpoints.latest()) is None:
            return
        self.loss.copy_(saved.tensors["loss"])
        self.classifier.load_state_dict(saved.under("classifier."))
        self.objective.load_state_dict(saved.under("objective."))
        self.optimizer.load(saved.under("optimizer."), saved.notes["optimizer"])
        self.objective.found = saved.notes["found"]
        self.position = _Position(**saved.notes["position"])
        console.notice(
            f"{self.plan.title}: resuming after step {self.optimizer.steps:,} of {len(self.optimizer.rates):,}."
        )
