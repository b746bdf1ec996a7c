"""The paper's claims, tested on a study."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from scipy import stats

from taskonomy_core.allocation import Scenario
from taskonomy_core.allocation.problem import build_problem
from taskonomy_core.allocation.sweeps import list_choices, list_grid_budgets, list_grid_set_sizes, map_sweeps
from taskonomy_core.caching import cache_per_study
from taskonomy_core.errors import UnavailableError
from taskonomy_core.loading import resolve_study_arguments
from taskonomy_core.noise.estimates import SIGNIFICANCE_LEVEL, Estimates
from taskonomy_core.noise.measurements import describe_unknown_noise, get_transfer_estimates, is_noise_known
from taskonomy_core.noise.training_noise import add_interaction_noise
from taskonomy_core.statistics.uncertainty import (
    compute_affinity_estimates,
    find_reverse_rows,
    list_single_source_pairs,
)
from taskonomy_core.study import Study

MIN_EFFECT = 0.1
"""An interval wholly below it counts against a claim: a tenth of the spread between sources, or of the slots."""
PERMUTATIONS = 1999
ALLOCATION_RESAMPLES = 40
MIN_TARGETS = 4
MAX_SLOPE = 2  # where single sources barely differ, the fit is unstable
NOT_TESTED = "not tested"
NO_TESTABLE_CLAIM = "The study has too few states to test any of the paper's claims."


class Finding(NamedTuple):
    effect: float
    low: float = math.nan
    high: float = math.nan
    p: float = math.nan
    """One-sided."""

    @property
    def verdict(self) -> str:
        if self.p <= SIGNIFICANCE_LEVEL and self.low > 0:
            return "supported"
        return "not supported" if self.high < MIN_EFFECT else "cannot tell"


class Claim(NamedTuple):
    text: str
    method: str
    test: Callable[[Study], Finding]


@resolve_study_arguments
@cache_per_study
def claims(study: Study) -> pd.DataFrame:
    """Test the paper's claims on a study.

    Parameters
    ----------
    study : Study

    Returns
    -------
    pandas.DataFrame
        A row per claim: effect, its 95% interval low and high, p, method, note, and a verdict of supported, not
        supported, cannot tell or not tested. An effect that is measured beyond the noise is NaN where that is unknown.
    """
    study.require_learned()
    rows = []
    for claim in CLAIMS:
        try:
            finding = claim.test(study)
            note = "" if is_noise_known(study) else describe_unknown_noise(study)
            rows.append((claim.text, finding.verdict, *finding, claim.method, note))
        except UnavailableError as error:
            rows.append((claim.text, NOT_TESTED, *Finding(math.nan), claim.method, str(error)))
    return pd.DataFrame(rows, columns=["claim", "verdict", *Finding._fields, "method", "note"])


def require_testable_claim(study: Study) -> None:
    """Stops at the first claim that can be tested; the slowest comes last."""
    study.require_learned()
    for claim in CLAIMS:
        with suppress(UnavailableError):
            claim.test(study)
            return
    raise UnavailableError(NO_TESTABLE_CLAIM)


def _test_direction(study: Study) -> Finding:
    pairs = list_single_source_pairs(study)
    pairs = pairs[find_reverse_rows(pairs) >= 0]
    states, targets = np.unique(pairs["target"], return_inverse=True)
    if len(states) < MIN_TARGETS:
        raise UnavailableError(f"It needs {MIN_TARGETS} states measured in both directions.")
    reverse, sources = find_reverse_rows(pairs), np.searchsorted(states, pairs["source"])
    adjacency = np.zeros((len(states), len(states)))
    adjacency[targets, sources] = 1
    inverse_laplacian = np.linalg.pinv(np.diag(adjacency.sum(axis=1)) - adjacency, hermitian=True)

    def compute_residuals(distances: np.ndarray) -> np.ndarray:
        """A state's strength as source and as target enter an asymmetry as one number, fitted by least squares."""
        asymmetry = distances - distances[:, reverse]
        strengths = np.array([np.bincount(targets, row) for row in asymmetry]) @ inverse_laplacian
        return asymmetry - (strengths[:, targets] - strengths[:, sources])

    residuals = get_transfer_estimates(study).take(pairs.index.to_numpy()).map(compute_residuals)
    return _test_excess_spread(study, residuals, pairs["target"], shared_by=2)


def _test_composition(study: Study) -> Finding:
    transfers = study.transfers
    singles = {(target, source): row for row, target, source in list_single_source_pairs(study).itertuples()}
    sets = transfers[transfers["size"] > 1]
    members = [[singles.get((t, s), -1) for s in sources] for t, sources in sets[["target", "sources"]].to_numpy()]
    sets = sets.assign(members=pd.Series(members, sets.index, dtype=object))
    sets = sets[np.array([min(rows) >= 0 for rows in members], dtype=bool)]
    sets = sets[sets.duplicated(["target", "size"], keep=False)]
    if sets["target"].nunique() < MIN_TARGETS:
        raise UnavailableError(f"It needs {MIN_TARGETS} targets with several sets of one size.")
    flat, sizes = np.concatenate(sets["members"].tolist()), sets["size"].to_numpy()

    groups = sets.groupby(["target", "size"]).ngroup().to_numpy()

    def predict_pairwise(distances: np.ndarray) -> np.ndarray:
        return np.add.reduceat(distances[:, flat], sizes.cumsum() - sizes, axis=1) / sizes

    # Sets inherit only a share of their members' differences, random or real, and that is no effect of composition.
    # Fitting the share removes each source's own training noise with it.
    estimates = get_transfer_estimates(study).drop_training_noise()
    slope = _fit_slope(
        estimates.take(sets.index.to_numpy()).center(groups), estimates.map(predict_pairwise).center(groups)
    )
    residuals = estimates.map(lambda distances: distances[:, sets.index] - slope * predict_pairwise(distances))
    residuals = residuals.center(groups)
    return _test_excess_spread(study, add_interaction_noise(study, residuals), sets["target"])


def _fit_slope(measured: Estimates, predicted: Estimates) -> float:
    """Least squares, less what noise adds to each sum: it would flatten the slope."""

    def compute_product(first: Estimates, second: Estimates) -> float:
        noise = (np.vdot(part.deviations, second.get_noise(part.source).deviations) for part in first.noise)
        return float(first.values @ second.values - sum(noise))

    spread = compute_product(predicted, predicted)
    return float(np.clip(compute_product(measured, predicted) / spread, 0, MAX_SLOPE)) if spread > 1e-20 else 1.0


def _test_excess_spread(study: Study, residuals: Estimates, targets: pd.Series, shared_by: int = 1) -> Finding:
    """A residual's square less its noise variance averages zero under noise alone. Targets are the replicates.

    The effect is the root of that mean, over the spread of a target's single-source distances. A residual that
    `shared_by` targets have in common counts once. Targets share their seeds and subjects, and so may share their
    noise: the joint test, which allows for that, must agree. Where the noise is unknown, so is the effect.
    """
    if not residuals.noise:
        return Finding(math.nan)
    unit = math.sqrt(study.transfers.query("size == 1").groupby("target")["distance"].var(ddof=0).mean()) or 1.0

    def estimate_mean(squares: np.ndarray) -> Any:
        """Its t distribution."""
        means = (pd.Series(squares).groupby(targets.to_numpy()).mean() / unit**2).round(12)
        return stats.t(len(means) - 1, means.mean(), math.sqrt(shared_by * means.var() / len(means)) or 1e-12)

    # The noise variance errs high, most with few folds. Subtracted from the upper limit, it would rule out any effect.
    excess, total = estimate_mean(residuals.values**2 - residuals.variance), estimate_mean(residuals.values**2)
    mean_squares = excess.median(), excess.ppf(SIGNIFICANCE_LEVEL / 2), total.ppf(1 - SIGNIFICANCE_LEVEL / 2)
    effect, low, high = (math.sqrt(max(value, 0)) for value in mean_squares)
    return Finding(effect, low, high, max(float(excess.cdf(0)), residuals.compute_joint_p()))


def _test_paradigms(study: Study) -> Finding:
    codes, paradigms = pd.factorize(study.states["paradigm"])
    if not 1 < len(paradigms) < len(codes):
        raise UnavailableError("It needs two paradigms, one of them with several states.")
    return _test_permuted_labels(study, codes, lambda target, source: (target == source, target != source))


def _test_motor_cluster(study: Study) -> Finding:
    motor = _select_paradigm(study, "motor", ("motor",), min_count=2)
    return _test_permuted_labels(study, motor, lambda target, source: (source & target, source & ~target))


def _test_permuted_labels(
    study: Study, labels: np.ndarray, sides: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
) -> Finding:
    """The mean affinity of one side's cells less the other's, where `sides` picks them by the states' labels."""
    pairs = list_single_source_pairs(study)
    targets, sources = (
        pd.Index(study.state_names).get_indexer(pd.Index(pairs[column])) for column in ("target", "source")
    )
    affinity = compute_affinity_estimates(study).take(pairs.index.to_numpy())

    def compute_weights(labels: np.ndarray) -> np.ndarray:
        inside, outside = sides(labels[targets], labels[sources])
        return inside / max(inside.sum(), 1) - outside / max(outside.sum(), 1)

    if not all(side.any() for side in sides(labels[targets], labels[sources])):
        raise UnavailableError("It needs single-source transfers both within and across paradigms.")
    test = stats.permutation_test(
        (np.arange(len(labels)),),
        lambda order: compute_weights(labels[order]) @ affinity.values,
        permutation_type="pairings",
        n_resamples=PERMUTATIONS,
        alternative="greater",
        rng=0,
    )
    effect, low, high, _ = affinity.combine(compute_weights(labels)[None]).to_frame().iloc[0]
    return Finding(effect, low, high, test.pvalue)


def _test_working_memory(study: Study) -> Finding:
    is_memory = _select_paradigm(study, "working-memory", ("working memory", "wm"), min_count=1)
    budgets, sizes = list_grid_budgets(study, Scenario(budget=0)), list_grid_set_sizes(study)
    estimates = get_transfer_estimates(study)
    resamples = estimates.draw_resamples(ALLOCATION_RESAMPLES if is_noise_known(study) else 0)

    def compute_excess_shares(size: int) -> np.ndarray:
        """For the study itself, and then for the resamples that are assigned to this set size."""
        base = build_problem(study, Scenario(budget=0, max_sources=size))
        problems = list(map(base.with_distances, [estimates.values, *resamples[size - 1 :: len(sizes)]]))
        sweep = [problem.with_budget(budget) for budget in budgets for problem in problems]
        counts = (
            list_choices(sweep, 2 / len(sizes))
            .reshape(len(budgets), len(problems), -1)
            .sum(axis=0)[:, base.state_items]
        )
        if not counts.any():
            raise UnavailableError("None of the grid's budgets has a solution.")
        return counts @ is_memory / counts.sum(axis=1) - is_memory.mean()

    by_size = map_sweeps(compute_excess_shares, sizes)
    effect, shares = (
        float(np.mean([values[0] for values in by_size])),
        np.concatenate([values[1:] for values in by_size]),
    )
    if not len(shares):
        return Finding(effect)
    low, high = np.quantile(shares, [SIGNIFICANCE_LEVEL / 2, 1 - SIGNIFICANCE_LEVEL / 2]).tolist()
    return Finding(effect, low, high, (1 + (shares <= 0).sum()) / (1 + len(shares)))


def _select_paradigm(study: Study, text: str, names: tuple[str, ...], min_count: int) -> np.ndarray:
    members = study.states["paradigm"].str.casefold().isin(names).to_numpy()
    if members.sum() < min_count or members.all():
        raise UnavailableError(f"It needs {text} states and others, and this study lacks one or the other.")
    return members


CLAIMS = [
    Claim(
        "Transfer is directed",
        "The asymmetry left after taking out each state's overall strength as source and as target, beyond its "
        "noise, in units of the spread between a target's sources.",
        _test_direction,
    ),
    Claim(
        "Transfer follows paradigms",
        "Mean affinity within paradigms less that across them, against permuted paradigm labels.",
        _test_paradigms,
    ),
    Claim(
        "Motor states form a closed cluster",
        "Motor sources' mean affinity for motor targets less that for other targets, against permuted labels.",
        _test_motor_cluster,
    ),
    Claim(
        "The composition of a set matters",
        "How far a set's distance is from the mean of its members' own distances (the paper's Eq. 9, here with a "
        "fitted slope), centred within target and set size, beyond noise, in units of the spread between a target's "
        "sources.",
        _test_composition,
    ),
    Claim(
        "Working-memory states are allocated most",
        "Their share of the supervised states less their share of all states, over the grid of budgets and set sizes "
        "of the paper's Fig. 4A, and over resamples.",
        _test_working_memory,
    ),
]
