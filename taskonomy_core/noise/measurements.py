"""Every model's distance by seed and by held-out subject, and the noise that follows from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from taskonomy_core.caching import cache_per_study
from taskonomy_core.errors import UnavailableError, format_truncated_list
from taskonomy_core.noise.estimates import Estimates, Noise
from taskonomy_core.noise.training_noise import estimate_training_noise
from taskonomy_core.study import Study

KEYS = ["kind", "target", "sources"]

Key = tuple[str, str, tuple[str, ...]]


@dataclass(frozen=True)
class Measurements:
    models: pd.DataFrame
    """kind, target, sources, size. The transfers come first, in the order of `Study.transfers`."""
    by_seed: np.ndarray
    """(seeds, models)"""
    by_subject: np.ndarray | None
    """(subjects, models), averaged over seeds. The mean of a column is the model's distance."""
    estimates: Estimates
    unknown_noise_reason: str
    """Empty where the noise is known."""

    @cached_property
    def index(self) -> dict[Key, int]:
        return {key: row for row, key in enumerate(zip(*(self.models[name] for name in KEYS), strict=True))}


@cache_per_study
def compute_measurements(study: Study) -> Measurements:
    rows = _add_source_keys(study.distances)
    if study.manifest.provenance == "imported":  # its diagonal may lack repeats, and no statistic uses it
        rows = rows[rows["kind"] != "gold"]
    table = rows.pivot_table("distance", KEYS, "seed", sort=False)
    transfers = pd.MultiIndex.from_frame(study.transfers.assign(kind="transfer")[KEYS])
    table = table.reindex(transfers.append(table.index[table.index.get_level_values("kind") != "transfer"]))
    models = table.index.to_frame(index=False)
    models = models.assign(size=models["sources"].map(len))
    by_seed, by_subject = table.to_numpy().T, _compute_by_subject(study, table.index)
    means, noise = np.nanmean(by_seed, axis=0), []
    if not (reason := _explain_unknown_noise(study, table, by_subject)):
        noise.append(Noise.from_replicates("seed", by_seed))
        # With folds, repeats differ in their held-out subjects too. Counting those twice covers the part of the
        # training noise that depends on the target, much as the correction of Nadeau and Bengio does.
        noise += [] if by_subject is None else [Noise.from_replicates("subject", by_subject)]
        noise += estimate_training_noise(study, models, by_seed, Estimates(means, tuple(noise)))
    return Measurements(models, by_seed, by_subject, Estimates(means, tuple(noise)), reason)


@cache_per_study
def get_transfer_estimates(study: Study) -> Estimates:
    """Row for row with `Study.transfers`."""
    study.require_learned()
    return compute_measurements(study).estimates.take(np.arange(len(study.transfers)))


def is_noise_known(study: Study) -> bool:
    return bool(compute_measurements(study).estimates.noise)


def describe_unknown_noise(study: Study) -> str:
    return compute_measurements(study).unknown_noise_reason


def _explain_unknown_noise(study: Study, by_seed: pd.DataFrame, by_subject: np.ndarray | None) -> str:
    """Leaving out one source of noise would narrow the intervals, so any gap in the data withholds them all."""
    training, unknown = study.manifest.training, "so its noise is unknown: any pattern may be noise."
    rerun_advice = "Run the same taskonomy precompute command again."
    if by_seed.shape[1] < 2:
        advice = "Train again with `seeds=5`" if training else "Add a column named seed"
        return f"This study has one repeat, {unknown} {advice} to find out."
    if len(gaps := by_seed.isna().sum(axis=1).loc[lambda counts: counts > 0]):
        names = [
            f"{study.format_sources(sources) or kind} → {study.labels[target]} lacks {count} of {by_seed.shape[1]}"
            for (kind, target, sources), count in zip(gaps.index, gaps, strict=True)
        ]
        advice = rerun_advice if training else "Add the missing rows, or remove the incomplete seeds."
        return f"This study has transfers that lack repeats ({format_truncated_list(names, 3)}), {unknown} {advice}"
    if training and by_subject is None:
        cause = "is missing, damaged or incomplete, or has only one held-out subject"
        return f"This study's subject_losses.parquet {cause}, {unknown} {rerun_advice}"
    needs_pooled_control = training and training.controls and training.data.fold_count == 1
    if needs_pooled_control and "pooled" not in by_seed.index.get_level_values("kind"):
        return f"This study's distances.parquet lacks the controls that it was trained with, {unknown} {rerun_advice}"
    return ""


def require_noise(study: Study) -> None:
    if not is_noise_known(study):
        raise UnavailableError(describe_unknown_noise(study))


def _add_source_keys(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(sources=table["sources"].map(lambda sources: tuple(sorted(sources))))


def _compute_by_subject(study: Study, order: pd.Index) -> np.ndarray | None:
    """Eq. 3 is a ratio of two means, so each subject that was held out gets its linearised share of it."""
    if len(study.extras.get("subject_losses", ())) < len(study.distances):
        return None
    rows = _add_source_keys(study.extras["subject_losses"])
    entry_shares = np.stack(rows["shares"].tolist())
    weighted = (np.nan_to_num(np.stack(rows["losses"].tolist())) * entry_shares)[:, entry_shares.any(axis=0)]
    is_gold = (rows["kind"] == "gold").to_numpy()
    gold_rows = pd.MultiIndex.from_frame(rows.loc[is_gold, ["seed", "target"]])
    gold = weighted[is_gold][gold_rows.get_indexer(pd.MultiIndex.from_frame(rows[["seed", "target"]]))]
    gold_loss, subjects = gold.sum(axis=1, keepdims=True), weighted.shape[1]
    distance = weighted.sum(axis=1, keepdims=True) / gold_loss
    shares = pd.DataFrame(distance + subjects * (weighted - distance * gold) / gold_loss)
    by_subject = shares.groupby([rows[name].to_numpy() for name in KEYS]).mean().reindex(order).to_numpy().T
    return by_subject if subjects > 1 and np.isfinite(by_subject).all() else None
