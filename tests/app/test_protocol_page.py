"""The Protocol page's controls and links, through Streamlit's AppTest."""

from taskonomy_core import plan_protocol
from taskonomy_core.planning.wording import describe_runs
from tests.app.pages import get_text, open_view


def test_the_controls_give_the_plan_of_the_library(hcp23):
    app = open_view("protocol?contrasts=story-math&contrasts=x%3DFear-Neutral&map_weights=x%3D3&exclude_tasks=WM")
    app.slider[0].set_value(9.0).run()
    options = {"weights": {"x": 3}, "exclude": ["WM"]}
    plan = plan_protocol(hcp23, 9, contrasts=["story-math", "x=Fear-Neutral"], **options)
    assert f"scan {describe_runs(hcp23, plan.runs)}." in get_text(app)
    assert app.dataframe[-1].value["Recovery"].tolist() == [f"{target.recovery:.0%}" for target in plan.targets]
    app.multiselect[0].unselect("x=Fear-Neutral").run()
    assert not app.warning and "map_weights" not in app.query_params


def test_a_protocol_of_ones_own_is_scored(hcp23):
    app = open_view("protocol?runs=WM%3D1&runs=language%3D3")
    recovery = plan_protocol(hcp23, runs={"WM": 1, "LANGUAGE": 3}).recovery
    assert f"It recovers {recovery:.0%}" in get_text(app) and "extrapolation for Language" in get_text(app)


def test_a_bad_expression_in_a_link_is_reported_and_the_rest_is_used():
    app = open_view("protocol?contrasts=Story*Math&scan_minutes=1")
    assert not app.exception
    assert "is not linear in the states" in get_text(app) and "The shortest run takes 2.112 minutes" in get_text(app)
