"""Links."""

import random
from contextlib import suppress
from urllib.parse import parse_qs, urlencode

import pytest

from cognitive_taskonomy.app.view import View
from taskonomy_core.errors import TaskonomyError
from tests.support import create_table_study, create_view

SINGLES = {("a", "b"): 1.0, ("a", "c"): 3.0, ("a", "d"): 2.0, ("b", "a"): 4.0, ("b", "c"): 2.0, ("c", "a"): 1.0}
STUDY = create_table_study(SINGLES | {("a", "bc"): 0.5, ("a", "bd"): 1.5, ("a", "cd"): 2.5, ("a", "bcd"): 0.75})


def test_a_link_reproduces_the_view():
    view = create_view(
        STUDY, budget=2.5, exact=True, require=["a"], costs={"b": 0.5}, formats=[], source="c", order="clustering"
    )
    assert View.from_link(STUDY, view.to_link(STUDY)) == (view, [])
    assert create_view(STUDY).to_link(STUDY) == {}


@pytest.mark.parametrize(
    "invalid_link",
    [
        {"budget": ["many"]},
        {"max_sources": ["9"]},
        {"target": ["d"]},
        {"require": ["q"]},
        {"costs": ["a"]},
        {"x": ["1"]},
    ],
)
def test_a_wrong_value_in_a_link_falls_back_with_a_message(invalid_link):
    view, (message,) = View.from_link(STUDY, invalid_link | {"measure": ["distance"]})
    assert view == create_view(STUDY, measure="distance")
    assert next(iter(invalid_link)) in message


def test_choices_that_are_only_valid_together_survive_a_link(hcp23):
    view = create_view(hcp23, minutes=30, exclude=["MOTOR_t"], require_tasks=["MOTOR"], exclude_tasks=[])
    assert View.from_link(hcp23, view.to_link(hcp23)) == (view, [])


def test_every_view_survives_a_round_trip_through_its_url(hcp23):
    rng, states = random.Random(0), hcp23.state_names
    for _ in range(200):
        shuffled = rng.sample(states, len(states))
        choices = {
            "budget": rng.uniform(0, 100),
            "minutes": rng.choice([0, 30, rng.uniform(0, 100)]),
            "choose": rng.choice(["tasks", "states"]),
            "max_sources": rng.randint(1, 5),
            "exact": True,
            "require": shuffled[:1],
            "exclude": shuffled[1:3],
            "source_only": shuffled[3:4],
            "weights": {shuffled[4]: rng.random()},
            "costs": dict.fromkeys(shuffled[: rng.randint(1, 23)], rng.random() / 1e6),
            "task_minutes": {"Motor": rng.random()},
            "highlight": shuffled[5:7],
            "target": shuffled[7],
            "source": shuffled[8],
            "mark_noise": False,
            "figures": rng.choice([[], ["minutes", "fig3a"]]),
            "compare_with": "a & b=c",
        }
        with suppress(TaskonomyError):  # one task both required and excluded
            view = create_view(hcp23, **{name: value for name, value in choices.items() if rng.random() < 0.6})
            query = urlencode(view.to_link(hcp23), doseq=True)
            assert View.from_link(hcp23, parse_qs(query, keep_blank_values=True)) == (view, [])
