"""Allocation with weights, costs and very large distances, against enumeration."""

import itertools
import random
from fractions import Fraction

import pytest

from taskonomy_core import allocate
from tests.core.enumeration import create_study
from tests.support import create_table_study

STATES = "abcdef"


def get_best_distances(distances, own, max_sources, exact=False):
    """By target, the least of its own distance and those of its transfers at this set size."""
    best = {target: own.get(target, 0) for target, _ in distances}
    for (target, sources), distance in distances.items():
        size = 1 if sources in own or sources in best else len(sources)
        if size == max_sources or (size < max_sources and not exact):
            best[target] = min(best[target], distance)
    return best


def enumerate_objectives(distances, budget, own=None, weights=None, costs=None):
    """By affordable choice, the exact weighted total of each unsupervised target's distance less its best model's.

    Without `own`, the distances of the own models, it is the plain total.
    """
    states = sorted({target for target, _ in distances})
    best = {} if own is None else get_best_distances(distances, own, 1)
    objectives = {}
    for chosen in itertools.chain(
        *(itertools.combinations(states, size + 1) for size in range(len(states) if costs else budget))
    ):
        if sum((costs or {}).get(state, 1) for state in chosen) <= budget:
            objectives[frozenset(chosen)] = sum(
                Fraction((weights or {}).get(target, 1))
                * (Fraction(min(distances[target, source] for source in chosen)) - Fraction(best.get(target, 0)))
                for target in set(states) - set(chosen)
            )
    return objectives


def assert_optimal(allocation, objectives):
    best = min(objectives.values())
    assert allocation.status == "optimal"
    assert objectives[frozenset(allocation.supervised)] - best < 1e-9
    assert allocation.objective == pytest.approx(float(best), abs=1e-9)


@pytest.mark.parametrize("seed", range(30))
def test_weights_and_costs_minimize_the_excess_over_the_best_model(seed):
    rng = random.Random(seed)
    own = {state: 1 + rng.random() for state in STATES[:5]}
    distances = {(t, s): own.get(t, 0.1) + rng.uniform(-0.01, 0.05) for t, s in itertools.permutations(STATES, 2)}
    study = create_table_study(distances | {(state, state): distance for state, distance in own.items()})
    amounts = {
        name: {state: rng.choice([0.5, 2, 3]) for state in rng.sample(STATES, 3)} for name in ("weights", "costs")
    }
    for options in (amounts, {"weights": amounts["weights"]}, {"costs": amounts["costs"]}):
        assert_optimal(allocate(study, 3, **options), enumerate_objectives(distances, 3, own, **options))
    for options in ({}, {"weights": {"a": 1}, "costs": {"b": 1}}):
        assert_optimal(allocate(study, 3, **options), enumerate_objectives(distances, 3))


def test_the_excess_keeps_a_small_weight_from_forcing_its_state_in(working_memory):
    singles = working_memory.transfers.query("size == 1")
    distances = {(target, source): distance for target, (source,), distance in singles.iloc[:, :3].to_numpy()}
    own, forced_count = dict.fromkeys(working_memory.state_names, 1), 0
    unchosen = set(own) - set(allocate(working_memory, 3).supervised)
    for state in unchosen:
        found = allocate(working_memory, 3, weights={state: 1.05})
        assert_optimal(found, enumerate_objectives(distances, 3, own, {state: 1.05}))
        forced_count += state in found.supervised
    assert forced_count < len(unchosen) / 2


@pytest.mark.parametrize("impossible", [1e6, 1e9, 1e12])
@pytest.mark.parametrize("share", [0.3, 0.8])
def test_a_huge_distance_for_impossible_leaves_the_answer_exact(impossible, share):
    rng = random.Random(0)
    for index in range(25):
        pairs = itertools.permutations("abcdefgh", 2)
        distances = {pair: impossible if rng.random() < share else 1 + rng.random() / 100 for pair in pairs}
        study = (create_study if index else create_table_study)(distances)
        objectives, found = enumerate_objectives(distances, 3), allocate(study, 3)
        assert found.status == "optimal"
        assert objectives[frozenset(found.supervised)] - min(objectives.values()) < 1e-9
