"""Scenarios and allocations in words and tables."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from taskonomy_core.allocation.result import Allocation
from taskonomy_core.allocation.scenario import Scenario
from taskonomy_core.allocation.sweeps import solve_cached
from taskonomy_core.errors import UnavailableError
from taskonomy_core.study import Study
from taskonomy_core.text import join_with_and

MINUTES_PURPOSE = (
    "This chooses training data for reconstruction models. It is not a scanning protocol for individual maps."
)


def describe_set_size(scenario: Scenario) -> str:
    if scenario.max_sources == 1:
        return "single sources"
    return f"sets of {'exactly' if scenario.exact else 'up to'} {scenario.max_sources} sources"


def get_objective_name(scenario: Scenario) -> str:
    name = "total excess distance" if scenario.minimizes_excess else "total distance"
    return f"weighted {name}" if scenario.is_weighted else name


def list_item_labels(study: Study, scenario: Scenario, states: Iterable[str]) -> list[str]:
    """The labels of `states` or, where whole tasks are chosen, of their tasks."""
    labels = scenario.get_item_labels(study)
    return list(dict.fromkeys(labels[state] for state in states))


def get_item_noun(study: Study, scenario: Scenario) -> str:
    return "tasks" if scenario.chooses_tasks(study) else "states"


def prepend_caveat(allocation: Allocation, text: str) -> str:
    return f"{allocation.caveat} {text}".lstrip()


def describe_constraints(study: Study, scenario: Scenario) -> str:
    groups = {
        "Required": list_item_labels(study, scenario, scenario.require),
        "Excluded": list_item_labels(study, scenario, scenario.exclude),
        "Source only": [study.labels[state] for state in scenario.source_only],
    }
    for name, amounts in {"Weights": scenario.weights, "Costs": scenario.costs}.items():
        groups[name] = [f"{study.labels[state]} {amount:g}" for state, amount in amounts.items()]
    if scenario.in_minutes:
        groups["Minutes given"] = [
            f"{study.task_labels[task]} {value:g}" for task, value in scenario.task_minutes.items()
        ]
    excess = (
        " Excess distance is a transfer's distance less that of the target's best model at this set size, its own "
        "included (0 where it has no own model)."
    )
    entries = "".join(f" {name}: {', '.join(parts)}." for name, parts in groups.items() if parts)
    return entries + (excess if scenario.minimizes_excess else "")


def describe_change(
    study: Study, before: Allocation, after: Allocation, objective_name: str | None, scenario: Scenario | None = None
) -> str:
    """What a move of the controls did. `objective_name` is None where the two objectives are not comparable.

    It names tasks where `scenario` chooses them, and else states.
    """
    if before.objective is None or after.objective is None:
        return ""
    added, removed = _list_swaps(study, scenario or Scenario(budget=0), before, after)
    earlier = {assignment.target: assignment.sources for assignment in before.assignments}
    rerouted = sum(earlier.get(transfer.target, transfer.sources) != transfer.sources for transfer in after.assignments)
    parts = [f"{verb} {join_with_and(names)}" for verb, names in (("added", added), ("removed", removed)) if names]
    parts += [f"new sources for {rerouted} target(s)"] if rerouted else []
    change = f"; {objective_name} {after.objective - before.objective:+.4f}" if objective_name else ""
    return f"Last change: {'; '.join(parts) or 'the same solution'}{change}."


def _list_swaps(study: Study, scenario: Scenario, before: Allocation, after: Allocation) -> tuple[list[str], list[str]]:
    """The labels of the items that `after` adds, and of those that it removes."""
    earlier, later = (list_item_labels(study, scenario, solution.supervised) for solution in (before, after))
    return [label for label in later if label not in earlier], [label for label in earlier if label not in later]


def describe_budget(scenario: Scenario) -> str:
    return f"{scenario.budget:g} minutes per subject" if scenario.in_minutes else f"a budget of {scenario.budget:g}"


def describe_allocation(study: Study, scenario: Scenario, allocation: Allocation) -> str:
    if allocation.status == "infeasible":
        return f"There is no solution. {allocation.reason}"
    chosen = join_with_and(list_item_labels(study, scenario, allocation.supervised), max_count=12) or "nothing"
    sentence = prepend_caveat(allocation, f"With {describe_budget(scenario)}, supervise {chosen}")
    if count := len(allocation.assignments):
        others = (
            "the other state is" if count == 1 else f"the other {count} {'states ' * scenario.chooses_tasks(study)}are"
        )
        sentence += f"; {others} reached at a {get_objective_name(scenario)} of {allocation.objective:.4f}"
    purpose = f" {MINUTES_PURPOSE}" if scenario.in_minutes else ""
    return f"{sentence}. That spends {allocation.spent:.4g} of {scenario.budget:g}.{describe_gap(allocation)}{purpose}"


def describe_gap(allocation: Allocation) -> str:
    if allocation.status != "feasible":
        return ""
    return f" Time ran out before a proof: the best objective could be up to {allocation.gap:.3g} lower."


def tabulate_roles(study: Study, allocation: Allocation) -> pd.DataFrame:
    rows: list[tuple[str, str, tuple[str, ...], float]] = [(s, "supervised", (), np.nan) for s in allocation.supervised]
    rows += [
        (transfer.target, "transfer", tuple(transfer.sources), transfer.distance) for transfer in allocation.assignments
    ]
    used_states = {state for state, *_ in rows}
    rows += [(state, "not used", (), np.nan) for state in study.state_names if state not in used_states]
    return pd.DataFrame(rows, columns=["state", "role", "sources", "distance"])


def tabulate_alternatives(study: Study, scenario: Scenario, count: int) -> pd.DataFrame:
    """The next-best choices, each as swaps from the best."""
    best = solve_cached(study, scenario.replace(alternatives=count))
    rows = [
        {
            "rank": rank,
            "gap": (other.objective or 0) - (best.objective or 0),
            get_objective_name(scenario): other.objective,
            **dict(zip(("adds", "removes"), map(", ".join, _list_swaps(study, scenario, best, other)), strict=True)),
            "proven": other.status == "optimal",
        }
        for rank, other in enumerate(best.alternatives, start=2)
    ]
    if not rows:
        raise UnavailableError("No other choice was found within the budget, the constraints and the time limit.")
    return pd.DataFrame(rows)
