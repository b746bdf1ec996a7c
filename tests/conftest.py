import sys

import pytest

from precompute.simulation.forward import write_dataset
from precompute.simulation.planted import PlantedDesign, create_planted_inputs
from taskonomy_core import load_study
from tests.support import SHIPPED


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TASKONOMY_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def restored_main_module(monkeypatch):
    """Streamlit's AppTest leaves its script as __main__, which a later test's spawned process would run."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])


@pytest.fixture(scope="session")
def small_dataset(tmp_path_factory):
    """Four simulated states in six subjects. Copy it before changing it."""
    root = tmp_path_factory.mktemp("small") / "data"
    write_dataset(
        root, create_planted_inputs(PlantedDesign(subjects=6, states=4, groups=2, regions=12, blocks=2), seed=0)
    )
    return root


@pytest.fixture(scope="session")
def hcp23():
    return load_study(SHIPPED / "hcp23")


@pytest.fixture(scope="session")
def working_memory():
    return load_study(SHIPPED / "hcp-wm")
