"""One message and a non-zero status, never a traceback, for whatever the user can correct."""

from typing import Any

import click

lazy from taskonomy_core.errors import TaskonomyError

from ..flags import translate_parameters

TRAINING_PACKAGES = {"torch", "distributed"}


class ErrorHandlingGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ModuleNotFoundError as error:
            if (package := (error.name or "").partition(".")[0]) not in TRAINING_PACKAGES:
                raise
            alternative = ", or use --model linear" if package == "torch" else ""
            raise click.ClickException(
                f'This needs {package}, which comes with the train extra. Run pip install ".[train]" in the '
                f"project's directory{alternative}."
            ) from error
        except BrokenPipeError:
            raise  # click exits quietly when the reader of a pipe has closed it
        except OSError as error:
            location = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{location}{error.strerror or error}.") from error
        except TaskonomyError as error:
            raise click.ClickException(translate_parameters(str(error))) from error
