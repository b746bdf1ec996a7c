"""The whole pipeline at a preset's settings on data whose truth is known.

planted: are the groups recovered? null: is anything marked or supported? unequal: as null, but states differ in the
length and number of their blocks; do those with more come out as better sources? tasks: as unequal, with each group
in runs of its own. unbalanced: as unequal with `balance = "none"`, to show that such an advantage would be seen.
design: as null, on a task-free copy of the real dataset given with --data.

Single sources' affinities do not depend on the sets, so only `null` and `design` train them.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import roc_auc_score

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.common import print_report
from benchmarks.design_null import create_design_null
from precompute.datasets.readers import open_dataset
from precompute.execution.allocator import keep_freed_memory
from precompute.experiment.pipeline import Job, build_study
from precompute.models import load_settings
from precompute.preprocessing.prepare import PreparedData, prepare
from precompute.settings import REPEATS
from precompute.simulation.forward import write_dataset
from precompute.simulation.planted import PlantedDesign, create_planted_inputs
from taskonomy_core import Study, statistics
from taskonomy_core.statistics.claim_tests import NOT_TESTED
from taskonomy_core.statistics.uncertainty import compute_source_strengths

UNEQUAL = PlantedDesign(null=True, unequal=True)
CASES = {
    "planted": PlantedDesign(),
    "null": PlantedDesign(null=True),
    "unequal": UNEQUAL,
    "tasks": replace(UNEQUAL, task_per_group=True),
    "unbalanced": UNEQUAL,
}
DESIGN = "design"


def compute_advantages(strengths: pd.Series, data: PreparedData) -> dict[str, float]:
    """The mean outgoing affinity gained by twice the blocks, and by blocks with twice the windows."""
    blocks = strengths.index.map(data.blocks_found).to_numpy()
    doublings = np.log2([blocks, strengths.index.map(data.summary.windows_found) / blocks]).T
    slopes, _, rank, _ = np.linalg.lstsq(doublings - doublings.mean(axis=0), strengths, rcond=None)
    return dict(zip(["twice_the_blocks", "twice_the_length"], slopes, strict=True)) if rank == 2 else {}


def compute_recovery(study: Study) -> dict[str, float]:
    singles = statistics.intervals(study).query("size == 1")
    same_group = [study.paradigms[t] == study.paradigms[s] for t, (s,) in singles[["target", "sources"]].to_numpy()]
    return {"auc": roc_auc_score(same_group, singles["affinity"])}


def count_false_positives(study: Study) -> dict[str, float]:
    cells, verdicts = statistics.intervals(study).dropna(subset="p"), statistics.claims(study)["verdict"]
    family = np.where(cells["size"] > 1, "sets_marked", "singles_marked")
    return cells["distinct"].groupby(family).mean().to_dict() | {
        "sources_marked": int(compute_source_strengths(study)["distinct"].sum()),
        "claims_supported": int((verdicts == "supported").sum()),
        "claims_tested": int((verdicts != NOT_TESTED).sum()),
    }


def compute_outcomes(case: str, study: Study, data: PreparedData) -> dict[str, float]:
    match case:
        case "planted":
            return compute_recovery(study)
        case "null" | "design":
            return count_false_positives(study)
        case "tasks":
            return compute_advantages(compute_source_strengths(study)["value"], data) | count_false_positives(study)
        case _:
            return compute_advantages(compute_source_strengths(study)["value"], data)


def run_case(case: str, seed: int, arguments: argparse.Namespace) -> dict:
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory, f"{case}{seed}")
        if case == DESIGN:
            dataset = create_design_null(open_dataset(arguments.data), seed)
        else:
            write_dataset(directory, create_planted_inputs(replace(CASES[case], subjects=arguments.subjects), seed))
            dataset = open_dataset(directory)
        settings = load_settings(
            arguments.preset,
            arguments.config,
            model=arguments.model,
            pool_size=5 if case in ("null", DESIGN) else 1,
            **{"balance": "none"} if case == "unbalanced" else {},
        )
        data = prepare(dataset, settings)
        name = f"{directory.name}.{arguments.preset}.{arguments.model}"
        output_directory = (arguments.keep or Path(temporary_directory)) / name
        study = build_study(data, output_directory, Job(controls=False, device=arguments.device))
        return {"case": case, "seed": seed, **compute_outcomes(case, study, data)}


def summarize_seeds(rows: list[dict]) -> list[dict]:
    """Each outcome's range, and its mean with the half width of a 95% t interval."""
    values = (
        pd.DataFrame(rows).melt(["case", "seed"], var_name="outcome").dropna().groupby(["case", "outcome"])["value"]
    )
    table = values.agg(["count", "min", "max", "mean"])
    return table.assign(margin=values.sem() * stats.t.ppf(0.975, table["count"] - 1)).reset_index().to_dict("records")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=[*CASES, DESIGN], default=list(CASES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="of the simulator")
    parser.add_argument("--subjects", type=int, default=PlantedDesign.subjects, help="of the simulated cases")
    parser.add_argument("--data", type=Path, help="the real dataset of the design case")
    parser.add_argument("--keep", type=Path, help="a directory for the studies, from which a later run resumes")
    parser.add_argument("--preset", choices=list(REPEATS), default="cpu")
    parser.add_argument("--config", type=Path, help="a TOML file that overrides the preset")
    parser.add_argument("--model", default="autoencoder")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if DESIGN in arguments.cases and not arguments.data:
        parser.error("The design case needs --data.")
    keep_freed_memory()
    rows = [run_case(case, seed, arguments) for seed in arguments.seeds for case in arguments.cases]
    print_report({"studies": rows, "over_seeds": summarize_seeds(rows)}, arguments.json)


if __name__ == "__main__":
    main()
