"""The noise of the training sample: a state's training data can be better or worse by chance, in every repeat alike."""

import numpy as np
import pandas as pd

from taskonomy_core.noise.estimates import Estimates, Noise
from taskonomy_core.study import Study


def estimate_training_noise(
    study: Study, models: pd.DataFrame, by_seed: np.ndarray, by_subject: np.ndarray | None
) -> list[Noise]:
    """One independent effect for each state, shared by all models that use it; empty where it cannot be estimated."""
    fold_count = study.manifest.training.data.fold_count if study.manifest.training else 1
    if fold_count > 1:
        variance, degrees_of_freedom = _estimate_from_folds(models, by_seed, by_subject, fold_count)
    else:
        variance, degrees_of_freedom = _estimate_from_pooled_control(models, by_seed)
    variance *= _get_jackknife_factor(study)
    if not degrees_of_freedom:
        return []
    rows = {state: row for row, state in enumerate(study.state_names)}
    loadings = np.zeros((len(rows), len(models)))
    for column, (kind, target, sources) in enumerate(models[["kind", "target", "sources"]].to_numpy()):
        # The target's own sample enters through its gold model, the denominator of Eq. 3.
        loadings[rows[target], column] -= kind != "gold"
        for source in sources:
            loadings[rows[source], column] += 1 / len(sources)
    return [Noise(np.sqrt(max(variance, 0)) * loadings, degrees_of_freedom, is_training_sample=True)]


def add_interaction_noise(study: Study, contrasts: Estimates) -> Estimates:
    """Add the training samples' noise to `contrasts` in which each state's own effect cancels, and has been dropped.

    How much two sources complement each other is partly chance too. Its variance is estimated as a single source's is.
    """
    training = study.manifest.training
    if not training or training.data.fold_count == 1 or not contrasts.noise:
        return contrasts
    by_seed, by_subject = contrasts.noise
    seed_variance, subject_variance = (np.square(part.deviations).sum() for part in contrasts.noise)
    seed_count = len(by_seed.deviations)
    variance = seed_variance * seed_count - subject_variance * min(seed_count, training.data.fold_count)
    ratio = _get_jackknife_factor(study) * max(variance, 0) / (seed_variance or 1)
    return Estimates(
        contrasts.values, (by_seed._replace(deviations=by_seed.deviations * np.sqrt(1 + ratio)), by_subject)
    )


def _get_jackknife_factor(study: Study) -> float:
    """Without seed noise, repeats differ in their training data by one fold only."""
    training = study.manifest.training
    if not training or training.has_seed_noise:
        return 1.0
    return max((training.data.fold_count - 1) ** 2 / training.data.fold_count, 1)


def _select_single_sources(models: pd.DataFrame) -> np.ndarray:
    return ((models["kind"] == "transfer") & (models["size"] == 1)).to_numpy()


def _estimate_from_folds(
    models: pd.DataFrame, by_seed: np.ndarray, by_subject: np.ndarray | None, fold_count: int
) -> tuple[float, int]:
    """The variance of a source's mean distance between repeats, less the held-out subjects' part, pooled over sources.

    It is not divided by the number of repeats: they share most of their training data, so it does not average out.
    """
    single = _select_single_sources(models)
    targets, sources = models["target"].to_numpy()[single], models["sources"].str[0].to_numpy()[single]

    def compute_source_variance(replicates: np.ndarray) -> float:
        distances = pd.DataFrame(replicates.T[single])
        effects = (distances - distances.groupby(targets).transform("mean")).groupby(sources).mean()
        return float(effects.var(axis=1).mean())

    variance = compute_source_variance(by_seed)
    if by_subject is not None:
        variance -= compute_source_variance(by_subject) / len(by_subject) * min(len(by_seed), fold_count)
    return variance, (len(set(sources)) - 1) * (len(by_seed) - 1)


def _estimate_from_pooled_control(models: pd.DataFrame, by_seed: np.ndarray) -> tuple[float, int]:
    """For one fixed split: the pooled control draws new data in each repeat, so it varies more than a real source."""
    pooled, single = (models["kind"] == "pooled").to_numpy(), _select_single_sources(models)
    if not pooled.any():
        return 0.0, 0
    average = pd.DataFrame(by_seed.T[single]).groupby(models["target"].to_numpy()[single]).mean()
    variances = (by_seed.T - average.reindex(models["target"]).to_numpy()).var(axis=1, ddof=1)
    return variances[pooled].mean() - variances[single].mean(), int(pooled.sum()) * (len(by_seed) - 1)
