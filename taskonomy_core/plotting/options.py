"""The parameters of the figures, and their defaults for a study."""

import math
from typing import Literal, Unpack

from taskonomy_core.allocation.scenario import AllocationOptions, Scenario, create_scenario
from taskonomy_core.allocation.sweeps import compute_total_cost, list_grid_budgets
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.planning.battery import load_battery
from taskonomy_core.study import Study

Measure = Literal["affinity", "distance", "asymmetry"]
Order = Literal["paradigm", "clustering"]
Colouring = Literal["paradigm", "state"]

DEFAULT_MINUTES_SHARE = 2 / 3  # of the time for scanning everything


def resolve_target(study: Study, target: str | None) -> str:
    targets = study.targets
    state = targets[0] if target is None else study.find_state(target, "target")
    if state not in targets:
        raise TaskonomyError(f"`target`: No transfer leads to {study.labels[state]}.")
    return state


def get_default_colour(study: Study) -> Colouring:
    return "paradigm" if len(set(study.paradigms.values())) > 1 else "state"


def get_default_budget(study: Study) -> float:
    """The paper's Fig. 4B, scaled to the study: the second budget of its grid."""
    return list_grid_budgets(study, Scenario(budget=0))[:2][-1]


def get_default_minutes(study: Study, scenario: Scenario) -> float:
    return _round_default_minutes(compute_total_cost(study, scenario.replace(in_minutes=True)))


def get_default_scan_minutes(study: Study) -> float:
    """Rounded as for training data, but long enough for one run."""
    battery = load_battery(study)
    run_minutes = battery.get_run_minutes({})
    return max(_round_default_minutes(battery.measured_protocol @ run_minutes), math.ceil(10 * run_minutes.min()) / 10)


def _round_default_minutes(total_minutes: float) -> float:
    minutes = DEFAULT_MINUTES_SHARE * total_minutes
    return float(5 * round(minutes / 5)) if minutes > 20 else math.ceil(10 * minutes) / 10


def create_default_scenario(
    study: Study, budget: float | None, max_sources: int | None, **options: Unpack[AllocationOptions]
) -> Scenario:
    if budget is None and options.get("minutes") is None:
        budget = get_default_budget(study)
    return create_scenario(study, budget, max_sources, **options)
