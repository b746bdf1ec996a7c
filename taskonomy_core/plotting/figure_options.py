"""The parameters of a set of figures, checked against a study."""

from typing import Any, Self

from pydantic import Field

from taskonomy_core.allocation.scenario import Amount, Constraints, Scenario, get_default_set_size
from taskonomy_core.errors import TaskonomyError, UnavailableError, validate_parameters
from taskonomy_core.planning.battery import load_battery
from taskonomy_core.planning.plan import create_request
from taskonomy_core.planning.request import (
    MaxRuns,
    Minutes,
    PlanOptions,
    PlanRequest,
    RunCount,
    RunMinutes,
    Texts,
    Weight,
)
from taskonomy_core.plotting.options import (
    Colouring,
    Measure,
    Order,
    get_default_budget,
    get_default_colour,
    get_default_minutes,
    get_default_scan_minutes,
    resolve_target,
)
from taskonomy_core.study import Study

LIVE_SOLVE_SECONDS = 5.0
PLAN_FIELDS = ("runs", "contrasts", "map_weights", "require_tasks", "exclude_tasks", "run_minutes")


class FigureOptions(Constraints):
    """`build_bundle` documents the fields."""

    budget: Amount
    minutes: Amount | None = None
    measure: Measure = "affinity"
    order: Order = "paradigm"
    mark_noise: bool = True
    target: str = ""
    colour: Colouring = "paradigm"
    highlight: tuple[str, ...] = ()
    scan_minutes: Minutes | None = None
    runs: dict[str, RunCount] = Field(default_factory=dict)
    contrasts: Texts = ()
    map_weights: dict[str, Weight] = Field(default_factory=dict)
    max_runs: MaxRuns | None = None
    require_tasks: Texts | None = None
    exclude_tasks: Texts | None = None
    run_minutes: dict[str, RunMinutes] = Field(default_factory=dict)

    @classmethod
    def create_default(cls, study: Study) -> Self:
        if not study.has_transfers:
            return cls(budget=0)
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

    def get_minutes_scenario(self, study: Study) -> Scenario:
        """`scenario` in minutes. Costs that were given for a budget of states are not minutes, and are left out."""
        study.require_transfers()
        if self.minutes is not None:
            return self.scenario
        scenario = self.scenario.replace(in_minutes=True, costs={})
        try:
            return scenario.replace(budget=get_default_minutes(study, scenario)).resolve_names(study)
        except TaskonomyError as error:  # such as a task that is both required and excluded
            raise UnavailableError(str(error)) from error

    def get_request(self, study: Study) -> PlanRequest:
        """The planner's parameters. Where it has none of its own, it takes those of an allocation in minutes."""
        battery = load_battery(study)
        shared = PlanOptions(contrasts=self.contrasts, weights=self.map_weights, run_minutes=self.run_minutes)
        if any(self.runs.values()):
            return create_request(study, **shared | {"runs": self.runs})
        minutes = next(m for m in (self.scan_minutes, self.minutes, get_default_scan_minutes(study)) if m is not None)

        def inherit_tasks(tasks: tuple[str, ...] | None, states: tuple[str, ...]) -> tuple[str, ...]:
            is_by_task = self.minutes is not None and self.scenario.chooses_tasks(study)
            inherited = (study.tasks[state] for state in states if is_by_task and study.tasks[state] in battery.tasks)
            return tuple(inherited) if tasks is None else tasks

        require = inherit_tasks(self.require_tasks, self.require)
        exclude = inherit_tasks(self.exclude_tasks, self.exclude)
        return create_request(
            study, minutes, **shared | {"max_runs": self.max_runs, "require": require, "exclude": exclude}
        )

    def replace(self, study: Study, **changes: Any) -> Self:
        """Raises `TaskonomyError` for a value that does not suit `study`."""
        options = validate_parameters(type(self), self.model_dump() | changes)
        options = options.model_copy(
            update=options.scenario.resolve_names(study).model_dump(include=set(Constraints.model_fields))
            | {
                "target": resolve_target(study, options.target or None) if study.has_transfers else "",
                "highlight": tuple(dict.fromkeys(study.find_state(state, "highlight") for state in options.highlight)),
            }
        )
        if any(getattr(options, name) for name in PLAN_FIELDS):
            options.get_request(study)
        return options
