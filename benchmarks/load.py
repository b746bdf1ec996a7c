"""Twenty tabs move their sliders at once, each on its own settings and some on their own uploads."""

import argparse
import random
import sys
from pathlib import Path

import psutil
from playwright.sync_api import Page

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.common import SHIPPED, measure_seconds, print_report
from benchmarks.dashboard import SHOWN, TIMEOUT_MS, open_page
from taskonomy_core import Study, allocate, load_study
from tests.browser import TASKONOMY, launch_chromium, serve
from tests.support import parse_table


class Tab:
    def __init__(self, page: Page, url: str, index: int, shipped_study: Study) -> None:
        self.page, self.study, self.budget, self.options = page, shipped_study, 8, {"max_sources": 1 + index % 4}
        if index % 5:
            state = shipped_study.state_names[index]
            self.options["weights"] = {state: 1 + index / 1000}
            open_page(page, f"{url}/allocation?max_sources={1 + index % 4}&weights={state}={1 + index / 1000}")
        else:
            rng, names = random.Random(index), [f"tab{index}task{task}" for task in range(24)]
            rows = "".join(f"{t},{s},{1 + rng.random()}\n" for t in names for s in names if s != t)
            self.study, self.options = parse_table(text := "target,sources,distance\n" + rows), {}
            open_page(page, f"{url}/allocation")
            upload = {"name": "table.csv", "mimeType": "text/csv", "buffer": text.encode()}
            page.locator("input[type=file]").set_input_files(upload)
            page.wait_for_function(SHOWN, arg=f"tab{index}task", timeout=TIMEOUT_MS)
        page.get_by_role("slider").first.focus()

    def move_slider(self, step: int) -> None:
        self.budget += step
        self.page.keyboard.press("ArrowRight" if step > 0 else "ArrowLeft")

    def wait_for_answer(self) -> None:
        self.page.wait_for_function(SHOWN, arg=f"budget of {self.budget},", timeout=TIMEOUT_MS, polling=100)

    def has_expected_answer(self) -> bool:
        expected = allocate(self.study, self.budget, **self.options)
        answer = self.page.locator("[class*=st-key-answer]").first.inner_text()
        return f"{expected.objective:.4f}" in answer and self.study.labels[expected.supervised[0]] in answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=16)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    shipped_study, rows = load_study(SHIPPED / "hcp23"), []
    with launch_chromium() as browser, serve(lambda port: [*TASKONOMY, "dashboard", "--port", port]) as (server, url):
        context = browser.new_context()
        tabs = [Tab(context.new_page(), url, index, shipped_study) for index in range(20)]

        def move_all_sliders(step: int) -> None:
            for tab in tabs:
                tab.move_slider(step)
            for tab in tabs:
                tab.wait_for_answer()

        for index in range(arguments.rounds):
            seconds, _ = measure_seconds(move_all_sliders, -1 if index // 12 % 2 else 1)
            wrong_count = sum(
                not tab.has_expected_answer() or tab.page.get_by_test_id("stException").count() for tab in tabs
            )
            megabytes = psutil.Process(server.pid).memory_info().rss / 1e6
            rows.append(
                {"round": index + 1, "seconds": seconds, "wrong_tabs": wrong_count, "server_megabytes": megabytes}
            )
    print_report({"rounds": rows, "wrong_tabs": sum(row["wrong_tabs"] for row in rows)}, arguments.json)


if __name__ == "__main__":
    main()
