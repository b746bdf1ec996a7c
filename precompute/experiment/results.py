"""From the results of finished work items to a study."""

import platform
from collections.abc import Iterable
from importlib.metadata import version

import numpy as np
import pandas as pd

from precompute.preprocessing.prepare import PreparedData
from precompute.preprocessing.splits import Repeat
from taskonomy_core.study.manifest import SubsetShare

RECORDED_PACKAGES = ("cognitive-taskonomy", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy")


def add_distances(scores: pd.DataFrame) -> pd.DataFrame:
    """Eq. 3: each loss over the gold loss of the same target and seed."""
    gold = scores.loc[scores["kind"] == "gold", ["seed", "target", "loss"]]
    scores = scores.merge(gold, on=["seed", "target"], suffixes=("", "_gold"), validate="many_to_one")
    return scores.assign(distance=scores["loss"] / scores["loss_gold"])


def create_subject_losses_table(scores: pd.DataFrame) -> pd.DataFrame:
    """Row for row beside the distances, with lists over the subjects' anonymous numbers."""
    columns = {"subject_losses": "losses", "subject_shares": "shares"}
    return scores[["seed", "kind", "target", "sources", *columns]].rename(columns=columns)


def create_replication_table(scores_by_half: list[pd.DataFrame], subject_numbers: tuple[int, ...]) -> pd.DataFrame:
    """The columns of the distances and of the subject losses, for each half.

    Each half lists its own subjects in a new secret order. In a common order, a subject's fold, half and fold within
    that half would together nearly identify them.
    """
    tables, rng = [], np.random.default_rng(subject_numbers)
    for half, scores in enumerate(map(add_distances, scores_by_half)):
        order = rng.permutation(np.flatnonzero(np.stack(scores["subject_shares"].tolist()).any(axis=0)))
        for column in ("subject_losses", "subject_shares"):
            scores[column] = list(np.stack(scores[column].tolist())[:, order])
        tables.append(
            create_subject_losses_table(scores).assign(loss=scores["loss"], distance=scores["distance"], half=half)
        )
    return pd.concat(tables, ignore_index=True)


def create_states_table(data: PreparedData) -> pd.DataFrame:
    return pd.DataFrame(
        [(s.name, s.paradigm, s.label, data.tasks[s.name]) for s in data.states],
        columns=["state", "paradigm", "label", "task"],
    )


def create_region_errors_table(
    scores: pd.DataFrame, best_sources: dict[str, str], regions: tuple[str, ...]
) -> pd.DataFrame:
    """Fig. 2C: the fraction, gold and best single-source model of each target, averaged over seeds."""
    is_best = [
        list(sources) == [best_sources[t]] for t, sources in zip(scores["target"], scores["sources"], strict=True)
    ]
    shown = scores[scores["kind"].isin(["gold", "fraction"]) | ((scores["kind"] == "transfer") & np.array(is_best))]
    return pd.concat(
        pd.DataFrame({"target": target, "model": kind, "region": regions, "error": np.mean(list(errors), axis=0)})
        for (target, kind), errors in shown.groupby(["target", "kind"])["region_errors"]
    )


def compute_subset_share(data: PreparedData, repeats: list[Repeat]) -> SubsetShare:
    """The mean over states and repeats. With sliding windows, the share of frames far exceeds that of windows."""
    shares = [
        (
            len(split.subset) / len(split.training),
            split.subset.count_distinct_frames()[-1] / split.training.count_distinct_frames()[-1],
        )
        for repeat in repeats
        for split in data.get_fold(repeat).values()
    ]
    windows, frames = np.mean(shares, axis=0)
    return SubsetShare(windows=windows, frames=frames)


def get_versions(model_packages: Iterable[str]) -> dict[str, str]:
    packages = (*RECORDED_PACKAGES, *model_packages)
    return {"python": platform.python_version()} | {package: version(package) for package in packages}
