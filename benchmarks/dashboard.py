"""The dashboard in Chromium, beside a Streamlit page that only echoes a slider.

Times run from the key press, the click or the request until the page's script has ended and its answer and figures are
drawn. Every page is timed at its first opening by URL, and again. The echo page is timed while no dashboard runs.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, Page

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.common import create_large_table, measure_seconds, print_report
from taskonomy_core import save_study
from tests.activation import Battery
from tests.browser import PAGES, TASKONOMY, launch_chromium, serve

ECHO = """import streamlit as st
budget = st.slider("Budget", 0, 300, 8)
st.container(key="answer").write(f"With a budget of {budget},")
"""
SHOWN = """text => document.querySelector('[data-test-script-state=notRunning]')
    && [...document.querySelectorAll('[class*=st-key-answer], [data-testid=stAlert]')]
        .some(e => e.textContent.includes(text))
    && !document.querySelector('[data-testid^=stSkeleton]')
    && [...document.querySelectorAll('[data-testid=stPlotlyChart]')].every(e => e.querySelector('.main-svg'))"""
TIMEOUT_MS = 300_000
HOME_READING_MS = 5000


def open_page(page: Page, url: str) -> None:
    page.goto(url)
    page.wait_for_function(SHOWN, arg="", timeout=TIMEOUT_MS)
    assert not page.get_by_test_id("stException").count()


def move_slider(page: Page, answer: str) -> None:
    page.keyboard.press("ArrowRight")
    page.wait_for_function(SHOWN, arg=answer, timeout=TIMEOUT_MS)


def measure_slider(page: Page, url: str, budgets: range, answer: str = "budget of {},") -> float:
    open_page(page, url)
    page.get_by_role("slider").first.focus()
    times = []
    for budget in budgets:
        page.wait_for_timeout(400)
        times.append(measure_seconds(move_slider, page, answer.format(budget))[0])
    return median(times)


def create_page(browser: Browser) -> Page:
    """With empty caches."""
    return browser.new_page(viewport={"width": 1280, "height": 900})


def measure_echo(browser: Browser, script: Path, budgets: range) -> tuple[float, float, float]:
    """Seconds for the first request, for a later one, and for a slider move."""
    script.write_text(ECHO)
    command = [sys.executable, "-m", "streamlit", "run", script, "--server.address", "127.0.0.1"]
    with (
        serve(lambda port: [*command, "--browser.gatherUsageStats", "false", "--server.port", port]) as server,
        create_page(browser) as page,
    ):
        first, *later = (measure_seconds(open_page, page, server.url)[0] for _ in range(6))
        return first, median(later), measure_slider(page, server.url, budgets)


def measure_first_visit(browser: Browser) -> tuple[float, float]:
    """Seconds from the command to Home, and from a click on Protocol, after reading Home, to its chart."""

    def open_protocol() -> None:
        page.get_by_test_id("stSidebarNav").get_by_role("link", name="Protocol").click()
        page.get_by_test_id("stPlotlyChart").locator(".main-svg").first.wait_for(timeout=TIMEOUT_MS)
        page.wait_for_function(SHOWN, arg="", timeout=TIMEOUT_MS)

    with create_page(browser) as page:
        start_time = time.perf_counter()
        with serve(lambda port: [*TASKONOMY, "dashboard", "--port", port]) as server:
            open_page(page, server.url)
            start_seconds = time.perf_counter() - start_time
            page.wait_for_timeout(HOME_READING_MS)
            return start_seconds, measure_seconds(open_protocol)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, help="use a generated table of this many states")
    parser.add_argument(
        "--tasks", type=int, nargs="*", default=[], help="also plan for generated batteries of these sizes"
    )
    parser.add_argument("--sliders-only", action="store_true")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory, launch_chromium() as browser:
        studies = [Path(temporary_directory, "large.csv")] if arguments.states else []
        for file in studies:
            create_large_table(arguments.states, seeds=2).to_csv(file, index=False)
        batteries = {count: Path(temporary_directory, f"tasks{count}") for count in arguments.tasks}
        for count, directory in batteries.items():
            save_study(Battery(count, 2, 360, seed=7).fit(60).study_, directory)
        first_study = studies[0].name if studies else "hcp23"
        studies += batteries.values()
        budgets = range(9, 12 if arguments.states else 18)
        echo_first, echo_open, echo_move = measure_echo(browser, Path(temporary_directory, "echo.py"), budgets)
        start_seconds, click_seconds = measure_first_visit(browser)
        with serve(lambda port: [*TASKONOMY, "dashboard", *studies, "--port", port]) as (_, url):
            page = create_page(browser)
            first_request_seconds, _ = measure_seconds(open_page, page, url)
            rows = []
            for path in PAGES[:1] if arguments.sliders_only else PAGES:
                first, again = (
                    measure_seconds(open_page, page, f"{url}/{path}&study={first_study}")[0] for _ in range(2)
                )
                rows.append({"page": path, "first_seconds": first, "again_seconds": again, "ratio": first / echo_open})
            move = measure_slider(page, f"{url}/allocation?budget=8&max_sources=3&study={first_study}", budgets)
            protocol_moves = {
                name: measure_slider(page, f"{url}/protocol?study={name}&{query}", minutes, "With {} minutes")
                for name, query, minutes in (
                    ("hcp23", "scan_minutes=20", range(21, 30)),
                    *((path.name, "scan_minutes=60&max_runs=4", range(61, 64)) for path in batteries.values()),
                )
            }
    results = {
        "pages": rows,
        "echo_open_seconds": echo_open,
        "slowest_page_ratio": max(row["ratio"] for row in rows),
        "command_to_home_seconds": start_seconds,
        "home_to_protocol_seconds": click_seconds,
        "home_to_protocol_ratio": click_seconds / echo_open,
        "protocol_moves": [
            {"study": name, "seconds": seconds, "ratio": seconds / echo_move}
            for name, seconds in protocol_moves.items()
        ],
        "echo_first_request_seconds": echo_first,
        "dashboard_first_request_seconds": first_request_seconds,
        "echo_move_seconds": echo_move,
        "move_seconds": move,
        "move_ratio": move / echo_move,
    }
    print_report(results, arguments.json)


if __name__ == "__main__":
    main()
