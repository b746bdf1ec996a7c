import os
import pickle

import numpy as np
import pytest

from taskonomy_core import TaskonomyError
from tests.fuzzing import create_inputs, fuzz
from tests.readers.datasets import prepare_unfiltered
from tests.readers.test_layouts import write_run_table


@pytest.mark.filterwarnings("ignore")
def test_damaged_input_gives_a_result_or_a_clear_error(tmp_path):
    for kind, (files, read_input) in create_inputs(tmp_path).items():
        read_input()
        assert not all([fuzz(files, read_input, seed) for seed in range(30)]), kind  # noqa: C419


class Trap:
    def __init__(self, directory):
        self.directory = str(directory)

    def __reduce__(self):
        return os.mkdir, (self.directory,)


@pytest.mark.parametrize("save", [np.save, lambda file, array: file.write_bytes(pickle.dumps(array))])
def test_a_pickle_in_a_dataset_is_never_run(tmp_path, save):
    table = write_run_table(tmp_path)
    save(tmp_path / "02frames.npy", np.array([[Trap(tmp_path / "sprung")]]))
    with pytest.raises(TaskonomyError, match=r"02frames\.npy"):
        prepare_unfiltered(table)
    assert not (tmp_path / "sprung").exists()
