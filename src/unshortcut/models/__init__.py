"""Hugging Face models: loading them, their tokens, their forward pass and the devices that they run on."""

from unshortcut.models.classifier import Classifier
from unshortcut.models.hardware import Hardware
from unshortcut.models.tokens import Tokens

__all__ = ["Classifier", "Hardware", "Tokens"]
