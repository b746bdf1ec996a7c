"""What every figure has, and drawing it with either engine."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol, get_args

import pandas as pd
import plotly.graph_objects as go
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from taskonomy_core.errors import TaskonomyError, require_choice
from taskonomy_core.study import Study
lazy from taskonomy_core.plotting.matplotlib_tools import finish_user_axes, use_print_style

Engine = Literal["plotly", "matplotlib"]
type AnyFigure = go.Figure | Figure
# Aliases are evaluated lazily. Reading a dataclass's or a signature's annotations would import matplotlib.
type UserAxes = Axes | None
type DrawPage[Data] = Callable[[Study, Data], Figure]
type DrawAxes[Data] = Callable[[Axes, Study, Data], None]


class FigureData(Protocol):
    """A figure's numbers and text. Its two drawing functions compute nothing."""

    @property
    def table(self) -> pd.DataFrame: ...

    @property
    def answer(self) -> str: ...

    @property
    def caption(self) -> str: ...


@dataclass(frozen=True)
class Drawing[Data]:
    """The functions that draw one kind of `FigureData`."""

    draw_plotly: Callable[[Study, Data], go.Figure]
    draw_matplotlib: DrawPage[Data]
    """Needs the study's manifest and states only."""
    draw_axes: DrawAxes[Data] | None = None
    """For a figure with one panel."""


def draw_figure[Data](
    study: Study, data: Data, drawing: Drawing[Data], engine: Engine, axes: UserAxes = None
) -> AnyFigure:
    require_choice("engine", engine, get_args(Engine))
    if axes is not None:
        if not isinstance(axes, Axes):
            raise TaskonomyError(f"`axes` must be one matplotlib Axes; found {type(axes).__name__}.")
        assert drawing.draw_axes
        drawing.draw_axes(axes, study, data)
        finish_user_axes(axes, study)
        return axes.get_figure(root=True)
    if engine == "plotly":
        # A validated copy, so that `update_layout` and the like accept plotly's shorthands.
        figure = drawing.draw_plotly(study, data)
        return go.Figure([trace.to_plotly_json() for trace in figure.data], figure.layout.to_plotly_json())
    with use_print_style(study):
        return drawing.draw_matplotlib(study, data)
