"""Fine-tune text classifiers that lean less on their dataset's shortcuts."""

from unshortcut.api.auditing import audit, inspect
from unshortcut.api.inference import evaluate, predict
from unshortcut.api.studies import compare, reproduce
from unshortcut.api.training import Run, train
from unshortcut.errors import InputError, UnshortcutError

__all__ = [
    "InputError",
    "Run",
    "UnshortcutError",
    "audit",
    "compare",
    "evaluate",
    "inspect",
    "predict",
    "reproduce",
    "train",
]
