"""Whether the planner's figures are right: simulations, nulls, disjoint halves, prediction, and a second battery."""

import argparse
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.common import print_report
from precompute import ActivationEstimates, ActivationModel
from taskonomy_core import Study, load_study, plan_protocol
from taskonomy_core.planning.plan import create_request
from taskonomy_core.planning.planner import get_planner
from taskonomy_core.planning.policies import compare_policies
from taskonomy_core.planning.request import PlanRequest
from taskonomy_core.planning.space import create_space
from tests.activation import Battery, check_prediction, load_mdtb, split_subjects

FIRST_SEED = 1000  # the tests use the seeds from 0
MINUTES = (10, 20, 30, 40)


def measure_coverage(subject_count: int, region_count: int, seed_count: int) -> dict:
    """Of the recovery that the true covariances give, for a given and for a planned protocol."""
    by_map, of_mean, errors = [], [], []
    for seed in range(FIRST_SEED, FIRST_SEED + seed_count):
        battery = Battery(region_count=region_count, seed=seed)
        study = battery.fit(subject_count, seed).study_
        for plan in (plan_protocol(study, runs={"T0": 1 + seed % 3, "T2": 1}), plan_protocol(study, 12)):
            pairs = zip(plan.targets, battery.compute_true_recovery(plan.runs), strict=True)
            pairs = [(target, truth) for target, truth in pairs if target.recovery is not None]
            by_map += [target.low <= truth <= target.high for target, truth in pairs]
            mean = np.mean([truth for _, truth in pairs])
            of_mean.append(plan.low <= mean <= plan.high)
            errors.append(plan.recovery - mean)
    shares = {"maps_covered": np.mean(by_map), "means_covered": np.mean(of_mean), "bias": np.mean(errors)}
    return {"subjects": subject_count, "regions": region_count} | shares


def measure_false_preferences(seed_count: int) -> float:
    """How often the plan is said to beat random ones, where all tasks are equally good."""
    battery = Battery(8, 1, region_count=40)
    battery.stable, battery.noise = 0.5 + 0.5 * np.eye(8), np.eye(8)
    battery.run_minutes = dict.fromkeys(battery.tasks, 3)
    seeds = range(FIRST_SEED, FIRST_SEED + seed_count)
    return float(np.mean([plan_protocol(battery.fit(20, seed).study_, 3).beats_random for seed in seeds]))


def count_null_reports(estimates: ActivationEstimates, seed_count: int) -> int:
    """In how many reassignments of the second runs to other subjects any map is reported as recovered."""
    labels, count = estimates.labels, 0
    is_second = labels["run"] == labels["run"].max()
    for seed in range(seed_count):
        order = np.random.default_rng(seed).permutation(sorted(set(labels["subject"]))).tolist()
        others = dict(zip(order, np.roll(order, 1).tolist(), strict=True))
        relabelled = labels.assign(subject=labels["subject"].mask(is_second, labels["subject"].map(others)))
        connectivity = {
            (others[subject] if run == labels["run"].max() else subject, task, run): factor
            for (subject, task, run), factor in estimates.connectivity.items()
        }
        study = ActivationModel().fit(replace(estimates, labels=relabelled, connectivity=connectivity)).study_
        count += plan_protocol(study, 30).recovery is not None
    return count


def measure_equivalent_runs(study: Study) -> dict:
    """How many runs of each task give plain estimates the recovery that the model has with one."""
    planner = get_planner(study, create_request(study, minutes=0))
    one_run, counts = np.ones(len(planner.run_minutes), int), np.linspace(1, 8, 701)
    recovery = float(planner.score_protocol(one_run).average(planner.weights).value)
    plain = [float(planner.score_plain(count * one_run).average(planner.weights).value) for count in counts]
    return {"plain": plain[0], "model": recovery, "plain_runs": np.interp(recovery, plain, counts)}


def find_best_in_hindsight(study: Study, request: PlanRequest) -> float:
    """The highest held-out recovery of any protocol, which has selection bias."""
    planner = get_planner(study, request)
    candidates = create_space(planner.battery, request, request.minutes).maximal_protocols
    return max(float(planner.score_protocol(protocol).average(planner.weights).value) for protocol in candidates)


def compare_halves(estimates: ActivationEstimates) -> list[dict]:
    """The other half's protocol is scored on each half, as a share of that half's plan and of its best in hindsight."""
    studies, rows = [ActivationModel().fit(half).study_ for half in split_subjects(estimates)], []
    for minutes, half in product(MINUTES, (0, 1)):
        study, half_plan = studies[half], plan_protocol(studies[half], minutes)
        other = plan_protocol(study, runs=plan_protocol(studies[1 - half], minutes).runs).recovery
        best = find_best_in_hindsight(study, create_request(study, minutes=minutes))
        paired = zip(half_plan.targets, plan_protocol(studies[1 - half], runs=half_plan.runs).targets, strict=True)
        overlaps = [a.low <= b.high and b.low <= a.high for a, b in paired if None not in (a.recovery, b.recovery)]
        rows.append(
            {
                "minutes": minutes,
                "half": half,
                "recovery": half_plan.recovery,
                "low": half_plan.low,
                "high": half_plan.high,
            }
            | {"of_plan": other / half_plan.recovery, "of_hindsight": other / best}
            | {"maps_overlapping": f"{sum(overlaps)} of {len(overlaps)}"}
        )
    return rows


def report_hcp(data: Path, seed_count: int) -> dict:
    estimates = ActivationEstimates.from_path(data)
    study = ActivationModel().fit(estimates).study_
    shipped = load_study("hcp23")  # Eq. 8 needs its transfers
    policies = [compare_policies(shipped, create_request(shipped, minutes=minutes)) for minutes in MINUTES]
    halves = split_subjects(estimates)
    return {
        "equivalent_runs": [
            {"connectivity": True} | measure_equivalent_runs(study),
            {"connectivity": False}
            | measure_equivalent_runs(ActivationModel().fit(replace(estimates, connectivity={})).study_),
        ],
        "policies": [
            {"minutes": minutes} | dict(zip(table["policy"], table["recovery"], strict=True))
            for minutes, table in zip(MINUTES, policies, strict=True)
        ],
        "halves": compare_halves(estimates),
        "prediction": [
            {"tasks": len(tasks), "fitted_half": half} | check_prediction(halves[half], halves[1 - half], tasks)
            for tasks, half in product([list(study.task_labels), ["WM", "MOTOR", "SOCIAL"]], (0, 1))
        ],
        f"null_reports_in_{seed_count}": count_null_reports(estimates, seed_count),
    }


def report_mdtb(path: Path) -> dict:
    """Five tasks. The last row is chosen on the held-out subjects, so no planner can expect to reach it."""
    study = ActivationModel().fit(load_mdtb(path)).study_
    request = create_request(study, minutes=24, max_runs=1)
    table = compare_policies(study, request)
    rows = table.assign(runs=table["runs"].map(" ".join)).drop(columns="minutes").to_dict("records")
    return {
        "mdtb": [*rows, {"policy": "Best in hindsight", "recovery": find_best_in_hindsight(study, request)}],
        "mdtb_unmeasurable_maps": int((~get_planner(study, request).is_measurable).sum()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the time series of hcp23")
    parser.add_argument("--mdtb", type=Path, help="an .npz file with estimates, subjects, conditions and tasks")
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    sizes = ((12, 40), (30, 60), (60, 20), (20, 1000), (100, 360))
    found: dict = {"coverage": [measure_coverage(*size, arguments.seeds) for size in sizes]}
    found["false_preferences"] = measure_false_preferences(3 * arguments.seeds)
    found |= report_hcp(arguments.data, arguments.seeds // 4) if arguments.data else {}
    print_report(found | (report_mdtb(arguments.mdtb) if arguments.mdtb else {}), arguments.json)


if __name__ == "__main__":
    main()
