"""The one loop that trains every model, with the checkpoints and the cache that let it stop and resume."""

from unshortcut.training.engine import PASS_COST, Engine
from unshortcut.training.stage import Loss, Stage, Step
from unshortcut.training.storage import State

__all__ = ["PASS_COST", "Engine", "Loss", "Stage", "State", "Step", "Treatment"]
