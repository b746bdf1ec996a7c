"""The dashboard in Chromium, beside a Streamlit page that only echoes a slider.

Times run from the key press or the request until the page's script has ended and its answer and figures are drawn.
Every page is timed at its first opening, when nothing of it is cached, and again.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

from playwright.sync_api import Page

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.common import create_large_table, measure_seconds, print_report
from taskonomy_core import save_study
from tests.activation import Battery
from tests.browser import PAGES, TASKONOMY, launch_chromium, serve

ECHO = """import streamlit as st
budget = st.slider("Budget", 0, 300, 8)
st.container(key="answer").write(f"With a budget of {budget},")
"""
SHOWN = """words => document.querySelector('[data-test-script-state=notRunning]')
    && [...document.querySelectorAll('[class*=st-key-answer], [data-testid=stAlert]')]
        .some(e => e.textContent.includes(words))
    && !document.querySelector('[data-testid^=stSkeleton]')
    && [...document.querySelectorAll('[data-testid=stPlotlyChart]')].every(e => e.querySelector('.main-svg'))"""
TIMEOUT_MS = 300_000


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
        Path(temporary_directory, "echo.py").write_text(ECHO)
        studies = [Path(temporary_directory, "large.csv")] if arguments.states else []
        for file in studies:
            create_large_table(arguments.states, seeds=2).to_csv(file, index=False)
        batteries = {count: Path(temporary_directory, f"tasks{count}") for count in arguments.tasks}
        for count, directory in batteries.items():
            save_study(Battery(count, 2, 360, seed=7).fit(60).study_, directory)
        first_study = studies[0].name if studies else "hcp23"
        studies += batteries.values()
        echo = [
            sys.executable,
            "-m",
            "streamlit",
            "run",
            Path(temporary_directory, "echo.py"),
            "--server.address",
            "127.0.0.1",
        ]
        with (
            serve(lambda port: [*echo, "--browser.gatherUsageStats", "false", "--server.port", port]) as (
                _,
                echo_url,
            ),
            serve(lambda port: [*TASKONOMY, "dashboard", *studies, "--port", port]) as (_, url),
        ):
            page = browser.new_page(viewport={"width": 1280, "height": 900})
            cold = {
                "echo": measure_seconds(open_page, page, echo_url)[0],
                "dashboard": measure_seconds(open_page, page, url)[0],
            }
            echo_open = median(measure_seconds(open_page, page, echo_url)[0] for _ in range(5))
            rows = []
            for path in PAGES[:1] if arguments.sliders_only else PAGES:
                first, again = (
                    measure_seconds(open_page, page, f"{url}/{path}&study={first_study}")[0] for _ in range(2)
                )
                rows.append({"page": path, "first_seconds": first, "again_seconds": again, "ratio": first / echo_open})
            budgets = range(9, 12 if arguments.states else 18)
            echo_move = measure_slider(page, echo_url, budgets)
            move = measure_slider(page, f"{url}/allocation?budget=8&max_sources=3&study={first_study}", budgets)
            protocol_moves = {
                name: measure_slider(page, f"{url}/protocol?study={name}&{query}", minutes, "With {} minutes")
                for name, query, minutes in (
                    ("hcp23", "scan_minutes=20", range(21, 30)),
                    *((path.name, "scan_minutes=60&max_runs=4", range(61, 64)) for path in batteries.values()),
                )
            }
    found = {"pages": rows, "echo_open_seconds": echo_open, "slowest_page_ratio": max(row["ratio"] for row in rows)}
    found["protocol_moves"] = [
        {"study": name, "seconds": seconds, "ratio": seconds / echo_move} for name, seconds in protocol_moves.items()
    ]
    found |= {f"{name}_first_request_seconds": seconds for name, seconds in cold.items()}
    print_report(
        found | {"echo_move_seconds": echo_move, "move_seconds": move, "move_ratio": move / echo_move}, arguments.json
    )


if __name__ == "__main__":
    main()
