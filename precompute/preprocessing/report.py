"""What was read and what was left out, for people and for programs."""

from typing import Any

import pandas as pd

from precompute.datasets.exclusions import format_report
from precompute.preprocessing.prepare import PreparedData
from precompute.preprocessing.splits import Repeat


def summarize_inspection(data: PreparedData) -> dict[str, Any]:
    """Counts of training and held-out data are those of the first fold."""
    summary = data.summary
    return summary.model_dump(exclude={"windows_found", "dropped", "fingerprint", "sketch"}) | {
        "provenance": data.origin.provenance,
        "subjects": summary.participant_count,
        "window_frames": data.settings.frame_count,
        "states": summary.windows_found,
        "blocks": data.blocks_found,
        "window_purity": data.window_purity,
        "training_windows_per_state": min(summary.training_windows.values()),
        "held_out_windows": _count_held_out_windows(data),
        "dropped": data.exclusions.format_messages(),
    }


def format_inspection(data: PreparedData) -> str:
    summary = data.summary
    counts = pd.DataFrame(
        {
            "blocks found": data.blocks_found,
            "windows found": summary.windows_found,
            "window purity": {state: f"{share:.1%}" for state, share in data.window_purity.items()},
            "training windows": summary.training_windows,
            "training frames": summary.training_frames,
            "held-out windows": _count_held_out_windows(data),
        }
    )
    low_pass = "; low-passed before, so only region masks are used" if summary.low_passed else ""
    cutoff = f"high-pass at {summary.high_pass_seconds:g} s" if summary.high_pass_seconds else "none"
    return "\n".join(
        [
            f"Layout:    {summary.layout}, {data.origin.provenance}",
            f"Subjects:  {summary.participant_count:,} in {summary.runs:,} runs; the first of {summary.fold_count} "
            f"folds trains on {summary.training_subjects:,} {summary.split_by}s and holds out "
            f"{summary.held_out_subjects:,}",
            f"Regions:   {summary.regions:,}, at a TR of {summary.tr_seconds:g} s",
            f"Filter:    {cutoff}{low_pass}",
            f"Windows:   {'tiled' if summary.tiled else 'sliding'}, of {data.settings.frame_count} frames; transfers "
            f"adapt on {summary.subset_windows}",
            f"Minutes:   {', '.join(f'{task} {minutes:.1f}' for task, minutes in summary.task_minutes.items())}",
            "",
            counts.to_string(),
            "",
            format_report(data.exclusions.format_messages()),
        ]
    )


def _count_held_out_windows(data: PreparedData) -> dict[str, int]:
    return {state: len(split.held_out) for state, split in data.get_fold(Repeat(0)).items()}
