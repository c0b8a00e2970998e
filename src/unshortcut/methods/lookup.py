"""Find the `Method` that the user means: a built-in name, or their own."""

from dataclasses import replace

from unshortcut.errors import InputError, quoted, suggestion
from unshortcut.methods import registry
from unshortcut.methods.base import Method
from unshortcut.methods.baselines.losses import ProductOfExperts
from unshortcut.methods.bias import Debiased, Objective, Source
from unshortcut.methods.ci_snlu.shallow import Shallow
from unshortcut.methods.settings import RunSettings
from unshortcut.training.storage import fingerprint
from unshortcut.user_code import object_from_file


def find_method(given: object, settings: RunSettings) -> Method:
    if not isinstance(given, str):
        name = _name_of(given)
        method = _own_method(given, name, fingerprint(given))
    elif ".py:" in (name := given):
        defined, code = object_from_file(name)
        method = _own_method(defined, name, code)
    elif name in (entries := registry.METHODS | registry.UNLISTED):
        entry = registry.load(entries[name])
        method = entry if isinstance(entry, Method) else entry()
    elif name in registry.combinations():
        source, objective = map(registry.load, registry.combinations()[name])
        method = Method(source(), objective)
    else:
        raise InputError(f"There is no method {quoted(name)}. {suggestion(name, registry.names())}")
    return replace(method, name=name, settings=replace(settings, method=name))


def _own_method(given: object, name: str, code: str) -> Method:
    """A source alone gets PoE, and a `Debiased` class alone gets the shallow model."""
    if isinstance(given, type) and issubclass(given, Source | Method):
        given = given()
    if isinstance(given, Source):
        given = Method(given, ProductOfExperts)
    elif isinstance(given, type) and issubclass(given, Objective):
        given = Method(Shallow() if issubclass(given, Debiased) else None, given)
    if not isinstance(given, Method) or issubclass(given.objective, Debiased) != bool(given.source):
        raise InputError(f"{name} must be a Source, an Objective class or a Method, from unshortcut.extend.")
    return replace(given, code=code)


def _name_of(given: object) -> str:
    if type(given) is Method:
        return "-".join(_name_of(part) for part in (given.source, given.objective) if part)
    return (given if isinstance(given, type) else type(given)).__name__
