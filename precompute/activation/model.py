"""The estimator of individual maps: estimates in, a study out."""

from typing import Self

from precompute.activation.estimates import ActivationEstimates
from precompute.activation.fitting import fit_activation_study


class ActivationModel:
    def fit(self, estimates: ActivationEstimates) -> Self:
        self.study_ = fit_activation_study(estimates)
        return self
