"""Families of designs, through the command line: each trains at the defaults or with the command that is printed."""

import itertools
import json
import shlex
from itertools import cycle

import numpy as np
import pandas as pd
import pytest

from precompute.datasets.readers import open_dataset
from precompute.preprocessing.prepare import prepare
from precompute.preprocessing.window_plan import plan_windows
from precompute.settings import Settings
from taskonomy_core.loading import load_study
from tests.readers.datasets import format_table, write_file
from tests.support import run_cli

FRAME_COUNT = 180


def create_cycle(conditions, duration, period):
    onsets = np.arange(10, 2 * FRAME_COUNT - duration - 10, period)
    return [(onset, duration, condition) for onset, condition in zip(onsets, cycle(conditions))]


def write_design(root, tasks, subjects=range(5), run_count=2, trs=None, column="trial_type"):
    """At a TR of 2 s."""
    rng, rows = np.random.default_rng(0), []
    for subject, task, _ in itertools.product(subjects, tasks, range(run_count)):
        name, events = f"{len(rows)}", tasks[task](subject) if callable(tasks[task]) else tasks[task]
        signal = rng.standard_normal((FRAME_COUNT, 1)) + 0.5 * rng.standard_normal((FRAME_COUNT, 4))
        write_file(root / f"{name}.tsv", format_table(signal))
        if events:
            pd.DataFrame(events, columns=["onset", "duration", column]).to_csv(root / f"{name}.csv", index=False)
        rows.append((f"s{subject}", task, f"{name}.tsv", f"{name}.csv" if events else "", (trs or {}).get(task, 2)))
    pd.DataFrame(rows, columns=["subject", "task", "series", "events", "tr"]).to_csv(root / "runs.csv", index=False)
    return root / "runs.csv"


def assert_no_window_mixes_states(table, settings, **options):
    """By brute force over the seconds of each window's blocks."""
    plan = plan_windows(open_dataset(table, **options), settings, {})
    for state, blocks in plan.blocks.items():
        for run, span in blocks:
            seconds = 2 * np.arange(span.start, span.stop) - 3.6
            others = [event for event in run.events if event.state != state and event.state in plan.blocks]
            foreign = [
                any(e.onset_seconds + 1 <= second < e.onset_seconds + e.duration_seconds - 1 for e in others)
                for second in seconds
            ]
            assert not any(foreign), (state, span)


BLOCKS = create_cycle("ab", 40, 56)
RAPID = {"go": create_cycle("ab", 1, 4), "stop": create_cycle("cd", 1, 5)}
DESIGNS = {
    "long blocks": ({"t": BLOCKS}, {}, "", ["t_a", "t_b"], 20),
    "short blocks": ({"t": create_cycle("abc", 16, 16)}, {}, "", ["t_a", "t_b", "t_c"], 8),
    "short blocks with rest": ({"t": create_cycle("ab", 24, 44)}, {}, "", ["t_a", "t_b"], 12),
    "slow event-related": ({"t": create_cycle("ab", 1, 18)}, {}, "", ["t_a", "t_b"], 8),
    "rapid event-related": (RAPID, {}, "--state-level task", ["go", "stop"], 20),
    "mixed": ({"t": BLOCKS + create_cycle(["press"], 0, 7)}, {}, "", ["t_a", "t_b"], 20),
    "rest": ({"t": BLOCKS, "rest": []}, {}, "", ["t_a", "t_b", "rest"], 20),
    "rest at another TR": ({"t": BLOCKS, "rest": []}, {"trs": {"rest": 0.8}}, "", ["t_a", "t_b"], 20),
    "rest and a movie": ({"movie": [], "rest": []}, {}, "", ["movie", "rest"], 20),
    "one subject": ({"t": BLOCKS}, {"subjects": [1], "run_count": 8}, "", ["t_a", "t_b"], 20),
    "one subject with few runs": (
        {"t": BLOCKS},
        {"subjects": [1], "run_count": 4},
        "--window-frames",
        ["t_a", "t_b"],
        18,
    ),
    "a rare condition": ({"t": lambda s: [*BLOCKS[:-1], *[(300, 20, "odd")] * (s == 0)]}, {}, "", ["t_a", "t_b"], 20),
    "two TRs": ({"t": BLOCKS, "u": BLOCKS[:1]}, {"trs": {"u": 1}}, "--tasks t", ["t_a", "t_b"], 20),
    "a superset": ({"t": [*BLOCKS, (0, 350, "all")]}, {}, "--states", ["t_a", "t_b"], 20),
    "two faults": (
        RAPID | {"x": BLOCKS[:1]},
        {"trs": {"x": 1}, "column": "stim type"},
        "--state-level task",
        ["go", "stop"],
        20,
    ),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_a_design_trains_at_the_defaults_or_with_the_printed_command(tmp_path, name):
    tasks, options, expected_flags, states, window_frames = DESIGNS[name]
    table = write_design(tmp_path / "my data", tasks, **options)
    result = run_cli("precompute", table, "--out", tmp_path / "study", "--model", "linear", "--preset", "quick")
    assert bool(result.exit_code) == bool(expected_flags), result.stderr
    if expected_flags:
        command = result.stderr.splitlines()[-1]
        assert command.startswith("taskonomy precompute")
        assert expected_flags in command
        assert run_cli(*shlex.split(command)[1:]).exit_code == 0
    else:
        assert_no_window_mixes_states(table, Settings())
    study = load_study(tmp_path / "study")
    assert (study.state_names, study.manifest.training.settings["window_frames"]) == (states, window_frames)


def test_a_rare_condition_is_named_and_shrinks_nothing(tmp_path):
    plain, rare = (
        prepare(
            open_dataset(
                write_design(
                    tmp_path / str(count),
                    {"t": lambda s, count=count: [*BLOCKS[:-1], *[(300, 40, "odd")] * (s < count)]},
                )
            ),
            Settings(),
        )
        for count in (0, 3)
    )
    assert rare.summary.training_windows == plain.summary.training_windows
    assert "shrink every other state's training data: 1 (t_odd)" in "".join(rare.exclusions.format_messages())


def test_an_explicit_window_wins(tmp_path):
    table = write_design(tmp_path, {"t": create_cycle("ab", 24, 44)})
    assert json.loads(run_cli("inspect", table, "--window-frames", 16, "--json").stdout)["window_frames"] == 16


def test_states_are_merged_and_excluded(tmp_path):
    table = write_design(tmp_path, {"t": create_cycle("abc", 40, 56), "u": BLOCKS})
    flags = ["--merge-states", "both=t_a,u_a", "--merge-states", "bees=b", "--exclude-states", "c", "--json"]
    config = write_file(tmp_path / "settings.toml", "spike_threshold = 0")
    found = json.loads(run_cli("inspect", table, "--config", config, *flags).stdout)
    assert (found["blocks"], found["task_minutes"]) == ({"both": 50, "bees": 50}, {"t + u": 24})
    assert "no other state has" in run_cli("inspect", table, "--merge-states", "t_c=t_a,t_b").stderr


@pytest.mark.parametrize(("session_count", "split_by"), [(4, "session"), (2, "run")])
def test_two_subjects_are_split_by_session_where_they_have_enough(tmp_path, session_count, split_by):
    subjects = [f"{subject}_ses-{session}" for subject in range(2) for session in range(session_count // 2)]
    data = prepare(open_dataset(write_design(tmp_path, {"t": BLOCKS}, subjects)), Settings(window_frames=10))
    assert (data.summary.split_by, data.summary.participant_count, len(data.subjects)) == (split_by, 2, 4)


def test_short_adjacent_blocks_get_a_window_that_keeps_every_condition_pure(tmp_path):
    """Blocks of 16 trials last 5.2 frames at a TR of 3 s, and some have rest on one side only."""
    order = "cabddbaccbaddabccabd"
    onsets = [16.3 * (index + index // 4) for index in range(len(order))]
    trials = [(onset + 1.02 * n, 0.35, name) for onset, name in zip(onsets, order, strict=True) for n in range(16)]
    found = json.loads(run_cli("inspect", write_design(tmp_path, {"t": trials}, trs={"t": 3}), "--json").stdout)
    assert (found["window_frames"], found["window_purity"]) == (4, {f"t_{name}": 1 for name in "abcd"})


def test_inspect_gives_each_states_window_purity(tmp_path):
    """a's blocks fill 16 frames of a window of 20, which ends in 2 frames of b."""
    events = [(onset + shift, *rest) for onset in (20, 180) for shift, *rest in ((0, 32, "a"), (32, 40, "b"))]
    config = write_file(tmp_path / "settings.toml", "spike_threshold = 0")
    arguments = ["inspect", write_design(tmp_path, {"t": events}, range(6)), "--config", config]
    assert json.loads(run_cli(*arguments, "--json").stdout)["window_purity"] == {"t_a": 0.9, "t_b": 1}
    assert "90.0%" in run_cli(*arguments).stdout
