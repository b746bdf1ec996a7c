"""A click selects the cell under the pointer, whatever its timing. Events dispatched in the page make timing exact."""

import re

from playwright.sync_api import expect

from tests.browser import get_cells, open_page

DEFINE_FUNCTIONS = """() => {
    window.findCells = () => document.querySelectorAll(".st-key-fig3a .scatterlayer .trace:first-child .point");
    window.dispatchAtCell = (index, ...types) => {
        const { x, y, width, height } = findCells()[index].getBoundingClientRect();
        const options = { clientX: x + width / 2, clientY: y + height / 2, bubbles: true, cancelable: true };
        const dragArea = document.querySelector(".st-key-fig3a .xy .nsewdrag");
        for (const type of types) dragArea.dispatchEvent(new MouseEvent(type, options));
    };
}"""
CLICK_AFTER_REDRAW = """async (index) => {
    const previousCell = findCells()[0];
    dispatchAtCell(0, "mousemove", "mousedown", "mouseup");
    while ([previousCell, undefined].includes(findCells()[0])) await new Promise((resolve) => setTimeout(resolve));
    dispatchAtCell(index, "mousemove", "mousedown", "mouseup");
}"""
LAST_CELL = 8 * 7 - 1
LAST_CELL_QUERY = re.compile("target=WM_2bk_tools&source=WM_2bk_places")


def open_matrix(page, url):
    open_page(page, f"{url}/affinity?study=hcp-wm")
    expect(get_cells(page, "fig3a")).to_have_count(LAST_CELL + 1)
    page.evaluate(DEFINE_FUNCTIONS)


def test_a_click_within_the_hover_throttle_selects_its_own_cell(page, url):
    open_matrix(page, url)
    page.evaluate(
        """(index) => {
            dispatchAtCell(3, "mousemove");
            dispatchAtCell(index, "mousemove", "mousedown", "mouseup");
        }""",
        LAST_CELL,
    )
    expect(page).to_have_url(LAST_CELL_QUERY)


def test_a_click_directly_after_a_redraw_is_not_lost(page, url):
    open_matrix(page, url)
    page.evaluate(CLICK_AFTER_REDRAW, LAST_CELL)
    expect(page).to_have_url(LAST_CELL_QUERY)
