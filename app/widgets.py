"""The pieces that pages are made of."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pandas as pd
import plotly.graph_objects as go
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from taskonomy_core.errors import TaskonomyError, UnavailableError
from taskonomy_core.noise.measurements import is_noise_known
from taskonomy_core.plotting.engines import FigureData
from taskonomy_core.plotting.plotly_tools import CHART_CONFIG
from taskonomy_core.plotting.registry import FIGURES
from taskonomy_core.reporting.spreadsheet import to_csv
from taskonomy_core.study import Study

from .flags import translate_parameters
from .session import Session

WORD_JOINER = "\N{WORD JOINER}"
PAPER_LINK = "[the paper](https://arxiv.org/abs/2606.26279)"


def escape_markdown(text: str) -> str:
    """Markdown that shows `text` literally."""
    # Streamlit finds emoji codes, bare links and arrows after unescaping, so an invisible joiner breaks those up.
    unlinked = re.sub(
        r"(:(?=\S)|@|www(?=\.)|[-<>](?=[>=])|<(?=-)|-(?=-\s))", rf"\1{WORD_JOINER}", " ".join(text.split())
    )
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", unlinked)


def format_message(message: str) -> str:
    """Markdown for a sentence from the library, with its parameters named as on the command line."""
    return escape_markdown(translate_parameters(message))


@contextmanager
def show_errors() -> Iterator[None]:
    """When there is nothing to show, say why, and let the rest of the page go on."""
    try:
        yield
    except UnavailableError as error:
        st.info(format_message(str(error)), icon=":material/info:")
    except TaskonomyError as error:
        st.error(format_message(str(error)), icon=":material/error:")


def split_sentences(text: str) -> list[str]:
    return re.split(r"(?<=\.)\s+(?=[A-Z])", text.strip())


def show_answer(text: str, key: str = "", max_sentences: int | None = None) -> None:
    """In large type. Sentences after the first `max_sentences` follow in normal type."""
    sentences = split_sentences(text)
    st.container(key=f"answer{key}").markdown(format_message(" ".join(sentences[:max_sentences])))
    if max_sentences and (details := sentences[max_sentences:]):
        st.markdown(format_message(" ".join(details)))


def show_reasons(heading: str, titles_by_reason: Mapping[str, list[str]], separator: str) -> None:
    """List what cannot be shown, with each reason once."""
    lines = [
        f"- {format_message(reason)} *{escape_markdown(separator.join(titles))}*"
        for reason, titles in titles_by_reason.items()
    ]
    if lines:
        st.markdown("\n".join([f"**{heading}**", *lines]))


def show_chart(
    figure: go.Figure, key: str, caption: str = "", on_click: Callable[[Mapping[str, Any]], None] | None = None
) -> None:
    """`on_click` receives the clicked point."""

    def pass_clicked_point() -> None:
        if on_click and (points := st.session_state[key]["selection"]["points"]):
            on_click(points[0])

    if on_click:
        # Streamlit sets this only after the first drawing, and clicks until then are lost.
        figure.update_layout(clickmode="event+select")
    st.container(key=f"chart-{key}").plotly_chart(
        figure,
        key=key,
        config=CHART_CONFIG,
        height=figure.layout.height,
        on_select=pass_clicked_point if on_click else "ignore",
        selection_mode="points",
    )
    if caption:
        st.caption(format_message(caption))


def scroll_to_top() -> None:
    """Once, when this element appears: for a result that replaces a chart in which the user may have scrolled down."""
    script = '<script>document.querySelector("[data-testid=stMain]").scrollTo(0, 0)</script>'
    st.container(key="script-scroll").html(script, unsafe_allow_javascript=True)


def show_table(study: Study, rows: pd.DataFrame) -> None:
    def get_label(state: str) -> str:
        return study.labels.get(state, state)

    labelled_rows = rows.assign(
        **{column: rows[column].map(get_label) for column in ("state", "target", "source") if column in rows},
        **({"sources": rows["sources"].map(study.format_sources)} if "sources" in rows else {}),
    )
    st.dataframe(labelled_rows.rename(columns=lambda name: name.replace("_", " ")), hide_index=True, placeholder="")


def show_numbers(study: Study, rows: pd.DataFrame, name: str) -> None:
    """The table behind a figure, sent only when it is opened."""
    expander = st.expander("The numbers", key=f"numbers of {name}", on_change="rerun")
    if expander.open:
        with expander:
            show_table(study, rows)
            st.download_button(
                "Download as CSV",
                lambda: to_csv(study, rows),
                f"{name}.csv",
                "text/csv",
                key=f"{name}.csv",
                on_click="ignore",
            )


def compute_figure(session: Session, name: str) -> FigureData:
    with st.spinner("Computing"):
        return session.view.compute_figure(name, session.study)


def show_figure(session: Session, name: str) -> DeltaGenerator:
    """A figure's answer, chart and numbers. Returns the container for its controls, between the last two."""
    data = compute_figure(session, name)
    show_answer(data.answer, key=f"-{name}")
    show_chart(FIGURES[name].drawing.draw_plotly(session.study, data), name, data.caption)
    controls = st.container()
    show_numbers(session.study, data.table, name)
    return controls


def show_choice(session: Session, label: str, name: str, options: dict[str, str], **style: Any) -> None:
    st.segmented_control(label, options, format_func=options.__getitem__, required=True, **session.bind(name) | style)


def open_expander(label: str, is_expanded: bool) -> DeltaGenerator | None:
    """The expander while it is open. `is_expanded` counts when it appears: a changed argument would recreate it."""
    key = f"expander {label}"
    if key not in st.session_state:
        st.session_state[f"initial {key}"] = is_expanded
    expander = st.expander(label, st.session_state.get(f"initial {key}", is_expanded), key=key, on_change="rerun")
    return expander if expander.open else None


def show_noise_toggle(session: Session) -> None:
    if is_noise_known(session.study):
        st.toggle("Mark what stands out from noise", **session.bind("mark_noise"))


def select_target(session: Session) -> None:
    study = session.study
    st.selectbox("Target", study.targets, format_func=study.labels.__getitem__, width=320, **session.bind("target"))


def select_states(session: Session, label: str, name: str, **style: Any) -> None:
    study = session.study
    st.multiselect(
        label,
        study.state_names,
        format_func=study.labels.__getitem__,
        placeholder="None",
        **session.bind(name) | style,
    )
