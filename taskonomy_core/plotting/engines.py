"""What every figure has, and drawing it with either engine."""

from collections.abc import Callable
from typing import Literal, Protocol, get_args

import pandas as pd
import plotly.graph_objects as go
lazy from matplotlib.figure import Figure

from taskonomy_core.errors import require_choice
from taskonomy_core.study import Study
lazy from taskonomy_core.plotting.matplotlib_tools import use_print_style

Engine = Literal["plotly", "matplotlib"]
type AnyFigure = go.Figure | Figure


class FigureData(Protocol):
    """A figure's numbers and text. Its two drawing functions compute nothing."""

    @property
    def table(self) -> pd.DataFrame: ...

    @property
    def answer(self) -> str: ...

    @property
    def caption(self) -> str: ...


def draw_figure[Data](
    study: Study,
    data: Data,
    engine: Engine,
    draw_plotly: Callable[[Study, Data], go.Figure],
    draw_matplotlib: Callable[[Study, Data], Figure],
) -> AnyFigure:
    require_choice("engine", engine, get_args(Engine))
    if engine == "plotly":
        return draw_plotly(study, data)
    with use_print_style(study):
        return draw_matplotlib(study, data)
