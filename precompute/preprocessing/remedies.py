"""Finding options under which a refused dataset gives a study, by trying the remedies that each refusal offers."""

from collections.abc import Callable, Sequence
from typing import Any

from precompute.preprocessing.survey import SurveyCache
from taskonomy_core.errors import TaskonomyError

MAX_ATTEMPTS = 40
MAX_CHANGES = 4
SERIES_OPTIONS = ("atlas", "confounds", "dummy_scans")  # these change what is read from a run


def find_working_options(
    check: Callable[[dict[str, Any], SurveyCache], object],
    options: dict[str, Any],
    error: TaskonomyError,
    cache: SurveyCache,
) -> dict[str, Any] | None:
    """The first options, depth first from `error`'s remedies, for which `check` raises no `TaskonomyError`.

    `cache` holds the surveys under `options`. An option is changed only once, so that no remedy undoes another.
    """
    tried = [options]

    def search(current: dict[str, Any], remedies: Sequence[dict[str, Any]], changed: set[str]) -> dict[str, Any] | None:
        for remedy in remedies:
            candidate = {name: value for name, value in (current | remedy).items() if value is not None}
            names = {name for name in remedy if candidate.get(name) != current.get(name)}
            if candidate in tried or names & changed or len(tried) > MAX_ATTEMPTS or len(changed) >= MAX_CHANGES:
                continue
            tried.append(candidate)
            try:
                check(candidate, {} if (changed | names).intersection(SERIES_OPTIONS) else cache)
            except TaskonomyError as refusal:
                if (found := search(candidate, refusal.remedies, changed | names)) is not None:
                    return found
            else:
                return candidate
        return None

    return search(options, error.remedies, set())
