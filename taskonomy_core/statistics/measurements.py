"""The former location of `taskonomy_core.noise.measurements`."""

from taskonomy_core.noise.measurements import (
    compute_measurements,
    describe_unknown_noise,
    get_transfer_estimates,
    is_noise_known,
    require_noise,
)

__all__ = [
    "compute_measurements",
    "describe_unknown_noise",
    "get_transfer_estimates",
    "is_noise_known",
    "require_noise",
]
