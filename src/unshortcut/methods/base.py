"""`Method`: what a run asks of any way of training."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Self

from unshortcut.config import TrainConfig
from unshortcut.cues.cue import Cue
from unshortcut.data import Examples
from unshortcut.errors import InputError
from unshortcut.evaluation.predictions import EvalSet
from unshortcut.methods.options import SWITCHES, MethodOptions
from unshortcut.models import Classifier
from unshortcut.records import Notes
from unshortcut.training import Engine, Stage, Treatment


@dataclass(frozen=True)
class MethodResult:
    """A method's part of the run folder."""

    bias: Notes = field(default_factory=dict)  # these two go into the record
    diagnostics: Notes = field(default_factory=dict)
    bias_model: Classifier | None = None  # to save beside the model
    counter_pairs: Sequence[Notes] = ()
    cues: Sequence[Cue] = ()  # that it treated, from which a stress set can be made
    changed_model: bool = False  # after its last stage, so that dev must be scored again


Stages = Generator[Stage, None, MethodResult | None]


@dataclass(frozen=True, kw_only=True)
class Method:
    """Ordinary fine-tuning, and the base of every other method. A subclass needs only `stages`."""

    about: str = ""  # for the list of methods
    name: str = ""  # the registry fills these two in
    options: MethodOptions = field(default_factory=MethodOptions)
    selects_by_worst_group: bool = False  # keep the epoch whose worst group scores highest on dev, not the last

    def stages(self, model: Classifier, train: Examples, dev: EvalSet, engine: Engine) -> Stages:
        """Yield the stages that `model` goes through. It has been trained on each when the `yield` returns."""
        yield Stage(Treatment(train))
        return None

    @property
    def needs(self) -> str:
        """What the user must provide, for the list of methods."""
        return ""

    @property
    def has_multi_label_form(self) -> bool:
        return type(self) is Method and not self.selects_by_worst_group

    @property
    def effective_options(self) -> MethodOptions:
        """The options, with any that the method always turns on."""
        return self.options

    def group_cues(self, train: Examples) -> list[Cue]:
        """The cues whose values, with the label, make the groups that the run is to be scored by."""
        return []

    def used_options(self) -> set[str]:
        """The names of the options that have an effect on this method."""
        return set()

    def ignored_options(self) -> list[str]:
        """The names of the options that were given and have no effect."""
        given = (each.name for each in fields(self.options) if getattr(self.options, each.name) != each.default)
        return [name for name in given if name not in self.used_options()]

    def check(self, train: Examples) -> None:
        """Raise `InputError` if the method cannot run. This is called before any model loads."""
        if refused := [name for name in self.ignored_options() if name in SWITCHES]:
            raise InputError(f"`{refused[0]}` does not apply to `method={self.name!r}` here. Leave one of them out.")

    def in_study(self, known_source: str | None, known_cues: tuple[str, ...]) -> Self:
        """The method with only its own part of the options that all of a study's methods share.

        The arguments say what "the known bias" means in that study: the name of a source, or cues to avoid.
        """
        return self.without([name for name in self.ignored_options() if name in SWITCHES])

    def for_repair(self, spare: Examples | None) -> Self:
        """The method as it applies to a trained model. `spare` are labelled rows that the repair will not train on."""
        return self

    def without(self, names: Sequence[str]) -> Self:
        return replace(self, options=replace(self.options, **{name: getattr(MethodOptions, name) for name in names}))

    def fingerprints(self) -> dict[str, str]:
        """Of any files or code that it depends on, so that a run is not resumed or reused once they change."""
        return {}

    def resuming(self, stored: Mapping[str, str]) -> Self:
        """The version of this method that began an unfinished run, which has these fingerprints."""
        return self

    def cost(self, rows: int, config: TrainConfig) -> float:
        """Its rough cost, in epochs of the main model."""
        return config.epochs


PLAIN = Method(about="ordinary fine-tuning")
