"""What all printed figures share: journal widths, type sizes, provenance and saving."""

import textwrap
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from io import BytesIO
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import QuadMesh
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from taskonomy_core.plotting.palette import (
    CATEGORIES,
    FADE_OPACITY,
    MAX_LABELLED_STATES,
    MISSING_COLOUR,
    format_provenance,
    get_axis_labels,
    get_paradigm_colours,
    shorten_label,
)
from taskonomy_core.study import Study

SINGLE_COLUMN_MM = 89
DOUBLE_COLUMN_MM = 183
MM_PER_INCH = 25.4
DOTS_PER_INCH = 300
NOTEBOOK_DOTS_PER_INCH = 130
DEFAULT_FONT = "DejaVu Sans"
MAX_VECTOR_CELLS = 5000
PROVENANCE_STYLE: dict[str, Any] = {"size": 5.5, "color": "#555555"}
GRID_STYLE: dict[str, Any] = {"color": "#E4E4E4", "linewidth": 0.4}
AXES_LEGEND_STYLE: dict[str, Any] = {
    "loc": "lower center",
    "bbox_to_anchor": (0.5, 1),
    "ncols": 2,
    "frameon": False,
    "fontsize": 7,
    "handletextpad": 0.2,
    "columnspacing": 1,
}

STYLE: dict[Any, Any] = {
    "font.size": 7,
    "axes.titlesize": 7,
    "axes.titley": 1.0,  # else every draw measures the tick labels to place the title
    "legend.frameon": False,
    "legend.handletextpad": 0.2,
    "legend.columnspacing": 1.0,
    "axes.linewidth": 0.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    **{f"grid.{name}": value for name, value in GRID_STYLE.items()},
    "xtick.major.width": 0.5,
    "ytick.major.width": 0.5,
    "xtick.major.size": 2,
    "ytick.major.size": 2,
    "text.parse_math": False,  # a state named $x$ stays text
    "text.hinting": "no_hinting",  # quicker, and a PNG then has the text widths of the vector formats
    "svg.fonttype": "none",
    "svg.hashsalt": "taskonomy",
    "pdf.fonttype": 42,
}

_style_lock = threading.RLock()


class PrintFigure(Figure):
    """Keeps the print style when it is saved or shown later, whatever the user's own settings are."""

    study: Study

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with use_print_style(self.study):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        buffer = BytesIO()
        self.savefig(buffer, format="png", dpi=NOTEBOOK_DOTS_PER_INCH)
        return buffer.getvalue()


@contextmanager
def use_print_style(study: Study) -> Iterator[None]:
    """matplotlib's settings are global, and the dashboard draws for several users at once."""
    texts = [study.manifest.title, *study.labels.values(), *study.paradigms.values(), *study.task_labels.values()]
    texts += (
        [state.label + state.task for state in study.manifest.activation.states] if study.manifest.activation else []
    )
    with _style_lock, matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(STYLE)
        if fallbacks := find_fallback_fonts(frozenset("".join(texts))):
            # Type 42 cannot embed the CFF outlines that many such fonts have.
            matplotlib.rcParams.update({"font.family": [DEFAULT_FONT, *fallbacks], "pdf.fonttype": 3})
        yield


@lru_cache(maxsize=16)
def find_fallback_fonts(characters: frozenset[str]) -> list[str]:
    """Installed font families that have those of `characters` that the default font lacks."""
    missing = {ord(character) for character in characters if character.isprintable()}
    missing -= font_manager.get_font(font_manager.findfont(DEFAULT_FONT)).get_charmap().keys()
    families = []
    for path in (
        sorted(font_manager.findSystemFonts(), key=lambda path: ("bold" in path.casefold(), path)) if missing else ()
    ):
        with suppress(OSError, RuntimeError):  # such as a font of bitmaps
            font = font_manager.get_font(path)
            if covered := missing & font.get_charmap().keys():
                font_manager.fontManager.addfont(path)  # matplotlib's own list may be older than the font
                families.append(font.family_name)
                missing -= covered
    return families


def _wrap_provenance(study: Study, width_mm: float) -> list[str]:
    return textwrap.wrap(format_provenance(study), width=max(round(width_mm * 0.86), 20))


def get_footer_mm(study: Study, width_mm: float) -> float:
    return 1.5 + 2.6 * len(_wrap_provenance(study, width_mm))


def create_page(study: Study, width_mm: float, height_mm: float) -> Figure:
    footer = get_footer_mm(study, width_mm) / height_mm
    figure = PrintFigure(figsize=(width_mm / MM_PER_INCH, height_mm / MM_PER_INCH), dpi=DOTS_PER_INCH)
    figure.study = study
    figure.set_layout_engine("constrained", rect=(0, footer, 1, 1 - footer))
    provenance = "\n".join(_wrap_provenance(study, width_mm))
    figure.text(1 / width_mm, 1 / height_mm, provenance, va="bottom", **PROVENANCE_STYLE)
    return figure


def finish_user_axes(axes: Axes, study: Study) -> None:
    """Write the provenance below `axes`, and keep names with dollar signs as text, as the print style does."""
    lines = _wrap_provenance(study, axes.bbox.width / axes.figure.dpi * MM_PER_INCH)
    anchor = ("axes fraction", axes.xaxis.label if axes.axison else "axes fraction")
    axes.annotate("\n".join(lines), (0, 0), (0, -4), anchor, "offset points", va="top", **PROVENANCE_STYLE)
    for text in axes.findobj(Text):
        if "$" in text.get_text():
            text.set_parse_math(False)


def render_figure(figure: Figure, file_format: str) -> bytes:
    """The first call freezes the layout of a figure from `create_page`, so that every format has the same one."""
    if isinstance(figure, PrintFigure) and (layout_engine := figure.get_layout_engine()):
        with use_print_style(figure.study):
            FigureCanvasAgg(figure)  # its renderer keeps the layout's text metrics for the PNG
            for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
                if not axis.get_label_text():
                    axis.set_label_coords(0.5, 0.5)  # else every draw measures the tick labels to place it
            layout_engine.execute(figure)
            figure.set_layout_engine(None)  # with "none", savefig would still draw the figure twice
    buffer = BytesIO()
    options: dict[str, Any] = {"pil_kwargs": {"compress_level": 3}} if file_format == "png" else {}
    figure.savefig(buffer, format=file_format, dpi=DOTS_PER_INCH, **options)
    return buffer.getvalue()


def create_colour_map(colours: tuple[str, ...]) -> LinearSegmentedColormap:
    return LinearSegmentedColormap.from_list("", colours)


def draw_heatmap(
    axes: Axes,
    values: np.ndarray,
    colours: tuple[str, ...],
    limits: tuple[float, float],
    missing_colour: str = MISSING_COLOUR,
) -> QuadMesh:
    """A heatmap with cell (row, column) centred on those numbers, and row 0 on top."""
    rows, columns = (np.arange(count + 1) - 0.5 for count in values.shape)
    colour_map = create_colour_map(colours).with_extremes(bad=missing_colour)
    mesh = axes.pcolormesh(columns, rows, values, cmap=colour_map, vmin=limits[0], vmax=limits[1])
    mesh.set_rasterized(values.size > MAX_VECTOR_CELLS)
    axes.set_ylim(rows[-1], rows[0])
    axes.spines[:].set_visible(False)
    return mesh


def draw_noise_marks(axes: Axes, marks: np.ndarray) -> None:
    """Fade the cells that are not significant, and put a dot on the significant ones."""
    if (marks == 0).any():
        faded = np.where(marks == 0, 0, np.nan)
        draw_heatmap(axes, faded, ("white", "white"), (0, 1), missing_colour="none").set_alpha(FADE_OPACITY)
    rows, columns = np.nonzero((marks == 1) & (len(marks) <= MAX_LABELLED_STATES))
    axes.plot(
        columns,
        rows,
        "o",
        color="#22262E",
        markersize=4 if len(marks) <= 12 else 2.5,
        markeredgecolor="white",
        markeredgewidth=0.4,
        scalex=False,
        scaley=False,
    )


def label_states(axis: Axis, study: Study, states: list[str], **style: Any) -> None:
    positions, labels = get_axis_labels(study, states)
    axis.set_ticks(positions, labels, size=7 if len(positions) <= 35 else 5, **style)


def draw_legend(
    axes: Axes, handles: Sequence[Artist], labels: Sequence[str], column_count: int, marker_scale: float = 1
) -> None:
    """Above the page or, in a user's figure, above `axes`."""
    if isinstance(axes.figure, PrintFigure):
        axes.figure.legend(handles, labels, loc="outside upper center", ncols=column_count, markerscale=marker_scale)
    else:
        axes.legend(handles, labels, markerscale=marker_scale, **AXES_LEGEND_STYLE)


def draw_paradigm_legend(axes: Axes, study: Study) -> None:
    palette = get_paradigm_colours(study)
    if 1 < len(palette) <= len(CATEGORIES):
        dots = [Line2D([], [], color=colour, marker="o", markersize=4, linestyle="") for colour in palette.values()]
        draw_legend(axes, dots, list(map(shorten_label, palette)), column_count=4)
