"""Fig. 4A: the allocations for several budgets and set sizes."""

import textwrap
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import plotly.graph_objects as go
lazy from matplotlib.figure import Figure

from taskonomy_core.allocation import Allocation
from taskonomy_core.allocation.scenario import Scenario
from taskonomy_core.allocation.sweeps import describe_grid_caveat, solve_grid
from taskonomy_core.allocation.wording import describe_constraints, get_item_noun, get_objective_name, tabulate_roles
from taskonomy_core.errors import UnavailableError
from taskonomy_core.plotting.engines import Drawing
from taskonomy_core.plotting.palette import shorten_label
from taskonomy_core.plotting.plot_functions import create_allocation_plot
from taskonomy_core.plotting.plotly_tools import (
    LEGEND_ON_TOP,
    create_annotation,
    create_axis,
    create_figure,
    create_legend_traces,
    escape_html,
)
from taskonomy_core.plotting.ring import GraphLayout, compute_layout, create_graph_traces, draw_graph
from taskonomy_core.study import Study
lazy from taskonomy_core.plotting.matplotlib_tools import DOUBLE_COLUMN_MM, create_page, draw_paradigm_legend

PITCH = (2.7, 3.1)  # in x and y, for graphs of radius 1
ALL_INFEASIBLE = "None of the grid's budgets has a solution under these constraints."


class Cell(NamedTuple):
    row: int
    column: int
    drawing: GraphLayout
    outcome: str


@dataclass(frozen=True)
class AllocationGrid:
    row_titles: list[str]
    column_titles: list[str]
    cells: list[Cell]
    table: pd.DataFrame
    answer: str
    caption: str


def compute_allocation_grid(study: Study, scenario: Scenario) -> AllocationGrid:
    solutions = solve_grid(study, scenario)
    solved = {key: allocation for key, allocation in solutions.items() if allocation.status != "infeasible"}
    if not solved:
        raise UnavailableError(ALL_INFEASIBLE)
    budgets, sizes = (sorted(set(axis)) for axis in zip(*solutions, strict=True))
    table = pd.concat(
        tabulate_roles(study, allocation).assign(
            budget=budget, max_sources=size, status=allocation.status, objective=allocation.objective
        )
        for (budget, size), allocation in solved.items()
    )
    choice_count = len({tuple(allocation.supervised) for allocation in solved.values()})
    return AllocationGrid(
        row_titles=[f"{budget:g} minutes" if scenario.in_minutes else f"Budget {budget:g}" for budget in budgets],
        column_titles=[
            "1 source" if size == 1 else f"{'Exactly' if scenario.exact else 'Up to'} {size} sources" for size in sizes
        ],
        cells=[
            Cell(
                budgets.index(budget),
                sizes.index(size),
                compute_layout(study, allocation),
                _format_objective(allocation),
            )
            for (budget, size), allocation in solutions.items()
        ],
        table=table,
        answer=(
            f"{describe_grid_caveat(study, scenario)}The {len(solved)} solutions of the grid make {choice_count} "
            f"different choices of {get_item_noun(study, scenario)}."
        ),
        caption=(
            f"Allocations (Eq. 8) by budget and set size, each with its {get_objective_name(scenario)}. Filled "
            "states are supervised, and a state has the same position in every graph. The grid has its own budgets and "
            "set sizes; only the other choices apply to it." + describe_constraints(study, scenario)
        ),
    )


def _format_objective(allocation: Allocation) -> str:
    if allocation.status == "infeasible":
        return "no solution"
    return f"{allocation.objective:.3f}" + (" (unproven)" if allocation.status == "feasible" else "")


MAX_NUMBERED_STATES = 30


def _wrap_key(study: Study, grid: AllocationGrid, width: int) -> list[str]:
    """The states by number; empty where there are too many to number."""
    nodes = grid.cells[0].drawing.nodes
    entries = (f"{number}: {shorten_label(study.labels[node.state])}" for number, node in enumerate(nodes, start=1))
    key = "    ".join(entry.replace(" ", "\N{NO-BREAK SPACE}") for entry in entries)
    return textwrap.wrap(key, width, break_on_hyphens=False) if len(nodes) <= MAX_NUMBERED_STATES else []


def draw_plotly(study: Study, grid: AllocationGrid) -> go.Figure:
    x_pitch, y_pitch = PITCH
    positioned = [(cell.drawing, cell.column * x_pitch, -cell.row * y_pitch) for cell in grid.cells]
    on_axes = {"xref": "x", "yref": "y"}
    annotations = [
        create_annotation(cell.outcome, x, y - 1.43, font={"size": 11}, **on_axes)
        for cell, (_, x, y) in zip(grid.cells, positioned, strict=True)
    ]
    annotations += [
        create_annotation(f"<b>{title}</b>", column * x_pitch, 1.52, **on_axes)
        for column, title in enumerate(grid.column_titles)
    ]
    annotations += [
        create_annotation(f"<b>{title}</b>", -1.55, -row * y_pitch, textangle=-90, **on_axes)
        for row, title in enumerate(grid.row_titles)
    ]
    key = _wrap_key(study, grid, 125)
    annotations += [
        create_annotation(
            "<br>".join(map(escape_html, key)), 0, 0, xanchor="left", yanchor="top", align="left", font={"size": 11}
        )
    ]
    numbered = [
        (x + 1.2 * node.x, y + 1.2 * node.y, str(number))
        for layout, x, y in positioned
        for number, node in enumerate(layout.nodes, start=1)
        if key and node.supervised
    ]
    numbers = dict(zip(("x", "y", "text"), zip(*numbered, strict=True), strict=False))
    style = {"type": "scatter", "mode": "text", "textfont": {"size": 9}, "hoverinfo": "skip", "showlegend": False}
    return create_figure(
        study,
        [
            *create_graph_traces(study, positioned, min(9.0, 400 / len(study.state_names)), 1),
            style | numbers,
            *create_legend_traces(study),
        ],
        height=190 * len(grid.row_titles) + 80 + 16 * len(key),
        margin={"l": 4, "r": 4, "t": 34, "b": 16 * len(key)},
        showlegend=True,
        legend=LEGEND_ON_TOP | {"itemclick": False, "itemdoubleclick": False},
        xaxis=create_axis(visible=False, range=[-1.7, x_pitch * len(grid.column_titles) - 1.3]),
        yaxis=create_axis(visible=False, range=[1.45 - y_pitch * len(grid.row_titles), 1.7], scaleanchor="x"),
        annotations=annotations,
    )


def draw_matplotlib(study: Study, grid: AllocationGrid) -> Figure:
    x_pitch, y_pitch = PITCH
    nodes = grid.cells[0].drawing.nodes
    key_lines = _wrap_key(study, grid, 145)
    figure = create_page(study, DOUBLE_COLUMN_MM, 22 + 39 * len(grid.row_titles) + 3 * len(key_lines))
    axes = figure.subplots()
    for cell in grid.cells:
        centre = np.array([cell.column * x_pitch, -cell.row * y_pitch])
        draw_graph(axes, cell.drawing, centre, min(4.0, 150 / len(nodes)), 0.45)
        axes.text(centre[0], centre[1] - 1.4, cell.outcome, ha="center", va="center", size=6, color="#555555")
        for number, node in enumerate(cell.drawing.nodes if key_lines else [], start=1):
            if node.supervised:
                axes.text(
                    centre[0] + 1.19 * node.x,
                    centre[1] + 1.19 * node.y,
                    str(number),
                    ha="center",
                    va="center",
                    size=5,
                    in_layout=False,
                )
    for column, title in enumerate(grid.column_titles):
        axes.text(column * x_pitch, 1.5, title, ha="center", va="center", weight="bold")
    for row, title in enumerate(grid.row_titles):
        axes.text(-1.55, -row * y_pitch, title, ha="center", va="center", rotation=90, weight="bold")
    axes.set(
        xlim=(-1.7, x_pitch * len(grid.column_titles) - 1.35),
        ylim=(1.4 - y_pitch * len(grid.row_titles), 1.7),
        aspect="equal",
        xticks=[],
        yticks=[],
    )
    axes.spines[:].set_visible(False)
    axes.set_xlabel("\n".join(key_lines), size=6)
    draw_paradigm_legend(axes, study)
    return figure


DRAWING = Drawing(draw_plotly, draw_matplotlib)


plot_allocation_grid = create_allocation_plot(
    "plot_allocation_grid",
    "Plot the allocations for four budgets and every set size (Fig. 4A).",
    compute_allocation_grid,
    DRAWING,
)
