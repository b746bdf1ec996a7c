"""The bundle's image files, drawn in worker processes because matplotlib holds the interpreter lock."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor

lazy import loky  # unlike multiprocessing, it does not run the caller's script again

from taskonomy_core.allocation.scenario import Scenario
from taskonomy_core.plotting.engines import FigureData
from taskonomy_core.plotting.registry import FIGURES
from taskonomy_core.reporting.protocol_summary import describe_protocol_sections, draw_protocol_summary
from taskonomy_core.study import Study
lazy from taskonomy_core.plotting.matplotlib_tools import render_figure, use_print_style

MIN_FIGURES_PER_WORKER = 4  # starting a worker takes as long as drawing two or three


def create_executor(figure_count: int) -> Executor:
    worker_count = min(os.process_cpu_count() or 1, figure_count // MIN_FIGURES_PER_WORKER)
    return loky.ProcessPoolExecutor(worker_count) if worker_count > 1 else ThreadPoolExecutor(1)


def render_images(study: Study, name: str, data: FigureData, formats: Sequence[str]) -> dict[str, bytes]:
    with use_print_style(study):
        figure = FIGURES[name].drawing.draw_matplotlib(study, data)
    return {f"{name}.{suffix}": render_figure(figure, suffix) for suffix in formats}


def render_protocol(study: Study, protocol: Scenario) -> dict[str, str | bytes]:
    sections = describe_protocol_sections(study, protocol)
    with use_print_style(study):
        figure = draw_protocol_summary(study, protocol, sections)
    text = "".join(f"{heading}. {paragraph}\n\n" for heading, paragraph in sections.items())
    return {"protocol.pdf": render_figure(figure, "pdf"), "protocol.txt": text}
