"""`Dataset.from_arrays` with the containers and types that users have at hand."""

import numpy as np
import pandas as pd
import pytest

from precompute import Dataset
from precompute.datasets.options import ReadKeywords, ReadOptions, Selection, SelectionKeywords
from precompute.datasets.readers import open_dataset
from tests.readers.datasets import write_file
from tests.readers.test_misreads import format_events, write_runs

EVENTS = pd.DataFrame({"onset": [10.125, 50, 90], "duration": 20, "trial_type": [1, 2, 3]})
NOISE = np.random.default_rng(0).standard_normal((4, 120, 160))
BASELINES = np.random.default_rng(1).uniform(6000, 12000, 160)
SUBJECTS = ["a", "a", "b", "c"]


def create_dataset(series=NOISE, **options):
    return Dataset.from_arrays(series, **{"events": [EVENTS] * 4, "subjects": SUBJECTS, "tr_seconds": 1} | options)


def test_the_typed_keywords_are_the_validated_fields():
    assert SelectionKeywords.__optional_keys__ == Selection.model_fields.keys()
    assert ReadKeywords.__optional_keys__ == ReadOptions.model_fields.keys()


@pytest.mark.parametrize("dtype", [float, "float32", object, "category", "Float64", "string"])
def test_a_missing_code_does_not_double_the_states(dtype):
    with_missing = EVENTS.assign(trial_type=pd.Series([1.0, 2.0, np.nan]).astype(dtype))
    dataset = create_dataset(events=[EVENTS] * 3 + [with_missing])
    assert [state.name for state in dataset.states] == ["1", "2", "3"]
    assert [tuple(event[:3]) for event in dataset.runs[3].events] == [(10.125, 20, "1"), (50, 20, "2")]
    assert dataset.exclusions.get_counts() == {"Events without a trial type": 1}


def test_codes_written_as_floats_in_one_event_file_are_the_same_states(tmp_path):
    write_file(tmp_path / "floats.tsv", format_events([(20, 30, 1.0), (100, 30, 2.0)]))
    table = write_runs(tmp_path, events=format_events([(20, 30, 1), (100, 30, 2)]))
    write_file(table, table.read_text().replace("events.tsv", "floats.tsv", 1))
    assert [state.name for state in open_dataset(table).states] == ["look_1", "look_2"]


def test_codes_of_tasks_sessions_and_families_are_the_same_as_floats():
    dataset = create_dataset(tasks=[1, 1.0, 2, 2.0], sessions=[1, 1.0, 2, None], families={"a": 7, "b": 7.0})
    assert [(run.task, run.session) for run in dataset.runs] == [("1", "1"), ("1", "1"), ("2", "2"), ("2", "")]
    assert dataset.families == {"a": "7", "b": "7"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subjects": dict(enumerate(SUBJECTS))}, "`subjects` must be a sequence .* found dict"),
        ({"subjects": set("abcd")}, "found set"),
        ({"subjects": [["a"]] * 4}, "names or numbers"),
        ({"tasks": dict.fromkeys("abcd", "look")}, "`tasks` must be a sequence"),
        ({"tasks": ["look", None, "look", "look"]}, "`tasks` is empty for run 1"),
        ({"regions": dict.fromkeys(range(160), "V1")}, "`regions` must be a sequence"),
        ({"series": iter(NOISE)}, "`time_series` must be a sequence"),
        ({"families": ["x", "x", "y"]}, "each of the 4 runs, or a dict"),
        ({"families": ["x", "y", "x", "z"]}, "subject a in two families"),
        ({"families": pd.DataFrame({"subject": SUBJECTS, "family": "x"})}, "found DataFrame"),
        ({"families": pd.Series(list("xxyz")), "subjects": [3, 2, 1, 0]}, "index could be"),
    ],
)
def test_a_container_that_would_be_misread_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        create_dataset(**options)


@pytest.mark.parametrize(
    "families",
    [
        ["x", "x", "x", "y"],
        np.array(["x", "x", "x", "y"]),
        pd.Series(["x", "x", "x", "y"]),
        pd.Series({"c": "y", "b": "x", "a": "x"}),
        pd.Series({"d": "z", "c": "y", "b": "x", "a": "x"}),
    ],
)
def test_families_by_run_or_by_subject(families):
    assert create_dataset(families=families).families == {"a": "x", "b": "x", "c": "y"}


def test_families_of_numbered_subjects_as_a_column_or_indexed_by_subject():
    table = pd.DataFrame({"subject": [3, 2, 1, 0], "family": list("xxyz")})
    for families in (table["family"], table.set_index("subject")["family"].sort_index()):
        dataset = create_dataset(subjects=table["subject"], families=families)
        assert dataset.families == {"3": "x", "2": "x", "1": "y", "0": "z"}


@pytest.mark.parametrize(
    "series",
    [
        NOISE[:, :, :12],
        BASELINES + 50 * NOISE,
        NOISE - NOISE.mean(axis=1, keepdims=True),
        [run[: 120 - index] for index, run in enumerate(NOISE)],
    ],
    ids=["few regions", "raw intensities", "centred", "runs of different lengths"],
)
def test_transposed_arrays_are_refused(series):
    assert len(create_dataset(series).runs) == 4
    with pytest.raises(ValueError, match="transposed"):
        create_dataset([run.T for run in series])


@pytest.mark.parametrize(
    "series",
    [
        [NOISE[0, :40], *NOISE[1:]],
        100 + NOISE[:, :, :1] + 0.1 * NOISE,
        NOISE[:, :, :1] + 0.1 * NOISE,
        (BASELINES + NOISE) - (BASELINES + NOISE).mean(axis=2, keepdims=True),
    ],
    ids=["an aborted run", "a global signal", "a centred global signal", "each frame centred"],
)
def test_unusual_arrays_are_not_taken_for_transposed(series):
    assert len(create_dataset(series).runs) == 4
