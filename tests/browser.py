"""A real dashboard on loopback and a real Chromium, for the tests and the benchmarks."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from typing import NamedTuple

from playwright.sync_api import expect, sync_playwright

TASKONOMY = [sys.executable, "-c", "from cognitive_taskonomy.app.cli import main; main()"]
PAGES = [
    "?",
    *(f"protocol?protocol_panel={panel}" for panel in ("maps", "chart", "ties", "policies", "tasks")),
    "affinity?",
    "affinity?order=clustering&measure=asymmetry",
    "source-sets?",
    "source-sets?sets=target",
    "allocation?",
    "allocation?minutes=30",
    "allocation?minutes=30&panel=budgets",
    "export?",
    "trust?",
    "claims?",
    "compare?",
    *(f"allocation?panel={panel}" for panel in ("next-best", "stability", "budgets", "grid", "frequency")),
    *(f"representations?representation={panel}" for panel in ("t-sne", "examples", "regions", "connections")),
]
TIMEOUT_MS = 120_000  # on a busy machine, loading plotly blocks the page for more than 30 s
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


class Server(NamedTuple):
    process: subprocess.Popen
    url: str


def find_chromium():
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def launch_chromium(*flags):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=[*CHROMIUM_FLAGS, *flags])
        expect.set_options(timeout=TIMEOUT_MS)
        yield browser
        browser.close()


@contextmanager
def serve(command, **options):
    """Run `command(port)`, and yield its `Server` once it listens or has exited."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options["env"] = os.environ | {"STREAMLIT_SERVER_HEADLESS": "true"} | options.get("env", {})
    process = subprocess.Popen([str(part) for part in command(port)], stdout=subprocess.DEVNULL, **options)
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0 or process.poll() is not None:
                    break
            time.sleep(0.1)
        yield Server(process, f"http://127.0.0.1:{port}")
    finally:
        process.kill()
        process.wait()


def wait_until_idle(page):
    """Wait for the script to end, and fail on a traceback."""
    expect(
        page.locator("[data-testid=stMain] h2").first.or_(page.get_by_test_id("stAlert").first).first
    ).to_be_visible()
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    assert not page.get_by_test_id("stException").all_inner_texts()


def open_page(page, url):
    page.goto(url)
    wait_until_idle(page)


def get_answer(page):
    return page.locator("[class*=st-key-answer]").first


def get_cells(page, figure):
    return page.locator(f".st-key-{figure} .scatterlayer .trace").first.locator(".point")


def navigate(page, title):
    page.get_by_test_id("stSidebarNav").get_by_role("link", name=title).click()
    expect(page.get_by_role("heading", name=title).first).to_be_visible()
    wait_until_idle(page)


def upload_table(page, file, text):
    file.write_text(text)
    page.locator("input[type=file]").set_input_files(file)


def select_study(page, name):
    page.get_by_role("combobox", name="Study").click()
    page.get_by_role("option", name=name, exact=True).click()
