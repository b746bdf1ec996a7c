"""Gold models beside the baselines, the fraction models and the average transfer."""

import numpy as np
import pandas as pd

from taskonomy_core.caching import cache_per_study
from taskonomy_core.errors import UnavailableError
from taskonomy_core.loading import resolve_study_arguments
from taskonomy_core.noise.measurements import compute_measurements
from taskonomy_core.statistics.control_contrasts import ALL_TARGETS
from taskonomy_core.study import Study

MODEL_TITLES = {
    "zero": "Predicting zero",
    "fraction": "Fraction model",
    "linear_fraction": "Linear model on the subset",
    "transfer": "Average single source",
    "gold": "Gold model",
    "linear": "Linear model on all data",
}


@resolve_study_arguments
@cache_per_study
def compare_with_baselines(study: Study) -> pd.DataFrame:
    """Return the gold models beside the baselines.

    Parameters
    ----------
    study : Study

    Returns
    -------
    pandas.DataFrame
        A row per kind of model and target, and over all targets: loss, distance and its 95% interval low and high. The
        kind transfer is the mean of the target's single sources.
    """
    study.require_transfers()
    if study.get_mean_distances("zero").empty:
        advice = " Train it again with this release to add them." if study.manifest.training else ""
        raise UnavailableError(f"This study has no baselines.{advice}")
    measurements = compute_measurements(study)
    models = measurements.models[measurements.models["kind"].isin(MODEL_TITLES) & (measurements.models["size"] < 2)]
    rows = study.distances[study.distances["sources"].map(len) < 2]
    losses = rows.groupby(["kind", "target"])["loss"].mean()
    tables = []
    for kind in (kind for kind in MODEL_TITLES if kind in losses):
        members = pd.get_dummies(models.loc[models["kind"] == kind, "target"], dtype=float)
        weights = (members / members.sum()).to_numpy().T
        estimates = measurements.estimates.take(members.index.to_numpy()).combine(
            np.vstack([weights.mean(axis=0), weights])
        )
        by_target = losses[kind][members.columns]
        columns = {"kind": kind, "target": [ALL_TARGETS, *members.columns], "loss": [by_target.mean(), *by_target]}
        tables.append(estimates.to_frame().assign(**columns))
    table = pd.concat(tables, ignore_index=True).rename(columns={"value": "distance"})
    return table[["kind", "target", "loss", "distance", "low", "high"]]
