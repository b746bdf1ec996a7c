"""The paper's claims."""

from taskonomy_core import statistics
from taskonomy_core.errors import UnavailableError
from taskonomy_core.loading import resolve_study_arguments
from taskonomy_core.plotting import forest
from taskonomy_core.plotting.engines import AnyFigure, Engine, draw_figure
from taskonomy_core.plotting.forest import ForestPanel, ForestPlot, create_rows
from taskonomy_core.plotting.palette import ACCENT
from taskonomy_core.statistics.claim_tests import MIN_EFFECT, NO_TESTABLE_CLAIM, NOT_TESTED
from taskonomy_core.statistics.measurements import describe_unknown_noise, is_noise_known
from taskonomy_core.study import Study

NO_EVIDENCE = "These data are generated, so the verdicts are no evidence about the brain."


def compute_claims_figure(study: Study) -> ForestPlot:
    table = statistics.claims(study)
    tested = table[table["verdict"] != NOT_TESTED]
    if tested.empty:
        raise UnavailableError(NO_TESTABLE_CLAIM)
    counts = tested["verdict"].value_counts()
    verdicts = "; ".join(f"{verdict}: {count}" for verdict, count in counts.items())
    answer = f"This study can test {len(tested)} of the paper's {len(table)} claims. {verdicts.capitalize()}."
    supported, cells = set(tested.loc[tested["verdict"] == "supported", "claim"]), statistics.intervals(study)
    about_sets = {claim for claim in supported if "set" in claim.split()}
    for claims, noun, selected in (
        (about_sets, "set", cells["size"] > 1),
        (supported - about_sets, "source", cells["size"] == 1),
    ):
        if claims and not cells.loc[selected, "distinct"].any():
            answer += (
                f" A claim is supported although no single {noun} stands out, because its test pools many small "
                "effects, while each cell is tested on its own."
            )
    if study.manifest.provenance in ("surrogate", "simulated"):
        answer += f" {NO_EVIDENCE}"
    caption = (
        "Effects with 95% intervals, each in its own unit. Supported (filled): p is at most 0.05 and the interval "
        f"lies above zero. Not supported: the interval lies below {MIN_EFFECT}."
    )
    labels = [f"{claim}: {verdict}" for claim, verdict in tested[["claim", "verdict"]].to_numpy()]
    rows = create_rows(tested.assign(supported=tested["verdict"] == "supported"), "effect", "supported")
    caption += "" if is_noise_known(study) else f" {describe_unknown_noise(study)}"
    return ForestPlot(labels, [ACCENT] * len(labels), [ForestPanel("", rows)], "Effect", table, answer, caption)


@resolve_study_arguments
def plot_claims(study: Study, *, engine: Engine = "plotly") -> AnyFigure:
    """Plot the effects of the paper's claims.

    Parameters
    ----------
    study : Study
    engine : {"plotly", "matplotlib"}, default "plotly"
        Interactive, or the print version.

    Returns
    -------
    plotly.graph_objects.Figure or matplotlib.figure.Figure
    """
    return draw_figure(study, compute_claims_figure(study), engine, forest.draw_plotly, forest.draw_matplotlib)
