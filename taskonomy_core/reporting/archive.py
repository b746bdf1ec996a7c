"""Building the zip."""

import json
import zipfile
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import NamedTuple, Unpack

from taskonomy_core.errors import SolverError, TaskonomyError, UnavailableError
from taskonomy_core.loading import resolve_study_arguments
from taskonomy_core.plotting.engines import FigureData
from taskonomy_core.plotting.palette import format_provenance
from taskonomy_core.plotting.registry import FIGURES, FigureInputs
from taskonomy_core.reporting.methods import describe_methods
from taskonomy_core.reporting.options import BundleKeywords, BundleOptions
from taskonomy_core.reporting.protocol_summary import render_protocol
from taskonomy_core.reporting.rendering import RenderQueue
from taskonomy_core.reporting.report import render_report
from taskonomy_core.reporting.spreadsheet import to_csv
from taskonomy_core.study import Study

DRAWING_PACKAGES = ("cognitive-taskonomy", "matplotlib", "plotly", "pulp", "pandas", "numpy")
TEXT_FILES = {"report.html", "captions.txt", "methods.txt", "settings.json"}


class Bundle(NamedTuple):
    """The result of `build_bundle`.

    Attributes
    ----------
    content : bytes
        The zip archive.
    figures : list of str
    left_out : dict of str to str
        The reason, by figure.
    """

    content: bytes
    figures: list[str]
    left_out: dict[str, str]


@resolve_study_arguments
def build_bundle(
    study: Study,
    other: Study | None = None,
    *,
    on_progress: Callable[[float, str], object] | None = None,
    **options: Unpack[BundleKeywords],
) -> Bundle:
    """Draw every figure for print, with its numbers, captions, a methods paragraph and an offline report.

    Parameters
    ----------
    study : Study
    other : Study, optional
        A second study to compare with.
    on_progress : callable, optional
        Takes the share of the figures that is done, and the title of the current figure with the counts, such as
        "Controls (9 of 27 figures done)". An exception that it raises cancels the bundle.
    figures : sequence of str, optional
        Such as "fig3a". By default all; one for which the study has no data is left out.
    formats : sequence of {"pdf", "svg", "png", "csv"}, optional
    **options
        The parameters of the `plot_*` functions and of `allocate`. Here `max_sources` is 2 by default. The
        protocol takes runs, contrasts, max_runs and run_minutes as `plan_protocol` does, and its other parameters as
        scan_minutes, map_weights, require_tasks and exclude_tasks. Without scan_minutes, it is planned for `minutes`,
        or else for two thirds of the full battery.

    Returns
    -------
    Bundle
    """
    chosen = BundleOptions.create_default(study).replace(study, **options)
    inputs, names = FigureInputs(study, chosen, other), chosen.list_figures(other)
    image_formats = sorted(set(chosen.formats) - {"csv"})
    computed: dict[str, FigureData] = {}
    omitted: dict[str, str] = {}
    files: dict[str, str | bytes] = {}

    def report_progress(name: str) -> None:
        done_count = len(omitted) + (queue.done_count if image_formats else len(computed))
        if on_progress:
            on_progress(done_count / len(names), f"{FIGURES[name].title} ({done_count} of {len(names)} figures done)")

    with RenderQueue(study, image_formats, len(names)) as queue:
        for name in names:
            report_progress(name)
            spec = FIGURES[name]
            try:
                if spec.check:  # so that whatever `find_unavailable_figures` reports is left out
                    spec.check(inputs)
                computed[name] = data = spec.compute(inputs)
            except (UnavailableError, SolverError) as error:
                omitted[name] = str(error)
                continue
            if image_formats:
                queue.submit(name, spec.drawing, data)
            if "csv" in chosen.formats:
                note = study.manifest.design_note
                files[f"{name}.csv"] = to_csv(study, data.table.assign(design_note=note) if note else data.table)
        if "recovery" in computed:
            files |= render_protocol(study, chosen.get_request(study))
        files |= _create_text_files(study, chosen, computed, omitted)
        for name, images in queue.collect():
            files |= images
            report_progress(name)
        if names and not image_formats:
            report_progress(names[-1])
    buffer = BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for file, content in sorted(files.items()):
            archive.writestr(file, content)
    return Bundle(buffer.getvalue(), list(computed), omitted)


def check_bundle_destination(file: Path) -> None:
    """Refuse to replace anything but an earlier bundle to which nothing was added."""
    if not file.exists():
        return
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        names = set(archive.namelist())
        if names >= TEXT_FILES and all(
            name.partition(".")[0] in (*FIGURES, "protocol", "data-terms") for name in names - TEXT_FILES
        ):
            return
    raise TaskonomyError(f"{file} exists and holds files that are not part of a bundle. Choose another file name.")


def _create_text_files(
    study: Study, options: BundleOptions, computed: dict[str, FigureData], omitted: dict[str, str]
) -> dict[str, str]:
    versions = {package: version(package) for package in DRAWING_PACKAGES}
    settings = {"study": study.manifest.model_dump(), "view": options.model_dump(), "drawn_with": versions}
    files = {
        "report.html": render_report(study, options, computed, omitted, versions),
        "captions.txt": "".join(
            f"{name}. {data.caption} {format_provenance(study)}\n\n" for name, data in computed.items()
        ),
        "methods.txt": describe_methods(study, options.scenario) + "\n",
        "settings.json": json.dumps(settings, indent=2, ensure_ascii=False),
    }
    if study.manifest.data_terms:
        files["data-terms.txt"] = study.manifest.data_terms + "\n"
    return files
