"""The bundle's image files, drawn in worker processes because matplotlib holds the interpreter lock."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from io import BytesIO

lazy import loky  # unlike multiprocessing, it does not run the caller's script again
lazy from matplotlib.backends.backend_pdf import PdfPages

from taskonomy_core.planning.request import PlanRequest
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


def render_protocol(study: Study, request: PlanRequest) -> dict[str, str | bytes]:
    sections, buffer = describe_protocol_sections(study, request), BytesIO()
    with use_print_style(study), PdfPages(buffer) as document:
        for page in draw_protocol_summary(study, request, sections):
            document.savefig(page)
    text = "".join(f"{heading}. {paragraph}\n\n" for heading, paragraph in sections.items())
    return {"protocol.pdf": buffer.getvalue(), "protocol.txt": text}
