"""Home: what this study is, the method in one picture, and the main results."""

from contextlib import suppress
from pathlib import Path

import streamlit as st

from taskonomy_core.allocation.sweeps import solve_cached
from taskonomy_core.allocation.wording import describe_allocation
from taskonomy_core.errors import TaskonomyError, UnavailableError
from taskonomy_core.planning.plan import compute_plan
from taskonomy_core.planning.wording import RECOVERY_DEFINITION, describe_caveats, describe_lost_maps, describe_plan
from taskonomy_core.plotting.affinity_matrix import describe_affinities
from taskonomy_core.plotting.baselines import describe_gold_quality
from taskonomy_core.plotting.set_profiles import describe_sets
from taskonomy_core.reporting.methods import describe_methods
from taskonomy_core.statistics.agreement import describe_reliability
from taskonomy_core.statistics.replication import (
    compare_halves,
    compute_split_half_correlation,
    describe_replication,
    has_halves,
)

from ..flags import translate_parameters
from ..prefetch import prefetch_protocol_page
from ..session import Session
from ..widgets import escape_markdown, format_message, show_answer, show_errors

METHOD_DIAGRAM = Path(__file__).with_name("method.svg")
_COMMON = (
    "**Affinity** says how a source compares with the other sources of the same target, in standard deviations; higher "
    "is better. A **supervised** state is one whose own model is trained in full, so it needs no transfer."
)
DEFINITIONS = {
    True: _COMMON,
    False: (
        "A **state** is one condition of one task. Its **gold** model is trained on all of its data, and a transfer's "
        f"**distance** is its error divided by the gold model's. {_COMMON}"
    ),
}


def show_page(session: Session) -> None:
    study = session.study
    if study.manifest.activation:
        _show_protocol(session)
    with show_errors():
        _show_transfers(session)
    if not study.manifest.activation:
        _show_protocol(session)
    _show_details(session)
    with suppress(TaskonomyError):  # _show_protocol has shown it
        prefetch_protocol_page(study, session.view.get_request(study))


def _show_protocol(session: Session) -> None:
    study = session.study
    st.subheader("Which runs should each participant get?", anchor=False)
    with show_errors():
        request = session.view.get_request(study)
        plan = compute_plan(study, request)
        show_answer(describe_plan(study, request, plan), key="-protocol")
        st.caption(escape_markdown(f"{describe_lost_maps(plan)} {describe_caveats(study, plan)} {RECOVERY_DEFINITION}"))
        session.show_page_link("protocol", "Plan for your own minutes and contrasts")


def _show_transfers(session: Session) -> None:
    study, scenario = session.study, session.view.scenario
    st.subheader("What does a model of one state learn about another?", anchor=False)
    show_answer(
        f"This study has {len(study.transfers):,} transfers among {len(study.state_names)} task states: "
        "how well what a model learns from some states serves another."
    )
    if has_halves(study) and not study.unlearned_targets:
        show_answer(describe_replication(study), key="-replication")
    if training := study.manifest.training:
        st.image(draw_method_diagram(training.subset_share.windows), width="stretch")
    else:
        st.caption(escape_markdown(f"Distance is {study.manifest.distance_definition}."))
    st.caption(DEFINITIONS[study.manifest.provenance == "imported"])

    results = [
        ("Which states transfer to which?", "affinity", "See the affinities", lambda: describe_affinities(study)),
        ("Do several sources help?", "source-sets", "See the source sets", lambda: describe_sets(study)),
        (
            "Which should a model be trained on?",
            "allocation",
            "Move the budget",
            lambda: describe_allocation(study, scenario, solve_cached(study, scenario)),
        ),
    ]
    for column, (question, page, label, describe_result) in zip(
        st.columns(len(results), border=True), results, strict=True
    ):
        with column:
            st.markdown(f"**{question}**")
            with show_errors():
                st.markdown(format_message(describe_result()))
            session.show_page_link(page, label)
    _show_trust(session)


def draw_method_diagram(subset_share: float) -> str:
    """SVG. `subset_share` is the share of a target's training windows on which its transfers adapt."""
    return METHOD_DIAGRAM.read_text(encoding="utf-8").format(subset_share=f"{subset_share:.1%}")


def _show_trust(session: Session) -> None:
    study = session.study
    with st.container(border=True):
        st.markdown("**How far can these be trusted?**")
        with show_errors():
            _show_agreement(session)
        with suppress(UnavailableError):
            st.markdown(format_message(describe_gold_quality(study)))
        session.show_page_link("trust", "See replication, baselines and controls")


def _show_agreement(session: Session) -> None:
    study = session.study
    if has_halves(study):
        with st.container(horizontal=True):
            st.metric("Agreement of disjoint halves", f"{compute_split_half_correlation(study):.2f}")
            if len(replicates := compare_halves(study)["replicates"].dropna()):
                st.metric("Affinities that replicate", f"{replicates.sum():,} of {len(replicates):,}")
    st.markdown(format_message(describe_reliability(study)))


def _show_details(session: Session) -> None:
    study = session.study
    manifest = study.manifest
    st.subheader("This study", anchor=False)
    left, right = st.columns(2, gap="large")
    left.markdown("  \n".join(f"**{name}:** {escape_markdown(value)}" for name, value in study.list_facts().items()))
    with right:
        for text in filter(None, [manifest.description, *study.notes]):
            st.markdown(format_message(text))
        if manifest.training:
            st.markdown(
                "**Departures from the paper**\n"
                + "".join(f"\n- {escape_markdown(text)}" for text in manifest.training.departures)
            )
    for reason in study.damaged.values():
        st.warning(format_message(reason))
    st.expander("Methods paragraph").text(translate_parameters(describe_methods(study, session.view.scenario)))
    summaries = {"training": manifest.training and manifest.training.data, "the activation tables": manifest.activation}
    for purpose, summary in summaries.items():
        if summary and summary.dropped:
            st.expander(f"Data left out of {purpose}").text(
                "\n".join(f"{reason}: {count:,}" for reason, count in summary.dropped.items())
            )
    if manifest.data_terms:
        st.expander("Data terms and acknowledgement").text(manifest.data_terms)
