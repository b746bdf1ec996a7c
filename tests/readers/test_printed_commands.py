"""The commands that a refusal prints work, and keep as much as possible."""

import json
import shlex

import pytest

from cognitive_taskonomy.app.cli.options import join_names, split_names
from tests.readers.test_designs import BLOCKS, RAPID, create_cycle, write_design
from tests.support import run_cli


def run_printed_commands(*arguments):
    """The refusal, and the states that each printed command gives, by its options."""
    refusal = run_cli("inspect", *arguments)
    assert refusal.exit_code == 1
    commands = [shlex.split(line) for line in refusal.stderr.splitlines() if line.startswith("taskonomy ")]
    return refusal.stderr, {
        shlex.join(command[3:]): list(json.loads(run_cli(*command[1:], "--json").stdout)["states"])
        for command in commands
    }


def test_event_related_tasks_get_a_command_for_the_planner_and_one_for_transfers(tmp_path):
    text, states = run_printed_commands(write_design(tmp_path, RAPID), "--preset", "quick")
    assert states == {
        "--maps-only": ["go_a", "go_b", "stop_c", "stop_d"],
        "--state-level task --preset quick": ["go", "stop"],
    }
    assert "gives the planner with the conditions intact" in text


@pytest.mark.parametrize(("column", "options"), [("trial_type", ""), ("stimulus", "--condition-column stimulus ")])
def test_a_single_event_related_task_gets_the_command_for_the_planner(tmp_path, column, options):
    text, states = run_printed_commands(write_design(tmp_path, {"go": RAPID["go"]}, column=column))
    assert states == {f"{options}--maps-only": ["go_a", "go_b"]}
    assert options or "--state-level" not in text


def test_block_conditions_beside_an_event_related_task_are_not_merged(tmp_path):
    tasks = {"motor": create_cycle(["finger, left", "foot", "lips"], 40, 50), "go": create_cycle("abcd", 1, 4)}
    _, states = run_printed_commands(write_design(tmp_path, tasks))
    assert list(states.values())[-1] == ["motor_finger, left", "motor_foot", "motor_lips"]


def test_a_misspelt_option_loses_only_the_misspelt_name(tmp_path):
    table = write_design(tmp_path, {"t": create_cycle("abc", 40, 56)}, run_count=4)
    assert run_printed_commands(table, "--states", "a,b,x")[1] == {"--states a,b": ["t_a", "t_b"]}
    assert run_printed_commands(table, "--exclude-states", "a,x")[1] == {"--exclude-states a": ["t_b", "t_c"]}


def test_no_option_is_printed_without_a_value(tmp_path):
    _, states = run_printed_commands(write_design(tmp_path, {"t": create_cycle("ab", 1, 6)}))
    assert list(states) == ["--maps-only", "--window-frames 4"]


def test_a_name_with_a_comma_is_merged(tmp_path):
    table = write_design(tmp_path, {"t": create_cycle(["x,y", "z"], 40, 56), "u": BLOCKS})
    result = run_cli("inspect", table, "--merge-states", r"both=x\,y,z", "--json")
    assert list(json.loads(result.stdout)["states"]) == ["both", "u_a", "u_b"]


@pytest.mark.parametrize("names", [("a, b", "c"), ("a\\", "b"), ("a\\,b", ",")])
def test_joined_names_are_split_again(names):
    assert split_names(join_names(names)) == names
