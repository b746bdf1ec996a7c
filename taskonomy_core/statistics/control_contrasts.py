"""Real sources held against the controls."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from taskonomy_core.caching import cache_per_study
from taskonomy_core.errors import UnavailableError
from taskonomy_core.loading import resolve_study_arguments
from taskonomy_core.noise.measurements import compute_measurements
from taskonomy_core.study import Study

ALL_TARGETS = "all targets"

Contrast = tuple[str, list, list]
"""Its name, the control's models, and the real models that they are held against."""


@resolve_study_arguments
@cache_per_study
def controls(study: Study) -> pd.DataFrame:
    """Return each control's distance less that of its real counterpart.

    Parameters
    ----------
    study : Study

    Returns
    -------
    pandas.DataFrame
        A row per control and target, and over all targets: value, its 95% interval low and high, p and distinct. Above
        zero, the real sources do better.
    """
    study.require_learned()
    measurements = compute_measurements(study)
    models = measurements.models.assign(distance=measurements.estimates.values)
    contrasts: dict[str, dict[str, pd.Series]] = {}
    for target, rows in models.groupby("target", sort=False):
        for name, control, reference in _list_contrasts(rows):
            if control and reference:
                weights = pd.concat([pd.Series(1 / len(control), control), pd.Series(-1 / len(reference), reference)])
                contrasts.setdefault(name, {})[str(target)] = weights
    if not contrasts:
        advice = " Training with `controls=True` adds them." if study.manifest.training else ""
        raise UnavailableError(f"This study has no controls.{advice}")
    tables = []
    for name, by_target in contrasts.items():
        matrix = pd.DataFrame(by_target).fillna(0)
        estimates = measurements.estimates.take(matrix.index.to_numpy()).combine(matrix.to_numpy().T)
        overall = estimates.combine(np.full((1, len(by_target)), 1 / len(by_target)))
        tables += [overall.test().assign(control=name, target=ALL_TARGETS)]
        tables += [estimates.test().assign(control=name, target=list(by_target))]
    return pd.concat(tables, ignore_index=True)[["control", "target", "value", "low", "high", "p", "distinct"]]


def _list_contrasts(models: pd.DataFrame) -> Iterator[Contrast]:
    """Of one target."""

    def select_rows(kind: str, size: int) -> pd.DataFrame:
        return models[(models["kind"] == kind) & (models["size"] == size)]

    singles = select_rows("transfer", 1).sort_values("distance")
    ranked = [sources[0] for sources in singles["sources"]]
    yield "Shuffled regions against the average source", list(select_rows("floor", 0).index), list(singles.index)
    yield (
        "All other states pooled against the best source",
        list(select_rows("pooled", 0).index),
        list(singles.index[:1]),
    )
    for size in sorted(models.loc[models["kind"] == "capacity", "size"]):
        sets = select_rows("transfer", size)
        best = [row for row, sources in sets["sources"].items() if set(sources) == set(ranked[:size])]
        yield (
            f"{size} encoders of the best source against the best {size}",
            list(select_rows("capacity", size).index),
            best,
        )
    for size in sorted(set(models.loc[models["kind"] == "screening", "size"])):
        outside, inside = select_rows("screening", size), select_rows("transfer", size)
        yield f"Sets of {size} from outside the pool against those inside", list(outside.index), list(inside.index)
