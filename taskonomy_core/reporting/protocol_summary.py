"""A scanning protocol on one page, for a grant or a preregistration."""

import textwrap
from contextlib import suppress

import pandas as pd
lazy from matplotlib.figure import Figure

from taskonomy_core.allocation.scenario import Scenario
from taskonomy_core.allocation.sweeps import require_allocation
from taskonomy_core.allocation.wording import describe_budget, describe_constraints, describe_set_size
from taskonomy_core.errors import UnavailableError
from taskonomy_core.plotting.budget_curve import draw_curve
from taskonomy_core.plotting.extra_errors import compute_extra_errors_figure
from taskonomy_core.plotting.forest import draw_panel
from taskonomy_core.plotting.minutes_curve import compute_minutes_figure
from taskonomy_core.reporting.methods import CITATION, describe_trust, list_facts
from taskonomy_core.statistics.measurements import is_noise_known
from taskonomy_core.statistics.protocol import describe_protocol, describe_target_data
from taskonomy_core.study import Study
lazy from taskonomy_core.plotting.matplotlib_tools import create_page

A4_MM = (210, 297)
LINE_CHARACTERS = 118


def describe_protocol_sections(study: Study, protocol: Scenario) -> dict[str, str]:
    """By heading. Raises `UnavailableError` where there is no plan."""
    allocation, costs = require_allocation(study, protocol), protocol.get_costs(study)
    minutes = pd.Series(costs)[allocation.supervised].groupby(study.tasks.get, sort=False).sum()
    tasks = "; ".join(f"{study.task_labels[str(task)]} {value:.1f}" for task, value in minutes.items())
    facts = list_facts(study)
    basis = study.manifest.title + "".join(
        f". {name}: {facts[name]}" for name in ("States", "Subjects") if name in facts
    )
    return {
        "Protocol": f"{describe_protocol(study, protocol, allocation)} Minutes per subject: {tasks or 'none'}.",
        "Alternatives": compute_minutes_figure(study, protocol).answer,
        "Basis": (
            f"{basis}. {study.manifest.provenance_note} The protocol minimizes the total extra error, with transfers "
            f"from {describe_set_size(protocol)}, as an integer program. The method follows {CITATION}. "
            f"{describe_trust(study)}{describe_constraints(study, protocol)}"
        ),
        "Assumptions": f"The minutes are scan time alone, without instructions or breaks. "
        f"{describe_target_data(study)}",
    }


def draw_protocol_summary(study: Study, protocol: Scenario, sections: dict[str, str]) -> Figure:
    figure = create_page(study, *A4_MM)
    figure.set_layout_engine("none")
    figure.text(0.09, 0.945, f"Scanning protocol: {describe_budget(protocol)}", size=14, weight="bold")
    top = 0.915
    for heading, paragraph in sections.items():
        lines = textwrap.wrap(paragraph, LINE_CHARACTERS, max_lines=9)
        figure.text(0.09, top, heading, size=9, weight="bold", va="top")
        figure.text(0.09, top - 0.016, "\n".join(lines), size=7.5, va="top", linespacing=1.4)
        top -= 0.03 + 0.0128 * len(lines)
    height = min(top - 0.12, 0.3)
    bottom = top - 0.03 - height
    draw_curve(figure.add_axes((0.6, bottom, 0.32, height)), compute_minutes_figure(study, protocol))
    with suppress(UnavailableError):  # everything is scanned
        errors = compute_extra_errors_figure(study, protocol)
        axes = figure.add_axes((0.27, bottom, 0.24, height))
        draw_panel(axes, errors, errors.panels[0])
        axes.set_yticks(range(len(errors.labels)), errors.labels, size=min(7, 200 / len(errors.labels)))
        axes.set_xlabel("Extra error (%), with 95% intervals" if is_noise_known(study) else "Extra error (%)")
    return figure
