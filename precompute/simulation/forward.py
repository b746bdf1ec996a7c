"""The forward model: activation maps, convolved with a haemodynamic response at event timings, plus background."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from precompute.datasets.card import CARD_FILE, DatasetCard
from precompute.datasets.dataset import Event, State
from precompute.datasets.exclusions import ExclusionLog
from precompute.preprocessing.blocks import find_spans
from precompute.preprocessing.design import compute_block_response
from precompute.settings import Settings
from taskonomy_core.errors import TaskonomyError

Timings = dict[str, list[tuple[float, float]]]
"""Onsets and durations in seconds, by trial type."""


class Design(NamedTuple):
    frames: int
    timings: Timings


class Subject(NamedTuple):
    maps: dict[tuple[str, str], np.ndarray]
    """A value per region, by task and trial type."""
    background: Callable[[int], np.ndarray]
    """Draws (regions, frames) of task-free activity."""


@dataclass(frozen=True)
class SimulationInputs:
    card: DatasetCard
    subjects: Iterator[Subject]
    designs: Callable[[str], Iterator[Design]]
    """Runs of a task, for one subject."""
    blocks: int
    """Runs are added until each subject has this many usable blocks of every state."""


def randomize_phases(signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One phase for all regions (rows) keeps their spectra and their correlations."""
    frames = signal.shape[1]
    spectrum = np.fft.rfft(signal)
    free = slice(1, (frames + 1) // 2)  # the mean and the Nyquist term must stay real
    spectrum[:, free] *= np.exp(2j * np.pi * rng.random(free.stop - 1))
    return np.fft.irfft(spectrum, frames)


def simulate_run(subject: Subject, task: str, design: Design, tr_seconds: float) -> np.ndarray:
    """(regions, frames)"""
    times = np.arange(design.frames) * tr_seconds
    signal = subject.background(design.frames)
    for trial_type, timings in design.timings.items():
        response = sum(
            (compute_block_response(times - onset, duration) for onset, duration in timings), np.zeros_like(times)
        )
        signal = signal + np.outer(subject.maps[task, trial_type], response)
    return signal.astype(np.float32)


def write_dataset(output_directory: Path, inputs: SimulationInputs) -> int:
    """Write the Neuromatch 100-subject layout, whole or not at all. Returns the number of runs."""
    output_directory = output_directory.resolve()
    if output_directory.is_file() or (output_directory.is_dir() and any(output_directory.iterdir())):
        raise TaskonomyError(f"{output_directory} exists and is not empty. Choose a new directory.")
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    card, runs = inputs.card, 0
    with tempfile.TemporaryDirectory(
        prefix=f".{output_directory.name}-", dir=output_directory.parent
    ) as temporary_directory:
        root = Path(temporary_directory, "dataset")
        root.mkdir()
        (root / CARD_FILE).write_text(card.model_dump_json(indent=2), encoding="utf-8")
        for number, subject in enumerate(inputs.subjects, start=1):
            for task in dict.fromkeys(state.task for state in card.states):
                states = [state for state in card.states if state.task == task]
                for run, design in enumerate(_iterate_required_designs(inputs, states), start=1):
                    directory = root / "subjects" / f"sim{number:04d}" / task / f"tfMRI_{task}_{run:03d}"
                    _write_run(directory, simulate_run(subject, task, design, card.tr_seconds), design.timings)
                    runs += 1
        if output_directory.exists():
            output_directory.rmdir()
        root.rename(output_directory)
    return runs


def _iterate_required_designs(inputs: SimulationInputs, states: list[State]) -> Iterator[Design]:
    usable: Counter[str] = Counter()
    for design in inputs.designs(states[0].task):
        events = [Event(*timing, state.name) for state in states for timing in design.timings.get(state.trial_type, [])]
        spans, _ = find_spans(events, np.arange(design.frames), inputs.card.tr_seconds, Settings(), ExclusionLog(), "")
        usable.update(span.state for span in spans)
        yield design
        if all(usable[state.name] >= inputs.blocks for state in states):
            return
    scarcest = min(states, key=lambda state: usable[state.name]).name
    raise TaskonomyError(
        f"The events hold {usable[scarcest]} usable blocks of {scarcest}, and each subject needs "
        f"{inputs.blocks}. Lower `blocks` or give more events."
    )


def _write_run(directory: Path, signal: np.ndarray, timings: Timings) -> None:
    (directory / "EVs").mkdir(parents=True)
    np.save(directory / "data.npy", signal)
    for trial_type, rows in timings.items():
        (directory / "EVs" / f"{trial_type}.txt").write_text(
            "".join(f"{onset}\t{length}\t1\n" for onset, length in rows)
        )
