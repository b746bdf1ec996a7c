"""BIDS: series from fMRIPrep, XCP-D or HALFpipe, events and TR from the raw dataset."""

from collections import defaultdict
from functools import partial
from pathlib import Path

from precompute.datasets.dataset import Dataset, Origin, Run, Series
from precompute.datasets.exclusions import ExclusionLog
from precompute.datasets.files.events import read_event_table
from precompute.datasets.files.images import is_dense
from precompute.datasets.files.series import SeriesReader
from precompute.datasets.options import ReadOptions
from precompute.datasets.readers.bids.confounds import NO_CONFOUNDS, regress_confounds
from precompute.datasets.readers.bids.events import EVENT_PATTERNS, choose_event_file, report_unmatched_events
from precompute.datasets.readers.bids.names import (
    RUN_ENTITIES,
    DirectoryIndex,
    Name,
    read_json,
    read_number,
    reports_low_pass,
)
from precompute.datasets.readers.bids.timeline import TimingFiles, restore_frame_numbers
from precompute.datasets.states import StateRegistry
from precompute.datasets.variants import choose_variant
from taskonomy_core.errors import TaskonomyError

DESCRIPTION = "a BIDS dataset with fMRIPrep, XCP-D or HALFpipe output under derivatives/"
OPTIONS: tuple[str, ...] = ("variant", "raw", "confounds", "dummy_scans", "condition_column")

_FUNC_DIRECTORIES = ("sub-*/func", "sub-*/ses-*/func")
_PIPELINES = ("derivatives", "derivatives/*", "derivatives/*/*")
_DESCRIPTION_FILE = "dataset_description.json"
_VOLUME_ENDINGS = ("bold.nii.gz", "bold.nii")
_VOLUME_DESCRIPTIONS = ("preproc", "denoised")


def matches_layout(root: Path) -> bool:
    return bool(_find_pipelines(root))


def read(root: Path, options: ReadOptions) -> Dataset:
    root, exclusions, directories = root.absolute(), ExclusionLog(), DirectoryIndex()
    raw = options.raw or _find_raw_root(root)
    variants = _find_series(_find_pipelines(root), directories)
    if not variants:
        raise TaskonomyError(
            f"{root} is in BIDS, but has no preprocessed series. Run fMRIPrep, XCP-D or HALFpipe into derivatives/, "
            "or list the series in a table of runs."
        )
    variant = choose_variant(variants, _rank_variant, options, exclusions)
    pipelines = list(dict.fromkeys([*_find_pipelines(root), *_find_pipelines(raw), *_find_sibling_pipelines(root)]))
    reader = _RunReader(raw, pipelines, directories, options, exclusions)
    runs = [
        reader.create_run(pipeline, series) for pipeline, series in _drop_joined_runs(variants[variant], exclusions)
    ]
    report_unmatched_events(raw, reader.event_files, options, exclusions)
    # Without the raw dataset, every task would seem to have no events. HALFpipe's copy of it has none.
    has_raw = len({run.task for run in runs}) > 1 and any(
        raw != pipeline and not series.is_halfpipe and directories.find_inherited(raw, series, ending)
        for pipeline, series in variants[variant]
        for ending in ("bold.json", *_VOLUME_ENDINGS)
    )
    if not (any(reader.event_files.values()) or has_raw or options.state_level == "task"):
        raise TaskonomyError(
            f"No events were found for the series of {root}: {raw} has no _events.tsv that applies to them. "
            "Give the raw dataset's directory as `raw`, or make each task one state with `state_level=task`.",
            [{"state_level": "task"}],
        )
    chosen = {series.run for _, series in variants[variant]}
    for name in {
        series_name.run: series_name
        for variant_series in variants.values()
        for _, series_name in variant_series
        if series_name.run not in chosen
    }.values():
        exclusions.add("Runs without a series of the chosen variant", str(name.path))
    exclusions.add_subjects_without_runs(filter(Path.is_dir, raw.glob("sub-*")), {run.subject for run in runs})
    return Dataset(f"BIDS, {variant}", _read_origin(raw), reader.names.list_states(), runs, exclusions)


class _RunReader:
    def __init__(
        self,
        raw: Path,
        pipelines: list[Path],
        directories: DirectoryIndex,
        options: ReadOptions,
        exclusions: ExclusionLog,
    ):
        self.raw = raw
        self.pipelines = pipelines
        self.directories = directories
        self.options = options
        self.exclusions = exclusions
        self.names = StateRegistry()
        self.event_files: dict[Path, list[Path]] = {}
        self.files = SeriesReader(options)

    def create_run(self, pipeline: Path, series: Name) -> Run:
        subject, task, inherited = series.entities["sub"], series.entities["task"], self.directories.find_inherited
        tables = inherited(pipeline, series, "events.tsv") + inherited(self.raw, series, "events.tsv")
        self.event_files[series.path] = tables
        read_series = partial(self._read_series, pipeline, series)
        if not self.options.is_run_selected(subject, task):
            return Run(subject, task, str(series.path), None, [], read_series)
        table = choose_event_file(series, tables) if tables else None
        trials = read_event_table(table, task, self.exclusions, self.options.event_column) if table else []
        # Some of these have no TR, and the series' own pipeline must come last to win.
        made_from = [name.path for name in self._find_run_files([pipeline, *self.pipelines], series, "bold.json")][::-1]
        series_sidecars = inherited(pipeline, series, series.ending.partition(".")[0] + ".json")
        series_sidecars += filter(Path.is_file, [series.path.with_suffix(".json")])
        sidecars = [*made_from, *inherited(self.raw, series, "bold.json"), *series_sidecars]
        # Slice-timing correction moves every volume later, and fMRIPrep says by how much.
        processed = [name.path for name in self._find_run_files(self.pipelines, series, "bold.json")]
        start = read_number([*processed, *series_sidecars], "StartTime") or 0
        events = self.names.create_events(task, [(onset - start, duration, kind) for onset, duration, kind in trials])
        tr_seconds = read_number(sidecars, "RepetitionTime")
        return Run(subject, task, str(series.path), tr_seconds, events, read_series, series.entities.get("ses", ""))

    def _read_series(self, pipeline: Path, name: Name) -> Series:
        series = self.files.read(name.path)
        tables = self._find_run_files([pipeline, *self.pipelines], name, "timeseries.tsv", "regressors.tsv")
        # HALFpipe's own copy is trimmed of dummy scans, so only fMRIPrep's has every volume.
        confounds = next(
            (table.path for table in tables if table.entities.get("desc") == "confounds" and not table.is_halfpipe),
            None,
        )
        if is_dense(name.ending) and "denoised" not in name.entities.get("desc", ""):
            if self.options.dummy_scans:
                raise TaskonomyError(
                    f"{name.path} is fMRIPrep's, which removes no volume. Leave `dummy_scans` out.",
                    [{"dummy_scans": None}],
                )
            if confounds:
                return regress_confounds(series, name.path, confounds, self.options.confounds)
            if self.options.confounds not in (None, NO_CONFOUNDS):
                raise TaskonomyError(f"{name.path} has no _desc-confounds_timeseries.tsv beside it. Copy that too.")
            return series._replace(notes=("Runs used without denoising, since fMRIPrep's confounds are missing",))
        if self.options.confounds not in (None, NO_CONFOUNDS):
            raise TaskonomyError(
                f"{name.path} is denoised already, so `confounds` has no use. Leave it out, or choose fMRIPrep's "
                "series with `variant` and `atlas`.",
                [{"confounds": None}],
            )
        outliers, motion = (
            next((table.path for table in self._find_run_files([pipeline], name, ending)), None)
            for ending in ("outliers.tsv", "motion.tsv")
        )
        image = next((raw.path for raw in self._find_run_files([self.raw], name, "bold.nii", "bold.nii.gz")), None)
        dummy_scans, sidecar = self.options.dummy_scans, name.path.with_suffix(".json")
        if name.is_halfpipe and sidecar.is_file():
            stated = int(read_number([sidecar], "DummyScans") or 0)
            if dummy_scans is not None and dummy_scans < stated:
                raise TaskonomyError(
                    f"{sidecar} says that {stated} dummy scans were removed, so `dummy_scans={dummy_scans}` would "
                    "shift every event. Leave it out.",
                    [{"dummy_scans": None}],
                )
            dummy_scans = dummy_scans or stated
        series = restore_frame_numbers(
            series, name.path, TimingFiles(outliers, motion, confounds or image, dummy_scans)
        )
        sidecars = self._find_run_files([pipeline], name, "bold.json", "timeseries.json")
        same_settings = [
            sidecar.path for sidecar in sidecars if sidecar.entities.get("hash") == name.entities.get("hash")
        ]
        return series._replace(low_passed=reports_low_pass(same_settings))

    def _find_run_files(self, roots: list[Path], series: Name, *endings: str) -> list[Name]:
        return [name for root in roots for name in self.directories.find_run_files(root, series, *endings)]


def _list_func_directories(root: Path) -> list[Path]:
    return sorted(directory for pattern in _FUNC_DIRECTORIES for directory in root.glob(pattern))


def _has_runs(root: Path) -> bool:
    return any(any(root.glob(pattern)) for pattern in _FUNC_DIRECTORIES)


def _find_pipelines(root: Path) -> list[Path]:
    subdirectories = (directory for pattern in _PIPELINES for directory in sorted(root.glob(pattern)))
    return [
        directory
        for directory in (root, *subdirectories)
        if not directory.name.startswith("sub-") and _has_runs(directory)
    ]


def _find_sibling_pipelines(root: Path) -> list[Path]:
    return [directory for directory in sorted(root.parent.glob("fmriprep*")) if _has_runs(directory)]


def _find_raw_root(root: Path) -> Path:
    """The first of the usual directories that holds events."""
    parents = [directory.parent for directory in (root, *root.parents[:2]) if directory.name == "derivatives"]
    within = ("", "rawbids", "rawdata", "sourcedata/raw", "sourcedata/rawdata", "sourcedata")
    locations = (base / directory for base in (root, *parents) for directory in within)
    return next((path for path in locations if any(any(path.glob(pattern)) for pattern in EVENT_PATTERNS)), root)


def _find_series(pipelines: list[Path], directories: DirectoryIndex) -> dict[str, list[tuple[Path, Name]]]:
    """By variant: what is left of a name without its run."""
    variants = defaultdict(list)
    for pipeline in pipelines:
        directories_of_runs = [
            func_directory
            for func in _list_func_directories(pipeline)
            for func_directory in (func, *sorted(func.glob("task-*/")))
        ]
        for name in (name for directory in directories_of_runs for name in directories.list_names(directory)):
            is_table = name.ending == "timeseries.tsv" and {"atlas", "seg"} & name.entities.keys()
            is_volume_series = name.ending in _VOLUME_ENDINGS and name.entities.get("desc") in _VOLUME_DESCRIPTIONS
            is_gifti = name.ending == "bold.func.gii" and name.entities.get("hemi") == "L"
            is_series = is_table or is_volume_series or is_gifti or name.ending.endswith("tseries.nii")
            if is_series and {"sub", "task"} <= name.entities.keys():
                descriptors = [
                    f"{key}-{value}" for key, value in name.entities.items() if key not in (*RUN_ENTITIES, "hemi")
                ]
                variants[_get_pipeline_prefix(pipeline) + "_".join([*descriptors, name.ending])].append(
                    (pipeline, name)
                )
    return variants


def _get_pipeline_prefix(pipeline: Path) -> str:
    """Its path below derivatives/, which keeps two versions of one pipeline apart."""
    parent = next((directory for directory in pipeline.parents[:2] if directory.name == "derivatives"), None)
    return f"{pipeline.relative_to(parent).as_posix()}/" if parent else ""


def _rank_variant(variant: str) -> tuple[bool, ...]:
    """Glasser's atlas, as in the paper; then denoised but unsmoothed series; then text, which is quicker to read."""
    return "glasser" not in variant.casefold(), "desc-denoised_" not in variant, not variant.endswith(".tsv")


def _drop_joined_runs(series_names: list[tuple[Path, Name]], exclusions: ExclusionLog) -> list[tuple[Path, Name]]:
    """XCP-D can also write a task's runs joined into one series, named without `run` or `dir`."""
    joined = {
        frozenset(pair for pair in name.run if pair[0] not in keys)
        for _, name in series_names
        for keys in ({"run"}, {"dir"}, {"run", "dir"})
        if keys <= name.entities.keys()
    }
    for _, name in series_names:
        if name.run in joined:
            exclusions.add("Series that join several runs", str(name.path))
    return [(pipeline, name) for pipeline, name in series_names if name.run not in joined]


def _read_origin(raw: Path) -> Origin:
    description = read_json(raw / _DESCRIPTION_FILE) if (raw / _DESCRIPTION_FILE).is_file() else {}
    terms = (f"{key}: {description[key]}" for key in ("License", "HowToAcknowledge") if description.get(key))
    return Origin(str(description.get("Name") or "Task fMRI"), "measured", "", " ".join(terms))
