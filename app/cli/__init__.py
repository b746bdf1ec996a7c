"""The `taskonomy` command. Commands import lazily, so that each loads only what it needs."""

import click

from .analyze import allocate, compare, export
from .errors import ErrorHandlingGroup
from .plan import plan
from .predict import predict
from .serve import dashboard
from .simulate import simulate
from .train import inspect, precompute


@click.group(cls=ErrorHandlingGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="cognitive-taskonomy")
def main() -> None:
    """Choose which fMRI runs to scan for individual maps, and measure which task states transfer to which.

    Start with `taskonomy dashboard`. For your own data: inspect, then precompute, then dashboard.
    """


for command in (dashboard, simulate, inspect, precompute, plan, predict, allocate, export, compare):
    main.add_command(command)
