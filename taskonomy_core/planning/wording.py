"""Plans in words."""

from collections.abc import Mapping

import pandas as pd

from taskonomy_core.planning.battery import load_battery
from taskonomy_core.planning.contrasts import parse_contrasts
from taskonomy_core.planning.covariances import FOLD_COUNT
from taskonomy_core.planning.request import PlanRequest
from taskonomy_core.planning.result import MapRecovery, ProtocolPlan
from taskonomy_core.study import Study
from taskonomy_core.text import format_count, join_with_and

RECOVERY_DEFINITION = (
    "Recovery is the share of a map's stable differences between participants that the protocol's estimate explains, "
    "in subjects that the model was not fitted to."
)
MAX_NAMED_MAPS = 8


def format_interval(recovery: float | None, low: float | None, high: float | None) -> str:
    return "cannot be measured" if recovery is None else f"{recovery:.0%} (95% interval {low:.0%} to {high:.0%})"


def describe_runs(study: Study, runs: Mapping[str, int]) -> str:
    """Every task, grouped by run count."""
    labels, parts = load_battery(study).task_labels, []
    for count in sorted(set(runs.values()), reverse=True):
        tasks = [labels[task] for task, own_count in runs.items() if own_count == count]
        parts.append(f"{format_count(count, 'run')} {'each ' * (len(tasks) > 1)}of {join_with_and(tasks, len(tasks))}")
    return (", and " if len(parts) == 2 else "; ").join(parts) or "nothing"


def format_runs(study: Study, runs: Mapping[str, int]) -> str:
    """For tables and tooltips."""
    labels = load_battery(study).task_labels
    return ", ".join(f"{labels[task]} ×{count}" for task, count in runs.items())


def describe_choice(study: Study, request: PlanRequest, plan: ProtocolPlan) -> str:
    if plan.status == "infeasible":
        return f"No protocol fits in {request.minutes:g} minutes. {plan.reason}"
    if plan.status == "unmeasurable":
        return str(plan.reason)
    runs = describe_runs(study, plan.runs)
    if plan.status == "given":
        return f"This protocol has {runs}. That takes {plan.minutes:.1f} minutes."
    caveat = "In held-out subjects, this choice cannot be told from a random one. " * (plan.beats_random is False)
    return (
        f"{caveat}With {request.minutes:g} minutes per participant, scan {runs}. That takes {plan.minutes:.1f} minutes."
    )


def describe_mean_recovery(plan: ProtocolPlan) -> str:
    if plan.recovery is None:
        return ""
    weighted_targets = [target for target in plan.targets if target.recovery is not None and target.weight]
    weighted = "weighted " * (len({target.weight for target in weighted_targets}) > 1)
    scope = (
        f" in {weighted_targets[0].label}"
        if len(weighted_targets) == 1
        else f", as a {weighted}mean over {len(weighted_targets)} maps"
    )
    return (
        f"It recovers {format_interval(plan.recovery, plan.low, plan.high)} of the individual differences{scope}; "
        f"the full battery of {plan.full_minutes:.1f} minutes recovers {plan.full_battery:.0%}."
    )


def describe_lost_maps(plan: ProtocolPlan, max_count: int = MAX_NAMED_MAPS) -> str:
    if plan.recovery is None:
        return ""
    lost = [f"{t.label} ({t.recovery:.0%} against {t.full_battery:.0%})" for t in plan.targets if t.is_lost]
    unmeasurable = [target.label for target in plan.targets if target.recovery is None]
    sentences = [
        f"Lost, at under half of the full battery's recovery: {join_with_and(lost, max_count)}."
        if lost
        else "No map falls below half of the full battery's recovery."
    ]
    if unmeasurable:
        sentences.append(
            f"{join_with_and(unmeasurable, max_count)} cannot be measured, since no stable individual variance can be "
            "told from noise."
        )
    return " ".join(sentences)


def describe_recovery(plan: ProtocolPlan) -> str:
    return plan.reason or f"{describe_mean_recovery(plan)} {describe_lost_maps(plan)}"


def describe_ties(study: Study, plan: ProtocolPlan) -> str:
    if plan.agreeing_folds is None:
        return ""
    sentences = [f"{plan.agreeing_folds} of {FOLD_COUNT} cross-validation folds chose this protocol."]
    if ties := [alternative for alternative in plan.alternatives if alternative.is_tie]:
        closest = max(ties, key=lambda alternative: alternative.difference)
        sentences.append(
            f"{len(ties)} of the next {len(plan.alternatives)} {'is' if len(ties) == 1 else 'are'} nearly tied with it"
            f"{': ' if len(ties) == 1 else ', such as '}{describe_runs(study, closest.runs)} "
            f"({100 * closest.difference:+.1f} points)."
        )
    elif plan.alternatives:
        sentences.append("No other protocol is nearly tied with it.")
    return " ".join(sentences)


def describe_caveats(study: Study, plan: ProtocolPlan) -> str:
    battery, sentences = load_battery(study), []
    if plan.status == "feasible":
        sentences.append(
            "There are too many protocols to try them all; under the fitted model, none exceeds this one by more than "
            f"{plan.gap:.1%} of its recovery."
        )
    if labels := [battery.task_labels[task] for task in plan.extrapolated]:
        sentences.append(
            f"The figures are an extrapolation for {join_with_and(labels, len(labels))}: the study measured fewer "
            "runs, or runs of another length."
        )
    if labels := [task.label for task in battery.summary.tasks.values() if task.is_split]:
        sentences.append(
            f"For {join_with_and(labels, len(labels))}, the halves of a single run served as test and retest, which "
            "overstates reliability."
        )
    return " ".join(sentences)


def describe_plan(study: Study, request: PlanRequest, plan: ProtocolPlan) -> str:
    """The short answer."""
    return f"{describe_choice(study, request, plan)} {describe_mean_recovery(plan)}".strip()


def describe_request(study: Study, request: PlanRequest) -> str:
    """Every constraint in full."""
    battery = load_battery(study)
    labels, contrasts = battery.task_labels, parse_contrasts(battery.summary, request.contrasts)
    map_labels = {contrast.name: contrast.label for contrast in contrasts}
    maps = [c.label if c.expression in (c.name, c.label) else f"{c.label} = {c.expression}" for c in contrasts]
    groups = {
        "Maps": maps if request.contrasts else [f"all {len(maps)} states"],
        "Weights": [f"{map_labels[name]} {weight:g}" for name, weight in request.weights.items()],
        "Runs of one task": [] if request.runs else [f"at most {request.max_runs or 'as many as were measured'}"],
        "Required": [labels[task] for task in request.require],
        "Excluded": [labels[task] for task in request.exclude],
        "Run lengths given": [f"{labels[task]} {minutes:g} minutes" for task, minutes in request.run_minutes.items()],
    }
    return " ".join(f"{name}: {'; '.join(parts)}." for name, parts in groups.items() if parts)


def describe_method(study: Study) -> str:
    battery = load_battery(study)
    summary, cross_validation = battery.summary, battery.cross_validation
    return (
        f"Activation estimates of {len(summary.states)} states in {summary.region_count:,} regions came from "
        f"{summary.run_count:,} runs of {summary.subject_count:,} subjects. {summary.method} Each map was centred over "
        "regions, less the group mean of its run position, and each region was scaled by its standard deviation. The "
        "covariance between different runs was taken as stable and the rest as noise, of which tasks shared one factor "
        "for each channel. Maps were estimated by their "
        f"best linear predictor from the channels {join_with_and(summary.channels)}. {RECOVERY_DEFINITION} Means, "
        f"scales, covariances and the choice of protocol were fitted inside each of {FOLD_COUNT} "
        f"folds; intervals are from the jackknife over {len(cross_validation.block_folds)} groups of held-out "
        "subjects, with Nadeau and Bengio's correction."
    )


def tabulate_maps(plan: ProtocolPlan) -> pd.DataFrame:
    """As text, in percent."""

    def format_share(share: float | None) -> str:
        return "" if share is None else f"{share:.0%}"

    def describe_status(target: MapRecovery) -> str:
        if target.recovery is None:
            return "cannot be measured"
        return ("scanned" if target.is_scanned else "inferred") + ", lost" * target.is_lost

    is_weighted = any(target.weight != 1 for target in plan.targets)
    return pd.DataFrame(
        {
            "Map": target.label,
            **({"Weight": f"{target.weight:g}"} if is_weighted else {}),
            "Recovery": format_share(target.recovery),
            "95% interval": "" if target.recovery is None else f"{target.low:.0%} to {target.high:.0%}",
            "Full battery": format_share(target.full_battery),
            "Plain GLM": format_share(target.plain),
            "Status": describe_status(target),
        }
        for target in plan.targets
    )


def tabulate_alternatives(study: Study, plan: ProtocolPlan) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Minutes": f"{alternative.minutes:.1f}",
            "Difference (points)": f"{100 * alternative.difference:+.1f}",
            "95% interval": f"{100 * alternative.low:+.1f} to {100 * alternative.high:+.1f}",
            "Near tie": "yes" if alternative.is_tie else "no",
            "Runs": format_runs(study, alternative.runs),
        }
        for alternative in plan.alternatives
    )
