"""Per-run GLM estimates, their covariances by fold, and the prediction of new subjects' maps."""
