"""The parts of which methods are built, yours and ours. Importing this loads torch."""

from unshortcut.edits.base import Edit
from unshortcut.edits.treatment import Treatment
from unshortcut.methods import registry
from unshortcut.methods.base import Method
from unshortcut.methods.bias import Bias, Debiased, Objective, Source
from unshortcut.methods.job import Job
from unshortcut.methods.user_sources import Given
from unshortcut.training import Stage, Step

SOURCES: dict[str, Source] = {name: registry.load(entry)() for name, entry in registry.SOURCES.items()}
OBJECTIVES: dict[str, type[Debiased]] = {name: registry.load(entry) for name, entry in registry.OBJECTIVES.items()}

__all__ = ["OBJECTIVES", "SOURCES", "Bias", "Debiased", "Edit", "Given", "Job", "Method", "Objective", "Source"]
__all__ += ["Stage", "Step", "Treatment"]
