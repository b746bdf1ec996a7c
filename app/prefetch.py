"""Filling the caches of the Protocol page while the user reads Home, whose first link leads there."""

from contextlib import suppress
from threading import Thread

from taskonomy_core.caching import cache_per_study
from taskonomy_core.errors import TaskonomyError
from taskonomy_core.planning.request import PlanRequest
from taskonomy_core.plotting import recovery_curve
from taskonomy_core.study import Study

THREAD_NAME = "protocol prefetch"


@cache_per_study
def prefetch_protocol_page(study: Study, request: PlanRequest) -> None:
    """Returns at once, and starts one thread per `study` and `request`."""
    Thread(target=_draw_recovery_curve, args=(study, request), name=THREAD_NAME, daemon=True).start()


def _draw_recovery_curve(study: Study, request: PlanRequest) -> None:
    """The curve enumerates every protocol, and the first drawing imports plotly's classes."""
    with suppress(TaskonomyError):  # the Protocol page reports it
        recovery_curve.draw_plotly(study, recovery_curve.compute_recovery_curve(study, request))
