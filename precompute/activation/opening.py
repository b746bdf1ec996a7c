"""Estimates from whatever the user calls their data."""

from precompute.activation.estimates import ActivationEstimates
from precompute.activation.from_table import is_estimates_table

open_estimates = ActivationEstimates.from_path

__all__ = ["is_estimates_table", "open_estimates"]
