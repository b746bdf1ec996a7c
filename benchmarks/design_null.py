"""A task-free copy of a real dataset that keeps its design: events, run lengths and drift."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.polynomial import polynomial

from precompute.datasets.dataset import Dataset, Origin, Run, Series
from precompute.simulation.forward import randomize_phases


def create_design_null(dataset: Dataset, seed: int) -> Dataset:
    """Replace each run's signal by its subject's longest run with random phases, drawn anew for each run."""
    longest_runs: dict[str, Run] = {}
    for run in sorted(dataset.runs, key=lambda run: len(run.read_series().signal)):
        longest_runs[run.subject] = run
    runs = [
        replace(run, read_series=partial(_read_null_series, run, longest_runs[run.subject], (seed, index)))
        for index, run in enumerate(dataset.runs)
    ]
    description = f"Real events, run lengths and drift, with phase-randomised signals (seed {seed})."
    return replace(
        dataset, origin=Origin("Design null", "surrogate", description, dataset.origin.data_terms), runs=runs
    )


def _read_null_series(run: Run, longest_run: Run, seed: tuple[int, int]) -> Series:
    """The drift is the run's own line plus the longest run's curvature. A short run's own curvature is task signal."""
    series, template = run.read_series(), longest_run.read_series().signal.astype(float)
    frames, template_frames = np.arange(len(series.signal)), np.arange(len(template))
    line, parabola = (
        polynomial.polyval(template_frames, polynomial.polyfit(template_frames, template, degree)).T
        for degree in (1, 2)
    )
    noise = randomize_phases((template - parabola).T, np.random.default_rng(seed)).T
    own_line = polynomial.polyval(frames, polynomial.polyfit(frames, series.signal.astype(float), 1)).T
    return series._replace(signal=own_line + (parabola - line + noise)[frames])
