"""The address bar, the picker and the page name one study, however late the server's replies arrive."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser import get_answer, navigate, open_page, select_study, upload_table, wait_until_idle

TITLES = {"hcp-wm": "HCP working memory", "hcp23": "23 states"}
# Queues the server's messages while `window.heldMessages` is an array, as a busy browser does.
HOLD_MESSAGES = """
window.WebSocket = class extends WebSocket {
  constructor(...parameters) {
    super(...parameters);
    this.addEventListener("message", (event) => {
      if (!window.heldMessages) return;
      event.stopImmediatePropagation();
      const release = () => this.dispatchEvent(new MessageEvent("message", { data: event.data }));
      window.heldMessages.push({ text: new TextDecoder().decode(event.data), release });
    });
  }
};
"""


@pytest.fixture(scope="module", autouse=True)
def message_queue(shared_page):
    shared_page.add_init_script(HOLD_MESSAGES)


def hold_messages(page):
    page.evaluate("window.heldMessages = []")


def wait_for_held_message(page, text):
    page.wait_for_function("text => heldMessages.some(message => message.text.includes(text))", arg=text)


def release_messages(page):
    page.evaluate("() => { const held = heldMessages; heldMessages = null; held.forEach(m => m.release()); }")


def expect_study(page, name, heading):
    expect(page.get_by_role("heading", name=heading).first).to_be_visible()
    expect(page.get_by_test_id("stSidebar")).to_contain_text(TITLES[name])
    wait_until_idle(page)
    expect(page.get_by_role("combobox", name="Study")).to_have_value(name)
    expect(page).to_have_url(re.compile(rf"study={name}(&|$)"))


def test_an_upload_stays_open_while_its_replacement_is_in_transit(page, url, tmp_path):
    open_page(page, f"{url}/allocation")
    upload_table(page, tmp_path / "first.csv", "target,sources,distance\nsun,rain,1\nrain,sun,2\n")
    expect(get_answer(page)).to_contain_text("supervise rain")
    requests = []
    page.route(
        "**/upload_file/**",
        lambda route: requests.append(route) if route.request.method == "PUT" else route.continue_(),
    )
    with page.expect_request(lambda request: request.method == "PUT"):
        upload_table(page, tmp_path / "second.csv", "target,sources,distance\nfog,snow,1\nsnow,fog,2\n")
    page.get_by_role("radio", name="Next best").click()
    expect(page.get_by_text("A small gap means a near tie")).to_be_visible()
    expect(get_answer(page)).to_contain_text("supervise rain")

    hold_messages(page)
    (request,) = requests
    request.continue_()
    wait_for_held_message(page, "snow")
    page.get_by_role("radio", name="Assignments").click()
    release_messages(page)
    expect(get_answer(page)).to_contain_text("supervise snow")
    navigate(page, "Export")
    expect(get_answer(page)).to_contain_text("second.csv")
    expect(page).to_have_url(re.compile(r"study=your\+upload"))


def test_a_link_keeps_its_study_after_a_click_before_the_picker_has_loaded(page, url):
    requests = []
    page.route("**/Selectbox.*.js", lambda route: requests.append(route))
    open_page(page, f"{url}/allocation?study=hcp-wm&budget=3")
    page.get_by_role("radio", name="Next best").click()
    expect(page.get_by_text("A small gap means a near tie")).to_be_visible()
    (request,) = requests
    request.continue_()
    expect(page.get_by_role("combobox", name="Study")).to_be_visible()
    page.get_by_role("slider").first.press("ArrowRight")
    expect(get_answer(page)).to_contain_text("budget of 4,")
    expect_study(page, "hcp-wm", "Allocation")


def test_clicks_before_the_reply_keep_the_picked_study_and_all_choices(page, url):
    open_page(page, f"{url}/affinity?study=hcp23")
    hold_messages(page)
    page.get_by_text("Asymmetry", exact=True).click()
    wait_for_held_message(page, "measure=asymmetry")
    page.get_by_role("radio", name="Clustering").click()
    wait_for_held_message(page, "order=clustering")
    select_study(page, "hcp-wm")
    wait_for_held_message(page, "study=hcp-wm")
    page.get_by_test_id("stSidebarNav").get_by_role("link", name="Allocation").click()
    release_messages(page)
    expect_study(page, "hcp-wm", "Allocation")
    select_study(page, "hcp23")
    expect(page).to_have_url(re.compile(r"study=hcp23&measure=asymmetry&order=clustering$"))


def test_back_three_times_before_the_replies_keeps_the_study_and_forward(page, url):
    open_page(page, f"{url}/source-sets?study=hcp23")
    select_study(page, "hcp-wm")
    expect_study(page, "hcp-wm", "Source sets")
    navigate(page, "Affinity")
    navigate(page, "Allocation")
    length = page.evaluate("history.length")
    hold_messages(page)
    for reply in ("Order by", "Compare cells along a row", "study=hcp23"):
        page.go_back()
        wait_for_held_message(page, reply)
    release_messages(page)
    expect_study(page, "hcp23", "Source sets")
    assert page.evaluate("history.length") == length
    for heading in ("Source sets", "Affinity", "Allocation"):
        page.go_forward()
        expect_study(page, "hcp-wm", heading)
