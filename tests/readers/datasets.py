"""Small datasets whose series are known, to read back."""

import json

import numpy as np
from nibabel import cifti2

from precompute.preprocessing.window_set import concatenate_windows
from precompute.settings import Settings
from tests.support import prepare_files

NO_LAG = Settings(
    window_frames=20,
    haemodynamic_lag_seconds=0,
    subset_min_windows=2,
    high_pass_seconds=0,
    balance="none",
    design_correction=False,
)
REGIONS = ["Left_V1", "Right_V1", "Left_4", "Right_4"]
EVENTS = "onset\tduration\ttrial_type\n20\t30\tfaces\n100\t30\tplaces\n"
SUBJECTS = ["01", "02", "03", "04"]
XCPD = "space-fsLR_seg-Glasser_den-91k_stat-mean_timeseries.tsv"


def create_series(subject, frames=200):
    return (100 + np.random.default_rng(int(subject)).standard_normal((frames, len(REGIONS)))).astype(np.float32)


def write_file(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


def format_table(signal, names=REGIONS):
    rows = ["\t".join("n/a" if np.isnan(value) else f"{value:.9g}" for value in row) for row in signal]
    return "\n".join(["\t".join(names), *rows]) + "\n"


def get_derivative_path(root, subject, ending=XCPD, pipeline="xcp_d", run="task-look"):
    return root / "derivatives" / pipeline / f"sub-{subject}" / "func" / f"sub-{subject}_{run}_{ending}"


def write_bids(root, ending=XCPD):
    write_file(root / "task-look_bold.json", json.dumps({"RepetitionTime": 1.0}))
    write_file(root / "task-look_events.tsv", EVENTS)
    for subject in SUBJECTS if ending else []:
        write_file(get_derivative_path(root, subject, ending), format_table(create_series(subject)))
    return root


def write_cifti(file, values, space, step=1.0):
    file.parent.mkdir(parents=True, exist_ok=True)
    cifti2.Cifti2Image(values, (cifti2.SeriesAxis(0, step, len(values)), space)).to_filename(file)
    return file


def create_surface(structure, vertices, size=10):
    return cifti2.BrainModelAxis.from_surface(np.array(vertices), size, structure)


FOUR_VERTICES = create_surface("CortexLeft", [0, 1]) + create_surface("CortexRight", [0, 1])
PARCELS = cifti2.ParcelsAxis.from_brain_models([(name, FOUR_VERTICES[n : n + 1]) for n, name in enumerate(REGIONS)])


def write_atlas(file, keys=(1, 2, 3, 4), space=FOUR_VERTICES):
    labels = {key: (name, (0, 0, 0, 1)) for key, name in enumerate(["???", *REGIONS])}
    cifti2.Cifti2Image(np.array([keys], np.float32), (cifti2.LabelAxis(["map"], [labels]), space)).to_filename(file)
    return file


def prepare_unfiltered(root, **options):
    return prepare_files(root, NO_LAG, **options)


def get_state_frames(data, subject, state="look_faces"):
    """All of one subject's frames of one state, in order."""
    windows = data.windows[state]
    return concatenate_windows([windows.take(windows.subjects == data.subjects.index(subject))]).frames


def compute_z_scores(signal):
    return (signal - signal.mean(axis=0)) / signal.std(axis=0)


def format_exclusions(data):
    return "\n".join(data.exclusions.format_messages())
