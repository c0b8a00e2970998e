"""Fine-tune text classifiers that rely less on their dataset's shortcuts."""

from unshortcut.api.auditing import audit, inspect
from unshortcut.api.models import Run, evaluate, predict, train
from unshortcut.api.probing import probe, repair
from unshortcut.api.reviewing import review
from unshortcut.api.shipping import calibrate, export
from unshortcut.api.studies import compare, reproduce
from unshortcut.api.treating import treat
from unshortcut.errors import GateFailed, InputError, UnshortcutError

__all__ = ["GateFailed", "InputError", "Run", "UnshortcutError"]
__all__ += ["audit", "compare", "evaluate", "inspect", "predict", "probe", "repair", "reproduce", "review"]
__all__ += ["calibrate", "export", "train", "treat"]
