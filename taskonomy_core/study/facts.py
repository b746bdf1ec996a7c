"""A manifest's counts and settings as labelled texts."""

from taskonomy_core.study.manifest import Manifest, Training
from taskonomy_core.text import format_count


def list_manifest_facts(manifest: Manifest) -> dict[str, str]:
    facts: dict[str, str] = {}
    if training := manifest.training:
        facts |= {
            "Subjects": f"{training.data.participant_count:,} ({describe_split(training)})",
            "Regions": f"{training.data.regions:,}, at a TR of {training.data.tr_seconds:g} s",
            "Model": f"{training.model}, {training.preset} preset",
            "Controls": "trained" if training.controls else "not trained",
            "Hardware": manifest.hardware,
        }
    if summary := manifest.activation:
        facts["Activation estimates"] = (
            f"{summary.run_count:,} runs of {format_count(len(summary.tasks), 'task')} in {summary.subject_count:,} "
            f"subjects and {summary.region_count:,} regions"
        )
    return facts


def describe_split(training: Training) -> str:
    data = training.data
    if data.fold_count == 1:
        return f"{data.training_subjects:,} for training, {data.held_out_subjects:,} held out"
    if training.seeds < data.fold_count:
        return f"{training.seeds} of {data.fold_count} cross-validation folds of {data.split_by}s held out"
    each = "each" if data.split_by == "subject" else f"each of {data.subjects} {data.split_by}s"
    return f"{each} held out in one of {data.fold_count} cross-validation folds"
