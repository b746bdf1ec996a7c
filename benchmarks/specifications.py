"""Rebuild the table of findings by specification, in data/findings.csv and data/README.md.

A specification's study is a shipped one, or one in --keep. With --data, a missing study is trained into --keep;
without, its column is left out.
"""

import argparse
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import pandas as pd

from benchmarks.common import ROOT, SHIPPED
from benchmarks.design_null import create_design_null
from precompute.datasets.readers import open_dataset
from precompute.execution.allocator import keep_freed_memory
from precompute.experiment.pipeline import Job, build_study
from precompute.models import load_settings
from precompute.preprocessing.prepare import prepare
from precompute.settings import PAPER_PREPROCESSING, Settings
from taskonomy_core import Study, load_study, statistics
from taskonomy_core.affinity import compute_single_source_matrix
from taskonomy_core.specifications import FINDINGS_FILE, format_findings
from taskonomy_core.study.store import MANIFEST_FILE


class Specification(NamedTuple):
    title: str
    description: str
    study_name: str
    """A shipped study, or a directory in --keep."""
    preset: str = "cpu"
    overrides: dict[str, Any] | None = None
    is_design_null: bool = False
    excluded_state: str | None = None


DEFAULT_PREPROCESSING = {name: getattr(Settings(), name) for name in PAPER_PREPROCESSING}
SPECIFICATIONS = [
    Specification("Default", "the study hcp23", "hcp23"),
    Specification("Without Tongue", "hcp23 less every transfer from or to Tongue", "hcp23", excluded_state="MOTOR_t"),
    Specification("Linear model", "the default with the linear model", "linear", overrides={"model": "linear"}),
    Specification(
        "Paper's preprocessing",
        "the default model on all windows of runs that are only z-scored",
        "paper-preprocessing",
        overrides=PAPER_PREPROCESSING,
    ),
    Specification(
        "Paper's training",
        "the default preprocessing, with random starting weights and a new decoder on 10% of the target's windows",
        "paper-training",
        "paper-small",
        DEFAULT_PREPROCESSING,
    ),
    Specification("Paper's procedure", "the study hcp23-paper", "hcp23-paper", "paper-small"),
    Specification(
        "Design null",
        "the paper's procedure on task-free signals with the real scan design, so a finding that holds here is no "
        "evidence about the tasks",
        "paper-null",
        "paper-small",
        is_design_null=True,
    ),
]
README_SECTION = re.compile(r"(?<=<!-- findings -->\n).*(?=<!-- end of findings -->)", re.DOTALL)


def get_study(specification: Specification, data: Path | None, keep_directory: Path, job: Job) -> Study | None:
    for directory in (SHIPPED / specification.study_name, keep_directory / specification.study_name):
        if (directory / MANIFEST_FILE).exists():
            study = load_study(directory)
            return exclude_state(study, specification.excluded_state) if specification.excluded_state else study
    if not data:
        print(f"Left out: {specification.title}. {directory} holds no study; --data trains it.", file=sys.stderr)
        return None
    dataset = create_design_null(open_dataset(data), seed=0) if specification.is_design_null else open_dataset(data)
    settings = load_settings(specification.preset, **specification.overrides or {})
    return build_study(prepare(dataset, settings), directory, job)


def exclude_state(study: Study, state: str) -> Study:
    """Drop every model that has `state` as its target or among its sources. Nothing is trained again."""

    def filter_rows(table: pd.DataFrame) -> pd.DataFrame:
        is_source = table["sources"].map(lambda sources: state in sources)
        return table[(table["target"] != state) & ~is_source].reset_index(drop=True)

    return replace(
        study,
        states=study.states[study.states["state"] != state].reset_index(drop=True),
        distances=filter_rows(study.distances),
        extras={"subject_losses": filter_rows(study.get_table("subject_losses"))},
    )


def compute_findings(study: Study, default: Study) -> pd.DataFrame:
    """The claims, then descriptive rows, which have a text and no verdict."""
    best_distances = study.transfers.query("size == 1").groupby("target")["distance"].min()
    win_count = (best_distances < study.get_mean_distances("fraction")).sum()
    texts = {"The best source beats the fraction model": f"{win_count} of {len(best_distances)} targets"}
    first, second = (compute_single_source_matrix(one).stack() for one in (study, default))
    texts["Spearman correlation with the default's affinities"] = f"{first.corr(second, 'spearman'):.2f}"
    claims = statistics.claims(study).rename(columns={"claim": "finding"})
    descriptions = pd.DataFrame(texts.items(), columns=["finding", "text"])
    return pd.concat([claims[["finding", "verdict", "effect", "low", "high"]], descriptions])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the data of hcp23")
    parser.add_argument("--keep", type=Path, required=True, help="a directory for the studies that are not shipped")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    keep_freed_memory()
    job = Job(controls=False, device=arguments.device, workers=arguments.workers, show_progress=True)
    default = load_study(SHIPPED / "hcp23")
    findings = pd.concat(
        compute_findings(study, default).assign(specification=one.title, description=one.description)
        for one in SPECIFICATIONS
        if (study := get_study(one, arguments.data, arguments.keep, job))
    )
    findings.to_csv(ROOT / "data" / FINDINGS_FILE, index=False, float_format="%.4f")
    readme, markdown = ROOT / "data" / "README.md", format_findings(findings)
    readme.write_text(README_SECTION.sub(lambda _: markdown, readme.read_text("utf-8")), "utf-8")
    print(markdown)


if __name__ == "__main__":
    main()
