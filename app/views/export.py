"""Export: the figure bundle, as the other pages' controls stand."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import streamlit as st

from taskonomy_core.allocation.wording import describe_budget, describe_constraints, describe_set_size
from taskonomy_core.planning.plan import compute_plan
from taskonomy_core.planning.wording import describe_choice
from taskonomy_core.plotting.registry import FIGURES
from taskonomy_core.study import Study
from taskonomy_core.study.model import NO_TRANSFERS
from taskonomy_core.text import join_with_and
lazy from taskonomy_core.reporting.archive import build_bundle

from ..session import Session
from ..widgets import escape_markdown, format_message, show_answer, show_errors

# Streamlit gives a deferred download 180 s, and shows no progress. A larger study is built first.
MAX_DEFERRED_TRANSFERS = 5000
TITLES = {name: spec.title for name, spec in FIGURES.items()}
FORMATS = {"pdf": "PDF", "svg": "SVG with real text", "png": "PNG at 300 dpi", "csv": "CSV of the numbers"}


def show_page(session: Session) -> None:
    study, view = session.study, session.view
    summary = st.container()
    other = _select_other_study(session) if study.has_transfers else None

    def build(on_progress: Callable[[float, str], object] | None = None) -> bytes:
        return build_bundle(study, other, on_progress=on_progress, **view.get_bundle_options()).content

    selected, unavailable = view.list_figures(other), view.find_unavailable_figures(study, other)
    included = [name for name in selected if name not in unavailable]
    if "comparison" in view.figures and not other:
        unavailable["comparison"] = "No other study is chosen." if study.has_transfers else NO_TRANSFERS
    with summary:
        show_answer(describe_bundle(study, included, view.formats))
        if not study.has_transfers or len(study.transfers) <= MAX_DEFERRED_TRANSFERS:
            _show_download(build)
            st.caption("Drawing and resampling take some seconds.")
        elif st.button("Build the bundle", type="primary"):
            bar = st.progress(0.0)
            content = build(bar.progress)
            bar.empty()
            _show_download(content)
    if unavailable:
        titles_by_reason = defaultdict(list)
        for name, reason in unavailable.items():
            titles_by_reason[reason].append(TITLES[name])
        lines = (
            f"\n- {format_message(reason)} *{escape_markdown('; '.join(titles))}*"
            for reason, titles in titles_by_reason.items()
        )
        st.markdown("**Left out**" + "".join(lines))
    st.pills(
        "Figures",
        TITLES,
        selection_mode="multi",
        format_func=TITLES.__getitem__,
        **session.bind("figures"),
    )
    st.pills("Formats", FORMATS, selection_mode="multi", format_func=FORMATS.__getitem__, **session.bind("formats"))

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
    counted = f"{len(figures)} figure{'s' * (len(figures) != 1)}"
    images = [name.upper() for name in FORMATS if name in formats and name != "csv"]
    parts = [f"an interactive report with {counted} that works offline"]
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


def _show_download(content: bytes | Callable[[], bytes]) -> None:
    st.download_button(
        "Download the bundle",
        content,
        "taskonomy-bundle.zip",
        "application/zip",
        on_click="ignore",
        type="primary",
        icon=":material/download:",
    )
