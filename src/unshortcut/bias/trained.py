"""The bias that a trained encoder holds."""

from typing import Any

import torch
from torch import Tensor

from unshortcut.bias.source import Bias, Features
from unshortcut.data.rows import Indices
from unshortcut.encoder.classifier import Classifier


def bias_of(classifier: Classifier, g: Tensor, seen: Indices, notes: dict[str, Any], *, keep: bool = False) -> Bias:
    """With `keep`, the model reads rows as the main one does, so it can give the g of new rows."""
    head = classifier.head
    weight = head.weight.detach().clone()
    intercept = torch.zeros_like(weight[:, 0]) if head.bias is None else head.bias.detach().clone()
    features = Features(g, weight, intercept)
    return Bias(g @ weight.T + intercept, seen, features, classifier if keep else None, notes)
