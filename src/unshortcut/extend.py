"""The parts from which to build a method of your own. Importing this loads torch."""

from unshortcut.bias.given import Given
from unshortcut.bias.source import Bias, Source
from unshortcut.methods.method import Method
from unshortcut.methods.table import OBJECTIVES, SOURCES
from unshortcut.objectives.debiased import Debiased
from unshortcut.training.objective import Objective, Step

__all__ = ["OBJECTIVES", "SOURCES", "Bias", "Debiased", "Given", "Method", "Objective", "Source", "Step"]
