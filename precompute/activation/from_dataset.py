"""Estimates from time series: a GLM for each run, in one pass over the files."""

import hashlib
import re
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd

from precompute.activation.estimates import WHOLE_RUN, ActivationEstimates
from precompute.activation.glm import METHOD, RunFit, convert_to_percent, fit_run, split_run
from precompute.activation.labels import LABEL_COLUMNS, define_states
from precompute.datasets.dataset import Dataset, Run, Series, require_dataset
from precompute.datasets.exclusions import ExclusionLog
from precompute.datasets.options import normalize_task
from precompute.preprocessing.regions import RegionOrder
from precompute.preprocessing.survey import open_run
from precompute.preprocessing.threads import map_in_threads
from precompute.preprocessing.timing import refuse_milliseconds
from taskonomy_core.errors import TaskonomyError

INSEPARABLE = "Conditions that their run's design cannot separate from its other conditions or its baseline"
_RUN_ENTITY = re.compile(r"(?:^|_)((?:ses|acq|dir|run)-[A-Za-z0-9]+|LR|RL)(?=[_.]|$)")


class RunResult(NamedTuple):
    fits: dict[int, RunFit]
    """By half."""
    regions: tuple[str, ...]
    minutes: float
    has_baseline: bool
    exclusions: ExclusionLog


def estimate_dataset(dataset: Dataset, show_progress: bool) -> ActivationEstimates:
    require_dataset(dataset)
    exclusions = dataset.exclusions.copy()
    spellings: dict[str, str] = {}
    tasks = {run: spellings.setdefault(normalize_task(run.task), run.task or "Task") for run in dataset.runs}
    run_counts = pd.Series(1, pd.MultiIndex.from_arrays([list(tasks.values()), [run.subject for run in tasks]]))
    needs_split = run_counts.groupby(level=[0, 1]).sum().groupby(level=0).median() < 1.5
    fitted = map_in_threads(
        lambda run: _estimate_run(run, dataset, needs_split[tasks[run]]), dataset.runs, "fitting runs" * show_progress
    )
    results = _select_runs(dict(zip(dataset.runs, fitted, strict=True)), exclusions)
    order = RegionOrder({run: result.regions for run, result in results.items()}, exclusions)

    rows, maps, connectivity = [], [], {}
    for (run, result), label in zip(results.items(), _label_runs(list(results), tasks), strict=True):
        for half, fit in result.fits.items():
            rows += [(run.subject, label, tasks[run], state, half) for state in fit.states]
            maps.append(order.arrange(Series(fit.estimates, result.regions)))
        factor = order.arrange(Series(result.fits[WHOLE_RUN].connectivity, result.regions))
        connectivity[run.subject, tasks[run], label] = np.nan_to_num(factor).astype(np.float16)
    labels, values = pd.DataFrame(rows, columns=[*LABEL_COLUMNS, "half"]), np.concatenate(maps)
    state_names, states = define_states(labels, dataset.states)
    minutes = pd.Series([result.minutes for result in results.values()]).groupby([tasks[run] for run in results])
    has_baseline = next(iter(results.values())).has_baseline
    return ActivationEstimates(
        labels=labels.assign(state=state_names),
        read_rows=values.__getitem__,
        regions=order.names,
        states=states,
        run_minutes={str(task): round(float(value), 4) for task, value in minutes.median().items()},
        layout=dataset.layout,
        method=f"{METHOD} Estimates are in {'percent signal change' if has_baseline else 'the units of the series'}.",
        origin=dataset.origin,
        exclusions=exclusions,
        families=dataset.families,
        connectivity=connectivity,
    )


def _estimate_run(run: Run, dataset: Dataset, needs_split: bool) -> RunResult:
    acquired, regions, tr_seconds, exclusions = open_run(run, dataset)
    series, has_baseline = convert_to_percent(acquired)
    if not np.isfinite(series.signal).any():
        exclusions.add("Runs in which no region varies and is complete", run.location)
        return RunResult({}, regions, 0, has_baseline, exclusions)
    seconds = (series.frame_numbers[-1] + 1) * tr_seconds
    refuse_milliseconds(run, seconds)
    for column in np.flatnonzero(np.isnan(series.signal[0])):
        exclusions.add("Regions without an estimate in a run", f"{regions[column]} in {run.location}")
    events = [event for event in (*run.events, *run.nuisance_events) if np.isfinite(event.duration_seconds)]
    selected = {state.name for state in dataset.states} & {event.state for event in run.events}
    states = selected & {event.state for event in events}
    exclusions.add("Runs without events, which have no activation to estimate", run.location, not states)
    fits = {WHOLE_RUN: fit_run(series, events, states, tr_seconds)}
    for state in sorted(states - set(fits[WHOLE_RUN].states)):
        is_inseparable = state in fits[WHOLE_RUN].inseparable_states
        reason = INSEPARABLE if is_inseparable else "Conditions whose events all lie outside their run"
        exclusions.add(reason, f"{state} in {run.location}")
    if needs_split:
        halves = split_run(series, events, states, tr_seconds)
        fits |= {index: fit_run(half, events, states, tr_seconds) for index, half in enumerate(halves)}
    return RunResult(fits if fits[WHOLE_RUN].states else {}, regions, seconds / 60, has_baseline, exclusions)


def _select_runs(results: dict[Run, RunResult], exclusions: ExclusionLog) -> dict[Run, RunResult]:
    """Those with estimates, each once. They must all be in one unit."""
    selected: dict[tuple[str, str, bytes], Run] = {}
    for run, result in results.items():
        exclusions.extend(result.exclusions)
        if result.fits:
            digest = hashlib.sha256(result.fits[WHOLE_RUN].estimates.tobytes()).digest()
            if selected.setdefault((run.subject, run.task, digest), run) is not run:
                exclusions.add("Runs identical to another run of their subject", run.location)
    if not selected:
        raise TaskonomyError(f"No run has a condition whose activation can be estimated.{exclusions.format_list()}")
    examples = {results[run].has_baseline: run.location for run in selected.values()}
    if len(examples) > 1:
        raise TaskonomyError(
            f"{examples[True]} holds raw intensities and {examples[False]} is demeaned, so their estimates would be "
            "in different units. Process all runs with one pipeline."
        )
    return {run: results[run] for run in selected.values()}


def _label_runs(runs: list[Run], tasks: dict[Run, str]) -> list[str]:
    """From the entities in the file or directory names where those tell runs apart, else by their order."""
    entities = pd.Series(
        [
            " ".join(
                dict.fromkeys(
                    entity for part in PurePath(run.location).parts[-2:] for entity in _RUN_ENTITY.findall(part)
                )
            )
            for run in runs
        ]
    )
    groups = entities.groupby([[run.subject for run in runs], [tasks[run] for run in runs]])
    is_distinct = (groups.transform("nunique") == groups.transform("size")).all() and entities.all()
    return entities.tolist() if is_distinct else (groups.cumcount() + 1).astype(str).tolist()
