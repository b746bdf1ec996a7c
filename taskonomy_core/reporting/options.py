"""The parameters of a bundle: those of its figures, and which figures and formats it has."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self, TypedDict, get_args

from taskonomy_core.allocation.scenario import Choose
from taskonomy_core.errors import SolverError, UnavailableError, require_choice
from taskonomy_core.plotting.engines import FigureData
from taskonomy_core.plotting.figure_options import FigureOptions
from taskonomy_core.plotting.options import Colouring, Measure, Order
from taskonomy_core.plotting.registry import FIGURES, FigureInputs
from taskonomy_core.study import Study

Format = Literal["pdf", "svg", "png", "csv"]


class BundleKeywords(TypedDict, total=False):
    """The keywords of `build_bundle`: the fields of `BundleOptions`, before validation."""

    figures: Sequence[str]
    formats: Sequence[Format]
    measure: Measure
    order: Order
    mark_noise: bool
    target: str
    colour: Colouring
    highlight: Sequence[str]
    budget: float
    minutes: float | None
    max_sources: int
    choose: Choose | None
    exact: bool
    task_minutes: Mapping[str, float]
    require: Sequence[str]
    exclude: Sequence[str]
    weights: Mapping[str, float]
    source_only: Sequence[str]
    costs: Mapping[str, float]
    scan_minutes: float | None
    runs: Mapping[str, int]
    contrasts: Sequence[str]
    map_weights: Mapping[str, float]
    max_runs: int | None
    require_tasks: Sequence[str] | None
    exclude_tasks: Sequence[str] | None
    run_minutes: Mapping[str, float]


class BundleOptions(FigureOptions):
    figures: tuple[str, ...] = tuple(FIGURES)
    formats: tuple[Format, ...] = get_args(Format)

    def replace(self, study: Study, **changes: Any) -> Self:
        options = super().replace(study, **changes)
        for name in options.figures:
            require_choice("figures", name, FIGURES)
        return options

    def compute_figure(self, name: str, study: Study, other: Study | None = None) -> FigureData:
        return FIGURES[name].compute(FigureInputs(study, self, other))

    def list_figures(self, other: Study | None) -> list[str]:
        return [name for name in FIGURES if name in self.figures and (other or name != "comparison")]

    def find_unavailable_figures(self, study: Study, other: Study | None = None) -> dict[str, str]:
        """The reason for each selected figure that cannot be drawn, found without resampling."""
        reasons = {}
        for name in self.list_figures(other):
            try:
                (FIGURES[name].check or FIGURES[name].compute)(FigureInputs(study, self, other))
            except (UnavailableError, SolverError) as error:
                reasons[name] = str(error)
        return reasons
