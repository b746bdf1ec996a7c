"""Group means that need no model: each state's activation, and the similarity of two states' connectivity."""

import numpy as np
import pandas as pd

from precompute.preprocessing.prepare import PreparedData


def compute_activations(data: PreparedData) -> pd.DataFrame:
    """The mean preprocessed signal of each state and region, over all subjects."""
    means = {state: pd.DataFrame(windows.frames).mean().to_numpy() for state, windows in data.windows.items()}
    table = pd.DataFrame(means, pd.Index(data.regions, name="region"))
    return table.melt(var_name="state", value_name="activation", ignore_index=False).reset_index()


def compute_connectivity_similarity(data: PreparedData) -> pd.DataFrame:
    """The Pearson correlation between states' connectivity matrices, each less the mean over states."""
    upper = np.triu_indices(len(data.regions), 1)
    edges = np.stack([compute_pairwise_correlations(w.frames)[upper].astype(np.float32) for w in data.windows.values()])
    edges = edges[:, np.isfinite(edges).all(axis=0)]
    edges -= edges.mean(axis=0)
    states = list(data.windows)
    index = pd.MultiIndex.from_product([states, states], names=["target", "source"])
    return pd.DataFrame({"similarity": compute_pairwise_correlations(edges.T).ravel()}, index).reset_index()


def compute_pairwise_correlations(frames: np.ndarray) -> np.ndarray:
    """Over the rows in which both columns are finite. pandas does the same a hundred times more slowly."""
    usable, values = np.isfinite(frames).astype(float), np.nan_to_num(frames.astype(float))
    with np.errstate(invalid="ignore", divide="ignore"):
        if len(frames) > 1 and usable.all():
            return np.corrcoef(values, rowvar=False)
        counts = usable.T @ usable
        means = values.T @ usable / counts
        variances = (values**2).T @ usable / counts - means**2
        return (values.T @ values / counts - means * means.T) / np.sqrt(variances * variances.T)
