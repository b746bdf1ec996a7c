"""The interactive report: one HTML file that needs no network."""

from collections.abc import Mapping
from functools import cache

import jinja2
import plotly.graph_objects as go
import plotly.io
from plotly.offline import get_plotlyjs

from taskonomy_core.plotting.engines import FigureData
from taskonomy_core.plotting.plotly_tools import CHART_CONFIG, Spec
from taskonomy_core.plotting.registry import FIGURES
from taskonomy_core.reporting.methods import describe_methods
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
        facts=study.list_facts(),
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
    content = figure.to_dict()
    content["layout"]["template"] = _load_template()  # `update_layout` would validate it for each chart
    return plotly.io.to_html(
        content, CHART_CONFIG, include_plotlyjs=False, full_html=False, validate=False, div_id=f"{name}-chart"
    )


@cache
def _load_template() -> Spec:
    return dict(plotly.io.templates["plotly_white"].to_plotly_json())
