"""`taskonomy inspect` and `taskonomy precompute`"""

import json
import shlex
from pathlib import Path
from typing import Any

import click

lazy from precompute.activation.estimates import ActivationEstimates
lazy from precompute.activation.from_table import is_estimates_table
lazy from precompute.activation.inspection import format_estimates_inspection, inspect_estimates
lazy from precompute.activation.storage import save_activation_study
lazy from precompute.datasets.dataset import Dataset
lazy from precompute.datasets.options import ReadOptions
lazy from precompute.datasets.readers import open_dataset
lazy from precompute.execution.allocator import keep_freed_memory
lazy from precompute.experiment.pipeline import Job, build_study, estimate_study
lazy from precompute.models import load_model_class, load_settings
lazy from precompute.preprocessing.prepare import PreparedData, prepare
lazy from precompute.preprocessing.remedies import find_working_options
lazy from precompute.preprocessing.report import format_inspection, summarize_inspection
lazy from precompute.preprocessing.state_blocks import EventRelatedError
lazy from precompute.preprocessing.survey import SurveyCache
lazy from precompute.preprocessing.window_plan import plan_windows
lazy from precompute.settings import Settings
lazy from taskonomy_core.errors import TaskonomyError
lazy from taskonomy_core.plotting.options import get_default_scan_minutes
lazy from taskonomy_core.reporting.methods import describe_trust
lazy from taskonomy_core.study.store import check_study_destination
lazy from taskonomy_core.text import read_text

from ..flags import translate_parameters
from .options import FILE, Decorator, combine_options, format_command, get_given_parameters, split_commas, split_names


def _parse_groups(
    _context: click.Context, _option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, tuple[str, ...]]:
    groups = {name.strip(): split_names(members) for name, _, members in (t.partition("=") for t in texts)}
    if len(groups) < len(texts) or not all(groups.values()):
        raise click.BadParameter("Write NAME=A,B, with each name once.")
    return groups


def _create_list_option(flag: str, help_text: str) -> Decorator:
    return click.option(flag, callback=split_commas, metavar="A,B", help=help_text)


reading_options = combine_options(
    click.argument("data", type=click.Path(path_type=Path)),
    click.option(
        "--atlas", type=FILE, help="A NIfTI label image, .dlabel.nii or .label.gii that parcellates the series."
    ),
    _create_list_option("--tasks", "Use only these tasks."),
    _create_list_option("--states", "Use only these states."),
    _create_list_option("--exclude-states", "Leave these states out."),
    click.option(
        "--merge-states",
        multiple=True,
        callback=_parse_groups,
        metavar="NAME=A,B",
        help="Join states. Repeat for more.",
    ),
    click.option(
        "--state-level",
        type=click.Choice(["condition", "task"], case_sensitive=False),
        default="condition",
        help="task makes each task one state, as for event-related designs and movies.",
    ),
    _create_list_option("--subjects", "Use only these subjects, or those in a file with one a line."),
    click.option("--families", type=FILE, help="A table of subject and family. The split keeps families together."),
    click.option("--tr", "tr_seconds", type=click.FloatRange(0, min_open=True), help="Seconds. Wins over the files."),
    click.option("--variant", help="Where runs come in several versions, a part of the name of the one to use."),
    click.option(
        "--raw",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="The raw BIDS dataset, where DATA is a derivative outside it.",
    ),
    _create_list_option("--confounds", "fMRIPrep columns to regress out (* matches any text), or none."),
    click.option(
        "--dummy-scans",
        type=click.IntRange(0, 1000),
        help="Leading volumes removed from the series, if no file shows it.",
    ),
    click.option("--condition-column", help="The events' column of conditions, if not trial_type."),
)
data_options = combine_options(
    reading_options,
    click.option(
        "--maps-only",
        is_flag=True,
        help="Only the activation tables that plan and predict need: no windows, no training. Any design works.",
    ),
    click.option(
        "--window-frames",
        type=int,
        show_default="20, or the longest that fits the blocks",
        help="The length of a window.",
    ),
    click.option(
        "--preset",
        type=click.Choice(["quick", "cpu", "paper-small", "paper"], case_sensitive=False),
        default="cpu",
        help="quick: a smoke run. cpu: sized for a laptop. paper-small: the paper's procedure on a CPU. "
        "paper: the same at full size, for a GPU.",
    ),
    click.option("--config", type=FILE, help="A TOML file whose name = value lines override the preset."),
)


def get_read_options(given: dict[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in given.items() if name in ReadOptions.model_fields}
    if len(listed := options.get("subjects", ())) == 1 and Path(listed[0]).is_file():
        options["subjects"] = tuple(read_text(Path(listed[0])).replace(",", " ").split())
    return options


def _load_inputs(given: dict[str, Any]) -> tuple[Dataset, Settings]:
    overrides = {name: given[name] for name in ("window_frames", "model") if name in given}
    settings = load_settings(given.get("preset", "cpu"), given.get("config"), **overrides)
    return open_dataset(given["data"], **get_read_options(given)), settings


def _is_maps_only(context: click.Context) -> bool:
    return context.params["maps_only"] or is_estimates_table(context.params["data"])


def _select_maps_options(given: dict[str, Any]) -> dict[str, Any]:
    used = {*ReadOptions.model_fields, "data", "maps_only", "out", "title", "as_json"}
    return {name: value for name, value in given.items() if name in used}


def _load_estimates(context: click.Context) -> ActivationEstimates:
    given = get_given_parameters(context)
    used = _select_maps_options(given).keys()
    if unused := [option.opts[0] for option in context.command.params if option.name in given.keys() - used]:
        raise click.UsageError(f"{unused[0]} applies to training, and only activation tables are made. Leave it out.")
    return ActivationEstimates.from_path(given["data"], show_progress=True, **get_read_options(given))


def _write_activation_study(context: click.Context, out: Path, title: str | None) -> None:
    check_study_destination(out)
    estimates = _load_estimates(context)
    click.echo(format_estimates_inspection(inspect_estimates(estimates)))
    study = save_activation_study(estimates, out, title, show_progress=True)
    command = shlex.join(["taskonomy", "plan", str(out), "--minutes", f"{get_default_scan_minutes(study):g}"])
    click.echo(f"\n{'Added activation tables to' if study.has_transfers else 'Wrote'} {out}. Plan with: {command}")


def _count_estimated_states(given: dict[str, Any], _cache: SurveyCache) -> int:
    estimates = ActivationEstimates.from_path(given["data"], show_progress=True, **get_read_options(given))
    inspect_estimates(estimates)
    return len(estimates.states)


def _suggest_commands(context: click.Context, error: TaskonomyError, cache: SurveyCache) -> list[str]:
    """Commands that were checked on these data, each under a caption: one for transfers, one for the planner."""
    given, refusals = get_given_parameters(context), [error]

    def count_states(options: dict[str, Any], surveys: SurveyCache) -> int:
        try:
            plan = plan_windows(*_load_inputs(options), surveys)
        except TaskonomyError as refusal:
            refusals.append(refusal)
            raise
        if options.get("replicate"):
            plan.splitter.check_halves(list(plan.blocks), plan.split_by)
        return len(plan.blocks)

    for_transfers, for_maps = find_working_options(count_states, given, error.remedies, cache), None
    if any(isinstance(refusal, EventRelatedError) for refusal in refusals):
        for_maps = find_working_options(_count_estimated_states, _select_maps_options(given), [{"maps_only": True}], {})
    captions = {
        "This command works on these data, and gives the planner with the conditions intact": for_maps,
        f"This command works on these data{', and gives transfers' if for_maps else ''}": for_transfers,
    }
    return [f"{caption}:\n{format_command(context, options)}" for caption, options in captions.items() if options]


def _prepare(context: click.Context) -> tuple[Dataset, PreparedData]:
    """A refusal ends with a command that was checked on these data, where options alone can avoid it."""
    keep_freed_memory()
    given, cache = get_given_parameters(context), SurveyCache()
    try:
        dataset, settings = _load_inputs(given)
        if context.command.name == "precompute":
            load_model_class(settings.model)  # before the runs are read
        data = prepare(dataset, settings, show_progress=True, cache=cache)
        if given.get("replicate"):
            data.splitter.check_halves(list(data.windows), data.summary.split_by)
    except TaskonomyError as error:
        if not (commands := _suggest_commands(context, error, cache)):
            raise
        raise click.ClickException("\n".join([translate_parameters(str(error)), *commands])) from error
    return dataset, data


@click.command()
@data_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else.")
@click.pass_context
def inspect(context: click.Context, as_json: bool, **_options: Any) -> None:
    """Show what would be read from DATA, before any training.

    DATA is an HCP, Neuromatch or BIDS dataset, a .tgz of one, or a table of runs with the columns subject,
    series, events and tr. Everything left out is counted, with the reason.
    """
    if _is_maps_only(context):
        report = inspect_estimates(_load_estimates(context))
        click.echo(json.dumps(report, indent=2) if as_json else format_estimates_inspection(report))
        return
    _, prepared = _prepare(context)
    click.echo(json.dumps(summarize_inspection(prepared), indent=2) if as_json else format_inspection(prepared))


@click.command()
@data_options
@click.option("--out", type=click.Path(path_type=Path), required=True, help="The study directory to write.")
@click.option(
    "--model", show_default="autoencoder", help="autoencoder, or linear: closed-form, quicker and without torch."
)
@click.option(
    "--seeds",
    type=click.IntRange(1, 1000),
    show_default="5 for cpu and paper-small, else 1",
    help="Repeats of every model. Repeat i holds out cross-validation fold i mod 5. More add.",
)
@click.option("--controls/--no-controls", default=None, show_default="on for cpu", help="Also train the controls.")
@click.option("--replicate", is_flag=True, help="Also train the single sources on two disjoint halves of the subjects.")
@click.option("--device", default="auto", help="auto, cpu, cuda, cuda:1 or any other torch device.")
@click.option("--workers", type=click.IntRange(1), help="Run on this many Dask processes here, one per GPU if any.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on a Dask cluster whose workers can see --out.")
@click.option("--dry-run", is_flag=True, help="Give the models, time, memory and disk to expect, and stop.")
@click.option("--title", help="The study's name in the dashboard and on figures.")
@click.option("--examples", is_flag=True, help="Keep one measured window a state for Fig. 2A. Mind who gets the study.")
@click.pass_context
def precompute(context: click.Context, out: Path, dry_run: bool, **options: Any) -> None:
    """Train gold, fraction and transfer models on DATA and write a study.

    DATA is as for inspect. Models and finished work are kept beside the study, in OUT.work. Run the same command
    again to resume.
    """
    if _is_maps_only(context):
        return _write_activation_study(context, out, options["title"])
    if options["workers"] and options["scheduler"]:
        raise click.UsageError("Give --workers for this machine or --scheduler for a cluster, not both.")
    job = Job(show_progress=True, **{name: value for name, value in options.items() if name in Job.model_fields})
    dataset, prepared = _prepare(context)
    click.echo(format_inspection(prepared) + "\n")
    if dry_run:
        return click.echo(estimate_study(prepared, out, job).format())
    study = build_study(prepared, out, job, dataset=dataset)
    models = study.distances.groupby("kind", sort=False).agg(
        models=("loss", "size"), loss=("loss", "mean"), distance=("distance", "mean")
    )
    click.echo(f"\nMeans on held-out {prepared.summary.split_by}s, over {study.distances['seed'].nunique()} repeat(s):")
    click.echo(models.reset_index().to_string(index=False, float_format="{:.4f}".format))
    click.echo(f"\n{translate_parameters(describe_trust(study))}")
    if reason := study.manifest.no_activation_reason:
        click.echo(f"\nThe study has no activation tables, so it cannot plan runs. {translate_parameters(reason)}")
    click.echo(f"\nWrote {out}. Open it with: taskonomy dashboard {shlex.quote(str(out))}")
