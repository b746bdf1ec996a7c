"""The first pass over the runs: what each holds, without keeping its series."""

import hashlib
from typing import NamedTuple

import numpy as np

from precompute.datasets.dataset import Dataset, Run, Series
from precompute.datasets.exclusions import ExclusionLog
from precompute.preprocessing.filtering import find_spikes, is_low_passed, remove_frames
from precompute.preprocessing.regions import RegionOrder, get_region_names
from precompute.preprocessing.scaling import standardize
from precompute.preprocessing.screening import read_regions
from precompute.preprocessing.threads import map_in_threads
from precompute.preprocessing.timing import refuse_milliseconds, resolve_tr, select_one_tr
from precompute.settings import Settings
from taskonomy_core.errors import TaskonomyError

MIN_REGIONS = 2


class RunSurvey(NamedTuple):
    frames: np.ndarray
    """The frame numbers that are left after spikes; empty if the run is unusable."""
    spike_frames: np.ndarray
    frame_count: int
    """As acquired."""
    regions: tuple[str, ...]
    tr_seconds: float
    exclusions: ExclusionLog
    digest: bytes = b""
    low_passed: bool = False


SurveyCache = dict[str, RunSurvey]
"""By a run's location. Valid while the options that change a series stay the same."""


class Survey(NamedTuple):
    runs: dict[Run, RunSurvey]
    """The usable ones."""
    regions: RegionOrder
    tr_seconds: float
    low_passed: bool


class OpenedRun(NamedTuple):
    series: Series
    regions: tuple[str, ...]
    tr_seconds: float
    exclusions: ExclusionLog


def open_run(run: Run, dataset: Dataset) -> OpenedRun:
    """Read and check one of `dataset`'s runs, for the windows or for the GLM."""
    series, exclusions = read_regions(run), ExclusionLog()
    for note in series.notes:
        exclusions.add(note, run.location)
    tr_seconds = resolve_tr(run, dataset.tr_seconds, series.step_seconds, exclusions)
    return OpenedRun(series, get_region_names(series, run.location), tr_seconds, exclusions)


def survey_runs(
    dataset: Dataset, settings: Settings, exclusions: ExclusionLog, cache: SurveyCache, show_progress: bool = False
) -> Survey:
    stated = [run for run in dataset.runs if dataset.tr_seconds or run.tr_seconds]
    timed = [(run, resolve_tr(run, dataset.tr_seconds, None, ExclusionLog())) for run in stated]
    # Before any series is read, where the sidecars allow it.
    unused = set(stated) - set(select_one_tr(timed, dataset.optional_states, exclusions))
    runs = [run for run in dataset.runs if run not in unused]
    pending = [run for run in runs if run.location not in cache]
    surveys = map_in_threads(lambda run: _survey_run(run, dataset, settings), pending, "reading runs" * show_progress)
    cache.update(zip((run.location for run in pending), surveys, strict=True))

    usable: dict[Run, RunSurvey] = {}
    runs_by_digest: dict[bytes, Run] = {}
    for run in select_one_tr(
        [(run, cache[run.location].tr_seconds) for run in runs], dataset.optional_states, exclusions
    ):
        survey = cache[run.location]
        if survey.digest and (original := runs_by_digest.setdefault(survey.digest, run)) is not run:
            if (original.subject, original.task, original.events) != (run.subject, run.task, run.events):
                raise TaskonomyError(
                    f"{original.location} and {run.location} hold identical series, but differ in subject, task or "
                    "events. One is a copy under the wrong name; remove it."
                )
            exclusions.add("Runs identical to another run of their subject", run.location)
            continue
        exclusions.extend(survey.exclusions)
        if len(survey.frames):
            refuse_milliseconds(run, survey.frame_count * survey.tr_seconds)
            usable[run] = survey
    regions = RegionOrder({run: survey.regions for run, survey in usable.items()}, exclusions)
    tr_seconds = next((survey.tr_seconds for survey in usable.values()), 0)
    return Survey(usable, regions, tr_seconds, any(survey.low_passed for survey in usable.values()))


def _survey_run(run: Run, dataset: Dataset, settings: Settings) -> RunSurvey:
    acquired, regions, tr_seconds, exclusions = open_run(run, dataset)
    acquired = standardize(acquired)
    spike_frames = find_spikes(acquired, settings.spike_threshold)
    series = remove_frames(acquired, spike_frames)
    unusable = np.flatnonzero(np.isnan(series.signal[:1]).all(axis=0))
    if len(regions) - len(unusable) < MIN_REGIONS:
        exclusions.add("Runs in which fewer than two regions vary and are complete", run.location)
        return RunSurvey(np.empty(0), spike_frames, 0, regions, tr_seconds, exclusions)
    for region in unusable:
        reason = "Regions without coverage (constant or missing in a run), kept out of the loss"
        exclusions.add(reason, f"{regions[region]} in {run.location}")
    frames = acquired.frame_numbers
    if frames[0]:
        exclusions.add("Runs whose first volumes were removed or unsteady", f"{frames[0]} of {run.location}")
    if censored := frames[-1] + 1 - frames[0] - len(frames):
        exclusions.add("Runs with censored frames, which no window spans", f"{censored} of {run.location}")
    exclusions.add("Frames at a spike, kept out of training and scoring", run.location, len(spike_frames))
    digest = hashlib.sha256(acquired.signal.data).digest()
    return RunSurvey(
        series.frame_numbers,
        spike_frames,
        frames[-1] + 1,
        regions,
        tr_seconds,
        exclusions,
        digest,
        is_low_passed(acquired),
    )
