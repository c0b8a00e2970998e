"""What a method yields and returns."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field

from unshortcut.arrays import Floats
from unshortcut.cues.cue import Cue
from unshortcut.discovery.planning.plan import Plan
from unshortcut.edits.treatment import Finding
from unshortcut.models.classifier import Classifier
from unshortcut.records import Cause, Notes
from unshortcut.training import Stage


@dataclass(frozen=True)
class MethodResult:
    """A method's part of the run folder."""

    bias: Notes = field(default_factory=dict)  # these two go into the record
    diagnostics: Notes = field(default_factory=dict)
    bias_model: Classifier | None = None  # to save beside the model
    counter_pairs: Sequence[Notes] = ()
    cues: Sequence[Cue] = ()  # that it treated, from which a stress set can be made
    plan: Plan | None = None
    changed_model: bool = False  # after its last stage, so that dev must be scored again
    findings: Sequence[Finding] = ()  # that it made after its last stage
    plain_model: Classifier | None = None  # what ordinary fine-tuning gave on the way, to serve as the baseline
    held_out_answers: Floats | None = None  # their probabilities, from twins of the model that did not learn them
    causes: Sequence[Cause] = ()


Stages = Generator[Stage, None, MethodResult | None]
