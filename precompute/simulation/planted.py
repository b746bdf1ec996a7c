"""Drawn ingredients, with planted groups of states or none."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import signal

from precompute.datasets.card import DatasetCard
from precompute.datasets.dataset import Origin, State
from precompute.simulation.forward import Design, SimulationInputs, Subject
from taskonomy_core.errors import TaskonomyError

TASK = "SIM"
TR_SECONDS = 0.72
REST_SECONDS = 14.0
GROUP_SHARE = 0.7  # of a map's variance
SUBJECT_SPREAD = 0.5
ACTIVATION = 0.5  # against a background of unit variance
NETWORKS = 8
NETWORK_SHARE = 0.6  # of the background's variance
AUTOCORRELATION = 0.8


@dataclass(frozen=True)
class PlantedDesign:
    subjects: int = 20
    states: int = 9
    groups: int = 3
    regions: int = 60
    blocks: int = 4
    block_seconds: float = 20.0
    null: bool = False
    """Keep the group labels but plant nothing: all states have the same map."""
    unequal: bool = False
    """Give each group longer blocks than the last, and every other state twice as many."""
    task_per_group: bool = False
    """Scan each group in runs of its own, as HCP does."""


def create_planted_inputs(planted: PlantedDesign, seed: int) -> SimulationInputs:
    if planted.groups > planted.states:
        raise TaskonomyError(f"{planted.states} states cannot fill {planted.groups} groups. Lower `groups`.")
    rng = np.random.default_rng(seed)
    groups = np.arange(planted.states) * planted.groups // planted.states
    states = [
        State(
            f"{TASK}{group}" if planted.task_per_group else TASK, f"s{number:02d}", f"Group {group}", f"State {number}"
        )
        for number, group in enumerate(groups + 1, start=1)
    ]
    group_maps = rng.standard_normal((planted.groups, planted.regions))[groups]
    maps = np.sqrt(GROUP_SHARE) * group_maps + np.sqrt(1 - GROUP_SHARE) * rng.standard_normal(group_maps.shape)
    if planted.null:  # independently drawn maps would have chance correlations, which are structure
        maps[:] = maps[0]
    loadings = rng.standard_normal((planted.regions, NETWORKS))
    loadings /= np.linalg.norm(loadings, axis=1, keepdims=True)

    def draw_background(frames: int) -> np.ndarray:
        run_in = 50
        white = rng.standard_normal((NETWORKS, run_in + frames)) * np.sqrt(1 - AUTOCORRELATION**2)
        networks = loadings @ signal.lfilter([1], [1, -AUTOCORRELATION], white)[:, run_in:]
        return np.sqrt(NETWORK_SHARE) * networks + np.sqrt(1 - NETWORK_SHARE) * rng.standard_normal(networks.shape)

    def generate_subjects() -> Iterator[Subject]:
        for _ in range(planted.subjects):
            own_maps = ACTIVATION * (maps + SUBJECT_SPREAD * rng.standard_normal(maps.shape))
            yield Subject(
                {(state.task, state.trial_type): state_map for state, state_map in zip(states, own_maps, strict=True)},
                draw_background,
            )

    def generate_designs(task: str) -> Iterator[Design]:
        """Every run holds its task's states in a new order, so that sharing a run or a neighbour plants nothing."""
        lengths = planted.block_seconds * (1 + planted.unequal * groups / 2)
        blocks = np.repeat(np.arange(len(states)), 1 + planted.unequal * (np.arange(len(states)) % 2))
        blocks = blocks[[states[state].task == task for state in blocks]]
        while True:
            onset, timings = REST_SECONDS, defaultdict(list)
            for state in rng.permutation(blocks):
                timings[states[state].trial_type].append((onset, float(lengths[state])))
                onset += float(lengths[state]) + REST_SECONDS
            yield Design(round(onset / TR_SECONDS), timings)

    structure = "nothing planted" if planted.null else f"{planted.groups} planted groups"
    description = f"Simulated time series of {planted.states} states with {structure} (simulator seed {seed})."
    origin = Origin(f"Simulation with {structure}", "simulated", description, "")
    return SimulationInputs(
        DatasetCard(origin=origin, tr_seconds=TR_SECONDS, states=states),
        generate_subjects(),
        generate_designs,
        planted.blocks,
    )
