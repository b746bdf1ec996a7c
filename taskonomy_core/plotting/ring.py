"""An allocation as a graph on a ring, in which states keep their positions whatever the solution."""

from typing import NamedTuple

import networkx as nx
import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import PolyCollection

from taskonomy_core.allocation.result import Allocation
from taskonomy_core.caching import cache_per_study
from taskonomy_core.plotting.palette import GREY, get_state_colours, sort_by_paradigm
from taskonomy_core.plotting.plotly_tools import TRANSPARENT, Spec, create_hover, escape_html
from taskonomy_core.study import Study

JUNCTION_RADIUS = 0.86  # where the sources of one target meet, under the arrowhead
CURVE_POINTS = 14


class Node(NamedTuple):
    state: str
    x: float
    y: float
    colour: str
    supervised: bool
    reached: bool
    role: str

    @property
    def degrees(self) -> float:
        return float(np.degrees(np.arctan2(self.y, self.x)))


class GraphLayout(NamedTuple):
    nodes: list[Node]
    curves: dict[str, np.ndarray]
    """By the colour of their source: (points, 2), with a row of NaN between curves."""


@cache_per_study
def compute_positions(study: Study) -> dict[str, tuple[float, float]]:
    """Clockwise from the top, by paradigm."""
    ring = nx.circular_layout(nx.empty_graph(sort_by_paradigm(study)))
    return {str(state): (float(y), float(x)) for state, (x, y) in ring.items()}


def to_graph(study: Study, allocation: Allocation) -> nx.DiGraph[str]:
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from((state, {"supervised": state in allocation.supervised}) for state in sort_by_paradigm(study))
    for assignment in allocation.assignments:
        graph.add_edges_from(
            ((source, assignment.target) for source in assignment.sources), distance=assignment.distance
        )
    return graph


def compute_layout(study: Study, allocation: Allocation) -> GraphLayout:
    graph, position = to_graph(study, allocation), compute_positions(study)
    colours = dict(zip(graph, get_state_colours(study, list(graph)), strict=True))
    nodes = []
    for state in graph:
        supervised, sources = graph.nodes[state]["supervised"], list(graph.predecessors(state))
        role = "supervised" if supervised else f"from {study.format_sources(sources)}" if sources else "not used"
        nodes.append(Node(state, *position[state], colours[state], supervised, bool(sources), role))
    curves: dict[str, list[np.ndarray]] = {}
    for source, target in graph.edges:
        curves.setdefault(colours[source], []).append(
            _compute_curve(np.array(position[source]), np.array(position[target]))
        )
    return GraphLayout(nodes, {colour: np.concatenate(parts) for colour, parts in curves.items()})


def _compute_curve(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """A cubic Bézier that is radial at both ends; its control points move inward with the distance."""
    depth = 0.68 - 0.25 * np.linalg.norm(source - target)
    t = np.linspace(0, 1, CURVE_POINTS)[:, None]
    points = (1 - t) ** 2 * (1 - t + 3 * t * depth) * source + t**2 * (
        3 * (1 - t) * depth + t * JUNCTION_RADIUS
    ) * target
    return np.vstack([points.round(3), [np.nan, np.nan]])


def create_graph_traces(
    study: Study, positioned: list[tuple[GraphLayout, float, float]], node_size: float, line_width: float
) -> list[Spec]:
    """Any number of graphs, each translated by its offset, in a few traces."""
    curves: dict[str, list[np.ndarray]] = {}
    for drawing, x, y in positioned:
        for colour, points in drawing.curves.items():
            curves.setdefault(colour, []).append(points + np.array([x, y]))
    base_trace = {"type": "scatter", "showlegend": False, "hoverinfo": "skip"}
    traces: list[Spec] = [
        base_trace
        | {
            "mode": "lines",
            "x": points[:, 0],
            "y": points[:, 1],
            "line": {"color": colour, "width": line_width},
            "opacity": 0.75,
        }
        for colour, points in ((colour, np.concatenate(parts)) for colour, parts in curves.items())
    ]
    nodes = [(node, x, y) for drawing, x, y in positioned for node in drawing.nodes]
    heads = [(node, x, y) for node, x, y in nodes if node.reached]
    radius = JUNCTION_RADIUS + 0.02
    arrow = {
        "symbol": "triangle-up",
        "size": node_size / 2,
        "color": GREY,
        "angle": np.array([(270 - node.degrees) % 360 - 180 for node, _, _ in heads]),
    }
    ring = {
        "size": node_size * np.array([1 if node.supervised else 0.62 for node, _, _ in nodes]),
        "color": [node.colour if node.supervised else TRANSPARENT for node, _, _ in nodes],
        "line": {"color": [node.colour for node, _, _ in nodes], "width": line_width},
        "opacity": 1,
    }
    return [
        *traces,
        base_trace
        | {
            "mode": "markers",
            "x": [n.x * radius + x for n, x, _ in heads],
            "y": [n.y * radius + y for n, _, y in heads],
            "marker": arrow,
        },
        base_trace
        | {"mode": "markers", "x": [n.x + x for n, x, _ in nodes], "y": [n.y + y for n, _, y in nodes], "marker": ring}
        | create_hover(
            [f"{escape_html(study.labels[node.state])}<br>{escape_html(node.role)}" for node, _, _ in nodes]
        ),
    ]


def draw_graph(axes: Axes, drawing: GraphLayout, centre: np.ndarray, node_points: float, line_width: float) -> None:
    for colour, points in drawing.curves.items():
        axes.plot(*(points + centre).T, color=colour, linewidth=line_width, alpha=0.8, zorder=1)
    positions = np.array([(node.x, node.y) for node in drawing.nodes])
    half_width = min(0.028, 1.5 / len(positions))
    heads = [
        centre
        + np.array(
            [
                position * (JUNCTION_RADIUS + 0.07),
                *(position * JUNCTION_RADIUS + side * position[::-1] * [1, -1] for side in (half_width, -half_width)),
            ]
        )
        for node, position in zip(drawing.nodes, positions, strict=True)
        if node.reached
    ]
    axes.add_collection(PolyCollection(heads, facecolor=GREY, zorder=2))
    axes.scatter(
        positions[:, 0] + centre[0],
        positions[:, 1] + centre[1],
        s=[(node_points * (1 if node.supervised else 0.62)) ** 2 for node in drawing.nodes],
        c=[node.colour if node.supervised else "white" for node in drawing.nodes],
        edgecolors=[node.colour for node in drawing.nodes],
        linewidths=line_width,
        zorder=3,
    )
