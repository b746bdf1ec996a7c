"""New subjects' maps from a study's activation tables."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from precompute.activation.calibration import calibrate
from precompute.activation.estimates import ActivationEstimates
from precompute.activation.group_maps import CHANNELS, GroupMaps, average_present
from precompute.activation.matching import match_estimates
from taskonomy_core.errors import validate_parameters
from taskonomy_core.planning.battery import load_battery
from taskonomy_core.planning.contrasts import parse_contrasts
from taskonomy_core.planning.planner import get_planner
from taskonomy_core.planning.request import PlanRequest
from taskonomy_core.study import Study

MAX_CACHED_OBSERVATIONS = 64
SOURCES = ("inferred", "partly measured", "measured")


class SubjectPrediction(NamedTuple):
    """Arrays are (maps, regions)."""

    subject: str
    predicted: np.ndarray
    """NaN in a region where the subject or the study has no estimate."""
    measured: np.ndarray
    """The plain mean over runs; NaN for a map with a state that was not scanned."""
    summary: pd.DataFrame
    """subject, state, source, expected_recovery, low, high"""


class Predictor:
    """For every state of the study, and then for each of `contrasts`."""

    def __init__(
        self, study: Study, estimates: ActivationEstimates, contrasts: Sequence[str] | Mapping[str, str] = ()
    ) -> None:
        battery, region_table = load_battery(study), study.get_table("activation_regions")
        self.study, self.regions = study, region_table["region"].tolist()
        self.matched = match_estimates(estimates, battery.summary, self.regions)
        texts = validate_parameters(PlanRequest, {"contrasts": contrasts}).contrasts
        request = PlanRequest().replace(contrasts=(*battery.states, *texts), run_minutes=self.matched.run_minutes)
        self._planner = get_planner(study, request)
        self.contrasts = self._planner.contrasts
        first_states = np.unique(battery.state_tasks, return_index=True)[1].tolist()
        requested = [self.names.index(contrast.name) for contrast in parse_contrasts(battery.summary, texts)]
        self.requested_indices = requested if texts else first_states
        """Of `contrasts`, or else of each task's first state."""
        self.calibration = calibrate(
            GroupMaps.from_tables(study.get_table("activation_maps"), region_table), self.matched
        )
        self._get_gains = lru_cache(MAX_CACHED_OBSERVATIONS)(self._compute_gains)

    @property
    def subjects(self) -> list[str]:
        return self.matched.reader.subjects

    @cached_property
    def names(self) -> list[str]:
        return [contrast.name for contrast in self.contrasts]

    @cached_property
    def group_means(self) -> np.ndarray:
        """(maps, regions)"""
        return self._combine_states(self.calibration.group.means[-1])

    def predict(self, subject: str) -> SubjectPrediction:
        group, maps = self.calibration.group, self.matched.reader.read(subject)
        features, is_present = group.compute_features(maps)
        is_observed = is_present.any(axis=2)
        observation = np.repeat(is_observed[:, None], features.shape[1] // is_observed.shape[1], axis=1)
        has_connectivity = np.zeros_like(is_observed)
        for position, state_indices, _ in maps.connectivity:
            has_connectivity[position, state_indices] = True
        observation[:, CHANNELS.index("connectivity") :] &= has_connectivity[:, None]
        gains, shares = self._get_gains(observation.tobytes())
        deviations = (gains @ features).sum(axis=0) * np.where(is_present.any(axis=(0, 1)), group.scale, np.nan)
        is_member = self._planner.coefficients != 0
        scanned_counts = (is_member & is_observed.any(axis=0)).sum(axis=1)
        sources = np.take(SOURCES, (scanned_counts > 0).astype(int) + (scanned_counts == is_member.sum(axis=1)))
        summary = pd.DataFrame(shares.T, columns=["expected_recovery", "low", "high"])
        return SubjectPrediction(
            subject,
            self._combine_states(group.means[-1] + deviations),
            self._combine_states(average_present(maps.values, axis=0)[0]),
            pd.DataFrame({"subject": subject, "state": self.names, "source": sources}).join(summary),
        )

    def _compute_gains(self, observation_bytes: bytes) -> tuple[np.ndarray, np.ndarray]:
        """The gains of the model of all subjects, and the cross-validated recovery of that observation."""
        planner = self._planner
        posterior = planner.posteriors[-1]
        observation = np.frombuffer(observation_bytes, bool).reshape(-1, len(posterior.factor))
        shares = np.where(planner.is_measurable, planner.score_observation(observation).to_shares(), np.nan)
        return posterior.compute_gains(observation).astype(np.float32), shares

    def _combine_states(self, by_state: np.ndarray) -> np.ndarray:
        """A state's NaN reaches only the contrasts that hold it."""
        coefficients = self._planner.coefficients[len(by_state) :].astype(np.float32)
        is_missing = (coefficients != 0).astype(np.float32) @ np.isnan(by_state) > 0
        return np.vstack(
            [by_state, np.where(is_missing, np.nan, coefficients @ np.nan_to_num(by_state))], dtype=np.float32
        )
