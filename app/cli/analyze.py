"""`taskonomy allocate`, `taskonomy export` and `taskonomy compare`"""

import gc
import json
import tempfile
import textwrap
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
lazy import pandas as pd
lazy from tqdm import tqdm

lazy import taskonomy_core
lazy from taskonomy_core import Allocation, Study, load_study, statistics
lazy from taskonomy_core.allocation import Scenario
lazy from taskonomy_core.allocation.scenario import create_scenario
lazy from taskonomy_core.allocation.sweeps import compute_total_cost
lazy from taskonomy_core.allocation.wording import MINUTES_PURPOSE, get_objective_name
lazy from taskonomy_core.errors import UnavailableError
lazy from taskonomy_core.reporting.archive import build_bundle, check_bundle_destination
lazy from taskonomy_core.reporting.rendering import GC_THRESHOLD
lazy from taskonomy_core.statistics.extra_error import (
    compute_target_seconds,
    describe_target_data,
    describe_training_data,
    estimate_extra_errors,
    format_extra_error,
)
lazy from taskonomy_core.statistics.map_recovery import compute_map_recovery
lazy from taskonomy_core.text import parse_amounts

from ..flags import translate_parameters
from .options import combine_options, split_commas
from .plan import LINE_WIDTH, map_weight_option, protocol_options

table_options = combine_options(
    click.option(
        "--values",
        type=click.Choice(["distance", "affinity"], case_sensitive=False),
        help="For a table: is lower better (distance) or higher (affinity)? Wins over its headings.",
    ),
    click.option(
        "--rows",
        type=click.Choice(["targets", "sources"], case_sensitive=False),
        help="For a matrix: what its rows are. Wins over its corner cell.",
    ),
)

study_argument = combine_options(click.argument("study", type=click.Path(path_type=Path)), table_options)


def _create_state_option(flag: str, name: str, help_text: str, metavar: str = "STATE") -> Callable[..., Any]:
    return click.option(flag, name, multiple=True, metavar=metavar, help=f"{help_text} Repeat for more.")


constraint_options = combine_options(
    click.option("--exact", is_flag=True, help="Use sets of exactly --max-sources, not up to it."),
    _create_state_option("--require", "require", "Always supervise this state."),
    _create_state_option("--exclude", "exclude", "Never supervise this state."),
    _create_state_option("--source-only", "source_only", "This state may be a source, but need not be covered."),
    _create_state_option(
        "--weight", "weights", "Multiply this target's distance beyond that of its best model.", "STATE=NUMBER"
    ),
    _create_state_option("--cost", "costs", "What this state takes from the budget, if not 1.", "STATE=NUMBER"),
    click.option("--minutes", type=float, help="Minutes of training data per subject, in place of --budget."),
    click.option(
        "--choose",
        type=click.Choice(["tasks", "states"]),
        show_default="tasks",
        help="With --minutes: whole tasks or single states.",
    ),
    _create_state_option(
        "--task-minutes", "task_minutes", "With --minutes: a task's scan time, if not the study's.", "TASK=NUMBER"
    ),
)
BUDGET_HELP = "How many states may be supervised or, with --cost, their total cost."
SOURCES_HELP = "The largest set of sources for one target."


def _load_study(path: Path, options: dict[str, Any]) -> Study:
    study = load_study(path, values=options["values"], rows=options["rows"])
    for note in study.notes:
        click.echo(translate_parameters(note), err=True)
    return study


def _pop_study(options: dict[str, Any]) -> Study:
    """Take the study's own options out of `options`, and parse the amounts that stay."""
    study = _load_study(options.pop("study"), options)
    del options["values"], options["rows"]
    options.update({name: parse_amounts(options[name]) for name in ("weights", "costs", "task_minutes")})
    return study


@click.command()
@study_argument
@click.option("--budget", type=float, help=BUDGET_HELP)
@click.option("--max-sources", type=int, show_default="1, or 2 with --minutes", help=SOURCES_HELP)
@constraint_options
@click.option("--alternatives", type=int, default=0, help="Also give this many next-best solutions.")
@click.option("--time-limit", "time_limit_seconds", type=float, default=30, help="Seconds to spend on a proof.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else.")
def allocate(as_json: bool, **options: Any) -> None:
    """Choose the training data of reconstruction models (Eq. 8), within a number of states or of minutes.

    For a scanning protocol for individual maps, use taskonomy plan.

    STUDY is a study directory, the name of a shipped study (hcp23, hcp23-paper, hcp-wm), or a table with the
    columns target, sources and distance. That no solution exists is an answer too, with exit status 0.
    """
    study = _pop_study(options)
    allocation = taskonomy_core.allocate(study, **options)
    scenario, errors = create_scenario(study, **options), None
    if scenario.in_minutes and allocation.assignments:
        with suppress(UnavailableError):  # a table without a diagonal
            errors = estimate_extra_errors(study, allocation)
    if not as_json:
        click.echo("\n".join(_format_allocation(study, scenario, allocation, errors)))
        return
    answer = allocation.to_dict() | {"provenance": study.manifest.provenance}
    if scenario.in_minutes:
        answer["purpose"] = MINUTES_PURPOSE
    if scenario.in_minutes and allocation.spent is not None:
        answer["minutes_saved"] = compute_total_cost(study, scenario) - allocation.spent
        answer["extra_errors"] = [] if errors is None else json.loads(errors.to_json(orient="records"))
        answer["target_seconds_per_subject"] = compute_target_seconds(study)
        recovery = compute_map_recovery(study, allocation)
        answer["map_recovery"] = recovery._asdict() if recovery else None
    click.echo(json.dumps(answer, indent=2))


def _format_allocation(
    study: Study, scenario: Scenario, allocation: Allocation, errors: pd.DataFrame | None
) -> list[str]:
    lines = [f"{study.manifest.title}. {study.manifest.provenance_note}", ""]
    if scenario.in_minutes and allocation.objective is not None:
        lines += [textwrap.fill(describe_training_data(study, scenario, allocation), LINE_WIDTH), ""]
        if recovery := compute_map_recovery(study, allocation):
            lines += [textwrap.fill(f"{recovery.text} To plan for these maps, use taskonomy plan.", LINE_WIDTH), ""]
    elif allocation.caveat:
        lines += [allocation.caveat, ""]
    lines.append(f"Status:          {allocation.status}")
    if allocation.objective is None:
        return [*lines, str(allocation.reason)]
    if allocation.status == "feasible":
        lines[-1] += f" (time ran out before a proof; the best could be up to {allocation.gap:.3g} lower)"
    lines += [
        f"{get_objective_name(scenario).capitalize() + ':':<16} {allocation.objective:.6f}",
        f"{'Minutes used:' if scenario.in_minutes else 'Budget spent:':<16} {allocation.spent:g}",
        f"Supervise:       {', '.join(allocation.supervised)}",
        "",
    ]
    width = max((len(assignment.target) for assignment in allocation.assignments), default=0)
    if errors is None:
        lines += [
            f"  {a.target:<{width}}  {a.distance:.4f}  from {' + '.join(a.sources)}" for a in allocation.assignments
        ]
    else:
        lines.append("Extra error over each state's best model:")
        for row in errors.to_dict("records"):
            lines.append(f"  {row['target']:<{width}}  {format_extra_error(row)}  from {' + '.join(row['sources'])}")
        lines += ["", textwrap.fill(describe_target_data(study), LINE_WIDTH)]
    for rank, other in enumerate(allocation.alternatives, start=2):
        gap = (other.objective or 0) - allocation.objective
        lines.append(
            f"\nChoice {rank} ({other.status}, {gap:+.6f}): "
            f"{', '.join(other.tasks if scenario.chooses_tasks(study) else other.supervised)}"
        )
    return lines


@click.command()
@study_argument
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), required=True, help="The .zip file to write.")
@click.option("--figures", callback=split_commas, show_default="all", help="Such as fig3a,fig4b.")
@click.option("--formats", callback=split_commas, show_default="pdf,svg,png,csv", help="Such as pdf,csv.")
@click.option("--measure", type=click.Choice(["affinity", "distance", "asymmetry"]), help="The colours of Fig. 3A.")
@click.option("--order", type=click.Choice(["paradigm", "clustering"]), help="The order of states in Fig. 3A.")
@click.option("--target", metavar="STATE", help="The state of Fig. 2A and 2C.")
@click.option("--colour", type=click.Choice(["paradigm", "state"]), help="The colours of Fig. 2B.")
@_create_state_option("--highlight", "highlight", "Bring this state to the front in Fig. 2B.")
@click.option("--budget", type=float, show_default="a third of the states", help=BUDGET_HELP)
@click.option("--max-sources", type=int, show_default="2", help=SOURCES_HELP)
@constraint_options
@protocol_options
@map_weight_option
@click.option("--compare", "other", type=click.Path(path_type=Path), help="A second study to compare with.")
def export(out: Path, other: Path | None, **options: Any) -> None:
    """Write the figure bundle: the scanning protocol, Figs. 2 to 4, the statistics, their numbers and a report.

    STUDY is as for allocate. A figure for which the study has no data is left out, with the reason. The
    protocol takes --minutes, and with it --require and --exclude.
    """
    if out.suffix.lower() != ".zip":
        raise click.ClickException(f"--out is {out}, but the bundle is a zip archive. Give a name that ends in .zip.")
    check_bundle_destination(out)
    second = _load_study(other, options) if other else None
    study = _pop_study(options)
    given = {name: value for name, value in options.items() if value is not None}
    if "budget" in given and "minutes" in given:
        raise click.UsageError("Give --budget or --minutes, not both.")
    out.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=out.parent).close()  # fails now if the directory is not writable
    gc.set_threshold(GC_THRESHOLD)
    with tqdm(
        total=1, bar_format="{desc:<62} {percentage:3.0f}%|{bar}| {elapsed}", delay=3, leave=False, miniters=0
    ) as bar:

        def show_progress(share: float, text: str) -> None:
            bar.set_description_str(text, refresh=False)
            bar.update(share - bar.n)

        bundle = build_bundle(study, second, on_progress=show_progress, **given)
    _write_atomically(out, bundle.content)
    for name, reason in bundle.left_out.items():
        click.echo(f"Left out {name}: {translate_parameters(reason)}", err=True)
    click.echo(f"Wrote {out} with {', '.join([*bundle.figures, 'report.html'])}")


def _write_atomically(file: Path, content: bytes) -> None:
    staging_file = file.with_name(f".bundle-{uuid.uuid4().hex}.tmp")
    try:
        staging_file.write_bytes(content)
        staging_file.replace(file)
    finally:
        staging_file.unlink(missing_ok=True)


@click.command()
@click.argument("studies", metavar="STUDY STUDY", nargs=2, type=click.Path(path_type=Path))
@table_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else.")
def compare(studies: tuple[Path, Path], as_json: bool, **options: Any) -> None:
    """Say how far two studies agree on affinities, pools and allocations, beside their agreement between repeats.

    Each STUDY is as for allocate. They are compared on the transfers that both measured.
    """
    table = statistics.compare(*(_load_study(path, options) for path in studies))
    text = table.to_string(index=False, float_format="{:.2f}".format, na_rep="")
    click.echo(table.to_json(orient="records", indent=2) if as_json else text)
