"""The parts from which to build a method of your own. Importing this loads torch."""

from unshortcut.methods.extension import OBJECTIVES, SOURCES, Bias, Debiased, Given, Method, Objective, Source
from unshortcut.training import Step

__all__ = ["OBJECTIVES", "SOURCES", "Bias", "Debiased", "Given", "Method", "Objective", "Source", "Step"]
