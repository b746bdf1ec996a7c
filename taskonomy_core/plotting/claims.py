"""The paper's claims."""

from taskonomy_core import statistics
from taskonomy_core.errors import UnavailableError
from taskonomy_core.noise.measurements import describe_unknown_noise, is_noise_known
from taskonomy_core.plotting import forest
from taskonomy_core.plotting.engines import AnyFigure, Engine, UserAxes, draw_figure
from taskonomy_core.plotting.forest import ForestPanel, ForestPlot, create_rows
from taskonomy_core.plotting.palette import ACCENT
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.statistics.claim_tests import MIN_EFFECT, NO_TESTABLE_CLAIM, NOT_TESTED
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
    groups = {"source": (supported - about_sets, cells["size"] == 1), "set": (about_sets, cells["size"] > 1)}
    if nouns := [noun for noun, (claims, rows) in groups.items() if claims and not cells.loc[rows, "distinct"].any()]:
        answer += (
            f" A claim is supported although no single {' or '.join(nouns)} stands out, because its test combines "
            "many small effects, while each cell is tested on its own."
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


@define_plot
def plot_claims(study: Study, *, engine: Engine = "plotly", axes: UserAxes = None) -> AnyFigure:
    """Plot the effects of the paper's claims."""
    return draw_figure(study, compute_claims_figure(study), forest.DRAWING, engine, axes)
