"""What the public `plot_*` functions share: the text of each parameter, and the signature of an allocation's plots."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import Protocol, Unpack

from taskonomy_core.allocation.scenario import AllocationOptions, Scenario
from taskonomy_core.loading import resolve_study_arguments
from taskonomy_core.plotting.engines import AnyFigure, Drawing, Engine, draw_figure
from taskonomy_core.plotting.options import create_default_scenario
from taskonomy_core.study import Study

PARAMETERS = {
    "study": "study : Study",
    "other": "other : Study\n    The study to compare with.",
    "budget": "budget : float, optional\n    As for `allocate`. By default a third of the states.",
    "max_sources": "max_sources : int, optional\n    As for `allocate`.",
    "minutes": "minutes : float\n    As for `{function}`.",
    "options": "**options\n    The other parameters of `{function}`.",
    "target": "target : str, optional\n    A state's name or label. By default the first.",
    "measure": 'measure : {{"affinity", "distance", "asymmetry"}}, default "affinity"',
    "order": 'order : {{"paradigm", "clustering"}}, default "paradigm"',
    "mark_noise": "mark_noise : bool, default True\n    Mark the significant cells.",
    "colour": 'colour : {{"paradigm", "state"}}, optional\n    By default the paradigm, where there are several.',
    "highlight": "highlight : sequence of str, optional\n    States to bring to the front.",
    "engine": 'engine : {{"plotly", "matplotlib"}}, default "plotly"\n    Interactive, or the print version.',
    "axes": "axes : matplotlib.axes.Axes, optional\n    Draw there, whatever `engine` is, and return their figure.",
}
RETURNS = "plotly.graph_objects.Figure or matplotlib.figure.Figure"


def define_plot[**Parameters](function: Callable[Parameters, AnyFigure]) -> Callable[Parameters, AnyFigure]:
    """Append the Parameters and Returns sections to the docstring, and apply `resolve_study_arguments`."""
    parameters = inspect.signature(function, annotation_format=Format.STRING).parameters
    is_protocol_plot = "options" in parameters and "PlanOptions" in parameters["options"].annotation
    text = "\n".join(PARAMETERS[name] for name in parameters)
    text = text.format(function="plan_protocol" if is_protocol_plot else "allocate")
    function.__doc__ = f"{inspect.getdoc(function)}\n\nParameters\n----------\n{text}\n\nReturns\n-------\n{RETURNS}"
    return resolve_study_arguments(function)


class AllocationPlot(Protocol):
    def __call__(
        self,
        study: Study,
        budget: float | None = ...,
        max_sources: int | None = ...,
        *,
        engine: Engine = ...,
        **options: Unpack[AllocationOptions],
    ) -> AnyFigure: ...


def create_allocation_plot[Data](
    name: str, summary: str, compute: Callable[[Study, Scenario], Data], drawing: Drawing[Data]
) -> AllocationPlot:
    """The function `name` in the module of `compute`, which takes the parameters of `allocate`."""

    def plot(
        study: Study,
        budget: float | None = None,
        max_sources: int | None = None,
        *,
        engine: Engine = "plotly",
        **options: Unpack[AllocationOptions],
    ) -> AnyFigure:
        scenario = create_default_scenario(study, budget, max_sources, **options)
        return draw_figure(study, compute(study, scenario), drawing, engine)

    plot.__name__ = plot.__qualname__ = name
    plot.__module__, plot.__doc__ = compute.__module__, summary
    return define_plot(plot)
