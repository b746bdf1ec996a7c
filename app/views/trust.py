"""Trust: replication in other subjects, agreement between repeats, baselines, controls, and transfer of maps."""

from collections import defaultdict

import streamlit as st

from taskonomy_core.errors import UnavailableError
from taskonomy_core.plotting.registry import FIGURES
from taskonomy_core.plotting.replication import describe_half_allocations
from taskonomy_core.statistics.replication import solve_in_halves

from ..session import Session
from ..widgets import (
    PAPER_LINK,
    compute_figure,
    show_answer,
    show_chart,
    show_errors,
    show_numbers,
    show_reasons,
    split_sentences,
)

QUESTIONS = {
    "replication": "Do the affinities replicate in other {unit}s?",
    "reliability": "Do the repeats agree?",
    "baselines": "Do the gold models beat simple baselines?",
    "controls": "Do real sources beat the controls?",
    "map-transfer": "Do reconstruction affinities predict transfer between maps?",
}


def show_page(session: Session) -> None:
    shown_sentences: set[str] = set()
    questions_by_reason = defaultdict(list)
    for name, template in QUESTIONS.items():
        question = template.format(unit=session.study.split_by)
        with st.container(), show_errors():
            try:
                _show_section(session, question, name, shown_sentences)
            except UnavailableError as error:
                questions_by_reason[str(error)].append(question)
    show_reasons("What this study cannot answer", questions_by_reason, separator=" ")
    st.caption(f"The gold models, transfers and affinities are those of {PAPER_LINK}.")


def _show_section(session: Session, question: str, name: str, shown_sentences: set[str]) -> None:
    """A figure's caption stands alone in the bundle. Here it omits `shown_sentences`, and adds its own to them."""
    study, scenario = session.study, session.view.scenario
    data = compute_figure(session, name)
    allocations_answer = describe_half_allocations(study, scenario) if name == "replication" else ""
    shown_sentences.update(split_sentences(f"{data.answer} {allocations_answer}"))
    caption = [sentence for sentence in split_sentences(data.caption) if sentence not in shown_sentences]
    shown_sentences.update(caption)

    st.subheader(question, anchor=False)
    show_answer(data.answer, key=f"-{name}", max_sentences=1)
    show_chart(FIGURES[name].drawing.draw_plotly(study, data), name, " ".join(caption))
    show_numbers(study, data.table, name)
    if allocations_answer:
        st.subheader("Do the chosen states replicate?", anchor=False)
        show_answer(allocations_answer, key="-half-allocations", max_sentences=1)
        show_numbers(study, solve_in_halves(study, scenario), "half-allocations")
        session.show_page_link("allocation", "Change the budget")
