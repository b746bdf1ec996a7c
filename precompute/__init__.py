"""From fMRI time series to a study. Importing this package loads neither torch nor scikit-learn."""

lazy from precompute.activation.estimates import ActivationEstimates
lazy from precompute.activation.model import ActivationModel
lazy from precompute.datasets.dataset import Dataset
lazy from precompute.datasets.readers import open_dataset
lazy from precompute.experiment.estimator import TransferTaskonomy

__all__ = ["ActivationEstimates", "ActivationModel", "Dataset", "TransferTaskonomy", "open_dataset"]
