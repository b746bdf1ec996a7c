"""Allocations against random ones, and statistics that do not depend on the clock."""

import itertools
import json
import time

import numpy as np
import pytest

from taskonomy_core import allocate, load_study, statistics
from taskonomy_core.allocation import Scenario, sweeps
from taskonomy_core.allocation.problem import build_problem
from tests.support import SHIPPED, create_table_study, create_view, parse_table, run_cli

CAVEAT = "This study cannot tell this choice from a random one"


def draw_noisy_table(seed, advantage=0.0, states="abcdefgh"):
    """Five repeats of noise, in which source a is closer by `advantage` standard deviations."""
    rng = np.random.default_rng(seed)
    return "seed,target,sources,distance\n" + "".join(
        f"{repeat},{target},{source},{1 + 0.01 * (rng.standard_normal() - advantage * (source == 'a'))}\n"
        for repeat in range(5)
        for target, source in itertools.permutations(states, 2)
    )


@pytest.mark.parametrize(("advantage", "count", "low", "high"), [(0, 40, 0, 4), (3, 10, 10, 10)])
def test_noise_rarely_beats_random_choices_and_a_planted_source_does(advantage, count, low, high):
    verdicts = [allocate(parse_table(draw_noisy_table(seed, advantage)), 2).against_random for seed in range(count)]
    assert low <= verdicts.count("better") <= high
    assert set(verdicts) <= {"better", "cannot tell"}


def test_every_interface_begins_with_the_caveat(tmp_path):
    (path := tmp_path / "noise.csv").write_text(draw_noisy_table(0))
    study = load_study(path)
    allocation = allocate(study, 2)
    assert repr(allocation).startswith("Allocation(against_random='cannot tell'")
    assert allocation._repr_html_().startswith(f"<p><b>{CAVEAT}")
    minutes = ["--minutes", 2, *(f"--task-minutes={state}=1" for state in study.state_names)]
    for limit in (["--budget", 2], minutes):
        assert run_cli("allocate", path, *limit).stdout.split("\n\n")[1].startswith(CAVEAT)
        assert next(iter(json.loads(run_cli("allocate", path, *limit, "--json").stdout).values())).startswith(CAVEAT)
    view = create_view(study, budget=2)
    for name in ("fig4a", "fig4b", "fig4c", "stability", "policies"):
        assert "from a random one" in view.compute_figure(name, study).answer.split(". ")[0]


def test_unknown_noise_is_named_and_a_forced_choice_has_no_caveat(hcp23):
    study = create_table_study({("a", "b"): 1.0, ("b", "a"): 2.0})
    assert allocate(study, 1).caveat == f"{CAVEAT}: its noise is unknown."
    assert (allocate(study, 2).against_random, allocate(study, 1, require=["a"]).caveat) == (None, "")
    assert (allocate(hcp23, 8, 2).against_random, allocate(hcp23, 8, 2).caveat) == ("better", "")


def test_resamples_and_the_grid_ignore_the_clock(monkeypatch):
    def compute_statistics():
        study = load_study(SHIPPED / "hcp-wm")
        return statistics.stability(study, 3, 2, time_limit_seconds=1e12), sweeps.solve_grid(study, Scenario(budget=0))

    expected_table, expected_grid = compute_statistics()
    monkeypatch.setattr(time, "monotonic", itertools.count(step=1000).__next__)
    table, grid = compute_statistics()
    assert (table.equals(expected_table), grid) == (True, expected_grid)


def test_a_sweep_that_reaches_its_work_limit_repeats_exactly(hcp23, monkeypatch):
    monkeypatch.setattr(sweeps, "SWEEP_WORK", 1e6)
    problems = list(map(build_problem(hcp23, Scenario(budget=0, max_sources=3)).with_budget, (3, 4, 5, 6)))
    expected = sweeps.create_allocations(problems)
    monkeypatch.setattr(time, "monotonic", itertools.count(step=1000).__next__)
    assert sweeps.create_allocations(problems) == expected
    assert "feasible" in {allocation.status for allocation in expected}
