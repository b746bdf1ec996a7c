"""Random transfer tables and options, and their solutions by brute force."""

import itertools

import pandas as pd

from taskonomy_core.study import Manifest, Study

COLUMNS = ["seed", "kind", "target", "sources", "distance", "loss"]


def create_study(distances, own_distances=None):
    """From {(target, sources): distance}, without the table reader, which takes longer than the solver."""
    rows = [("transfer", target, list(sources), distance) for (target, sources), distance in distances.items()]
    rows += [("gold", target, [], distance) for target, distance in (own_distances or {}).items()]
    names = list(dict.fromkeys([*(target for target, _ in distances), *sorted({s for row in rows for s in row[2]})]))
    table = pd.DataFrame([(0, *row, float("nan")) for row in rows], columns=COLUMNS)
    states = pd.DataFrame({"state": names, "paradigm": "", "label": names})
    return Study(Manifest(title="table", provenance="imported"), states, table)


def enumerate_choices(
    distances, budget, max_sources, exact=False, require=(), exclude=(), source_only=(), weights=None, costs=None
):
    """Every valid set of supervised states with its objective, straight from the definition."""
    states = sorted({state for target, sources in distances for state in (target, *sources)})
    targets = {target for target, _ in distances} - set(source_only)
    covers, choices = {target: [] for target in targets}, {}
    for (target, sources), distance in distances.items():
        if target in targets and (len(sources) == max_sources if exact else len(sources) <= max_sources):
            covers[target].append((set(sources), distance))
    for size in range(len(states) + 1):
        for chosen in map(frozenset, itertools.combinations(states, size)):
            spent = sum((costs or {}).get(state, 1) for state in chosen)
            if spent > budget + 1e-9 or not chosen >= set(require) or chosen & set(exclude):
                continue
            options = {
                target: [distance for sources, distance in covers[target] if sources <= chosen]
                for target in targets - chosen
            }
            if all(options.values()):
                choices[chosen] = sum(
                    (weights or {}).get(target, 1) * min(values) for target, values in options.items()
                )
    return choices


def draw_table(rng):
    states = "abcdefg"[: rng.randint(2, 7)]
    spread, density = rng.choice([1, 1e-2, 1e-5, 1e-8, 0]), rng.choice([0.15, 0.5, 1])
    return {("a", "b"): 1.0} | {
        (target, "".join(sources)): 1 + spread * (rng.random() - 0.2 * size)
        for target in states
        for size in (1, 2, 3)
        for sources in itertools.combinations(states.replace(target, ""), size)
        if rng.random() < density
    }


def draw_options(rng, states):
    shuffled = rng.sample(states, len(states))
    options = {
        "exact": True,
        "require": shuffled[:1],
        "exclude": shuffled[1 : rng.randint(2, 3)],
        "source_only": rng.sample(states, 1),
        "weights": {state: rng.choice([0, 0.5, 3]) for state in rng.sample(states, 2)},
        "costs": {state: rng.choice([0, 0.1, 0.2, 2.5]) for state in rng.sample(states, 2)},
    }
    return {name: value for name, value in options.items() if rng.random() < 0.3}
