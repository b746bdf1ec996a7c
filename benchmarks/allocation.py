"""`allocate()`, uncached, beside the literal Eq. 8 on CBC: budgets 4, 8, 12 and 16 by K = 1 to 5.

With --states, the gaps that remain after 5 s on a generated table of that size.
"""

import argparse
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
import pulp

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.common import ROOT, SHIPPED, create_large_table, measure_seconds, print_report
from taskonomy_core import Study, allocate, load_study

STANFORD = ROOT.parent / "shared" / "data" / "stanford" / "distances.csv"
LARGE_CASES = ((8, 3), (20, 1), (38, 5), (76, 2))  # budget and K


def solve_literal(study: Study, budget: int, max_sources: int) -> float | None:
    """A binary variable for every state and every transfer, and a row for every source of every transfer."""
    model = pulp.LpProblem("literal", pulp.LpMinimize)
    z = {state: model.add_variable(f"z{n}", cat=pulp.LpBinary) for n, state in enumerate(study.state_names)}
    edges = list(study.transfers[study.transfers["size"] <= max_sources].itertuples())
    y = [model.add_variable(f"y{n}", cat=pulp.LpBinary) for n in range(len(edges))]
    model += pulp.lpSum(edge.distance * chosen for edge, chosen in zip(edges, y, strict=True))
    model += pulp.lpSum(z.values()) <= budget
    covering = {target: [z[target]] for target in study.targets}
    for edge, chosen in zip(edges, y, strict=True):
        covering[edge.target].append(chosen)
        for source in edge.sources:
            model += chosen <= z[source]
    for ways in covering.values():
        model += pulp.lpSum(ways) == 1
    solved = model.solve(pulp.COIN_CMD(msg=False, gapRel=0, gapAbs=0))
    proven = (pulp.LpSolveStatus.Optimal, pulp.LpSolveStatus.GapLimit)  # the gap allowed is zero
    return solved.objective if solved.status in proven else None


def perturb(study: Study, rng: np.random.Generator) -> Study:
    """By a quarter of the spread between a target's transfers."""
    spread = study.transfers.groupby("target")["distance"].std().mean()
    table = study.transfers.assign(seed=0, kind="transfer", loss=np.nan)
    return replace(study, distances=table.assign(distance=abs(rng.normal(table["distance"], spread / 4))))


def measure_gaps(state_count: int, random_seed: int) -> list[dict]:
    study, rows = load_study(create_large_table(state_count, random_seed=random_seed)), []
    for budget, size in LARGE_CASES:
        seconds, allocation = measure_seconds(allocate, study, budget, size, time_limit_seconds=5)
        gap_percent = 100 * allocation.gap / (allocation.objective or 1)
        rows.append({"budget": budget, "K": size, "seconds": seconds, "gap_percent": gap_percent})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, help="of the perturbations (fresh by default) or the generated table (0)")
    parser.add_argument("--states", type=int)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if arguments.states:
        print_report({"gaps": measure_gaps(arguments.states, arguments.seed or 0)}, arguments.json)
        return
    rng = np.random.default_rng(arguments.seed)
    studies = {path.name: load_study(path) for path in (*sorted(SHIPPED.iterdir()), STANFORD) if path.exists()}
    studies |= {f"{name}, perturbed": perturb(study, rng) for name, study in studies.items()}
    rows = []
    for name, study in studies.items():
        allocate(study, 1)  # imports, and the mean over seeds, which both sides use
        product_times, solver_times, baseline_times, differences = [], [], [], []
        for budget, size in product((4, 8, 12, 16), range(1, 6)):
            (seconds, allocation), (baseline, expected) = (
                measure_seconds(allocate, study, budget, size),
                measure_seconds(solve_literal, study, budget, size),
            )
            with mock.patch("taskonomy_core.allocation.solve.compare_with_random"):  # CBC has no such test
                solver_times.append(measure_seconds(allocate, study, budget, size)[0])
            assert (allocation.objective is None) == (expected is None)
            product_times.append(seconds)
            baseline_times.append(baseline)
            differences.append((allocation.objective or 0) - (expected or 0))
        times = {"seconds": sum(product_times), "slowest": max(product_times), "cbc_seconds": sum(baseline_times)}
        times["solver_seconds"] = sum(solver_times)
        gaps = {"most_above_cbc": max(differences), "most_below_cbc": -min(differences)}
        rows.append({"table": name, **times, "speedup": sum(baseline_times) / sum(product_times), **gaps})
    speedup = sum(row["cbc_seconds"] for row in rows) / sum(row["seconds"] for row in rows)
    solver_speedup = sum(row["cbc_seconds"] for row in rows) / sum(row["solver_seconds"] for row in rows)
    print_report({"tables": rows, "speedup": speedup, "solver_speedup": solver_speedup}, arguments.json)


if __name__ == "__main__":
    main()
