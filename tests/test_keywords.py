"""`keywords.py` tells editors and type checkers what `**settings` holds. To renew it: python -m tests.test_keywords"""

import inspect
import re
from dataclasses import fields
from pathlib import Path
from typing import get_args

import pytest

import unshortcut
from unshortcut import keywords, settings
from unshortcut.methods.settings import RunSettings

HEAD = '''"""The types of each function's `**settings`, for editors. A test holds it to the settings."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Literal, TypedDict
'''
COMMANDS = {name: getattr(settings, f"{name.title()}Settings") for name in ("audit", "probe", "review", "evaluate")}
COMMANDS |= {name: getattr(settings, f"{name.title()}Settings") for name in ("predict", "calibrate", "export")}
COMMANDS |= {"inspect": settings.ReadSettings} | dict.fromkeys(("train", "repair", "compare", "reproduce"), RunSettings)
# Where a function takes more than the setting stores.
WIDER = {
    "model": "str | PathLike[str]",
    "method": "object",
    "baseline": "bool | str | PathLike[str] | None",
    "label_map": "Mapping[str, str | Sequence[str]] | Sequence[str] | None",
    "fail_on": 'Literal["worse", "not-better", "not_better"] | None',
}


def named_parameters(command):
    return set(inspect.signature(getattr(unshortcut, command)).parameters)


def class_source(name, bases, options):
    lines = [f"\n\nclass {name}({', '.join(bases or ['TypedDict'])}, total=False):"]
    for option in options:
        hint = inspect.formatannotation(option.type).replace("tuple[str, ...]", "Sequence[str]").replace("'", '"')
        lines.append(f"    {option.name}: " + WIDER.get(option.name, re.sub(r"Optional\[(.*)\]", r"\1 | None", hint)))
    return "\n".join(lines if options else [*lines, "    pass"]) + "\n"


def source():
    groups, commands = {}, []
    for command, kind in COMMANDS.items():
        whole = [group for group in kind.__bases__ if named_parameters(command).isdisjoint(group.names())]
        names = ["_" + re.sub("Config|Options", "", group.__name__) for group in whole]
        groups |= {name: class_source(name, [], fields(group)) for name, group in zip(names, whole, strict=True)}
        taken = named_parameters(command).union(*(group.names() for group in whole))
        others = [option for option in fields(kind) if option.name not in taken]
        commands.append(class_source(command.title().replace("Inspect", "Read"), names, others))
    return "".join([HEAD, *groups.values(), *commands])


@pytest.mark.parametrize("command", COMMANDS)
def test_a_functions_typed_keywords_are_its_settings(command):
    (typed,) = get_args(inspect.signature(getattr(unshortcut, command)).parameters["settings"].annotation)
    assert set(typed.__optional_keys__) == set(COMMANDS[command].names()) - named_parameters(command)


if __name__ == "__main__":
    Path(keywords.__file__).write_text(source())
