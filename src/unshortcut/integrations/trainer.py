"""A `transformers.Trainer` that trains on what `unshortcut.treat` returns."""

import warnings
from collections.abc import Mapping
from typing import Any

import transformers
from torch import Tensor, nn

from unshortcut.edits.treatment import COLUMNS, EXCLUDED, OFFSETS, WEIGHT
from unshortcut.errors import InputError
from unshortcut.tasks import MultiLabel, SingleLabel
from unshortcut.tasks.losses import binary_cross_entropy, cross_entropy


class Trainer(transformers.Trainer):
    """Takes the arguments of `transformers.Trainer`, and applies the weights, offsets and partial labels of `treat`.

    They apply in training only. Evaluation and prediction are the stock ones, on sets with or without those columns.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.compute_loss_func is not None:
            raise InputError("A compute_loss_func would replace the treated loss. Leave it out.")
        # The loss is a mean over one batch, so it is `Trainer` that must divide it when gradients accumulate.
        self.model_accepts_loss_kwargs = False
        self._is_treated = False  # whether a loss has had the treatment

    def _set_signature_columns_if_needed(self) -> None:
        super()._set_signature_columns_if_needed()
        self._signature_columns: Any = list(dict.fromkeys([*self._signature_columns, WEIGHT, OFFSETS, EXCLUDED]))

    def compute_loss(
        self,
        model: nn.Module,
        inputs: dict[str, Tensor],
        return_outputs: bool = False,
        num_items_in_batch: Tensor | int | None = None,
    ) -> Any:
        if WEIGHT not in inputs:
            if model.training:
                warnings.warn(
                    f"The training batches have no {WEIGHT!r}, so no weights, offsets or partial labels apply. "
                    "Train on the data from unshortcut.treat, and let Dataset.map and the collator keep "
                    f"{WEIGHT}, {OFFSETS} and {EXCLUDED}.",
                    stacklevel=1,
                )
            return super().compute_loss(model, _for_model(inputs), return_outputs, num_items_in_batch)
        outputs = model(**{name: value for name, value in _for_model(inputs).items() if name != "labels"})
        logits = outputs["logits"] if isinstance(outputs, Mapping) else outputs[0]
        # The weights average 1 over the table. Dividing by their sum in each batch would undo much of their effect.
        loss = (self._losses(logits.float(), inputs) * inputs[WEIGHT].to(logits.device)).mean()
        return (loss, outputs) if return_outputs else loss

    def training_step(self, model: nn.Module, inputs: dict[str, Tensor], *args: Any, **kwargs: Any) -> Tensor:
        has_treatment = WEIGHT in inputs
        loss: Tensor = super().training_step(model, inputs, *args, **kwargs)
        if has_treatment and not self._is_treated:
            fix = "Call super().compute_loss with the whole batch, and add your own terms to it."
            raise InputError(f"{type(self).__name__}.compute_loss leaves out the weights and offsets of `treat`. {fix}")
        return loss

    def prediction_step(self, model: nn.Module, inputs: dict[str, Tensor], *args: Any, **kwargs: Any) -> Any:
        self._follow_labels(inputs)
        return super().prediction_step(model, _for_model(inputs), *args, **kwargs)

    def _losses(self, logits: Tensor, inputs: Mapping[str, Tensor]) -> Tensor:
        missing = [name for name in ("labels", OFFSETS, EXCLUDED) if name not in inputs]
        if missing:
            raise InputError(f"The training batches have {WEIGHT!r} but no {missing[0]!r}. Keep that column too.")
        labels = inputs["labels"].to(logits.device)
        offsets = inputs[OFFSETS].to(logits.device)
        excluded = inputs[EXCLUDED].to(logits.device)
        if offsets.shape != logits.shape:
            raise InputError(
                f"The model gives {logits.shape[-1]} logits, and the treated data has {offsets.shape[-1]} classes. "
                f"Load the model with num_labels={offsets.shape[-1]}."
            )
        self._is_treated = True
        self._follow_labels(inputs)
        if labels.ndim == 2:
            return binary_cross_entropy(logits + offsets, labels.float())
        return cross_entropy(logits + offsets, labels.long(), excluded.long(), self.args.label_smoothing_factor)

    def _follow_labels(self, inputs: Mapping[str, Tensor]) -> None:
        """The rows decide the task, and not what the starting checkpoint was trained for."""
        if "labels" not in inputs or not (WEIGHT in inputs or self._is_treated):
            return
        is_multi_label = inputs["labels"].ndim == 2
        config = getattr(self.model, "config", None)
        if config:
            config.problem_type = (MultiLabel if is_multi_label else SingleLabel).problem_type
        if is_multi_label:
            self.label_smoother = None  # it takes one class per row


def _for_model(inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: value for name, value in inputs.items() if name not in COLUMNS}
