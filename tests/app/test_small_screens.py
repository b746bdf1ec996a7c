"""Touch input and small windows."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser import get_answer, get_cells, open_page, wait_until_idle


@pytest.fixture(scope="module")
def has_touch():
    return True


@pytest.fixture
def open_touch_page(page, url):
    def open_view(view, width, height):
        page.set_viewport_size({"width": width, "height": height})
        open_page(page, f"{url}/{view}")
        return page

    return open_view


def scroll_to_centre(element):
    """Returns the position of the element's centre in the viewport."""
    element.evaluate("element => element.scrollIntoView({ block: 'center', inline: 'center' })")
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def swipe(page, x, y, x_distance, y_distance):
    devtools = page.context.new_cdp_session(page)
    for step in range(6):
        point = {"x": x + x_distance * step / 5, "y": y + y_distance * step / 5}
        devtools.send(
            "Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": [point]}
        )
    devtools.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


@pytest.mark.parametrize("size", [(1024, 768), (390, 844)])
def test_a_tap_opens_its_own_cell_with_the_result_in_the_viewport(open_touch_page, hcp23, size):
    page = open_touch_page("affinity", *size)
    states = hcp23.state_names
    for index, source, target in ((0, states[1], states[0]), (23 * 22 - 1, states[-2], states[-1])):
        page.touchscreen.tap(*scroll_to_centre(get_cells(page, "fig3a").nth(index)))
        result = page.locator(".st-key-selected-pair")
        expect(result.locator("strong").first).to_have_text(f"{hcp23.labels[source]} → {hcp23.labels[target]}")
        wait_until_idle(page)
        expect(result).to_be_in_viewport(ratio=0.99)


def test_a_tap_on_the_last_row_of_sets_shows_its_answer_in_the_viewport(open_touch_page, hcp23):
    page = open_touch_page("source-sets", 1024, 600)
    page.touchscreen.tap(*scroll_to_centre(get_cells(page, "fig3b").last))
    expect(page).to_have_url(re.compile(f"target={hcp23.state_names[-1]}"))
    expect(get_answer(page)).to_contain_text("is reached best from")
    expect(get_answer(page)).to_be_in_viewport(ratio=0.99)


def test_the_embedding_legend_fits_a_phone_and_a_swipe_scrolls(open_touch_page, hcp23):
    page = open_touch_page("representations?colour=state", 390, 844)
    entries = page.locator(".st-key-fig2b .legendtext")
    expect(entries).to_have_count(len(hcp23.state_names))
    for entry in entries.all():
        expect(entry).to_be_in_viewport(ratio=0.99)
    box = page.locator(".st-key-fig2b .nsewdrag").bounding_box()
    swipe(page, box["x"] + box["width"] / 2, box["y"] + 100, 0, -100)
    page.wait_for_function("document.querySelector('[data-testid=stMain]').scrollTop > 0")
    assert page.evaluate("document.querySelector('.js-plotly-plot').layout.xaxis.autorange")


def test_the_findings_scroll_sideways_behind_their_first_column(open_touch_page):
    table = open_touch_page("claims?study=markup.csv", 390, 844).locator(".st-key-findings table")
    scroll_to_centre(table.locator("th").last)
    assert table.evaluate("table => table.scrollLeft") > 0
    for heading in (table.locator("th").first, table.locator("th").last):
        expect(heading).to_be_in_viewport(ratio=0.95)
