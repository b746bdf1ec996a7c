"""HCP Young Adult, S1200 and the 2025 release."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path

from precompute.datasets import hcp
from precompute.datasets.dataset import Dataset, Run
from precompute.datasets.exclusions import ExclusionLog
from precompute.datasets.files.events import add_ev_events
from precompute.datasets.files.series import SeriesReader
from precompute.datasets.options import ReadOptions
from precompute.datasets.variants import choose_variant
from taskonomy_core.errors import TaskonomyError

DESCRIPTION = "an HCP Young Adult directory (<subject>/MNINonLinear/Results/tfMRI_<TASK>_<LR|RL>)"
OPTIONS: tuple[str, ...] = ("variant",)

_RUN_DIRECTORIES = "*/MNINonLinear/Results/tfMRI_*"
VOLUME_SPACE = "MNI152NLin6Asym"
_VOLUME = re.compile(r"(_hp\d+_clean(_rclean_tclean)?)?\.nii\.gz")
_SINGLE_RUN = re.compile(rf"tfMRI_({'|'.join(hcp.RUN_FRAMES)})_(LR|RL)", re.IGNORECASE)


def matches_layout(root: Path) -> bool:
    return any(root.glob(_RUN_DIRECTORIES))


def read(root: Path, options: ReadOptions) -> Dataset:
    exclusions = ExclusionLog()
    tasks: dict[Path, str] = {}
    variants: dict[str, dict[Path, Path]] = defaultdict(dict)
    for directory in sorted(root.glob(_RUN_DIRECTORIES)):
        if match := _SINGLE_RUN.fullmatch(directory.name):
            tasks[directory] = match[1].upper()
            volumes = (
                file for file in directory.glob("*.nii.gz") if _VOLUME.fullmatch(file.name.removeprefix(directory.name))
            )
            for file in volumes:
                ending = file.name.removeprefix(directory.name).removesuffix(".nii.gz")
                variants[f"space-{VOLUME_SPACE}{ending}_bold.nii.gz"][directory] = file
            for file in sorted(directory.glob(f"{directory.name}*.[dp]tseries.nii")):
                variants[file.name.removeprefix(directory.name).lstrip("_")][directory] = file
        else:
            exclusions.add("Directories that are not a single run of a known task", str(directory))
    if not variants:
        raise TaskonomyError(
            f"{root} has HCP run directories, but no .dtseries.nii, .ptseries.nii or volume in them. "
            "Download the preprocessed task fMRI packages."
        )
    variant = choose_variant(variants, _rank_variant, options, exclusions)
    files, runs = SeriesReader(options), []
    for directory, task in tasks.items():
        if series := variants[variant].get(directory):
            subject, states = directory.parts[-4], [state for state in hcp.STATES if state.task == task]
            run = Run(subject, task, str(series), None, [], partial(files.read, series))
            is_selected = options.is_run_selected(subject, task)
            runs.append(add_ev_events(run, directory / "EVs", states, exclusions) if is_selected else run)
        else:
            exclusions.add("Runs without a series", str(directory))
    exclusions.add_subjects_without_runs(
        (directory.parent for directory in root.glob("*/MNINonLinear")), {run.subject for run in runs}
    )
    return Dataset(f"HCP Young Adult, {variant}", hcp.ORIGIN, hcp.STATES, runs, exclusions)


def _rank_variant(variant: str) -> tuple[bool, ...]:
    """The 2025 release's denoised series, then MSMAll, the registration in which Glasser's atlas was drawn."""
    return "tclean" not in variant, "MSMAll" not in variant
