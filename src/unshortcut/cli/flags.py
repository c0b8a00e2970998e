"""Turn Python arguments into flags, so that names, defaults, help and messages are written once."""

import ast
import inspect
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Annotated, Literal, get_origin

from cyclopts import Group, Parameter

from unshortcut.config import Config, LabelMap

# Messages name these in backticks too.
_COMMANDS = {"audit", "calibrate", "compare", "encode", "evaluate", "inspect", "predict", "probe", "repair"}
_COMMANDS |= {"review", "treat"}
_ARGUMENT = re.compile(r"""`([a-z_]+)(?:=((?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^`'"])+))?`""")
Decorator = Callable[[Callable[..., None]], Callable[..., None]]

_KEYWORD = inspect.Parameter.KEYWORD_ONLY
_SEVERAL_TABLES = Annotated[list[str] | None, Parameter(consume_multiple=True)]
_LISTS = {"tables": Annotated[list[str], Parameter(name="TABLE")], "challenge": _SEVERAL_TABLES}
_LISTS |= dict.fromkeys(("avoid", "classes"), list[str] | None)


def as_flags(message: str) -> str:
    """Rewrite `max_rows` as --max-rows, `overwrite=True` as --overwrite, and `avoid=['a', 'b']` as two flags."""

    def rewrite(match: re.Match[str]) -> str:
        flag = "--" + match[1].replace("_", "-")
        try:
            value = ast.literal_eval(match[2] or "True")
        except (ValueError, SyntaxError):  # it is the user's text
            return match[0]
        if value is True:
            return match[0] if match[1] in _COMMANDS else flag
        if isinstance(value, dict):
            value = [f"{key}={item}" for key, item in value.items()]
        items = map(str, value if isinstance(value, list) else [value])
        return " ".join(flag + ("=" if item.startswith("-") else " ") + shlex.quote(item) for item in items)

    return _ARGUMENT.sub(rewrite, message)


def with_arguments_of(
    function: Callable[..., object],
    settings: type[Config],
    without: Collection[str] = (),
    defaults: Mapping[str, str] | None = None,
) -> Decorator:
    """Give a command a Python function's arguments, help and settings. Only flags that were typed are passed on."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        extra_flags = [
            parameter
            for parameter in inspect.signature(command).parameters.values()
            if parameter.kind is parameter.KEYWORD_ONLY
        ]
        parameters = [*_arguments(function), *extra_flags, *_settings(settings.__bases__, without, defaults or {})]
        vars(command)["__signature__"] = inspect.Signature(parameters)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        command.__doc__ = as_flags(inspect.getdoc(function) or "")
        return command

    return decorate


def _arguments(function: Callable[..., object]) -> Iterator[inspect.Parameter]:
    for parameter in inspect.signature(function).parameters.values():
        hint = parameter.annotation
        if hint not in (bool, int, int | None) and get_origin(hint) is not Literal:  # then it is given as text
            hint = _LISTS.get(parameter.name, str | None if parameter.default is None else str)
        if parameter.kind is not parameter.VAR_KEYWORD:
            kind = parameter.KEYWORD_ONLY if parameter.kind is parameter.KEYWORD_ONLY else parameter.POSITIONAL_ONLY
            yield parameter.replace(annotation=hint, kind=kind)


def _settings(
    groups: Sequence[type[Config]], without: Collection[str], defaults: Mapping[str, str]
) -> Iterator[inspect.Parameter]:
    for position, group in enumerate(groups):
        heading = Group(group.__doc__ or "", sort_key=position)
        for option in (option for option in fields(group) if option.name not in without):
            repeated = option.type in (LabelMap | None, tuple[str, ...])
            shown = not repeated and option.default not in (None, False)
            text = option.metadata["help"]
            if option.name in defaults:
                text = f"{text.partition(' Default:')[0]} Default: {defaults[option.name]}."
                shown = False
            about = Parameter(help=as_flags(text), group=heading, show_default=shown)
            if option.default is True:
                about = Parameter.combine(about, Parameter(negative=None))
            hint = Annotated[list[str] if repeated else option.type, about]  # type: ignore[valid-type]
            yield inspect.Parameter(option.name, _KEYWORD, default=() if repeated else option.default, annotation=hint)
