"""Adam with warm-up, linear decay and clipped gradients, on one process or several."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from unshortcut.encoder.classifier import Classifier
from unshortcut.training.deferred import BETAS, EPSILON, DeferredAdam

WARM_UP = 0.1
LARGEST_NORM = 1.0


def schedule(peak: float, steps: int) -> NDArray[np.float64]:
    """The rate of each step. None is zero, so even a run of one step learns."""
    warm = max(1, round(WARM_UP * steps))
    step = np.arange(1, steps + 1)
    return np.asarray(peak * np.minimum(step / warm, (steps + 1 - step) / (steps + 1 - warm)))


class Optimizer:
    def __init__(self, classifier: Classifier, objective: nn.Module, rates: NDArray[np.float64]) -> None:
        self.hardware = hardware = classifier.hardware
        self.rates, self.steps = rates, 0
        self.scaler = torch.GradScaler(hardware.device.type, enabled=hardware.precision == "fp16")
        self.words: Any = classifier.model.get_input_embeddings()
        # On a CPU the dense update of the word table can take longer than the rest of the step.
        alone = hardware.device.type == "cpu" and hardware.processes == 1 and not self.scaler.is_enabled()
        self.deferred = DeferredAdam(self.words.weight, rates) if alone and classifier.parts else None
        everything = [*classifier.parameters(), *objective.parameters()]
        self.trained = [parameter for parameter in everything if parameter.requires_grad]
        self.dense = [p for p in self.trained if not (self.deferred and p is self.words.weight)]
        self.adam = torch.optim.Adam(self.dense, betas=BETAS, eps=EPSILON, fused=True)
        self.shared = self._one_gradient() if hardware.processes > 1 else None

    @contextmanager
    def running(self) -> Iterator[None]:
        """The weights are whole again once this ends without an error."""
        if (deferred := self.deferred) is None:
            yield
            return
        self.words.sparse = True
        try:
            with self.words.register_forward_pre_hook(lambda _, ids: deferred.catch_up(ids[0].unique(), self.steps)):
                yield
        finally:
            self.words.sparse = False
        for rows in torch.arange(len(deferred.weight)).split(4096):
            deferred.catch_up(rows, self.steps)

    def backward(self, loss: Tensor) -> None:
        self.scaler.scale(loss).backward()

    def step(self) -> None:
        if self.shared is not None:
            self.hardware.sum(self.shared)
            self.scaler.scale(self.shared[:1])  # a process that had no rows has not started its scaler
        self.scaler.unscale_(self.adam)
        gradients = [parameter.grad for parameter in self.dense if parameter.grad is not None]
        if self.deferred:
            words, self.words.weight.grad = self.words.weight.grad.coalesce(), None
            gradients.append(words.values())
        norm = torch.stack(torch._foreach_norm(gradients)).norm()
        excess = ((norm + 1e-6) / LARGEST_NORM).clamp(min=1)
        if self.scaler.is_enabled() or self.hardware.device.type == "mps":
            torch._foreach_div_(gradients, excess)
        else:  # the fused kernel divides as it reads, which saves a pass over every gradient
            self.adam.grad_scale = excess  # type: ignore[attr-defined]
        self.adam.param_groups[0]["lr"] = float(self.rates[self.steps])
        self.scaler.step(self.adam)
        self.scaler.update()
        self.steps += 1
        if self.deferred:
            self.deferred.step(words.indices()[0], gradients[-1] / excess, self.steps)
        if self.shared is None:
            self.adam.zero_grad()
        else:
            self.shared.zero_()

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Tensors by parameter, in a form that a run on other hardware can load."""
        tensors = {
            f"{at}.{name}": value
            for at, parameter in enumerate(self.trained)
            for name, value in self.adam.state.get(parameter, {}).items()
        }
        if self.deferred:
            tensors |= {f"words.{name}": value for name, value in self.deferred.state_dict().items()}
        return tensors, {"steps": self.steps, "scaler": self.scaler.state_dict()}

    def load(self, tensors: dict[str, Tensor], notes: dict[str, Any]) -> None:
        self.steps = notes["steps"]
        if notes["scaler"]:
            self.scaler.load_state_dict(notes["scaler"])
        tensors = self._with_words_loaded(tensors)
        for at, parameter in enumerate(self.trained):
            if f"{at}.step" in tensors:
                names = ("step", "exp_avg", "exp_avg_sq")
                self.adam.state[parameter] = {
                    name: tensors[f"{at}.{name}"].to(parameter.device, copy=True) for name in names
                }

    def _with_words_loaded(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """The word table may have been saved deferred and be dense now, or the other way round."""
        at = next(at for at, parameter in enumerate(self.trained) if parameter is self.words.weight)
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

    def _one_gradient(self) -> Tensor:
        """All gradients as views of one tensor: one sum a step, even from a process that had no rows."""
        sizes = [parameter.numel() for parameter in self.dense]
        shared = torch.zeros(sum(sizes), device=self.hardware.device)
        for parameter, part in zip(self.dense, shared.split(sizes), strict=True):
            parameter.grad = part.view_as(parameter)
        return shared
