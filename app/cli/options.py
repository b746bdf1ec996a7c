"""Pieces that several commands' options are made of."""

import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

Decorator = Callable[[Any], Any]


def combine_options(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def split_commas(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[str, ...] | None:
    return None if text is None else split_names(text)


def split_names(text: str) -> tuple[str, ...]:
    """At commas. A backslash before a comma makes it part of a name."""
    return tuple(name for part in re.split(r"(?<!\\),", text) if (name := part.replace("\\,", ",").strip()))


def join_names(names: tuple[str, ...]) -> str:
    """The inverse of `split_names`. A space keeps a name's last backslash from escaping the separator."""
    return ",".join(name.replace(",", "\\,") + " " * name.endswith("\\") for name in names)


def format_command(context: click.Context, values: dict[str, Any]) -> str:
    """The running command as a shell line, with `values` in place of the parameters that were given."""
    text = ["taskonomy", context.command.name or ""]
    for parameter in context.command.params:
        if (value := values.get(parameter.name or "")) is None:
            continue
        if isinstance(parameter, click.Argument):
            text.append(str(value))
        elif isinstance(value, bool):
            text += parameter.opts[:1] if value else parameter.secondary_opts[:1]
        elif isinstance(value, dict):
            text += [
                word for name, members in value.items() for word in (parameter.opts[0], f"{name}={join_names(members)}")
            ]
        else:
            text += [parameter.opts[0], join_names(value) if isinstance(value, tuple) else str(value)]
    return shlex.join(text)


def get_given_parameters(context: click.Context) -> dict[str, Any]:
    default = click.core.ParameterSource.DEFAULT
    return {name: value for name, value in context.params.items() if context.get_parameter_source(name) != default}
