"""Scenarios and allocations in words and tables."""

import numpy as np
import pandas as pd

from taskonomy_core.allocation.result import Allocation
from taskonomy_core.allocation.scenario import Scenario
from taskonomy_core.allocation.sweeps import solve_cached
from taskonomy_core.errors import UnavailableError
from taskonomy_core.study import Study
from taskonomy_core.text import join_with_and


def describe_set_size(scenario: Scenario) -> str:
    if scenario.max_sources == 1:
        return "single sources"
    return f"sets of {'exactly' if scenario.exact else 'up to'} {scenario.max_sources} sources"


def get_objective_name(scenario: Scenario) -> str:
    name = "total excess distance" if scenario.minimizes_excess else "total distance"
    return f"weighted {name}" if any(weight != 1 for weight in scenario.weights.values()) else name


def describe_constraints(study: Study, scenario: Scenario) -> str:
    lists = {"Required": scenario.require, "Excluded": scenario.exclude, "Source only": scenario.source_only}
    groups = {name: [study.labels[state] for state in states] for name, states in lists.items()}
    for name, amounts in {"Weights": scenario.weights, "Costs": scenario.costs}.items():
        groups[name] = [f"{study.labels[state]} {amount:g}" for state, amount in amounts.items()]
    if scenario.in_minutes:
        groups["Minutes given"] = [
            f"{study.task_labels[task]} {value:g}" for task, value in scenario.task_minutes.items()
        ]
    excess = " Excess distance is a transfer's distance less that of the target's own model (0 where there is none)."
    listed = "".join(f" {name}: {', '.join(parts)}." for name, parts in groups.items() if parts)
    return listed + (excess if scenario.minimizes_excess else "")


def describe_change(study: Study, before: Allocation, after: Allocation, objective_name: str | None) -> str:
    """What a move of the controls did. `objective_name` is None where the two objectives are not comparable."""
    if before.objective is None or after.objective is None:
        return ""
    added = [study.labels[state] for state in after.supervised if state not in before.supervised]
    removed = [study.labels[state] for state in before.supervised if state not in after.supervised]
    earlier = {assignment.target: assignment.sources for assignment in before.assignments}
    rerouted = sum(earlier.get(a.target, a.sources) != a.sources for a in after.assignments)
    parts = [f"{verb} {join_with_and(names)}" for verb, names in (("added", added), ("removed", removed)) if names]
    parts += [f"new sources for {rerouted} target(s)"] if rerouted else []
    change = f"; {objective_name} {after.objective - before.objective:+.4f}" if objective_name else ""
    return f"Last change: {'; '.join(parts) or 'the same solution'}{change}."


def describe_budget(scenario: Scenario) -> str:
    return f"{scenario.budget:g} minutes per subject" if scenario.in_minutes else f"a budget of {scenario.budget:g}"


def describe_allocation(study: Study, scenario: Scenario, allocation: Allocation) -> str:
    if allocation.status == "infeasible":
        return f"There is no solution. {allocation.reason}"
    chosen = join_with_and([study.labels[state] for state in allocation.supervised], max_count=12) or "nothing"
    sentence = f"With {describe_budget(scenario)}, supervise {chosen}"
    if count := len(allocation.assignments):
        others = "the other state is" if count == 1 else f"the other {count} are"
        sentence += f"; {others} reached at a {get_objective_name(scenario)} of {allocation.objective:.4f}"
    return f"{sentence}. That spends {allocation.spent:.4g} of {scenario.budget:g}.{describe_gap(allocation)}"


def describe_gap(allocation: Allocation) -> str:
    if allocation.status != "feasible":
        return ""
    return f" Time ran out before a proof: the best objective could be up to {allocation.gap:.3g} lower."


def tabulate_roles(study: Study, allocation: Allocation) -> pd.DataFrame:
    rows: list[tuple[str, str, tuple[str, ...], float]] = [(s, "supervised", (), np.nan) for s in allocation.supervised]
    rows += [(a.target, "transfer", tuple(a.sources), a.distance) for a in allocation.assignments]
    listed = {state for state, *_ in rows}
    rows += [(state, "not used", (), np.nan) for state in study.state_names if state not in listed]
    return pd.DataFrame(rows, columns=["state", "role", "sources", "distance"])


def tabulate_alternatives(study: Study, scenario: Scenario, count: int) -> pd.DataFrame:
    """The next-best choices, each as swaps from the best."""
    best = solve_cached(study, scenario.replace(alternatives=count))
    rows = [
        {
            "rank": rank,
            "gap": (other.objective or 0) - (best.objective or 0),
            get_objective_name(scenario): other.objective,
            "adds": ", ".join(study.labels[state] for state in other.supervised if state not in best.supervised),
            "removes": ", ".join(study.labels[state] for state in best.supervised if state not in other.supervised),
            "proven": other.status == "optimal",
        }
        for rank, other in enumerate(best.alternatives, start=2)
    ]
    if not rows:
        raise UnavailableError("No other choice was found within the budget, the constraints and the time limit.")
    return pd.DataFrame(rows)
