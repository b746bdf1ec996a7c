"""The interactive report: one HTML file that needs no network."""

from collections.abc import Mapping

import jinja2
import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from taskonomy_core.plotting.engines import FigureData
from taskonomy_core.plotting.plotly_tools import CHART_CONFIG
from taskonomy_core.plotting.registry import FIGURES
from taskonomy_core.reporting.methods import describe_methods, list_facts
from taskonomy_core.reporting.options import BundleOptions
from taskonomy_core.study import Study


def render_report(
    study: Study,
    options: BundleOptions,
    panels: Mapping[str, FigureData],
    omitted: dict[str, str],
    versions: dict[str, str],
) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("taskonomy_core.reporting", "."), autoescape=True)
    return templates.get_template("report.html").render(
        study=study,
        facts=list_facts(study),
        methods=describe_methods(study, options.scenario),
        panels=panels,
        charts={
            name: _render_chart(name, FIGURES[name].drawing.draw_plotly(study, data)) for name, data in panels.items()
        },
        titles={name: spec.title for name, spec in FIGURES.items()},
        omitted=omitted,
        choices=options.model_dump(mode="json"),
        versions=versions,
        plotly_script=get_plotlyjs(),
    )


def _render_chart(name: str, figure: go.Figure) -> str:
    figure.update_layout(template="plotly_white")
    return figure.to_html(full_html=False, include_plotlyjs=False, div_id=f"{name}-chart", config=CHART_CONFIG)
