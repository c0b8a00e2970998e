"""From the settings to the method that will run. Options that it would ignore are refused."""

from dataclasses import replace
from typing import Any

from unshortcut import console
from unshortcut.bias.attribution import Attribution
from unshortcut.bias.auto import Auto
from unshortcut.bias.given import Given
from unshortcut.bias.known import Known
from unshortcut.bias.shallow import Shallow
from unshortcut.data.rows import Rows
from unshortcut.errors import InputError, shown, suggestion
from unshortcut.methods import custom
from unshortcut.methods.method import Method
from unshortcut.methods.table import METHODS
from unshortcut.objectives.add import Add
from unshortcut.objectives.interpoll import InterpoLL
from unshortcut.objectives.poe import ProductOfExperts, ProductOfFeatures
from unshortcut.settings import Training, flag


def find(method: Any) -> Method:
    """By name, from FILE.py:NAME, or from a user's object."""
    if not isinstance(method, str):
        return custom.from_object(method)
    if ".py:" in method:
        return custom.from_file(method)
    if method not in METHODS:
        raise InputError(f"There is no method {shown(method)}. {suggestion(method, METHODS)}")
    return METHODS[method]


def unused_options(method: Method, settings: Training) -> list[str]:
    has_model = method.source is not None and not isinstance(method.source, Attribution | Auto)
    is_auto = isinstance(method.source, Auto)
    usable = {
        "avoid": has_model or is_auto,
        "keep": is_auto,
        "bias_probabilities": has_model,
        "calibrate": has_model,
        "anneal": method.source is not None and method.objective is not InterpoLL,
        "retrospection": method.objective is ProductOfExperts or issubclass(method.objective, Add),
        "keep_bias_model": isinstance(method.source, Shallow)
        and method.objective is Add
        and not (settings.avoid or settings.bias_probabilities),
    }
    return [name for name, can in usable.items() if getattr(settings, name) and not can]


def warn_of_idle_settings(method: Method, settings: Training) -> None:
    """These tune a stage, and the built-in method has no such stage. They do no harm, so they are not refused."""
    idle = [] if isinstance(method.source, Shallow) else ["shallow_rows", "shallow_epochs"]
    idle += [] if method.retrospection else ["tau", "tau_p", "tau_p_share", "alpha"]
    given = [flag(name) for name in idle if getattr(settings, name) != getattr(Training(), name)]
    if given and settings.method in METHODS:
        console.warn(f"{', '.join(given)}: no effect with --method {settings.method} here. They are for ci-snlu.")


def configure(method: Method, rows: Rows, settings: Training) -> Method:
    if unused := unused_options(method, settings):
        raise InputError(f"{flag(unused[0])} does not apply to --method {settings.method} here. Leave one of them out.")
    if settings.avoid and settings.bias_probabilities:
        raise InputError("--avoid and --bias-probabilities each set the bias source. Give one of them.")
    if (settings.avoid or settings.bias_probabilities) and not isinstance(method.source, Auto):
        method = replace(method, source=Known() if settings.avoid else Given())
    if settings.retrospection:
        objective = ProductOfFeatures if method.objective is ProductOfExperts else method.objective
        method = replace(method, objective=objective, retrospection=True)
    if method.source:
        method.source.check(rows, settings)
    return method
