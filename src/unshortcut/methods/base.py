"""`Method`: a way of training. Most published ones are a bias source with an objective."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from unshortcut.config import DEFAULT_MODEL
from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds.terms import file_fingerprints
from unshortcut.data import Examples
from unshortcut.edits.pairs.make import MOST_MADE
from unshortcut.edits.pairs.table import check_match_class
from unshortcut.errors import InputError
from unshortcut.methods import registry
from unshortcut.methods.bias import Objective, Source
from unshortcut.methods.ci_snlu.options import RetrospectionOptions
from unshortcut.methods.job import Job
from unshortcut.methods.recipes import DebiasingRecipe, Recipe
from unshortcut.methods.result import Stages
from unshortcut.methods.settings import METHOD_OPTIONS, RunSettings
from unshortcut.methods.user_sources import Given, Known
from unshortcut.tasks import task_of

_SWITCHES = {name for name, option in METHOD_OPTIONS.items() if option.metadata.get("is_switch")}
_SOURCE_OPTIONS = ("avoid", "bias_probabilities")  # each replaces the method's own source


@dataclass(frozen=True)
class Method:
    """A source with a `Debiased` class, or an `Objective` class alone. For any other recipe, override `stages`."""

    source: Source | None = None
    objective: type[Objective] = Objective
    retrospection: bool = False
    about: str = ""  # for the list of methods
    selects_by_worst_group: bool = False  # keep the epoch whose worst group scores highest on dev, not the last
    keeps_head: bool = False  # of a model that is already trained
    # `find_method` fills these in.
    name: str = ""
    code: str = ""  # a fingerprint of a user's own method
    settings: RunSettings = field(default_factory=RunSettings)

    @property
    def version(self) -> int:
        """It is raised whenever the same settings would train other weights, so that no stored run is reused."""
        return self._recipe.source.version(self.settings) + self._recipe.objective.revision

    def stages(self, job: Job) -> Stages:
        """Yield the stages that `job.model` goes through. It has been trained on each when the `yield` returns."""
        return self._recipe.stages(job, keeps_head=self.keeps_head)

    @property
    def _recipe(self) -> Recipe:
        """The method's parts, once the settings have replaced any."""
        objective = self.objective
        if self.settings.retrospection:
            objective = objective.with_retrospection() or objective
        if self.source is None:
            return Recipe(Source(), objective, self.settings)
        if self.settings.avoid:
            return DebiasingRecipe(Known(), objective, self.settings)
        if self.settings.bias_probabilities:
            return DebiasingRecipe(Given(), objective, self.settings)
        return DebiasingRecipe(self.source, objective, self.settings)

    @property
    def effective_settings(self) -> RunSettings:
        """The settings, with any that the method always turns on."""
        return replace(self.settings, retrospection=self.retrospection or self.settings.retrospection)

    @property
    def needs(self) -> str:
        """What the user must provide, for the list of methods."""
        return self.source.needs if self.source else ""

    @property
    def suits_any_table(self) -> bool:
        """Whether a study of all methods includes it."""
        return self._recipe.source.suits_any_table

    @property
    def needs_classes(self) -> bool:
        """Whether its mathematics needs one class per row."""
        return self.selects_by_worst_group or self._recipe.needs_classes

    def group_cues(self, train: Examples) -> list[Cue]:
        """The cues whose values, with the label, make the groups that the run is to be scored by."""
        return []

    def used_options(self) -> set[str]:
        """The names of the options that have an effect on this method."""
        source = self._recipe.source
        used = {*source.uses, *self.objective.uses}.difference(_SOURCE_OPTIONS)
        if self.source and self.source.replaceable:
            used.update(_SOURCE_OPTIONS, ["calibrate"])
        if self.objective.with_retrospection():
            used.add("retrospection")
        if self.effective_settings.retrospection:
            used.update(RetrospectionOptions.names())
        if "keep_bias_model" not in source.uses or "keep_bias_model" not in self.objective.uses:
            used.discard("keep_bias_model")
        if self.code:  # a user's code may read any option that only tunes a method
            used.update(METHOD_OPTIONS.keys() - _SWITCHES)
        return used

    def ignored_options(self) -> list[str]:
        """The names of the options that were given and have no effect."""
        given = [name for name, option in METHOD_OPTIONS.items() if getattr(self.settings, name) != option.default]
        return [name for name in given if name not in self.used_options()]

    def check(self, train: Examples) -> None:
        """Raise `InputError` if the method cannot run. This is called before any model loads."""
        if self.needs_classes:
            task_of(train).require_classes(
                train.name, f"`method={self.name!r}`", "Use auto, ci-snlu or plain, with their defaults."
            )
        refused = [name for name in self.ignored_options() if name in _SWITCHES]
        if refused:
            raise InputError(f"`{refused[0]}` does not apply to `method={self.name!r}` here. Leave one of them out.")
        if self.settings.avoid and self.settings.bias_probabilities:
            raise InputError("`avoid` and `bias_probabilities` each set the bias source. Give one of them.")
        self._recipe.source.check(train, self.settings)
        if self.settings.counter_pairs:
            check_match_class(train)

    def in_study(self, known_source: str | None, known_cues: tuple[str, ...]) -> Self:
        """The method with only its own part of the options that all of a study's methods share.

        The arguments say what "the known bias" means in that study: the name of a source, or cues to avoid.
        """
        method = self
        if self.source:  # these two options go only to the methods that are named for them
            has_array = isinstance(self.source, Given) and self.source.probabilities is not None
            method = self._without(name for name in _SOURCE_OPTIONS if has_array or name not in self.source.uses)
        if isinstance(self.source, Known) and not self.settings.avoid:
            source = registry.load(registry.SOURCES[known_source])() if known_source else self.source
            method = replace(method, source=source, settings=replace(method.settings, avoid=known_cues))
        return method._without(name for name in method.ignored_options() if name in _SWITCHES)

    def for_repair(self, spare: Examples | None) -> Self:
        """The method as it applies to a trained model. `spare` are labelled rows that the repair will not train on."""
        if self.source is None:
            return replace(self, keeps_head=True)
        if self.settings.keep_bias_model:
            raise InputError("`keep_bias_model` does not apply to a repair. Leave it out.")
        method = replace(self, keeps_head=True, source=self.source.with_spare_rows(spare) if spare else self.source)
        if "bias_model" in self.used_options() and not self.settings.bias_model:  # the model itself knows the task
            return replace(method, settings=replace(self.settings, bias_model=DEFAULT_MODEL))
        return method

    def _without(self, names: Iterable[str]) -> Self:
        defaults: dict[str, Any] = {name: METHOD_OPTIONS[name].default for name in names}
        return replace(self, settings=replace(self.settings, **defaults))

    def fingerprints(self) -> dict[str, str]:
        """Of any files or code that it depends on, so that a run is not resumed or reused once they change."""
        fingerprints = file_fingerprints([*self.settings.avoid, *self.settings.keep])
        fingerprints |= self._recipe.source.fingerprints(self.settings)
        if self.code:
            fingerprints["method's code"] = self.code
        return fingerprints

    def cost(self, rows: int) -> float:
        """Its rough cost, in epochs of the main model."""
        settings = self.effective_settings
        epochs = settings.epochs + self._recipe.source.cost(rows, settings) + self._recipe.objective.cost(settings)
        return epochs * (1 + MOST_MADE * settings.counter_pairs)


@dataclass(frozen=True)
class Plain(Method):
    about: str = "ordinary fine-tuning"

    @property
    def needs_classes(self) -> bool:
        return False
