"""`taskonomy plan`"""

import json
import re
import textwrap
from pathlib import Path
from typing import Any

import click

lazy from taskonomy_core import Study, load_study
lazy from taskonomy_core.planning.plan import compute_plan, create_request
lazy from taskonomy_core.planning.policies import compare_policies
lazy from taskonomy_core.planning.request import PlanRequest
lazy from taskonomy_core.planning.wording import (
    RECOVERY_DEFINITION,
    describe_caveats,
    describe_lost_maps,
    describe_plan,
    describe_ties,
    format_runs,
    tabulate_maps,
)

from .options import combine_options

LINE_WIDTH = 100


def _parse_pairs(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    """NAME=NUMBER, repeated or joined by commas. A comma separates pairs only after a digit or a period."""
    pairs: dict[str, str] = {}
    for text in texts:
        for name, _, amount in (part.rpartition("=") for part in re.split(r"(?<=[\d.])\s*[,;]\s*(?=[^=]+=)", text)):
            if not name.strip() or name.strip() in pairs:
                raise click.BadParameter(f"Found {text!r}. Write NAME=NUMBER, with each name once.")
            pairs[name.strip()] = amount.strip(" ,;")
    return pairs


def _create_pairs_option(flag: str, name: str, metavar: str, help_text: str) -> Any:
    return click.option(flag, name, multiple=True, callback=_parse_pairs, metavar=metavar, help=help_text)


contrast_option = click.option(
    "--contrast",
    "contrasts",
    multiple=True,
    metavar="[NAME=]A-B",
    help="A map that matters: a state, a stored contrast or a sum of states. Repeat for more.",
)
protocol_options = combine_options(
    _create_pairs_option("--runs", "runs", "TASK=N,...", "Score this protocol, in place of --minutes."),
    contrast_option,
    click.option("--max-runs", type=int, show_default="as measured", help="The most runs of one task."),
    _create_pairs_option("--run-minutes", "run_minutes", "TASK=M", "Another length of a task's runs. Repeat for more."),
)
map_weight_option = _create_pairs_option("--map-weight", "map_weights", "MAP=NUMBER", "As --weight of taskonomy plan.")


@click.command()
@click.argument("study_path", metavar="STUDY", type=click.Path(path_type=Path))
@click.option("--minutes", type=float, help="Scan minutes per participant.")
@protocol_options
@_create_pairs_option(
    "--weight", "weights", "MAP=NUMBER", "How much a map, or a task's states, matter. Repeat for more."
)
@click.option("--require", multiple=True, metavar="TASK", help="Scan at least one run of it. Repeat for more.")
@click.option("--exclude", multiple=True, metavar="TASK", help="Scan no run of it. Repeat for more.")
@click.option("--compare", is_flag=True, help="Also score the protocols of other methods.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else.")
def plan(study_path: Path, compare: bool, as_json: bool, **options: Any) -> None:
    """Choose how many runs of each task to scan for each participant's activation maps, or score a protocol.

    STUDY is a study directory, or the name of a shipped study such as hcp23. By default every state's map matters.
    That no protocol fits is an answer too, with exit status 0.
    """
    study = load_study(study_path)
    request = create_request(study, runs=options.pop("runs") or None, **options)
    result = compute_plan(study, request)
    policies = compare_policies(study, request) if compare and result.recovery is not None else None
    if as_json:
        answer = result.to_dict() | {"provenance": study.manifest.provenance}
        if policies is not None:
            answer["policies"] = json.loads(policies.to_json(orient="records"))
        click.echo(json.dumps(answer, indent=2))
        return
    click.echo(_format_plan(study, request))
    if policies is not None:
        click.echo("\nWithin the same minutes:")
        for row in policies.to_dict("records"):
            click.echo(
                f"  {row['policy']:<28} {row['recovery']:>4.0%}  {format_runs(study, row['runs']) or '(median)'}"
            )


def _format_plan(study: Study, request: PlanRequest) -> str:
    result = compute_plan(study, request)
    paragraphs = [
        f"{study.manifest.title}. {study.manifest.provenance_note}",
        describe_plan(study, request, result),
        describe_lost_maps(result),
        f"{describe_ties(study, result)} {describe_caveats(study, result)}".strip(),
    ]
    parts = [textwrap.fill(paragraph, LINE_WIDTH) for paragraph in paragraphs if paragraph]
    if result.recovery is not None:
        parts += [tabulate_maps(result).to_string(index=False), textwrap.fill(RECOVERY_DEFINITION, LINE_WIDTH)]
    return "\n\n".join(parts)
