"""Real HCP ingredients: activation maps, resting runs and event timings."""

import tarfile
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from precompute.datasets import hcp
from precompute.datasets.card import DatasetCard
from precompute.datasets.dataset import Origin
from precompute.datasets.exclusions import ExclusionLog
from precompute.datasets.files.events import parse_ev
from precompute.simulation.forward import Design, SimulationInputs, Subject, Timings, randomize_phases
from taskonomy_core.errors import TaskonomyError, format_truncated_list

DEFAULT_BLOCKS = 32  # with 24 training subjects and one window a block, 768 windows a state


class RealFiles(NamedTuple):
    maps: Path
    background: Path
    events: Path


def create_surrogate_inputs(files: RealFiles, seed: int, subject_count: int | None, blocks: int) -> SimulationInputs:
    names, conditions, betas = _read_arrays(files.maps, "subjects", "conditions", "beta")
    rest_names, rest = _read_arrays(files.background, "subjects", "signal")
    keys = [(task, trial_type) for task, _, trial_type in (str(name).partition("/") for name in conditions)]
    states = [state for state in hcp.STATES if (state.task, state.trial_type) in keys]
    if betas.ndim != 3 or betas.shape[:2] != (len(names), len(keys)) or len(states) < 2:
        raise TaskonomyError(
            f"{files.maps} has beta of shape {betas.shape} and the conditions {format_truncated_list(conditions)}. "
            "It needs (subjects, conditions, regions), with conditions named like WM/0bk_body."
        )
    longest_run = max(hcp.RUN_FRAMES[state.task] for state in states)
    if list(rest_names) != list(names) or rest.shape[:-1] != betas.shape[::2] or rest.shape[-1] < longest_run:
        raise TaskonomyError(
            f"{files.background} has a signal of shape {rest.shape}. It needs the {len(names)} subjects of "
            f"{files.maps} in the same order, {betas.shape[2]} regions and at least {longest_run} frames."
        )
    if subject_count and subject_count > len(names):
        raise TaskonomyError(f"{files.maps} holds {len(names)} subjects, not {subject_count}. Lower `subjects`.")
    runs = _read_event_archive(files.events, set(keys))
    rng = np.random.default_rng(seed)

    def create_subject(maps: np.ndarray, resting: np.ndarray) -> Subject:
        resting = resting.astype(np.float32)
        return Subject(dict(zip(keys, maps, strict=True)), lambda frames: randomize_phases(resting, rng)[:, :frames])

    def generate_designs(task: str) -> Iterator[Design]:
        return (Design(hcp.RUN_FRAMES[task], runs[task][index]) for index in rng.permutation(len(runs[task])))

    description = (
        "Real HCP activation maps, convolved with a haemodynamic response at real event timings, plus each "
        f"subject's resting run with its phases randomised (simulator seed {seed})."
    )
    origin = Origin(f"HCP surrogate, {len(states)} states", "surrogate", description, hcp.DATA_TERMS)
    card = DatasetCard(origin=origin, tr_seconds=hcp.TR_SECONDS, states=states)
    return SimulationInputs(
        card, map(create_subject, betas[:subject_count], rest[:subject_count], strict=True), generate_designs, blocks
    )


def _read_arrays(file: Path, *names: str) -> list[np.ndarray]:
    try:
        with np.lib.npyio.NpzFile(file.open("rb"), own_fid=True) as archive:
            return [np.atleast_1d(archive[name]) for name in names]
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise TaskonomyError(f"{file} cannot be read ({error}). Give an .npz file with {', '.join(names)}.") from error


def _read_event_archive(file: Path, requested: set[tuple[str, str]]) -> dict[str, list[Timings]]:
    """The runs of each task, from members named <subject>/tfMRI_<TASK>_<direction>/EVs/<trial type>.txt."""
    runs: dict[tuple[str, PurePosixPath], Timings] = defaultdict(dict)
    try:
        with tarfile.open(file) as archive:
            for entry in archive:
                path = PurePosixPath(entry.name)
                task = path.parent.parent.name.removeprefix("tfMRI_").partition("_")[0]
                if (task, path.stem) in requested and (content := archive.extractfile(entry)):
                    text = content.read().decode(errors="replace")
                    runs[task, path.parent][path.stem] = parse_ev(text, f"{file}:{path}", ExclusionLog())
    except (tarfile.TarError, EOFError) as error:
        raise TaskonomyError(
            f"{file} is not a whole tar archive. Give one that holds HCP's EVs directories."
        ) from error
    by_task: dict[str, list[Timings]] = defaultdict(list)
    for (task, _), timings in sorted(runs.items()):
        by_task[task].append(dict(sorted(timings.items())))
    return by_task
