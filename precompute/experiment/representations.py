"""The data behind Fig. 2A, 2B and 2D."""

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
lazy from sklearn.manifold import TSNE

from precompute.experiment.context import Context
from precompute.experiment.similarity import compute_pairwise_correlations
from precompute.masking.masks import list_mask_kinds
from precompute.masking.samples import draw_samples, spread_indices
from precompute.models.protocol import Parameters
from precompute.preprocessing.mixing import mix_windows
from precompute.preprocessing.splits import Repeat
from precompute.preprocessing.window_set import WindowSet
from precompute.randomness import create_generator

GRADIENT_SAMPLES = 64
CORRELATION_DATA = 24  # in states' worth of held-out windows
TSNE_PERPLEXITY = 30
MAX_EMBEDDED_WINDOWS = 6000


def _get_held_out_windows(context: Context) -> dict[str, WindowSet]:
    """The figures show the first repeat's models."""
    return {state: split.held_out for state, split in context.data.get_fold(Repeat(0)).items()}


def compute_embeddings(context: Context, shared_model: Parameters) -> pd.DataFrame:
    """Held-out windows, unmasked, through one encoder: an encoder per state would separate them even on noise."""
    states, latents = [], []
    max_count = min(context.data.settings.held_out_samples, MAX_EMBEDDED_WINDOWS // len(context.data.windows))
    for state, windows in _get_held_out_windows(context).items():
        selected = windows.take(spread_indices(min(len(windows), max_count), len(windows)))
        latents.append(context.model.encode(shared_model, np.nan_to_num(selected.to_array())))
        states += [state] * len(selected)
    matrix = np.concatenate(latents)
    tsne = TSNE(perplexity=min(TSNE_PERPLEXITY, len(matrix) / 3), max_iter=500, angle=0.7, random_state=0)
    with threadpool_limits(1, "openmp"):  # t-SNE's sums, and so its result, depend on the number of threads
        x, y = tsne.fit_transform(matrix).T
    return pd.DataFrame({"state": states, "latent": list(matrix), "x": x, "y": y})


def compute_connections(context: Context, shared_model: Parameters) -> pd.DataFrame:
    """For each ordered pair of regions, the model's mean gradient beside their held-out correlation."""
    mixture = mix_windows(list(_get_held_out_windows(context).values()), CORRELATION_DATA)
    settings = context.data.settings.model_copy(update={"mask_kinds": "region"})
    samples = draw_samples(mixture, GRADIENT_SAMPLES, settings, create_generator("connections"))
    is_hidden = samples.masks.regions.astype(np.float32)
    counts = is_hidden.T @ (1 - is_hidden)
    gradients = context.model.compute_gradients(shared_model, samples) / np.where(counts > 0, counts, np.nan)
    correlations = compute_pairwise_correlations(mixture.frames)
    first, second = np.nonzero(np.isfinite(gradients) & np.isfinite(correlations))
    regions = np.array(context.data.regions, dtype=object)
    return pd.DataFrame(
        {
            "hidden_region": regions[first],
            "visible_region": regions[second],
            "gradient": gradients[first, second],
            "correlation": correlations[first, second],
        }
    )


def compute_examples(context: Context, state: str, gold_model: Parameters) -> pd.DataFrame:
    """The state's first held-out window under a region mask and, where the study uses them, a time mask."""
    settings, window = context.data.settings, _get_held_out_windows(context)[state].take(slice(1))
    kinds = list_mask_kinds(settings)[:2]
    samples = draw_samples(window, len(kinds), settings, create_generator("examples"))
    reconstruction = np.empty_like(samples.signal)
    for values, indices, _ in context.model.predict(gold_model, samples):
        reconstruction[indices] = values[0]
    index = pd.MultiIndex.from_product(
        [[state], kinds, range(settings.frame_count), context.data.regions], names=["state", "mask", "frame", "region"]
    )
    # Two decimals are more than a plot shows, and they compress to a third of the size.
    columns = {
        "signal": samples.signal.round(2),
        "reconstruction": reconstruction.round(2),
        "hidden": samples.input_mask,
    }
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index).reset_index()
