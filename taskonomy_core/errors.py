"""Errors whose message is written for the user and shown without a traceback."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError


class TaskonomyError(ValueError):
    """Bad input. The message names the file or parameter, what was found and what to do.

    Parameters stand in backticks under their Python names; the command line translates them into its flags.

    Attributes
    ----------
    remedies : sequence of dict
        Changes of parameters that may avoid the error, best first. None stands for a parameter's default.
    """

    def __init__(self, message: str | None, remedies: Sequence[dict[str, Any]] = ()) -> None:
        super().__init__(message)
        self.remedies = remedies


class UnavailableError(TaskonomyError):
    """The study has no data for this analysis; the rest of it still works."""


class SolverError(TaskonomyError):
    """The solver failed. This says nothing about whether a solution exists."""


def format_truncated_list(names: Iterable[object], max_count: int = 5) -> str:
    """List the first few names and count the rest."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - max_count:,} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + rest


def format_validation_error(error: ValidationError) -> str:
    """Put pydantic's findings in one line."""
    findings = []
    for finding in error.errors():
        field = str(finding["loc"][0]) if finding["loc"] else ""
        message = finding["msg"].removeprefix("Value error, ")
        if finding["type"] == "extra_forbidden":
            message = "unknown name"
        elif field and finding["type"] != "missing":
            message += f" (found {finding['input']!r})"
        findings.append(f"`{field}`: {message}" if field else message)
    return "; ".join(dict.fromkeys(findings))


def validate_parameters[Model: BaseModel](model: type[Model], parameters: Mapping[str, Any]) -> Model:
    try:
        return model.model_validate(parameters)
    except ValidationError as error:
        raise TaskonomyError(f"{format_validation_error(error)}.") from error


def require_choice(parameter: str, value: object, choices: Iterable[str]) -> None:
    if value not in (choices := tuple(choices)):
        raise TaskonomyError(f"`{parameter}` must be one of {', '.join(map(repr, choices))}; found {value!r}.")
