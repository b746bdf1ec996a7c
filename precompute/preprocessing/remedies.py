"""Finding options under which a refused dataset gives a study, by trying the remedies that each refusal offers."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from precompute.preprocessing.survey import SurveyCache
from taskonomy_core.errors import TaskonomyError

MAX_ATTEMPTS = 60
MAX_CHANGES = 4
SERIES_OPTIONS = ("atlas", "confounds", "dummy_scans")  # these change what is read from a run


def find_working_options(
    count_states: Callable[[dict[str, Any], SurveyCache], int],
    options: dict[str, Any],
    remedies: Sequence[dict[str, Any]],
    cache: SurveyCache,
) -> dict[str, Any] | None:
    """Of the options reached through `remedies` for which `count_states` raises no `TaskonomyError`, the best.

    Those are the ones that remove the fewest of `options` (other than `SERIES_OPTIONS`), then keep the most states,
    then come first. `cache` holds the surveys under `options`. An option is changed only once, so that no remedy
    undoes another.
    """
    attempted, caches = [options], {tuple(map(options.get, SERIES_OPTIONS)): cache}
    accepted: list[tuple[tuple[int, int], dict[str, Any]]] = []
    pending = deque((options, remedy, frozenset[str]()) for remedy in remedies)
    while pending and len(attempted) <= MAX_ATTEMPTS:
        current, remedy, changed = pending.popleft()
        candidate = {name: value for name, value in (current | remedy).items() if value not in (None, ())}
        names = {name for name in remedy if candidate.get(name) != current.get(name)}
        if candidate in attempted or names & changed or len(changed) >= MAX_CHANGES:
            continue
        attempted.append(candidate)
        try:
            count = count_states(candidate, caches.setdefault(tuple(map(candidate.get, SERIES_OPTIONS)), {}))
        except TaskonomyError as refusal:
            pending += [(candidate, next_remedy, changed | names) for next_remedy in refusal.remedies]
        else:
            removed = options.keys() - candidate.keys() - set(SERIES_OPTIONS)
            accepted.append(((len(removed), -count), candidate))
    return min(accepted, key=lambda pair: pair[0])[1] if accepted else None
