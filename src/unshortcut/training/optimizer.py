"""AdamW with warm-up, linear decay and clipped gradients, on one process or several."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from unshortcut.models import Classifier
from unshortcut.records import Notes

LARGEST_NORM = 1.0
BETAS = (0.9, 0.999)
EPSILON = 1e-8


def schedule(peak: float, steps: int, warmup: float = 0.1) -> NDArray[np.float64]:
    """The rate of each step. None is zero, so even a run of one step learns."""
    warm = max(1, round(warmup * steps))
    step = np.arange(1, steps + 1)
    return np.asarray(peak * np.minimum(step / warm, (steps + 1 - step) / (steps + 1 - warm)))


class Optimizer:
    def __init__(self, model: Classifier, loss: nn.Module, rates: NDArray[np.float64], decay: float = 0.0) -> None:
        self.hardware = hardware = model.hardware
        self.rates, self.steps = rates, 0
        self.scaler = torch.GradScaler(hardware.device.type, enabled=hardware.precision == "fp16")
        self.words: Any = model.model.get_input_embeddings()
        # On a CPU, a dense update of the word embeddings can take longer than the rest of the step.
        can_defer = hardware.device.type == "cpu" and hardware.processes == 1 and not self.scaler.is_enabled()
        # That needs a table that is only ever looked up, and not shared with another module.
        uses = sum(own is self.words.weight for _, own in model.named_parameters(remove_duplicate=False))
        can_defer = can_defer and model.is_tuned and type(self.words) is nn.Embedding and uses == 1 and not decay
        can_defer = can_defer and not model.adapters
        self.deferred = DeferredAdam(self.words.weight, rates) if can_defer else None
        # The model's frozen parameters are listed too, since a loss may unfreeze them between epochs.
        self.parameters = [*model.parameters(), *(own for own in loss.parameters() if own.requires_grad)]
        self.dense = [own for own in self.parameters if not (self.deferred and own is self.words.weight)]
        decayed, others = ([own for own in self.dense if (own.ndim > 1) == is_matrix] for is_matrix in (True, False))
        groups = [{"params": decayed, "weight_decay": decay}, {"params": others, "weight_decay": 0.0}]
        self.adam = torch.optim.AdamW(groups, betas=BETAS, eps=EPSILON, fused=True)
        self.flat_gradient: Tensor | None = None

    @contextmanager
    def epoch(self) -> Iterator[None]:
        """Take steps inside this. The deferred updates are all applied when it ends without an error."""
        if self.hardware.processes > 1:
            self.flat_gradient = self._flatten_gradients()
        if (deferred := self.deferred) is None:
            yield
        elif not self.words.weight.requires_grad:
            yield
            deferred.updated.fill_(self.steps)  # frozen weights owe no updates
        else:
            self.words.sparse = True
            try:
                with self.words.register_forward_pre_hook(lambda _, x: deferred.catch_up(x[0].unique(), self.steps)):
                    yield
            finally:
                self.words.sparse = False
            for rows in torch.arange(len(deferred.weight)).split(4096):
                deferred.catch_up(rows, self.steps)

    def backward(self, loss: Tensor) -> None:
        self.scaler.scale(loss).backward()

    def step(self) -> None:
        if self.flat_gradient is not None:
            self.hardware.all_reduce(self.flat_gradient)
            self.scaler.scale(self.flat_gradient[:1])  # a process that had no rows has not started its scaler
        self.scaler.unscale_(self.adam)
        gradients = [parameter.grad for parameter in self.dense if parameter.grad is not None]
        words = None
        if self.deferred and self.words.weight.grad is not None:
            words, self.words.weight.grad = self.words.weight.grad.coalesce(), None
            gradients.append(words.values())
        norm = torch.stack(torch._foreach_norm(gradients)).norm()
        excess = ((norm + 1e-6) / LARGEST_NORM).clamp(min=1)
        if self.scaler.is_enabled() or self.hardware.device.type == "mps":
            torch._foreach_div_(gradients, excess)
        else:  # the fused kernel divides as it reads, which saves a pass over every gradient
            self.adam.grad_scale = excess  # type: ignore[attr-defined]
        for group in self.adam.param_groups:
            group["lr"] = float(self.rates[self.steps])
        self.scaler.step(self.adam)
        self.scaler.update()
        self.steps += 1
        if self.deferred and words is not None:
            self.deferred.step(words.indices()[0], gradients[-1] / excess, self.steps)
        if self.flat_gradient is None:
            self.adam.zero_grad()
        else:
            self.flat_gradient.zero_()

    def state(self) -> tuple[dict[str, Tensor], Notes]:
        """Tensors by parameter, in a form that a run on other hardware can load."""
        states = enumerate(self.adam.state.get(parameter, {}) for parameter in self.parameters)
        tensors = {f"{at}.{name}": value for at, state in states for name, value in state.items()}
        if self.deferred:
            tensors |= {f"words.{name}": value for name, value in self.deferred.state_dict().items()}
        return tensors, {"steps": self.steps, "scaler": self.scaler.state_dict()}

    def load(self, tensors: dict[str, Tensor], notes: Notes) -> None:
        self.steps = notes["steps"]
        if notes["scaler"]:
            self.scaler.load_state_dict(notes["scaler"])
        tensors = self._with_words_loaded(tensors)
        for at, parameter in enumerate(self.parameters):
            if f"{at}.step" in tensors:
                state = {key: tensors[f"{at}.{key}"] for key in ("step", "exp_avg", "exp_avg_sq")}
                self.adam.state[parameter] = {key: own.to(parameter.device, copy=True) for key, own in state.items()}

    def _with_words_loaded(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Load the word embeddings' state, which may have been saved by deferred Adam or by dense Adam."""
        at = next(at for at, parameter in enumerate(self.parameters) if parameter is self.words.weight)
        saved = {name.removeprefix("words."): value for name, value in tensors.items() if name.startswith("words.")}
        if self.deferred and f"{at}.step" in tensors:
            saved = {"mean": tensors[f"{at}.exp_avg"], "square": tensors[f"{at}.exp_avg_sq"]}
            self.deferred.load_state_dict(saved | {"updated": torch.full_like(self.deferred.updated, self.steps)})
            return {name: value for name, value in tensors.items() if not name.startswith(f"{at}.")}
        if self.deferred and saved:
            self.deferred.load_state_dict(saved)
        elif saved:
            behind = DeferredAdam(self.words.weight.cpu(), self.rates)
            behind.load_state_dict(saved)
            behind.catch_up(torch.arange(len(behind.weight)), self.steps)
            self.words.weight.data.copy_(behind.weight)
            step = torch.tensor(float(self.steps))
            return tensors | {f"{at}.step": step, f"{at}.exp_avg": behind.mean, f"{at}.exp_avg_sq": behind.square}
        return tensors

    def _flatten_gradients(self) -> Tensor:
        """Make all gradients views of one tensor: one all-reduce a step, even for a process that had no rows."""
        self.adam.zero_grad()
        trained = [parameter for parameter in self.dense if parameter.requires_grad]
        sizes = [parameter.numel() for parameter in trained]
        flat = torch.zeros(sum(sizes), device=self.hardware.device)
        for parameter, part in zip(trained, flat.split(sizes), strict=True):
            parameter.grad = part.view_as(parameter)
        return flat


class DeferredAdam(nn.Module):
    """Adam for the word embeddings, at the cost of the words in the batch only.

    Dense Adam keeps moving a row whose gradient is zero, as its momentum runs out. Those moves follow from the row's
    last state and the schedule, so they can wait until the row is next read. Unlike "sparse" Adam, this gives dense
    Adam's weights, up to how epsilon enters the waiting steps.
    """

    mean: Tensor
    square: Tensor
    updated: Tensor  # the step that each row is up to date with

    def __init__(self, weight: Tensor, rates: NDArray[np.float64]) -> None:
        super().__init__()
        self.weight = weight.detach()
        self.register_buffer("mean", torch.zeros_like(self.weight))
        self.register_buffer("square", torch.zeros_like(self.weight))
        self.register_buffer("updated", torch.zeros(len(weight), dtype=torch.int64))
        steps = np.arange(len(rates) + 1)
        correction = np.sqrt(1 - BETAS[1] ** steps)
        self._sizes = np.concatenate([[0], rates * correction[1:] / (1 - BETAS[0] ** steps[1:])])
        self._epsilons = EPSILON * np.maximum(correction, correction[1])
        # How far a row last seen at each step would still move, in units of mean / sqrt(square).
        self._fading = BETAS[0] / BETAS[1] ** 0.5
        self._ahead = np.zeros(len(steps))
        for step in reversed(steps[:-1]):
            self._ahead[step] = self._fading * (self._sizes[step + 1] + self._ahead[step + 1])

    def catch_up(self, rows: Tensor, step: int) -> None:
        """Make the moves that these distinct rows have missed, up to and including `step`."""
        rows = rows[self.updated[rows] < step]
        since = self.updated[rows].numpy()
        missed = step - since
        factors = (
            self._ahead[since] - self._fading**missed * self._ahead[step],
            self._epsilons[np.minimum(since + np.minimum(missed // 2 + 1, 8), step)],
            np.where(missed < 300, BETAS[0] ** missed, 0),  # denormal numbers are slow
            BETAS[1] ** np.minimum(missed, 20_000),
        )
        distance, epsilon, mean_left, square_left = torch.from_numpy(np.stack(factors)).float()[:, :, None]
        mean, square = self.mean.index_select(0, rows), self.square.index_select(0, rows)
        self._move(rows, mean * distance / square.sqrt().add_(epsilon), mean * mean_left, square * square_left, step)

    def step(self, rows: Tensor, gradient: Tensor, step: int) -> None:
        """Adam's update for distinct rows that are up to date with the step before."""
        mean = self.mean.index_select(0, rows).lerp_(gradient, 1 - BETAS[0])
        square = self.square.index_select(0, rows).mul_(BETAS[1]).addcmul_(gradient, gradient, value=1 - BETAS[1])
        self._move(rows, mean * self._sizes[step] / square.sqrt().add_(self._epsilons[step]), mean, square, step)

    def _move(self, rows: Tensor, change: Tensor, mean: Tensor, square: Tensor, step: int) -> None:
        self.weight.index_copy_(0, rows, self.weight.index_select(0, rows).sub_(change))
        self.mean.index_copy_(0, rows, mean)
        self.square.index_copy_(0, rows, square)
        self.updated[rows] = step
