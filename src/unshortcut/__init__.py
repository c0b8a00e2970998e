"""Fine-tune text classifiers that rely less on their dataset's shortcuts."""

from unshortcut.commands.audit import audit
from unshortcut.commands.calibrate import calibrate
from unshortcut.commands.compare import compare
from unshortcut.commands.evaluate import evaluate
from unshortcut.commands.export import export
from unshortcut.commands.inspect import inspect
from unshortcut.commands.predict import predict
from unshortcut.commands.probe import probe
from unshortcut.commands.repair import repair
from unshortcut.commands.reproduce import reproduce
from unshortcut.commands.review import review
from unshortcut.commands.run import Run
from unshortcut.commands.train import train
from unshortcut.commands.treat import treat
from unshortcut.errors import GateFailed, InputError, UnshortcutError

__all__ = ["GateFailed", "InputError", "Run", "UnshortcutError"]
__all__ += ["audit", "compare", "evaluate", "inspect", "predict", "probe", "repair", "reproduce", "review"]
__all__ += ["calibrate", "export", "train", "treat"]
