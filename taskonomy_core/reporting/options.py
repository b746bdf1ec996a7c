"""The parameters of a set of figures, checked against a study."""

import inspect
from collections.abc import Callable
from typing import Any, Literal, Self, get_args

from taskonomy_core.allocation.scenario import Amount, Constraints, Scenario, get_default_set_size
from taskonomy_core.errors import SolverError, TaskonomyError, UnavailableError, require_choice, validate_parameters
from taskonomy_core.plotting.options import (
    Colouring,
    Measure,
    Order,
    get_default_budget,
    get_default_colour,
    get_default_minutes,
    resolve_target,
)
from taskonomy_core.plotting.registry import FIGURES
from taskonomy_core.study import Study

Format = Literal["pdf", "svg", "png", "csv"]

LIVE_SOLVE_SECONDS = 5.0


class BundleOptions(Constraints):
    """`build_bundle` documents the fields."""

    budget: Amount
    minutes: Amount | None = None
    measure: Measure = "affinity"
    order: Order = "paradigm"
    mark_noise: bool = True
    target: str
    colour: Colouring = "paradigm"
    highlight: tuple[str, ...] = ()
    figures: tuple[str, ...] = tuple(FIGURES)
    formats: tuple[Format, ...] = get_args(Format)

    @classmethod
    def create_default(cls, study: Study) -> Self:
        return cls(
            target=study.targets[0],
            colour=get_default_colour(study),
            budget=get_default_budget(study),
            max_sources=get_default_set_size(study),
        )

    @property
    def scenario(self) -> Scenario:
        """In minutes where `minutes` is set."""
        limit = self.budget if self.minutes is None else self.minutes
        constraints = self.model_dump(include=set(Constraints.model_fields))
        return Scenario(
            **constraints, budget=limit, in_minutes=self.minutes is not None, time_limit_seconds=LIVE_SOLVE_SECONDS
        )

    def get_protocol(self, study: Study) -> Scenario:
        """`scenario` in minutes. Costs that were given for a budget of states are not minutes, and are left out."""
        if self.minutes is not None:
            return self.scenario
        scenario = self.scenario.replace(in_minutes=True, costs={})
        try:
            return scenario.replace(budget=get_default_minutes(study, scenario)).resolve_names(study)
        except TaskonomyError as error:  # such as a task that is both required and excluded
            raise UnavailableError(str(error)) from error

    def replace(self, study: Study, **changes: Any) -> Self:
        """Raises `TaskonomyError` for a value that does not suit `study`."""
        options = validate_parameters(type(self), self.model_dump() | changes)
        for name in options.figures:
            require_choice("figures", name, FIGURES)
        return options.model_copy(
            update=options.scenario.resolve_names(study).model_dump(include=set(Constraints.model_fields))
            | {
                "target": resolve_target(study, options.target),
                "highlight": tuple(dict.fromkeys(study.find_state(state, "highlight") for state in options.highlight)),
            }
        )

    def apply[Result](self, function: Callable[..., Result], study: Study, other: Study | None = None) -> Result:
        """Call one of a `FigureSpec`'s functions with the options that its signature names."""
        special: dict[str, Callable[[], object]] = {
            "other": lambda: other,
            "protocol": lambda: self.get_protocol(study),
        }
        _, *names = inspect.signature(function).parameters
        return function(study, **{name: special[name]() if name in special else getattr(self, name) for name in names})

    def list_figures(self, other: Study | None) -> list[str]:
        return [name for name in FIGURES if name in self.figures and (other or name != "comparison")]

    def find_unavailable_figures(self, study: Study, other: Study | None = None) -> dict[str, str]:
        """The reason for each selected figure that cannot be drawn, found without resampling."""
        reasons = {}
        for name in self.list_figures(other):
            try:
                self.apply(FIGURES[name].check or FIGURES[name].compute, study, other)
            except (UnavailableError, SolverError) as error:
                reasons[name] = str(error)
        return reasons
