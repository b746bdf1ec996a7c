"""Export: the figure bundle, as the other pages' controls stand."""

from collections.abc import Callable

import streamlit as st

from taskonomy_core.allocation.wording import describe_budget, describe_constraints, describe_set_size
from taskonomy_core.planning.plan import compute_plan
from taskonomy_core.planning.wording import describe_choice
from taskonomy_core.plotting.registry import FIGURES
lazy from taskonomy_core.reporting.archive import build_bundle

from ..session import Session
from ..widgets import escape_markdown, format_message, show_answer, show_errors

# Streamlit gives a deferred download 180 s, and shows no progress. A larger study is built first.
MAX_DEFERRED_TRANSFERS = 5000
TITLES = {name: spec.title for name, spec in FIGURES.items()}
FORMATS = {"pdf": "PDF", "svg": "SVG with real text", "png": "PNG at 300 dpi", "csv": "CSV of the numbers"}


def show_page(session: Session) -> None:
    study, view = session.study, session.view

    other = None
    with show_errors():
        other = session.available[name]() if (name := session.get_other_name()) else None

    def build(on_progress: Callable[[float, str], object] | None = None) -> bytes:
        return build_bundle(study, other, on_progress=on_progress, **view.get_bundle_options()).content

    selected, unavailable = view.list_figures(other), view.find_unavailable_figures(study, other)
    compared = other if "comparison" in selected and "comparison" not in unavailable else None
    has_protocol = "recovery" in selected and "recovery" not in unavailable
    show_answer(
        f"The bundle holds {len(selected) - len(unavailable)} figures of {study.manifest.title} at journal widths, "
        f"with captions, {'a scanning protocol, ' * has_protocol}a methods paragraph and an interactive report that "
        "works offline."
    )
    if not study.has_transfers or len(study.transfers) <= MAX_DEFERRED_TRANSFERS:
        _show_download(build)
        st.caption("Drawing and resampling take some seconds.")
    elif st.button("Build the bundle", type="primary"):
        bar = st.progress(0.0)
        content = build(bar.progress)
        bar.empty()
        _show_download(content)
    if unavailable:
        reasons = (
            f"\n- {escape_markdown(TITLES[name])}: {format_message(reason)}" for name, reason in unavailable.items()
        )
        st.markdown("**Left out**" + "".join(reasons))
    st.pills(
        "Figures",
        TITLES,
        selection_mode="multi",
        format_func=TITLES.__getitem__,
        **session.bind("figures"),
    )
    st.pills("Formats", FORMATS, selection_mode="multi", format_func=FORMATS.__getitem__, **session.bind("formats"))

    st.subheader("As you left the controls", anchor=False)
    choices = {}
    if has_protocol:
        request = view.get_request(study)
        choices["protocol"] = describe_choice(study, request, compute_plan(study, request))
    if study.has_transfers:
        highlighted = f", with {study.format_sources(view.highlight)} in front" if view.highlight else ""
        choices |= {
            "representations": (
                f"Fig. 2: examples and errors of {study.labels[view.target]}; t-SNE by {view.colour}{highlighted}."
            ),
            "affinity": f"Fig. 3: {view.measure}, ordered by {view.order}.",
            "allocation": (
                f"Fig. 4: {describe_budget(view.scenario)} and "
                f"{describe_set_size(view.scenario)}.{describe_constraints(study, view.scenario)}"
            ),
            "compare": f"Compared with {compared.manifest.title}." if compared else "Not compared with another study.",
        }
    for page, text in choices.items():
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(escape_markdown(text), width="content")
            session.show_page_link(page, "Change")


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
