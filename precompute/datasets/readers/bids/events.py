"""Which event file belongs to which series, and those that belong to none."""

from collections.abc import Mapping
from pathlib import Path

from precompute.datasets.exclusions import ExclusionLog
from precompute.datasets.files.events import UNMATCHED
from precompute.datasets.options import ReadOptions, normalize_task
from precompute.datasets.readers.bids.names import IMAGE_ENTITIES, Name, parse_name
from taskonomy_core.errors import TaskonomyError

EVENT_PATTERNS = tuple(
    f"{directory}[!.]*_events.tsv" for directory in ("", "sub-*/", "sub-*/ses-*/", "sub-*/func/", "sub-*/ses-*/func/")
)


def choose_event_file(series: Name, applicable: list[Path]) -> Path:
    """The nearest of `applicable`. Files that differ in an entity which the series' name lacks must agree."""
    *others, nearest = map(parse_name, applicable)
    for key in series.dropped_entities.intersection(nearest.entities).difference(IMAGE_ENTITIES):
        for other in others:
            is_rival = other.entities.get(key, nearest.entities[key]) != nearest.entities[key]
            if is_rival and other.path.read_bytes() != nearest.path.read_bytes():
                raise TaskonomyError(
                    f"{series.path} has no {key}- in its name, so both {other.path} and {nearest.path} could be its "
                    f"events. Add the right {key}- to the names of the series and its sidecar."
                )
    return nearest.path


def report_unmatched_events(
    raw: Path, applicable: Mapping[Path, list[Path]], options: ReadOptions, exclusions: ExclusionLog
) -> None:
    """`applicable` has each series' event files. A task whose files all are unmatched is refused."""
    matched = {file for files in applicable.values() for file in files}
    tasks = {file: normalize_task(parse_name(file).entities["task"]) for file in applicable}
    with_events = {tasks[file] for file, files in applicable.items() if files}
    without_events = {task: file for file, task in tasks.items() if task not in with_events}
    for file in sorted({file for pattern in EVENT_PATTERNS for file in raw.glob(pattern)} - matched):
        entities = parse_name(file).entities
        task = normalize_task(entities.get("task", ""))
        if not options.is_task_selected(task):
            continue
        if task in without_events and options.state_level != "task":
            raise TaskonomyError(
                f"{file} applies to no series, and {without_events[task]} has no events. An event file must have no "
                "entity that its series lacks; rename it, or make each task one state with `state_level=task`.",
                [{"tasks": tuple(sorted(filter(options.is_task_selected, with_events)))}, {"state_level": "task"}],
            )
        if "sub" not in entities or options.is_subject_selected(entities["sub"]):
            exclusions.add(UNMATCHED, str(file))
