"""Eq. 8 for one study and scenario as arrays, apart from any solver.

What is chosen is *items*: single states, or whole tasks. A choice is a boolean array over the items. Items, targets
and transfers are ordered by name, so the same table in any order is the same problem with the same answer.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from taskonomy_core.allocation.references import References, find_references
from taskonomy_core.allocation.result import Allocation, Assignment, Status
from taskonomy_core.allocation.scenario import Scenario
from taskonomy_core.caching import cache_per_study
from taskonomy_core.errors import SolverError
from taskonomy_core.study import Study

BUDGET_TOLERANCE = 1e-9  # so that costs of 0.1 and 0.2 fit a budget of 0.3


@dataclass(frozen=True)
class Problem:
    study: Study
    scenario: Scenario
    state_items: np.ndarray
    """Each state's item, in the study's order of states."""
    costs: np.ndarray
    required: np.ndarray
    allowed: np.ndarray
    """These three are by item."""
    targets: list[str]
    """The states that must be covered."""
    target_items: np.ndarray
    weights: np.ndarray
    """These two are by target."""
    references: References
    """By target, the model whose distance is subtracted from those of its transfers."""
    rows: np.ndarray
    """Each usable transfer's row in `Study.transfers`: by target, then by size, then by name."""
    edge_targets: np.ndarray
    edge_items: np.ndarray
    """(transfers, largest size): the items of its sources, padded with the first."""
    distances: np.ndarray

    def with_distances(self, distances: np.ndarray) -> Problem:
        """`distances` is row for row with `Study.transfers`."""
        references = _get_references(self.study, self.scenario, self.targets, distances)
        return replace(self, distances=distances[self.rows], references=references)

    def with_budget(self, budget: float) -> Problem:
        return replace(self, scenario=self.scenario.model_copy(update={"budget": budget}))

    @cached_property
    def penalties(self) -> np.ndarray:
        """Each transfer's term of the objective."""
        return self.weights[self.edge_targets] * (self.distances - self.references.distances[self.edge_targets])

    def get_linear_objective(self, usage: np.ndarray) -> tuple[np.ndarray, float]:
        """`usage @ penalties` as coefficients by row of `Study.transfers`, and a constant. The references are held."""
        coefficients, weighted = np.zeros(len(self.study.transfers)), usage * self.weights[self.edge_targets]
        coefficients[self.rows] = weighted
        by_target, is_transfer = np.bincount(self.edge_targets, weighted, len(self.targets)), self.references.rows >= 0
        coefficients[self.references.rows[is_transfer]] -= by_target[is_transfer]
        return coefficients, -float(by_target[~is_transfer] @ self.references.distances[~is_transfer])

    @cached_property
    def is_single(self) -> np.ndarray:
        return (self.edge_items == self.edge_items[:, :1]).all(axis=1)

    def minimize_by_target(self, values: np.ndarray) -> np.ndarray:
        """The least of each target's `values`, which are by transfer; infinite where it has none."""
        minima = np.full(len(self.targets), np.inf)
        np.minimum.at(minima, self.edge_targets, values)
        return minima

    def compute_lower_bound(self) -> float:
        """Every target gets its closest transfer, and the budget removes the largest terms as a fractional knapsack."""
        minima = np.nan_to_num(self.minimize_by_target(self.penalties), posinf=0)
        savings = np.bincount(self.target_items, minima.clip(0), len(self.costs))
        order = np.arctan2(self.costs, savings).argsort()  # by cost per saving, either of which may be 0
        spent, saved = (np.append(0, values[order].cumsum()) for values in (self.costs, savings))
        return math.fsum(minima) - float(np.interp(self.scenario.budget * (1 + BUDGET_TOLERANCE), spent, saved))

    def compute_cost(self, choice: np.ndarray) -> float:
        return math.fsum(self.costs[choice])

    def is_affordable(self, choice: np.ndarray) -> bool:
        return self.compute_cost(choice) <= self.scenario.budget * (1 + BUDGET_TOLERANCE)

    def assign(self, choice: np.ndarray) -> np.ndarray:
        """By target, its closest available transfer; -1 where it has none or is supervised."""
        edges = np.flatnonzero(choice[self.edge_items].all(axis=1) & ~choice[self.target_items][self.edge_targets])
        edges = edges[self.distances[edges].argsort(kind="stable")]
        targets, first = np.unique(self.edge_targets[edges], return_index=True)
        assigned = np.full(len(self.targets), -1)
        assigned[targets] = edges[first]
        return assigned

    def compute_objective(self, choice: np.ndarray, scored_by: Problem | None = None) -> float:
        """Infinite if a target is left uncovered. With `scored_by`, the assigned transfers pay its penalties."""
        edges = self.assign(choice)[~choice[self.target_items]]
        return math.inf if (edges < 0).any() else math.fsum((scored_by or self).penalties[edges])

    def drop_idle_items(self, choice: np.ndarray) -> np.ndarray:
        """Without the items that are not required, hold no target and are no target's source."""
        useful, edges = self.required.copy(), self.assign(choice)
        assigned: np.ndarray = edges[edges >= 0]
        source_items: np.ndarray = self.edge_items[assigned]  # nested in one expression, mypy takes minutes
        useful[self.target_items] = True
        useful[source_items] = True
        return choice & useful

    def break_ties(self, choice: np.ndarray) -> np.ndarray:
        """A choice that is no worse, in which the budget that gains nothing goes to the targets of highest weight.

        A target that is reached by its best model has no excess, so supervising it ties with leaving it out.
        """
        if not self.scenario.minimizes_excess or not math.isfinite(objective := self.compute_objective(choice)):
            return choice
        priorities = np.zeros(len(self.costs))
        np.maximum.at(priorities, self.target_items, self.weights)
        order, items = (-priorities).argsort(kind="stable"), np.arange(len(self.costs))
        has_excess = np.bincount(self.target_items, self.minimize_by_target(self.penalties), len(items)) > 0
        for item in order[(choice & ~self.required & ~has_excess)[order]][::-1]:
            if self.compute_objective(reduced := choice & (items != item)) <= objective:
                choice = reduced
        for item in order[(self.allowed & (priorities > 0))[order]]:
            if self.is_affordable(extended := choice | (items == item)):
                choice = extended
        return choice

    def create_allocation(self, choice: np.ndarray, status: Status, gap: float = 0.0) -> Allocation:
        """Rebuild the answer from `choice` alone, and check it against every constraint of Eq. 8."""
        objective = self.compute_objective(choice)
        rules = {
            "the budget": self.is_affordable(choice),
            "coverage": math.isfinite(objective),
            "the required states": choice[self.required].all(),
            "the excluded states": self.allowed[choice].all(),
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise SolverError(f"The solver's answer breaks {' and '.join(broken)}, so it was discarded.")
        choice, study = self.drop_idle_items(choice), self.study
        edges = {target: edge for target, edge in zip(self.targets, self.assign(choice), strict=True) if edge >= 0}
        sources = study.transfers["sources"].to_numpy()
        assignments = [
            Assignment(state, list(sources[self.rows[edges[state]]]), float(self.distances[edges[state]]))
            for state in study.state_names
            if state in edges
        ]
        supervised = list(compress(study.state_names, choice[self.state_items]))
        tasks = list(dict.fromkeys(study.tasks[state] for state in supervised))
        return Allocation(
            status,
            objective,
            supervised,
            assignments,
            self.compute_cost(choice),
            gap,
            tasks=tasks,
            max_sources=self.scenario.max_sources,
            exact=self.scenario.exact,
        )


def build_problem(study: Study, scenario: Scenario) -> Problem:
    study.require_learned()
    scenario, states = scenario.resolve_names(study), pd.Index(study.state_names)
    _, state_items = np.unique(
        list(study.tasks.values()) if scenario.chooses_tasks(study) else study.state_names, return_inverse=True
    )
    costs = np.bincount(state_items, list(scenario.get_costs(study).values()))
    required, excluded = (
        np.bincount(state_items, states.isin(names)) > 0 for names in (scenario.require, scenario.exclude)
    )
    targets = sorted(set(study.targets) - set(scenario.source_only))
    target_states = states.get_indexer(pd.Index(targets))
    target_of_state = np.full(len(states), -1)
    target_of_state[target_states] = range(len(targets))
    rows, edge_states, source_states = _index_transfers(study)
    sizes, edge_items = study.transfers["size"].to_numpy()[rows], state_items[source_states[:, : scenario.max_sources]]
    usable = (sizes == scenario.max_sources) if scenario.exact else (sizes <= scenario.max_sources)
    usable &= (target_of_state[edge_states] >= 0) & ~excluded[edge_items].any(axis=1)
    usable &= (edge_items != state_items[edge_states, None]).all(axis=1)  # a source in the target's own task
    distances = study.transfers["distance"].to_numpy()
    return Problem(
        study=study,
        scenario=scenario,
        state_items=state_items,
        costs=costs,
        required=required,
        allowed=~excluded,
        targets=targets,
        target_items=state_items[target_states],
        weights=np.array([scenario.weights.get(target, 1.0) for target in targets]),
        references=_get_references(study, scenario, targets, distances),
        rows=rows[usable],
        edge_targets=target_of_state[edge_states[usable]],
        edge_items=edge_items[usable],
        distances=distances[rows[usable]],
    )


def _get_references(study: Study, scenario: Scenario, targets: list[str], distances: np.ndarray) -> References:
    """Eq. 8 charges about 1 for any state that is not supervised. With weights or costs, that would dominate."""
    if scenario.minimizes_excess:
        return find_references(study, targets, distances, scenario.max_sources, scenario.exact)
    return References(np.full(len(targets), -1), np.zeros(len(targets)))


@cache_per_study
def _index_transfers(study: Study) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of `Study.transfers` by target and size, and the state indices of their targets and padded sources."""
    transfers = study.transfers.sort_values(["target", "size"], kind="stable")
    indices, width = {state: index for index, state in enumerate(study.state_names)}, study.largest_set
    sources = [
        [indices[source] for source in (*names, *names[:1] * (width - len(names)))] for names in transfers["sources"]
    ]
    return transfers.index.to_numpy(), transfers["target"].map(indices).to_numpy(), np.array(sources)
