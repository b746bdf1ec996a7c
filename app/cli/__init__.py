"""The `taskonomy` command. Commands import lazily, so that each loads only what it needs."""

import click

from .analyze import allocate, compare, export
from .errors import ErrorHandlingGroup
from .serve import dashboard
from .simulate import simulate
from .train import inspect, precompute


@click.group(cls=ErrorHandlingGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="cognitive-taskonomy")
def main() -> None:
    """Measure which fMRI task states transfer to which, and choose which to scan on a budget.

    Start with `taskonomy dashboard`. For your own data: inspect, then precompute, then dashboard.
    """


for command in (dashboard, simulate, inspect, precompute, allocate, export, compare):
    main.add_command(command)
