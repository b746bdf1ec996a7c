"""How a study's settings depart from the paper, in the words of its manifest and methods text."""

from precompute.settings import Settings, list_changed_settings
from taskonomy_core.study.manifest import DataSummary

PAPER_VALUES = {
    "window_frames": 20,
    "patch_frames": 2,
    "mask_ratio": 0.5,
    "held_out_share": 0.2,
    "subset_share": 0.01,
    "pool_size": 5,
}


def list_departures(settings: Settings, summary: DataSummary) -> list[str]:
    changed = list_changed_settings(settings, PAPER_VALUES)
    below_minimum = min(summary.training_windows.values()) * settings.subset_share < settings.subset_min_windows
    applies = {
        f"Settings that differ: {'; '.join(changed)}.": changed,
        "Runs are high-pass filtered, which the paper does not report.": summary.high_pass_seconds,
        f"Frames at a spike (DVARS above {settings.spike_threshold:g} times the run's median) are removed, which the "
        "paper does not report.": settings.spike_threshold,
        "The response that all of a subject's states share is regressed out, and block means are rescaled for the "
        "activation and the noise that preprocessing takes from them.": settings.design_correction,
        f"The data are split by {summary.split_by}, not by subject, so the results describe the "
        f"{summary.participant_count} scanned subject(s) only.": summary.split_by != "subject",
        "Every state trains on the same number of distinct frames; the paper uses all of a state's data.": (
            settings.balance == "frames"
        ),
        "Only region masks are used: the series came low-pass filtered, which makes hidden frames predictable from "
        "their neighbours.": summary.low_passed,
        "Only region masks are used.": settings.mask_kinds == "region" and not summary.low_passed,
        "Repeats are cross-validation folds; the paper uses one split.": True,
        f"Transfers adapt on at least {settings.subset_min_windows} windows, which is more than "
        f"{settings.subset_share:.0%} of these data.": below_minimum,
    }
    return [sentence for sentence, condition in applies.items() if condition]
