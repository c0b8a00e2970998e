"""Turn the settings into flags, so that names, defaults and help are written once."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import fields
from typing import Annotated, Any, TypeVar

from cyclopts import Group, Parameter

from unshortcut.settings import LabelMap, Options

Command = TypeVar("Command", bound=Callable[..., Any])


def flags(kind: type[Options], without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command's `**settings` a flag for each field. Only flags that the user typed are passed on."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        parameters = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        groups = {base: Group(base.__doc__ or "", sort_key=at) for at, base in enumerate(kind.__mro__)}
        for option in fields(kind):
            if option.name in without:
                continue
            owner = next(base for base in kind.__mro__ if option.name in inspect.get_annotations(base))
            repeated = option.type in (LabelMap | None, tuple[str, ...])
            about = Parameter(
                help=option.metadata["help"],
                group=None if owner is Options else groups[owner],
                negative=None if option.default is True else (),
                show_default=not repeated and option.default not in (None, False),
            )
            annotation = Annotated[list[str] if repeated else option.type, about]  # type: ignore[valid-type]
            command.__annotations__[option.name] = annotation
            parameters.append(
                inspect.Parameter(
                    option.name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=annotation
                )
            )
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return command

    return decorate
