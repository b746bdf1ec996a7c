"""`taskonomy predict`"""

import textwrap
from pathlib import Path
from typing import Unpack

import click
lazy import pandas as pd

lazy from precompute.activation.estimates import read_estimates
lazy from precompute.activation.layouts import create_atlas_template
lazy from precompute.activation.prediction import Predictor
lazy from precompute.activation.prediction_files import OutputPaths, check_prediction_destination, write_predictions
lazy from precompute.activation.subject_figure import draw_subject
lazy from precompute.datasets.exclusions import UNUSED_ATLAS, format_report
lazy from precompute.datasets.options import ReadKeywords, ReadOptions
lazy from taskonomy_core import load_study
lazy from taskonomy_core.errors import validate_parameters
lazy from taskonomy_core.planning.battery import load_battery
lazy from taskonomy_core.planning.contrasts import parse_contrasts

from .options import get_given_parameters
from .plan import LINE_WIDTH, contrast_option
from .train import get_read_options, reading_options


@click.command()
@click.argument("study_path", metavar="STUDY", type=click.Path(path_type=Path))
@reading_options
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), required=True, help="The .parquet or .csv file to write."
)
@contrast_option
@click.option("--plot", "plotted_subject", metavar="SUBJECT", help="Also draw this subject's maps on the cortex.")
@click.pass_context
def predict(
    context: click.Context,
    study_path: Path,
    data: Path,
    out: Path,
    contrasts: tuple[str, ...],
    plotted_subject: str | None,
    **_reading_options: Unpack[ReadKeywords],
) -> None:
    """Estimate every state's map for new subjects, whether they were scanned in that state or not.

    STUDY is as for plan. DATA is as for inspect, with any subset of the study's tasks and runs. With --atlas, or for
    a table of voxel or vertex maps, each subject also gets a NIfTI or CIFTI image.
    """
    study, paths = load_study(study_path), OutputPaths.from_table(out)
    parse_contrasts(load_battery(study).summary, contrasts)  # before the data are read
    check_prediction_destination(paths)
    options = validate_parameters(ReadOptions, get_read_options(get_given_parameters(context)))
    estimates = read_estimates(data.expanduser(), options, show_progress=True)
    estimates.exclusions.discard(UNUSED_ATLAS)  # the images use it
    predictor = Predictor(study, estimates, contrasts)
    figure = draw_subject(predictor, plotted_subject) if plotted_subject else None
    template = create_atlas_template(options.loaded_atlas) if options.loaded_atlas else estimates.template
    summary = write_predictions(predictor, paths, template)
    written = [path for path in paths if path.exists()]
    if figure:
        written.append(out.with_name(f"{out.stem}-cortex.png"))
        figure.savefig(written[-1])
    paragraphs = [
        f"{study.manifest.title}. {study.manifest.provenance_note}",
        textwrap.fill(predictor.calibration.description, LINE_WIDTH),
        _format_summary(summary),
        format_report(predictor.matched.exclusions.format_messages()),
        f"Wrote {', '.join(map(str, written))}",
    ]
    click.echo("\n\n".join(paragraphs))


def _format_summary(summary: pd.DataFrame) -> str:
    groups = summary.groupby(["state", "source"], sort=False)["expected_recovery"]
    table = (
        groups.agg(["size", "mean"]).reset_index().set_axis(["Map", "Source", "Subjects", "Expected recovery"], axis=1)
    )
    return table.to_string(index=False, float_format="{:.0%}".format, na_rep="cannot be measured")
