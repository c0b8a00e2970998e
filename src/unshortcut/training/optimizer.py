"""AdamW with warm-up, linear decay and clipped gradients, on one process or several."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from unshortcut.models.classifier import Classifier
from unshortcut.records import Notes
from unshortcut.training.deferred_adam import BETAS, EPSILON, DeferredAdam
from unshortcut.training.storage import prefixed

LARGEST_NORM = 1.0


def schedule(peak: float, steps: int, warmup: float = 0.1) -> NDArray[np.float64]:
    """The rate of each step. None is zero, so even a run of one step learns."""
    warm = max(1, round(warmup * steps))
    step = np.arange(1, steps + 1)
    return np.asarray(peak * np.minimum(step / warm, (steps + 1 - step) / (steps + 1 - warm)))


class Optimizer:
    def __init__(self, model: Classifier, loss: nn.Module, rates: NDArray[np.float64], decay: float = 0.0) -> None:
        self.hardware = model.hardware
        self.rates = rates
        self.steps = 0
        self.scaler = torch.GradScaler(self.hardware.device.type, enabled=self.hardware.precision == "fp16")
        self.words: Any = model.model.get_input_embeddings()
        self.deferred = DeferredAdam(self.words.weight, rates) if _can_defer(model) and not decay else None
        # The model's frozen parameters are listed too, since a loss may unfreeze them between epochs.
        self.parameters = [*model.parameters(), *(weight for weight in loss.parameters() if weight.requires_grad)]
        self.dense = [weight for weight in self.parameters if not (self.deferred and weight is self.words.weight)]
        groups = [
            {"params": [weight for weight in self.dense if weight.ndim > 1], "weight_decay": decay},
            {"params": [weight for weight in self.dense if weight.ndim <= 1], "weight_decay": 0.0},
        ]
        self.adam = torch.optim.AdamW(groups, betas=BETAS, eps=EPSILON, fused=True)
        self.flat_gradient: Tensor | None = None

    @contextmanager
    def epoch(self) -> Iterator[None]:
        """Take steps inside this. The deferred updates are all applied when it ends without an error."""
        if self.hardware.processes > 1:
            self.flat_gradient = self._flatten_gradients()
        deferred = self.deferred
        if deferred is None:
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
        word_gradient = None
        if self.deferred and self.words.weight.grad is not None:
            word_gradient = self.words.weight.grad.coalesce()
            self.words.weight.grad = None
            gradients.append(word_gradient.values())
        _clip(gradients)
        for group in self.adam.param_groups:
            group["lr"] = float(self.rates[self.steps])
        self.scaler.step(self.adam)
        self.scaler.update()
        self.steps += 1
        if self.deferred and word_gradient is not None:
            self.deferred.step(word_gradient.indices()[0], word_gradient.values(), self.steps)
        if self.flat_gradient is None:
            self.adam.zero_grad()
        else:
            self.flat_gradient.zero_()

    def state(self) -> tuple[dict[str, Tensor], Notes]:
        """Tensors by parameter, in a form that a run on other hardware can load."""
        tensors: dict[str, Tensor] = {}
        for index, parameter in enumerate(self.parameters):
            tensors |= prefixed(f"{index}.", self.adam.state.get(parameter, {}))
        if self.deferred:
            tensors |= prefixed("words.", self.deferred.state_dict())
        return tensors, {"steps": self.steps, "scaler": self.scaler.state_dict()}

    def load(self, tensors: dict[str, Tensor], notes: Notes) -> None:
        self.steps = notes["steps"]
        if notes["scaler"]:
            self.scaler.load_state_dict(notes["scaler"])
        tensors = self._with_words_loaded(tensors)
        for index, parameter in enumerate(self.parameters):
            if f"{index}.step" in tensors:
                state = {key: tensors[f"{index}.{key}"] for key in ("step", "exp_avg", "exp_avg_sq")}
                self.adam.state[parameter] = {
                    key: values.to(parameter.device, copy=True) for key, values in state.items()
                }

    def _with_words_loaded(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Load the word embeddings' state, which may have been saved by deferred Adam or by dense Adam."""
        words_index = next(index for index, parameter in enumerate(self.parameters) if parameter is self.words.weight)
        saved = {name.removeprefix("words."): value for name, value in tensors.items() if name.startswith("words.")}
        if self.deferred and f"{words_index}.step" in tensors:
            saved = {"mean": tensors[f"{words_index}.exp_avg"], "square": tensors[f"{words_index}.exp_avg_sq"]}
            self.deferred.load_state_dict(saved | {"updated": torch.full_like(self.deferred.updated, self.steps)})
            return {name: value for name, value in tensors.items() if not name.startswith(f"{words_index}.")}
        if self.deferred and saved:
            self.deferred.load_state_dict(saved)
        elif saved:
            behind = DeferredAdam(self.words.weight.cpu(), self.rates)
            behind.load_state_dict(saved)
            behind.catch_up(torch.arange(len(behind.weight)), self.steps)
            self.words.weight.data.copy_(behind.weight)
            step = torch.tensor(float(self.steps))
            return tensors | {
                f"{words_index}.step": step,
                f"{words_index}.exp_avg": behind.mean,
                f"{words_index}.exp_avg_sq": behind.square,
            }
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


def _can_defer(model: Classifier) -> bool:
    """On a CPU, a dense update of the word embeddings can take longer than the rest of the step."""
    hardware = model.hardware
    if hardware.device.type != "cpu" or hardware.processes > 1 or hardware.precision == "fp16":
        return False
    # The table must only ever be looked up, and not be shared with another module.
    words = model.model.get_input_embeddings()
    uses = sum(weight is words.weight for _, weight in model.named_parameters(remove_duplicate=False))
    return model.allows_fast_path and not model.adapters and type(words) is nn.Embedding and uses == 1


def _clip(gradients: list[Tensor]) -> None:
    """In place. torch's own function takes parameters, and so can't reach the rows of a sparse gradient."""
    norm = torch.nn.utils.get_total_norm(gradients)
    excess = ((norm + 1e-6) / LARGEST_NORM).clamp(min=1)
    torch._foreach_div_(gradients, excess)  # a few kernels on a GPU, and not one for each gradient
