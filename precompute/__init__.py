"""From fMRI time series to a study. Importing this package loads neither torch nor scikit-learn."""

lazy from precompute.datasets.dataset import Dataset
lazy from precompute.datasets.readers import open_dataset
lazy from precompute.experiment.estimator import TransferTaskonomy

__all__ = ["Dataset", "TransferTaskonomy", "open_dataset"]
