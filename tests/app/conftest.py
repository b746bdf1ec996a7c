import sys
from urllib.parse import urlsplit

import pytest

from tests.browser import TIMEOUT_MS, find_chromium, launch_chromium, serve
from tests.support import ROOT


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        pytest.skip("needs Chromium on PATH, or its path in CHROMIUM")
    with launch_chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """`streamlit run app/Home.py`, where importing torch fails."""
    blocked = tmp_path_factory.mktemp("blocked")
    (blocked / "torch.py").write_text("raise ImportError('the dashboard must not need torch')")
    command = [sys.executable, "-m", "streamlit", "run", "app/Home.py", "--server.port"]
    with serve(lambda port: [*command, port], cwd=ROOT, env={"PYTHONPATH": str(blocked)}) as served:
        yield served


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    context.set_default_timeout(TIMEOUT_MS)
    hosts = set()
    context.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    yield context.new_page()
    context.close()
    assert hosts <= {"127.0.0.1", None}
