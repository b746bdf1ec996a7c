"""A scanning protocol on A4 pages, for a grant or a preregistration. No text is ever cut."""

import textwrap
from collections.abc import Iterator
from io import BytesIO

lazy from matplotlib.backends.backend_pdf import PdfPages
lazy from matplotlib.figure import Figure

from taskonomy_core.planning.battery import load_battery
from taskonomy_core.planning.plan import require_plan
from taskonomy_core.planning.request import PlanRequest
from taskonomy_core.planning.wording import (
    describe_caveats,
    describe_lost_maps,
    describe_method,
    describe_plan,
    describe_request,
    describe_ties,
)
from taskonomy_core.plotting import recovery_curve
from taskonomy_core.plotting.forest import draw_panel
from taskonomy_core.plotting.map_recovery import compute_map_recovery
from taskonomy_core.study import Study
from taskonomy_core.text import format_count
lazy from taskonomy_core.plotting.matplotlib_tools import create_page, use_print_style

A4_MM = (210, 297)
LINE_CHARACTERS = 122
# As shares of the page.
LEFT, TOP, BOTTOM, LINE_HEIGHT, PLOT_HEIGHT = 0.09, 0.95, 0.04, 0.0118, 0.29


def describe_protocol_sections(study: Study, request: PlanRequest) -> dict[str, str]:
    """By heading. Raises `UnavailableError` where there is no plan."""
    plan, battery = require_plan(study, request), load_battery(study)
    run_minutes = dict(zip(battery.tasks, battery.get_run_minutes(request.run_minutes), strict=True))
    runs = "; ".join(
        f"{label}: {format_count(plan.runs[task], 'run')} of {run_minutes[task]:.2f} minutes"
        if task in plan.runs
        else f"{label}: not scanned"
        for task, label in battery.task_labels.items()
    )
    sections = {
        "Protocol": f"{describe_plan(study, request, plan)} {describe_lost_maps(plan, len(plan.targets))}",
        "Runs": f"{runs}. The minutes are scan time alone, without instructions or breaks.",
        "Constraints": describe_request(study, request),
        "Certainty": f"{describe_ties(study, plan)} {describe_caveats(study, plan)}".strip(),
        "Basis": f"{study.manifest.title}. {study.manifest.provenance_note} {describe_method(study)}",
        "Data terms and acknowledgement": study.manifest.data_terms,
    }
    return {heading: paragraph for heading, paragraph in sections.items() if paragraph}


def draw_protocol_summary(study: Study, request: PlanRequest, sections: dict[str, str]) -> Iterator[Figure]:
    lines = [("Scanning protocol", 14, 2.2)]
    for heading, paragraph in sections.items():
        wrapped = textwrap.wrap(paragraph, LINE_CHARACTERS, break_on_hyphens=False)
        lines += [("", 0, 0.5), (heading, 9, 1.3), *((line, 0, 1) for line in wrapped)]
    page, top = _create_blank_page(study), TOP
    for text, heading_size, height in lines:
        if top < BOTTOM + LINE_HEIGHT:
            yield page
            page, top = _create_blank_page(study), TOP
        page.text(LEFT, top, text, size=heading_size or 7.5, weight="bold" if heading_size else "normal", va="top")
        top -= height * LINE_HEIGHT
    if top < BOTTOM + PLOT_HEIGHT + 0.06:
        yield page
        page, top = _create_blank_page(study), TOP
    bottom, maps = top - 0.03 - PLOT_HEIGHT, compute_map_recovery(study, request)
    curve = recovery_curve.compute_recovery_curve(study, request)
    recovery_curve.draw_axes(page.add_axes((0.6, bottom, 0.32, PLOT_HEIGHT)), study, curve)
    axes = page.add_axes((0.24, bottom, 0.27, PLOT_HEIGHT))
    draw_panel(axes, maps, maps.panels[0])
    axes.set_yticks(range(len(maps.labels)), maps.labels, size=min(7, 200 / len(maps.labels)))
    axes.set_xlabel("Recovery (%) and 95% interval; open if inferred")
    yield page


def render_protocol(study: Study, request: PlanRequest) -> dict[str, str | bytes]:
    sections, buffer = describe_protocol_sections(study, request), BytesIO()
    with use_print_style(study), PdfPages(buffer) as document:
        for page in draw_protocol_summary(study, request, sections):
            document.savefig(page)
    text = "".join(f"{heading}. {paragraph}\n\n" for heading, paragraph in sections.items())
    return {"protocol.pdf": buffer.getvalue(), "protocol.txt": text}


def _create_blank_page(study: Study) -> Figure:
    page = create_page(study, *A4_MM)
    page.set_layout_engine(None)
    return page
