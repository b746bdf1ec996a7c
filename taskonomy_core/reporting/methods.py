"""A study in words: its facts, and a methods paragraph filled in from its manifest."""

from contextlib import suppress

from taskonomy_core.allocation import Scenario
from taskonomy_core.allocation.wording import (
    MINUTES_PURPOSE,
    describe_budget,
    describe_constraints,
    describe_set_size,
    get_objective_name,
)
from taskonomy_core.errors import UnavailableError
from taskonomy_core.noise.measurements import is_noise_known
from taskonomy_core.planning.wording import describe_method
from taskonomy_core.statistics.agreement import describe_reliability
from taskonomy_core.statistics.replication import describe_replication, has_halves
from taskonomy_core.study import Study
from taskonomy_core.study.facts import describe_split
from taskonomy_core.study.manifest import Training
from taskonomy_core.text import join_with_and

CITATION = "Xia, Li, Zhang and Guo (2026), Beyond Single-Source Cognitive Taskonomy, arXiv:2606.26279"


def describe_trust(study: Study) -> str:
    """Replication and agreement between repeats, or the reason why the study supports no finding."""
    try:
        return " ".join([*([describe_replication(study)] if has_halves(study) else []), describe_reliability(study)])
    except UnavailableError as error:
        return str(error)


def describe_methods(study: Study, scenario: Scenario | None = None) -> str:
    """A paragraph on the transfers and one on the activation tables. `scenario` is the allocation in the figures."""
    manifest = study.manifest
    paragraphs = [_describe_transfers(study, scenario)] if study.has_transfers else []
    with suppress(UnavailableError):
        introduction = [] if paragraphs else [manifest.provenance_note, manifest.description]
        paragraphs.append(" ".join(filter(None, [*introduction, describe_method(study)])))
    return "\n\n".join(paragraphs)


def _describe_transfers(study: Study, scenario: Scenario | None) -> str:
    manifest = study.manifest
    analysis = (
        "Affinities are distances standardised within each target and set size, with the sign reversed. Allocations "
        f"minimise the {get_objective_name(scenario) if scenario else 'total distance'} to the unsupervised states "
        "under a budget, as an integer program solved by HiGHS with a zero optimality gap."
    )
    if scenario:
        items = "whole tasks" if scenario.chooses_tasks(study) else "single states"
        analysis += (
            f" The allocation shown chooses {items}, and has {describe_budget(scenario)} and "
            f"{describe_set_size(scenario)}.{f' {MINUTES_PURPOSE}' * scenario.in_minutes}"
            + describe_constraints(study, scenario)
        )
    if is_noise_known(study):
        analysis += (
            " Intervals add the variances between repeats and, where the study has them, between held-out "
            f"{study.split_by}s and between samples of training data, with Satterthwaite's degrees of freedom; false "
            "discoveries were held to 5% (Benjamini-Hochberg)."
        )
    analysis += f" {describe_trust(study)}"
    if not (training := manifest.training):
        return (
            f"{manifest.provenance_note} It has {len(study.transfers):,} transfers among {len(study.state_names)} "
            f"tasks. Distance is {manifest.distance_definition}. The analysis follows {CITATION}. {analysis}"
        )
    parts = [
        manifest.provenance_note,
        manifest.description,
        f"The method follows {CITATION}.",
        _describe_data(study, training),
        _describe_training(study, training),
        analysis,
        "Departures from that paper:",
        *training.departures,
    ]
    return " ".join(filter(None, parts))


def _format_range(counts: dict[str, int]) -> str:
    return " to ".join(f"{count:,}" for count in sorted({min(counts.values()), max(counts.values())}))


def _describe_data(study: Study, training: Training) -> str:
    data, settings = training.data, training.settings
    paradigms = join_with_and(list(dict.fromkeys(study.paradigms.values())))
    high_pass = (
        "Runs were high-pass filtered by subtracting a Gaussian-weighted running line, with half the amplitude at a "
        f"period of {data.high_pass_seconds:g} s. "
    )
    return (
        f"We analysed {len(study.state_names)} task states ({paradigms}) in {data.regions} regions at a TR of "
        f"{data.tr_seconds:g} s, in {data.participant_count} subject(s) ({describe_split(training)}). "
        f"{high_pass if data.high_pass_seconds else ''}Regions were z-scored within runs. "
        f"Blocks were shifted by {settings['haemodynamic_lag_seconds']:g} s and cut into "
        f"{'tiled' if data.tiled else 'sliding'} windows of {settings['window_frames']} frames. In the first repeat, "
        f"each state trained on {_format_range(data.training_windows)} windows "
        f"({_format_range(data.training_frames)} distinct frames)."
    )


def _describe_training(study: Study, training: Training) -> str:
    share, settings = training.subset_share, training.settings
    baselines = (
        " Gold models were compared, on the same held-out samples, with predicting zero and with the conditional mean "
        "of a Gaussian with Kronecker-structured covariance, whose shrinkage was chosen on validation data."
    )
    return (
        f"{training.model_description} Adaptation used at least {training.data.subset_windows} windows of the target "
        f"({share.windows:.1%} of its training windows, covering {share.frames:.1%} of its training frames). All "
        f"single sources were evaluated, and all subsets of each target's best "
        f"{min(settings['pool_size'], len(study.state_names) - 1)}, which were screened on held-out loss. Distance is "
        f"held-out loss divided by that of the target's own model, averaged over {training.seeds} repeat(s)."
        + ("" if study.get_mean_distances("zero").empty else baselines)
    )
