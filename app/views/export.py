"""Export: the figure bundle, as the other pages' controls stand."""

from collections import defaultdict
from collections.abc import Sequence

import streamlit as st

from taskonomy_core.allocation.wording import describe_budget, describe_constraints, describe_set_size
from taskonomy_core.planning.plan import compute_plan
from taskonomy_core.planning.wording import describe_choice
from taskonomy_core.plotting.registry import FIGURES
from taskonomy_core.study import Study
from taskonomy_core.study.model import NO_TRANSFERS
from taskonomy_core.text import join_with_and

from ..session import Session
from ..widgets import escape_markdown, show_answer, show_errors, show_reasons
from .export_download import BundleInputs, build_with_progress, show_bundle_button

TITLES = {name: spec.title for name, spec in FIGURES.items()}
FORMATS = {"pdf": "PDF", "svg": "SVG with real text", "png": "PNG at 300 dpi", "csv": "CSV of the numbers"}


def show_page(session: Session) -> None:
    study, view = session.study, session.view
    summary, button_placeholder = st.container(), st.empty()
    other = _select_other_study(session) if study.has_transfers else None
    # The button comes before anything slow, so that a changed choice removes the earlier download at once.
    inputs = BundleInputs(study, other, view.get_bundle_options())
    is_build_requested = show_bundle_button(button_placeholder, inputs)

    unavailable = view.find_unavailable_figures(study, other)
    included = [name for name in view.list_figures(other) if name not in unavailable]
    if "comparison" in view.figures and not other:
        unavailable["comparison"] = "No other study is chosen." if study.has_transfers else NO_TRANSFERS
    with summary:
        show_answer(describe_bundle(study, included, view.formats))
    titles_by_reason = defaultdict(list)
    for name, reason in unavailable.items():
        titles_by_reason[reason].append(TITLES[name])
    show_reasons("Left out", titles_by_reason, separator="; ")
    st.pills(
        "Figures",
        TITLES,
        selection_mode="multi",
        format_func=TITLES.__getitem__,
        **session.bind("figures"),
    )
    st.pills("Formats", FORMATS, selection_mode="multi", format_func=FORMATS.__getitem__, **session.bind("formats"))
    with show_errors():
        _show_choices(session, included)
    if is_build_requested:
        build_with_progress(button_placeholder, inputs)


def _show_choices(session: Session, included: list[str]) -> None:
    """The other pages' choices that affect the `included` figures."""
    study, view = session.study, session.view
    choices = {}
    if "recovery" in included:
        request = view.get_request(study)
        choices["protocol"] = describe_choice(study, request, compute_plan(study, request))
    if any(name.startswith("fig2") for name in included):
        highlighted = f", with {study.format_sources(view.highlight)} in front" if view.highlight else ""
        parts = {
            "fig2a": f"examples of {study.labels[view.target]}",
            "fig2b": f"t-SNE by {view.colour}{highlighted}",
            "fig2c": f"errors of {study.labels[view.target]}",
            "fig2d": "connections",
        }
        choices["representations"] = f"Fig. 2: {'; '.join(text for name, text in parts.items() if name in included)}."
    if "fig3a" in included:
        choices["affinity"] = f"Fig. 3: {view.measure}, ordered by {view.order}."
    if any(name.startswith("fig4") for name in included):
        choices["allocation"] = (
            f"Fig. 4: {describe_budget(view.scenario)} and "
            f"{describe_set_size(view.scenario)}.{describe_constraints(study, view.scenario)}"
        )
    if choices:
        st.subheader("As you left the controls", anchor=False)
    for page, text in choices.items():
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(escape_markdown(text), width="content")
            session.show_page_link(page, "Change")


def describe_bundle(study: Study, figures: Sequence[str], formats: Sequence[str]) -> str:
    """`figures` are those that can be drawn."""
    figure_count_text = f"{len(figures)} figure{'s' * (len(figures) != 1)}"
    images = [name.upper() for name in FORMATS if name in formats and name != "csv"]
    parts = [f"an interactive report with {figure_count_text} that works offline"]
    if figures and images:
        parts.append(f"each figure at journal width ({', '.join(images)})")
    if figures and "csv" in formats:
        parts.append("each figure's numbers (CSV)")
    parts += ["captions"] * bool(figures) + ["a scanning protocol"] * ("recovery" in figures) + ["a methods paragraph"]
    return f"The bundle of {study.manifest.title} holds {join_with_and(parts, len(parts))}."


def _select_other_study(session: Session) -> Study | None:
    name = session.get_other_name()
    binding = session.bind("compare_with")
    st.session_state[binding["key"]] = name
    st.selectbox("Compare with", session.list_other_names(), None, placeholder="No other study", width=320, **binding)
    with show_errors():
        return session.open_study(name) if name else None
    return None
