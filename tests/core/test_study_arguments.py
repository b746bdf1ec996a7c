"""Every public function that takes a `Study` takes its name, its path or a table too."""

import inspect
from annotationlib import Format

import pandas as pd
import pytest

from taskonomy_core import (
    TaskonomyError,
    allocate,
    allocation,
    load_study,
    planning,
    plotting,
    reporting,
    save_study,
    statistics,
)
from tests.support import ROOT

PACKAGES = (allocation, planning, plotting, reporting, statistics)
DIRECTORY = ROOT / "tests" / "core" / "format-3"


def list_parameters(function):
    return inspect.signature(function, annotation_format=Format.STRING).parameters.values()


STUDY_PARAMETERS = [
    pytest.param(function, parameter.name, id=f"{name}-{parameter.name}")
    for package in PACKAGES
    for name in package.__all__
    if inspect.isfunction(function := getattr(package, name))
    for parameter in list_parameters(function)
    if "Study" in str(parameter.annotation)
]


@pytest.mark.parametrize(("function", "name"), STUDY_PARAMETERS)
def test_a_name_is_opened_and_another_type_is_a_value_error(working_memory, function, name):
    required = {p.name: working_memory for p in list_parameters(function) if p.default is p.empty}
    required = {key: value for key, value in required.items() if key != "options"}
    with pytest.raises(TaskonomyError, match="hcp24 does not exist"):
        function(**required | {name: "hcp24"})
    with pytest.raises(ValueError, match=f"`{name}` must be a Study, or its name or path; found int"):
        function(**required | {name: 23})


def test_a_name_a_path_and_a_table_give_the_result_of_their_study(working_memory, tmp_path):
    assert allocate("hcp-wm", 3).to_dict() == allocate(working_memory, 3).to_dict()
    study = load_study(DIRECTORY)
    pd.testing.assert_frame_equal(statistics.compare(DIRECTORY, str(DIRECTORY)), statistics.compare(study, study))
    table = pd.DataFrame({"target": ["a", "b"], "sources": ["b", "a"], "distance": [1.0, 2.0]})
    assert list(allocate(table, 1).supervised) == ["b"]
    save_study("hcp-wm", tmp_path / "copy")
    assert load_study(tmp_path / "copy").manifest == working_memory.manifest
