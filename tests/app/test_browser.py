import re
import sys
import zipfile

import psutil
import pytest
from playwright.sync_api import expect

from taskonomy_core import allocate, save_study
from taskonomy_core.plotting.affinity_matrix import compute_affinity_matrix
from tests.app.conftest import LARGE_STATE_COUNT
from tests.browser import (
    PAGES,
    get_answer,
    get_cells,
    navigate,
    open_page,
    select_study,
    serve,
    upload_table,
    wait_until_idle,
)
from tests.support import MARKUP_NAMES, ROOT, create_table_study


def test_streamlit_run_listens_on_loopback_only():
    command = [sys.executable, "-m", "streamlit", "run", "app/Home.py", "--server.port"]
    with serve(lambda port: [*command, port], cwd=ROOT) as server:
        connections = psutil.Process(server.process.pid).net_connections()
    assert [connection.laddr.ip for connection in connections if connection.status == "LISTEN"] == ["127.0.0.1"]


def test_home_preloads_the_code_of_charts_and_tables(page, url):
    with page.expect_request("**/PlotlyChart.*.js"), page.expect_request("**/DataFrame.*.js"):
        open_page(page, url)
    expect(page.get_by_test_id("stPlotlyChart").or_(page.get_by_test_id("stDataFrame"))).to_have_count(0)


@pytest.mark.parametrize("view", [view for view in PAGES if view.endswith(("?", "minutes=30"))])
def test_every_page_opens_and_says_measured(page, url, view):
    open_page(page, f"{url}/{view}")
    expect(page.get_by_text("Measured fMRI").first).to_be_visible()
    expect(get_answer(page)).to_be_visible()
    expect(page.get_by_test_id("stAlert")).to_have_count(0)


def test_the_slider_solves_again_and_a_link_reproduces_it(page, url, hcp23):
    def expect_solution(budget, max_sources):
        solution = allocate(hcp23, budget, max_sources)
        expect(get_answer(page)).to_contain_text(f"budget of {budget},")
        expect(get_answer(page)).to_contain_text(f"{solution.objective:.4f}")
        expect(page.locator(".annotation-text [style*=bold]")).to_have_text(
            [hcp23.labels[s] for s in solution.supervised]
        )

    open_page(page, f"{url}/allocation")
    expect_solution(8, 2)
    page.get_by_role("slider").first.press("ArrowRight")
    expect_solution(9, 2)
    expect(page.get_by_text("Last change: added")).to_be_visible()
    page.get_by_role("slider").nth(1).press("ArrowRight")
    expect(page).to_have_url(re.compile("max_sources=3&budget=9"))
    navigate(page, "Affinity")
    navigate(page, "Allocation")
    expect_solution(9, 3)
    expect(page).to_have_url(re.compile("max_sources=3&budget=9"))
    open_page(page, page.url)
    expect_solution(9, 3)


def test_no_solution_offers_the_smallest_budget(page, url, hcp23):
    smallest = allocate(hcp23, 3, 3, exact=True).smallest_budget
    open_page(page, f"{url}/allocation?budget=3&max_sources=3&exact=True")
    expect(get_answer(page)).to_contain_text("There is no solution")
    page.get_by_role("button", name=f"Use a budget of {smallest:g}").click()
    expect(get_answer(page)).to_contain_text(f"With a budget of {smallest:g}, supervise")


def test_the_pickers_list_whole_tasks_and_each_unit_keeps_its_costs(page, url):
    open_page(page, f"{url}/allocation?minutes=30&require=LANGUAGE_story&costs=MOTOR_t%3D3")
    picker = page.get_by_test_id("stMultiSelect").first
    expect(picker).to_contain_text("Language")
    picker.get_by_role("combobox").fill("Gambling")
    page.get_by_role("option", name="Gambling", exact=True).click()
    expect(page).to_have_url(re.compile("require=GAMBLING_loss&require=GAMBLING_win"))
    page.keyboard.press("Escape")
    page.get_by_role("radio", name="States", exact=True).click()
    expect(get_answer(page)).to_contain_text("With a budget of 8")
    expect(page).not_to_have_url(re.compile("costs="))
    page.get_by_role("radio", name="Minutes", exact=True).click()
    expect(page).to_have_url(re.compile("costs=MOTOR_t%3D3"))


def test_a_click_on_the_heatmap_leads_to_its_sets(page, url, working_memory):
    source, target = (working_memory.labels[state] for state in compute_affinity_matrix(working_memory).states[:2])
    open_page(page, f"{url}/affinity?study=hcp-wm")
    cell = get_cells(page, "fig3a").nth(7).bounding_box()  # row 2, column 1
    page.mouse.move(cell["x"] + cell["width"] / 2, cell["y"] + cell["height"] / 2, steps=3)
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("strong", has_text="→")).to_have_text([f"{source} → {target}", f"{target} → {source}"])
    page.get_by_role("link", name="Its source sets").click()
    expect(get_answer(page)).to_contain_text(f"{target} is reached best from")
    expect(get_cells(page, "upset")).to_have_count(31)


def test_a_wrong_link_falls_back_with_a_message(page, url):
    open_page(page, f"{url}/allocation?study=gone&budget=lots&max_sources=3")
    expect(page.get_by_test_id("stAlert")).to_contain_text(["gone, is not open here", "budget=lots was not used"])
    expect(page).to_have_url(re.compile(r"allocation\?study=hcp23&max_sources=3$"))


def test_the_bundle_follows_the_controls_and_its_report_works_offline(page, url, tmp_path):
    open_page(page, f"{url}/allocation?study=hcp-wm&budget=5&formats=svg&formats=csv")
    navigate(page, "Export")
    page.get_by_role("button", name="Build the bundle").click()
    expect(page.get_by_test_id("stProgress")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the bundle").click()
    zipfile.ZipFile(download.value.path()).extractall(tmp_path)
    assert (tmp_path / "fig4b.csv").read_text().count("supervised") == 5
    page.get_by_text("PNG at 300 dpi").click()
    expect(page.get_by_role("button", name="Build the bundle")).to_be_visible()
    expect(page.get_by_role("button", name="Download the bundle")).to_have_count(0)

    page.context.set_offline(True)
    report_page = page.context.new_page()
    report_page.goto((tmp_path / "report.html").as_uri())
    expect(report_page.locator("figure .plot-container")).to_have_count(len(list(tmp_path.glob("*.svg"))))


def test_names_stay_text(page, url):
    open_page(page, f"{url}/allocation?study=markup.csv&budget=6")
    shown = get_answer(page).inner_text().replace("\N{WORD JOINER}", "")
    assert all(name in shown for name in MARKUP_NAMES)
    expect(get_answer(page).locator("a, b, em, .katex")).to_have_count(0)
    navigate(page, "Affinity")
    expect(page.locator(".st-key-fig3a .xy .ytick text")).to_have_text(MARKUP_NAMES)
    navigate(page, "Representations")
    expect(page.get_by_test_id("stAlert")).to_contain_text("holds distances only")


def test_hovering_names_a_cell_of_a_matrix_too_large_to_label(page, url):
    open_page(page, f"{url}/affinity?study=large.csv&measure=distance")
    expect(picture := page.locator(".st-key-fig3a .xy .hm image").first).to_be_visible()
    box = picture.bounding_box()
    page.mouse.move(
        box["x"] + box["width"] * 7.5 / LARGE_STATE_COUNT, box["y"] + box["height"] * 3.5 / LARGE_STATE_COUNT, steps=3
    )
    expect(page.locator(".hovertext")).to_have_text("s007 → s003distance 3.007")


def test_a_study_rewritten_or_damaged_on_disk_shows_without_a_restart(page, url, user_directory):
    open_page(page, f"{url}/affinity?study=rewritten&target=WM_2bk_body")
    save_study(create_table_study({("x", "y"): 1.0, ("x", "z"): 2.0}), user_directory / "rewritten")
    navigate(page, "Allocation")
    expect(get_answer(page)).to_contain_text("supervise x")
    (user_directory / "rewritten" / "states.parquet").write_text("cut")
    open_page(page, f"{url}/?study=rewritten")
    expect(page.get_by_test_id("stAlert")).to_contain_text("states.parquet is damaged")
    select_study(page, "hcp-wm")
    expect(page.get_by_test_id("stMain")).to_contain_text("264 transfers")


def test_a_table_rewritten_on_disk_does_not_keep_the_answers_about_it(page, url, user_directory):
    open_page(page, f"{url}/allocation?study=matrix.csv")
    page.get_by_text("Affinities: higher is better").click()
    expect(get_answer(page)).to_contain_text("supervise sun")
    (user_directory / "matrix.csv").write_text("target,sources,distance\nsun,rain,0.5\nrain,sun,0.75\n")
    navigate(page, "Affinity")
    navigate(page, "Allocation")
    expect(get_answer(page)).to_contain_text("supervise rain; the other state is reached at a total distance of 0.5000")


def test_compare_shows_how_its_second_table_was_read_and_corrects_it(page, url):
    open_page(page, f"{url}/compare?study=markup.csv&compare_with=copy.csv")
    main = page.get_by_test_id("stMain")
    expect(main).to_contain_text("Read as")
    expect(get_answer(page)).to_contain_text(re.compile(r"[ +]1\.00"))
    main.get_by_text("Affinities: higher is better").click()
    expect(get_answer(page)).to_contain_text(re.compile(r"[-−]1\.00"))


def test_a_table_shows_how_it_was_read_and_can_be_corrected(page, url, tmp_path):
    (tmp_path / "matrix.csv").write_text("target,sun,rain\nsun,,0.5\nrain,0.75,\n")
    open_page(page, f"{url}/allocation")
    page.locator("input[type=file]").set_input_files(tmp_path / "matrix.csv")
    page.get_by_text("Distances: lower is better").click()
    sidebar = page.get_by_test_id("stSidebar")
    expect(sidebar).to_contain_text("with targets as rows")
    expect(get_answer(page)).to_contain_text("supervise rain")
    sidebar.get_by_text("Sources", exact=True).click()
    expect(sidebar).to_contain_text("with sources as rows")
    expect(get_answer(page)).to_contain_text("supervise sun")
    navigate(page, "Export")
    expect(page.get_by_role("listitem").filter(has_text="Fig. 2B")).to_contain_text("holds distances only")


def test_an_uploaded_matrix_is_asked_about_and_stays_in_its_tab(page, url, tmp_path):
    (tmp_path / "matrix.csv").write_text(";sun;rain\nsun;;0,5\nrain;0,75;\n")
    open_page(page, f"{url}/allocation")
    page.locator("input[type=file]").set_input_files(tmp_path / "matrix.csv")
    page.get_by_text("Distances: lower is better").click()
    page.get_by_test_id("stSidebar").get_by_text("Targets", exact=True).click()
    expect(get_answer(page)).to_contain_text("supervise rain; the other state is reached at a total distance of 0.5000")
    expect(page).to_have_url(re.compile("study=your"))
    other = page.context.new_page()
    open_page(other, page.url)
    expect(other.get_by_test_id("stAlert")).to_contain_text("is not open here")


def test_back_and_forward_restore_the_study_and_its_view(page, url):
    def expect_view(study, measure):
        expect(page.get_by_test_id("stSidebar")).to_contain_text(
            {"hcp-wm": "HCP working memory", "hcp23": "23 states"}[study]
        )
        expect(page.get_by_role("radio", name=measure).first).to_be_checked()
        expect(page).to_have_url(re.compile(f"study={study}"))
        wait_until_idle(page)

    open_page(page, f"{url}/affinity?study=hcp-wm&measure=distance")
    select_study(page, "hcp23")
    expect_view("hcp23", "Affinity")
    page.get_by_text("Asymmetry", exact=True).click()
    expect(page).to_have_url(re.compile("measure=asymmetry"))
    for move, study, measure in (
        ("go_back", "hcp23", "Affinity"),
        ("go_back", "hcp-wm", "Distance"),
        ("go_forward", "hcp23", "Affinity"),
    ):
        getattr(page, move)()
        expect_view(study, measure)


def test_changing_the_page_adds_one_history_entry(page, url):
    open_page(page, url)
    expect(page).to_have_url(re.compile("study=hcp23"))
    length = page.evaluate("history.length")
    navigate(page, "Affinity")
    expect(page).to_have_url(re.compile(r"affinity\?study=hcp23"))
    assert page.evaluate("history.length") == length + 1
    page.go_back()
    expect(page.get_by_role("heading", name="Cognitive Taskonomy")).to_be_visible()


def type_cells(page, column_share, texts):
    """Down one column of the editor, from its first row, without waiting for the server."""
    grid = page.get_by_test_id("stDataFrame").first
    expect(grid.locator("canvas").first).to_be_visible()
    grid.scroll_into_view_if_needed()
    box = grid.bounding_box()
    page.mouse.click(box["x"] + box["width"] * column_share, box["y"] + 52)
    cell_editor = page.locator(".gdg-input")
    for row, text in enumerate(texts):
        expect(grid.locator(f"tr[aria-rowindex='{row + 2}'] td[aria-selected=true]")).to_be_focused()
        page.keyboard.type(text[0])
        expect(cell_editor).to_be_focused()
        page.keyboard.type(text[1:], delay=100)
        page.keyboard.press("Enter")


def test_typed_costs_all_arrive_and_their_link_opens_the_same_view(page, url):
    open_page(page, f"{url}/allocation?study=hcp-wm&budget=8&weights=WM_2bk_tools%3D2")
    type_cells(page, 0.9, ["0.5", "0,25", "0.1"])
    expect(page).to_have_url(re.compile(r"0bk_body%3D0\.5&.*0bk_faces%3D0\.25&.*0bk_places%3D0\.1"))
    expect(get_answer(page)).to_contain_text("of 8.")
    expected = get_answer(page).inner_text()
    open_page(page, page.url)  # the budget now exceeds the total cost
    expect(get_answer(page)).to_have_text(expected)
    expect(page.get_by_test_id("stAlert")).to_have_count(0)


def test_a_second_upload_on_the_export_page_replaces_the_first(page, url, tmp_path):
    open_page(page, f"{url}/export")
    for index in range(4):
        upload_table(page, tmp_path / f"table{index}.csv", f"target,sources,distance\na{index},b,1\nb,a{index},2\n")
        expect(get_answer(page)).to_contain_text(f"bundle of table{index}")
        wait_until_idle(page)


def test_questions_name_their_file_and_the_answers_outlive_a_change_of_page_and_study(page, url, tmp_path):
    open_page(page, f"{url}/allocation")
    upload_table(page, tmp_path / "matrix.csv", ",sun,rain\nsun,,0.5\nrain,0.75,\n")
    sidebar = page.get_by_test_id("stSidebar")
    expect(sidebar).to_contain_text("What are the numbers in matrix.csv?")
    sidebar.get_by_text("Distances: lower is better").click()
    sidebar.get_by_text("Sources", exact=True).click()
    expect(get_answer(page)).to_contain_text("supervise sun")
    select_study(page, "hcp-wm")
    expect(sidebar).to_contain_text("HCP working memory")
    navigate(page, "Affinity")
    select_study(page, "your upload")
    expect(get_answer(page)).to_contain_text("No source does better")
    navigate(page, "Allocation")
    expect(get_answer(page)).to_contain_text("supervise sun")
