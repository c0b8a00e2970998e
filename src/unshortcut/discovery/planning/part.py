"""`Part`: what each of the planning functions returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from unshortcut.edits.treatment import Finding, FindingKind

Step = TypeVar("Step")


@dataclass(frozen=True)
class Part(Generic[Step]):
    steps: Sequence[Step] = ()
    findings: Sequence[Finding] = ()
    unasked: Sequence[str] = ()  # the values of `keep` that would undo the steps that nobody asked for


def finding_about(kind: FindingKind, cues: Sequence[str], explained: float = 0.0) -> list[Finding]:
    """One finding, or none if there are no cues."""
    return [Finding(kind, tuple(dict.fromkeys(cues)), explained)] if cues else []
