"""Eq. 8 for one study and scenario as arrays, apart from any solver.

What is chosen is *items*: single states, or whole tasks. A choice is a boolean array over the items. Items, targets
and transfers are ordered by name, so the same table in any order is the same problem with the same answer.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import compress
from typing import NamedTuple

import numpy as np

from taskonomy_core.allocation.references import References, find_references
from taskonomy_core.allocation.result import Allocation, Assignment, Status
from taskonomy_core.allocation.scenario import Scenario
from taskonomy_core.caching import cache_per_study
from taskonomy_core.errors import SolverError
from taskonomy_core.study import Study

BUDGET_TOLERANCE = 1e-9  # so that costs of 0.1 and 0.2 fit a budget of 0.3
RANKS_PER_STEP = 32  # of each target's transfers, that `Problem.assign` tries at once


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

    def select_transfers(self, mask: np.ndarray) -> Problem:
        return replace(
            self,
            rows=self.rows[mask],
            edge_targets=self.edge_targets[mask],
            edge_items=self.edge_items[mask],
            distances=self.distances[mask],
        )

    @property
    def capacity(self) -> float:
        """The largest total cost that fits the budget."""
        return self.scenario.budget * (1 + BUDGET_TOLERANCE)

    @cached_property
    def penalties(self) -> np.ndarray:
        """Each transfer's term of the objective."""
        return self.weights[self.edge_targets] * (self.distances - self.references.distances[self.edge_targets])

    @cached_property
    def cover_targets(self) -> np.ndarray:
        """A cover is a way to serve a target: first each transfer, then each target's own supervision."""
        return np.append(self.edge_targets, np.arange(len(self.targets)))

    @cached_property
    def cover_items(self) -> np.ndarray:
        """(largest size, covers), padded like `edge_items`."""
        return np.hstack([self.edge_items.T, np.tile(self.target_items, (self.edge_items.shape[1], 1))])

    @cached_property
    def cover_penalties(self) -> np.ndarray:
        return np.append(self.penalties, np.zeros(len(self.targets)))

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
        return math.fsum(minima) - float(savings @ self.solve_knapsack(savings)[0])

    def solve_knapsack(self, savings: np.ndarray) -> tuple[np.ndarray, float]:
        """The shares of the items that save most within the budget, and the saving per cost at the margin.

        `savings` is by item, and not negative.
        """
        shares = (self.required | (self.allowed & (self.costs == 0))).astype(float)
        items = np.flatnonzero(self.allowed & (shares == 0))
        items = items[(-savings[items] / self.costs[items]).argsort(kind="stable")]
        costs = self.costs[items]
        shares[items] = ((self.capacity - self.costs @ shares - costs.cumsum() + costs) / costs).clip(0, 1)
        marginal = items[shares[items] < 1][:1]
        return shares, float((savings[marginal] / self.costs[marginal]).sum())

    def compute_cost(self, choice: np.ndarray) -> float:
        return math.fsum(self.costs[choice])

    def is_affordable(self, choice: np.ndarray) -> bool:
        return self.compute_cost(choice) <= self.capacity

    @cached_property
    def _ranked_transfers(self) -> np.ndarray:
        """(ranks, targets): each target's transfers, closest first, padded with at least one -1."""
        counts = np.bincount(self.edge_targets, minlength=len(self.targets))
        is_transfer = np.arange(counts.max(initial=0) + 1) < counts[:, None]
        distances = np.full(is_transfer.shape, np.inf)
        distances[is_transfer] = self.distances
        return np.where(is_transfer, distances.argsort(kind="stable") + (counts.cumsum() - counts)[:, None], -1).T

    def assign(self, choices: np.ndarray) -> np.ndarray:
        """(..., targets): each target's closest available transfer; -1 where it has none or is supervised."""
        ranked, by_item = self._ranked_transfers, np.ascontiguousarray(choices.reshape(-1, len(self.costs)).T)
        last_rank, is_supervised = len(ranked) - 1, by_item[self.target_items]
        # The highest priority among a target's available transfers gives the first of them, quicker than argmax does.
        priorities = np.arange(last_rank, 0, -1, dtype=np.min_scalar_type(last_rank))[:, None, None]
        best, pending = np.zeros(is_supervised.shape, priorities.dtype), np.arange(by_item.shape[1])
        for start in range(0, last_rank, RANKS_PER_STEP):
            ranks, chosen = slice(start, min(start + RANKS_PER_STEP, last_rank)), by_item.take(pending, axis=1)
            is_available = reduce(
                np.logical_and, (chosen.take(items[ranked[ranks]], axis=0) for items in self.edge_items.T)
            )
            best[:, pending] = np.maximum(
                best[:, pending], (is_available.view(np.uint8) * priorities[ranks]).max(axis=0)
            )
            if not len(pending := np.flatnonzero(((best == 0) & ~is_supervised).any(axis=0))):
                break
        edges = ranked[last_rank - best * ~is_supervised, np.arange(len(self.targets))[:, None]]
        return edges.T.reshape(*choices.shape[:-1], len(self.targets))

    def get_assigned_penalties(self, choices: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """(..., targets): the objective's terms under the `edges` of `assign`. Infinite for an uncovered target."""
        return np.where(choices[..., self.target_items], 0, np.append(self.penalties, np.inf)[edges])

    def compute_objective(self, choice: np.ndarray) -> float:
        return math.fsum(self.get_assigned_penalties(choice, self.assign(choice)))

    def drop_idle_items(self, choice: np.ndarray) -> np.ndarray:
        """Without the items that are not required, hold no target and are no target's source."""
        is_needed, edges = self.required.copy(), self.assign(choice)
        assigned: np.ndarray = edges[edges >= 0]
        source_items: np.ndarray = self.edge_items[assigned]  # nested in one expression, mypy takes minutes
        is_needed[self.target_items] = True
        is_needed[source_items] = True
        return choice & is_needed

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
        if violated := [rule for rule, holds in rules.items() if not holds]:
            raise SolverError(f"The solver's answer breaks {' and '.join(violated)}, so it was discarded.")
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
    scenario, states = scenario.resolve_names(study), study.state_names
    _, state_items = np.unique(
        list(study.tasks.values()) if scenario.chooses_tasks(study) else study.state_names, return_inverse=True
    )
    costs = np.bincount(state_items, list(scenario.get_costs(study).values()))
    required, excluded = (
        np.bincount(state_items, [state in names for state in states]) > 0
        for names in (scenario.require, scenario.exclude)
    )
    targets = sorted(set(study.targets) - set(scenario.source_only))
    target_states = np.array([study.state_indices[target] for target in targets], int)
    target_of_state = np.full(len(states), -1)
    target_of_state[target_states] = range(len(targets))
    transfers = _index_transfers(study)
    sizes, edge_states = transfers.sizes, transfers.target_states
    edge_items = state_items[transfers.source_states[:, : scenario.max_sources]]
    usable = (sizes == scenario.max_sources) if scenario.exact else (sizes <= scenario.max_sources)
    usable &= (target_of_state[edge_states] >= 0) & ~excluded[edge_items].any(axis=1)
    usable &= (edge_items != state_items[edge_states, None]).all(axis=1)  # a source in the target's own task
    rows, distances = transfers.rows, study.transfers["distance"].to_numpy()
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


class TransferIndex(NamedTuple):
    """By transfer, in order of target and size."""

    rows: np.ndarray
    """In `Study.transfers`."""
    sizes: np.ndarray
    target_states: np.ndarray
    source_states: np.ndarray
    """(transfers, largest size), padded with the first."""


@cache_per_study
def _index_transfers(study: Study) -> TransferIndex:
    transfers = study.transfers.sort_values(["target", "size"], kind="stable")
    indices, width = study.state_indices, study.largest_set
    sources = [
        [indices[source] for source in (*names, *names[:1] * (width - len(names)))] for names in transfers["sources"]
    ]
    targets = transfers["target"].map(indices).to_numpy()
    return TransferIndex(transfers.index.to_numpy(), transfers["size"].to_numpy(), targets, np.array(sources))
