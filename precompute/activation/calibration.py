"""The group means and scales against which new subjects are measured: the study's, or the new sample's own."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from precompute.activation.group_maps import GroupMaps, MapMoments, RunningMoments, append_run_mean, average_present
from precompute.activation.matching import MEAN_OVER_RUNS, MatchedEstimates

MIN_RECALIBRATION_SUBJECTS = 20  # the error of a mean of fewer exceeds 5% of the variance between subjects
REGIONAL_SCALE_DEGREES = 100  # at this many, a region's own ratio of scales and the overall one weigh the same
MAX_ASSUMED_GAIN = 3.0  # beyond this ratio of amplitudes, the study's unit cannot be the new data's


class Calibration(NamedTuple):
    group: GroupMaps
    is_recalibrated: bool
    description: str


def calibrate(study_group: GroupMaps, matched: MatchedEstimates) -> Calibration:
    reader = matched.reader
    positions = np.vstack([matched.study_positions, np.full(reader.state_count, MEAN_OVER_RUNS)])
    selection = positions, np.arange(reader.state_count)
    connectivity_means = study_group.connectivity_means
    assumed = replace(
        study_group,
        means=study_group.means[selection],
        connectivity_means=None if connectivity_means is None else connectivity_means[selection],
    )
    moments = MapMoments.create(reader.position_count, reader.state_count, len(study_group.scale))
    for subject in reader.subjects:
        moments.add(reader.read(subject).values)
    is_sampled = moments.offsets.count[:-1] >= MIN_RECALIBRATION_SUBJECTS
    if not is_sampled.any():
        return _assume_study(assumed, moments)

    weights = moments.count_degrees() * is_sampled.any(axis=0) * (assumed.variances > 0)
    observed, expected = (
        np.nansum(weights * part, axis=0) for part in (moments.compute_variances(), assumed.variances)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        log_ratios = np.log(observed / expected) / 2
    is_known = np.isfinite(log_ratios)
    log_gain = np.median(log_ratios[is_known]) if is_known.any() else 0.0
    share = weights.sum(axis=0) / (weights.sum(axis=0) + REGIONAL_SCALE_DEGREES)
    ratios = np.exp(log_gain + share * np.where(is_known, log_ratios - log_gain, 0)).astype(np.float32)
    scaled = assumed.means * np.float32(np.exp(log_gain))
    shifts = np.where(is_sampled, moments.compute_means()[:-1] - scaled[:-1], np.float32("nan"))
    state_shifts = np.nan_to_num(average_present(shifts, axis=0))
    means = scaled + np.concatenate([np.where(np.isnan(shifts), state_shifts, shifts), state_shifts])
    group = replace(assumed, means=means, scale=assumed.scale * ratios)
    if reader.connectivity_tasks:
        connectivity = RunningMoments(means.shape)
        for subject in reader.subjects:
            connectivity.add(append_run_mean(group.project_connectivity(reader.read(subject))))
        is_own = connectivity.count >= MIN_RECALIBRATION_SUBJECTS
        if group.connectivity_means is not None:
            group = replace(group, connectivity_means=np.where(is_own, connectivity.mean, group.connectivity_means))
    return Calibration(
        group,
        True,
        f"The means and scales were recalibrated on the {len(reader.subjects):,} new subjects, whose scale is "
        f"{np.exp(log_gain):.3g} times the study's. A state that fewer than {MIN_RECALIBRATION_SUBJECTS} of them have "
        "takes the study's mean map times that factor.",
    )


def _assume_study(assumed: GroupMaps, moments: MapMoments) -> Calibration:
    """One factor can be told even from a single subject, where it is as large as a change of unit."""
    centred = moments.centred
    weights = centred.count[:-1] * np.isfinite(assumed.variances)
    observed = (weights * (centred.mean[:-1] ** 2 + centred.squares[:-1] / weights.clip(1))).sum(dtype=float)
    expected = np.nansum(weights * (assumed.patterns**2 + assumed.variances), dtype=float)
    gain = np.sqrt(observed / expected) if observed and expected else 1.0
    sentence = (
        f"Recalibration needs {MIN_RECALIBRATION_SUBJECTS} new subjects, so the study's means and scales are assumed"
    )
    if 1 / MAX_ASSUMED_GAIN <= gain <= MAX_ASSUMED_GAIN:
        return Calibration(assumed, False, f"{sentence}. They may not suit another scanner or pipeline.")
    group = replace(assumed, means=assumed.means * np.float32(gain), scale=assumed.scale * np.float32(gain))
    return Calibration(group, False, f"{sentence}, times {gain:.3g}, since the new estimates are in another unit.")
