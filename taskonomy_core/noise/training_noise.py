"""The noise of the training sample: a state's training data can be better or worse by chance, in every repeat alike."""

import numpy as np
import pandas as pd

from taskonomy_core.noise.estimates import Estimates, Noise
from taskonomy_core.study import Study
from taskonomy_core.study.manifest import Training


def estimate_training_noise(
    study: Study, models: pd.DataFrame, by_seed: np.ndarray, distances: Estimates
) -> list[Noise]:
    """One independent effect for each state, shared by all models that use it; empty where it cannot be estimated.

    `distances` has the other sources of noise, and `by_seed` its replicates.
    """
    training = study.manifest.training
    if training and training.data.fold_count > 1:
        effects = _compute_source_effects(models, distances)
        variance = _compute_training_variance(training, effects) / len(effects.values)
        degrees_of_freedom = (len(effects.values) - 1) * (len(by_seed) - 1)
    else:
        variance, degrees_of_freedom = _estimate_from_pooled_control(models, by_seed)
    if not degrees_of_freedom:
        return []
    rows, loadings = study.state_indices, np.zeros((len(study.state_names), len(models)))
    for column, (kind, target, sources) in enumerate(models[["kind", "target", "sources"]].to_numpy()):
        # The target's own sample enters through its gold model, the denominator of Eq. 3.
        loadings[rows[target], column] -= kind != "gold"
        for source in sources:
            loadings[rows[source], column] += 1 / len(sources)
    return [Noise("training sample", np.sqrt(max(variance, 0)) * loadings, degrees_of_freedom)]


def add_interaction_noise(study: Study, contrasts: Estimates) -> Estimates:
    """Add the training samples' noise to `contrasts` in which each state's own effect cancels, and has been dropped.

    How much two sources complement each other is partly chance too. Its variance is estimated as a single source's is.
    """
    training = study.manifest.training
    if not training or training.data.fold_count == 1 or not contrasts.noise:
        return contrasts
    seed_noise = contrasts.get_noise("seed")
    ratio = _compute_training_variance(training, contrasts) / (seed_noise.total_variance or 1)
    inflated = seed_noise._replace(deviations=seed_noise.deviations * np.sqrt(1 + ratio))
    return Estimates(contrasts.values, (inflated, contrasts.get_noise("subject")))


def _compute_training_variance(training: Training, contrasts: Estimates) -> float:
    """The variance between repeats less the held-out subjects' part, summed over `contrasts`.

    It is not divided by the number of repeats: they share most of their training data, so it does not average out.
    """
    seed_noise, subject_noise = contrasts.get_noise("seed"), contrasts.get_noise("subject")
    seed_count, fold_count = len(seed_noise.deviations), training.data.fold_count
    variance = seed_count * seed_noise.total_variance - min(seed_count, fold_count) * subject_noise.total_variance
    # Without seed noise, repeats differ in their training data by one fold only, as in the jackknife.
    jackknife_factor = 1 if training.has_seed_noise else max((fold_count - 1) ** 2 / fold_count, 1)
    return jackknife_factor * max(variance, 0)


def _select_single_sources(models: pd.DataFrame) -> np.ndarray:
    return ((models["kind"] == "transfer") & (models["size"] == 1)).to_numpy()


def _compute_source_effects(models: pd.DataFrame, distances: Estimates) -> Estimates:
    """By source, the mean of its single-source distances, each less the mean of its target."""
    rows = np.flatnonzero(_select_single_sources(models))
    centred = distances.take(rows).center(models["target"].to_numpy()[rows])
    return centred.average(models["sources"].str[0].to_numpy()[rows])


def _estimate_from_pooled_control(models: pd.DataFrame, by_seed: np.ndarray) -> tuple[float, int]:
    """For one fixed split: the pooled control draws new data in each repeat, so it varies more than a real source."""
    pooled, single = (models["kind"] == "pooled").to_numpy(), _select_single_sources(models)
    if not pooled.any():
        return 0.0, 0
    average = pd.DataFrame(by_seed.T[single]).groupby(models["target"].to_numpy()[single]).mean()
    variances = (by_seed.T - average.reindex(models["target"]).to_numpy()).var(axis=1, ddof=1)
    return variances[pooled].mean() - variances[single].mean(), int(pooled.sum()) * (len(by_seed) - 1)
