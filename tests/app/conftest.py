import shutil
from itertools import permutations
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest

from precompute import ActivationEstimates, ActivationModel, TransferTaskonomy, open_dataset
from taskonomy_core import save_study
from tests.browser import TASKONOMY, TIMEOUT_MS, find_chromium, launch_chromium, serve
from tests.support import SHIPPED, create_markup_table

LARGE_STATE_COUNT = 100


@pytest.fixture(scope="session")
def uncorrected_study(small_dataset, tmp_path_factory):
    """The directory of a study with the paper's preprocessing and a subset of 10%, with halves and no controls."""
    directory = tmp_path_factory.mktemp("studies") / "uncorrected"
    options = {"preset": "paper-small", "seeds": 2, "replicate": True, "controls": False}
    TransferTaskonomy("linear", output_directory=directory, **options).fit(open_dataset(small_dataset))
    return directory


@pytest.fixture(scope="session")
def maps_only(tmp_path_factory):
    """A study with activation tables and no transfers."""
    rng = np.random.default_rng(0)
    rows = [(s, run, task, f"{task}{state}") for s in range(20) for run in (1, 2) for task in "abc" for state in "12"]
    labels = pd.DataFrame(rows, columns=["subject", "run", "task", "state"])
    stable = rng.standard_normal((20, 1, 1, 30)) + rng.standard_normal((20, 1, 6, 30))
    values = (stable + rng.standard_normal((20, 2, 6, 30))).reshape(len(labels), -1)
    study = ActivationModel().fit(ActivationEstimates.from_arrays(values, labels, run_minutes=5)).study_
    save_study(study, directory := tmp_path_factory.mktemp("studies") / "maps")
    return directory


@pytest.fixture(scope="session")
def user_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("user")
    (directory / "markup.csv").write_text(create_markup_table())
    (directory / "copy.csv").write_text(create_markup_table())
    (directory / "matrix.csv").write_text("target,sun,rain\nsun,,0.5\nrain,0.75,\n")
    rows = (f"s{t:03d},s{s:03d},{t}.{s:03d}\n" for t, s in permutations(range(LARGE_STATE_COUNT), 2))
    (directory / "large.csv").write_text("target,sources,distance\n" + "".join(rows))
    shutil.copytree(SHIPPED / "hcp-wm", directory / "rewritten")
    return directory


@pytest.fixture(scope="session")
def url(user_directory, tmp_path_factory):
    """`taskonomy dashboard` on hcp23 (the default), hcp-wm and a user's files. Importing torch fails there."""
    module_directory = tmp_path_factory.mktemp("modules")
    (module_directory / "torch.py").write_text("raise ImportError('the dashboard must not need torch')")
    studies = ["hcp23", "hcp-wm", *sorted(path.name for path in user_directory.iterdir())]
    command = [*TASKONOMY, "dashboard", *studies, "--port"]
    with serve(lambda port: [*command, port], cwd=user_directory, env={"PYTHONPATH": str(module_directory)}) as server:
        yield server.url


@pytest.fixture(scope="module")
def has_touch():
    return False


@pytest.fixture(scope="module")
def shared_page(has_touch):
    """A new page compiles Streamlit and plotly again, which takes longer than most tests.

    Not for the session: Playwright's event loop must end before other modules start theirs.
    """
    if not find_chromium():
        pytest.skip("needs Chromium on PATH, or its path in CHROMIUM")
    with launch_chromium("--disable-gpu") as browser:
        context = browser.new_context(has_touch=has_touch)
        context.set_default_timeout(TIMEOUT_MS)
        yield context.new_page()


@pytest.fixture
def page(shared_page):
    """A blank page without history or routes. Each URL that it opens starts a new Streamlit session."""
    context, hosts = shared_page.context, set()

    def record_host(request):
        hosts.add(urlsplit(request.url).hostname)

    context.on("request", record_host)
    shared_page.set_viewport_size({"width": 1280, "height": 900})
    yield shared_page
    for other_page in context.pages[1:]:
        other_page.close()
    context.set_offline(False)
    shared_page.goto("about:blank")
    shared_page.unroute_all(behavior="ignoreErrors")
    context.new_cdp_session(shared_page).send("Page.resetNavigationHistory")
    context.remove_listener("request", record_host)
    assert hosts <= {"127.0.0.1", None}
