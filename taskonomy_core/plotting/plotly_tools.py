"""What all plotly figures share."""

import html
from typing import Any

import numpy as np
import plotly.graph_objects as go

from taskonomy_core.plotting.palette import (
    CATEGORIES,
    FADE_OPACITY,
    GREY,
    MAX_LABELLED_STATES,
    MISSING_COLOUR,
    format_provenance,
    get_axis_labels,
    get_paradigm_colours,
)
from taskonomy_core.study import Study

Spec = dict[str, Any]

LIGHT_GREY = "rgba(138,143,152,0.25)"
TRANSPARENT = "rgba(0,0,0,0)"
CLEARANCE_PIXELS = 26
CHART_CONFIG = {"displaylogo": False, "displayModeBar": False}


def escape_html(content: str) -> str:
    """Plotly reads tags in any text, and decodes these three entities."""
    return html.escape(content, quote=False)


def create_figure(study: Study, traces: list[Spec], height: int, margin: Spec, **layout: Any) -> go.Figure:
    """`margin["b"]` is the space for what the figure itself has below its axes; its provenance goes under that.

    The figure is not validated, which is most of plotly's cost, so `traces` and `layout` must use no shorthand such as
    a string for a title. `engines.draw_figure` validates the figures that users get.
    """
    provenance = create_annotation(
        escape_html(format_provenance(study)), 0, 0, xanchor="left", yanchor="top", font={"size": 11, "color": GREY}
    )
    provenance |= {"xshift": -margin["l"] + 2, "yshift": -margin["b"] - 4}
    layout["annotations"] = [*layout.get("annotations", []), provenance]
    frame = {"height": height, "margin": margin | {"b": margin["b"] + CLEARANCE_PIXELS}, "showlegend": False}
    return go.Figure(traces, frame | {"hovermode": "closest", "dragmode": False} | layout, _validate=False)


def create_annotation(content: str, x: float, y: float, **style: Any) -> Spec:
    return {"text": content, "x": x, "y": y, "xref": "paper", "yref": "paper", "showarrow": False} | style


def create_axis(start: float = 0, stop: float = 1, title: str = "", **style: Any) -> Spec:
    return {
        "domain": [start, stop],
        "title": {"text": title, "font": {"size": 12}},
        "zeroline": False,
        "gridcolor": LIGHT_GREY,
    } | style


def create_state_axis(
    study: Study, states: list[str], start: float, stop: float, downwards: bool, **style: Any
) -> Spec:
    """Positions are numbers, so that names which look like numbers or dates stay names."""
    positions, labels = get_axis_labels(study, states)
    limits = [-0.5, len(states) - 0.5]
    ticks: Spec = {
        "tickvals": positions,
        "ticktext": list(map(escape_html, labels)),
        "tickfont": {"size": 12 if len(positions) <= 30 else 9},
    }
    if len(positions) < len(states):  # hovering then names the states that have no tick
        ticks["labelalias"] = {str(position): escape_html(study.labels[state]) for position, state in enumerate(states)}
    return create_axis(start, stop, range=limits[::-1] if downwards else limits, showgrid=False, **ticks | style)


def get_label_width(study: Study, states: list[str]) -> int:
    """Pixels for the longest label."""
    return 14 + round(6.8 * max(map(len, get_axis_labels(study, states)[1])))


def split_domain(count: int, gap: float) -> list[tuple[float, float]]:
    width = (1 - gap * (count - 1)) / count
    return [(index * (width + gap), min(index * (width + gap) + width, 1)) for index in range(count)]


def get_axis_suffix(index: int) -> str:
    """Plotly's axes are x, x2, x3 and so on."""
    return str(index + 1) if index else ""


def create_colour_axis(colours: tuple[str, ...], limits: tuple[float, float], title: str) -> Spec:
    return {
        "colorscale": [[index / (len(colours) - 1), colour] for index, colour in enumerate(colours)],
        "cmin": limits[0],
        "cmax": limits[1],
        "colorbar": {
            "title": {"text": title, "side": "right", "font": {"size": 12}},
            "thickness": 12,
            "len": 0.7,
            "outlinewidth": 0,
        },
    }


def create_hover(lines: list[str]) -> Spec:
    return {"hovertext": lines, "hoverinfo": "text"}


def create_click_layer(xs: list[int], ys: list[int], lines: list[str], size: float, **placement: Any) -> Spec:
    """Heatmaps emit no click events, so transparent markers overlay them."""
    return (
        {
            "type": "scatter",
            "mode": "markers",
            "x": xs,
            "y": ys,
            "marker": {"color": TRANSPARENT, "size": size, "symbol": "square"},
        }
        | create_hover(lines)
        | placement
    )


def create_missing_layers(heatmap: Spec, colour: str = MISSING_COLOUR) -> list[Spec]:
    """A trace that fills the NaN cells of the trace `heatmap`, if it has any."""
    is_missing = np.isnan(heatmap["z"])
    geometry = {name: heatmap[name] for name in ("type", "x0", "xgap", "ygap", "xaxis", "yaxis") if name in heatmap}
    fill = {"z": np.where(is_missing, 0, np.nan).astype(np.float32), "colorscale": [[0, colour], [1, colour]]}
    return [geometry | fill | {"showscale": False, "hoverinfo": "skip"}] if is_missing.any() else []


def create_noise_layers(marks: np.ndarray, first_column: int = 0, **placement: Any) -> list[Spec]:
    """Fade the cells that are not significant, and put a dot on the significant ones."""
    base_trace = {"hoverinfo": "skip", "showlegend": False} | placement
    fade_scale = [[end, f"rgba(255,255,255,{FADE_OPACITY})"] for end in (0, 1)]
    rows, columns = np.nonzero((marks == 1) & (len(marks) <= MAX_LABELLED_STATES))
    dots = {"color": "#22262E", "size": 5 if len(marks) > 12 else 7, "line": {"color": "white", "width": 1}}
    faded = {"z": np.where(marks == 0, 0, np.nan).astype(np.float32), "x0": first_column, "colorscale": fade_scale}
    return [
        *([base_trace | {"type": "heatmap", "showscale": False} | faded] if (marks == 0).any() else []),
        base_trace | {"type": "scatter", "mode": "markers", "x": columns + first_column, "y": rows, "marker": dots},
    ]


LEGEND_ON_TOP = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "itemsizing": "constant"}


def create_legend_traces(study: Study) -> list[Spec]:
    palette = get_paradigm_colours(study)
    return [
        {
            "type": "scatter",
            "mode": "markers",
            "x": [None],
            "y": [None],
            "name": escape_html(name),
            "marker": {"color": colour, "size": 10},
        }
        for name, colour in palette.items()
        if 1 < len(palette) <= len(CATEGORIES)
    ]
