"""How good the gold models are: every reference model's distance, by target."""

from taskonomy_core.noise.measurements import is_noise_known
from taskonomy_core.plotting import forest
from taskonomy_core.plotting.engines import AnyFigure, Engine, draw_figure
from taskonomy_core.plotting.forest import ForestPanel, ForestPlot, create_rows, label_targets
from taskonomy_core.plotting.plot_functions import define_plot
from taskonomy_core.statistics.control_contrasts import ALL_TARGETS
from taskonomy_core.statistics.gold_quality import MODEL_TITLES, compare_with_baselines
from taskonomy_core.study import Study


def compute_baselines_figure(study: Study) -> ForestPlot:
    table = compare_with_baselines(study)
    targets, labels, colours = label_targets(study, set(table["target"]))
    panels = [
        ForestPanel(MODEL_TITLES[str(kind)], create_rows(rows.set_index("target").reindex(targets), "distance"), 1)
        for kind, rows in table.groupby("kind", sort=False)
        if kind != "gold"
    ]
    means = table[table["target"] == ALL_TARGETS].sort_values("loss")
    losses = "; ".join(f"{MODEL_TITLES[kind].lower()} {loss:.3f}" for kind, loss in means[["kind", "loss"]].to_numpy())
    subset_definition = (
        f"The adaptation subset is the {training.subset_share.windows:.1%} of a target's training windows on which its "
        "transfers adapt (1% in the paper), and the fraction model is trained on it from scratch. "
        if (training := study.manifest.training)
        else ""
    )
    caption = (
        f"Mean held-out loss: {losses}. All models of a target are scored on the same samples, and the dotted line is "
        f"its gold model. {subset_definition}The linear model is the conditional mean of a Gaussian fitted in closed "
        "form." + (" Lines are 95% intervals." if is_noise_known(study) else "")
    )
    axis_title = "Held-out loss over the gold model's (to the right of 1, gold does better)"
    return ForestPlot(labels, colours, panels, axis_title, table, describe_gold_quality(study), caption)


def describe_gold_quality(study: Study) -> str:
    losses = compare_with_baselines(study).pivot(index="target", columns="kind", values="loss")
    overall, by_target = losses.loc[ALL_TARGETS], losses.drop(ALL_TARGETS)
    win_counts = by_target.gt(by_target["gold"], axis=0).sum()
    excess = overall["gold"] / overall["linear"] - 1
    return (
        f"Gold beats predicting zero for {win_counts['zero']} of {len(by_target)} states, and a linear model fitted "
        f"to the adaptation subset for {win_counts['linear_fraction']}. Its mean loss is {abs(excess):.1%} "
        f"{'above' if excess > 0 else 'below'} that of a linear model fitted to all training data."
    )


@define_plot
def plot_baselines(study: Study, *, engine: Engine = "plotly") -> AnyFigure:
    """Plot the gold models beside the baselines."""
    return draw_figure(study, compute_baselines_figure(study), forest.DRAWING, engine)
