"""Colours and labels that stay the same in every figure."""

from itertools import cycle, groupby

import pandas as pd

from taskonomy_core.study import Study

# Okabe and Ito's colours, which all common kinds of colour blindness keep apart; grey for their black.
CATEGORIES = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#B8A800", "#777777")
ACCENT = CATEGORIES[0]
GREY = "#8A8F98"
MISSING_COLOUR = "#D9D9D9"  # of a heatmap cell without a value
MODEL_COLOURS = {"fraction": "#D55E00", "transfer": "#0072B2", "gold": "#E69F00"}

# ColorBrewer's RdBu from blue to red, and its YlGnBu from dark to light.
DIVERGING = ("#2166AC", "#67A9CF", "#D1E5F0", "#F7F7F7", "#FDDBC7", "#EF8A62", "#B2182B")
SEQUENTIAL = ("#081D58", "#225EA8", "#1D91C0", "#41B6C4", "#7FCDBB", "#C7E9B4", "#FFFFD9")

FADE_OPACITY = 0.65  # of the white layer over cells that are not significant

MAX_LABEL_LENGTH = 24
MAX_LABELLED_STATES = 60


def get_paradigm_colours(study: Study) -> dict[str, str]:
    return dict(zip(dict.fromkeys(study.paradigms.values()), cycle(CATEGORIES)))


def get_state_colours(study: Study, states: list[str]) -> list[str]:
    """Each state in the colour of its paradigm."""
    colours = get_paradigm_colours(study)
    return [colours[study.paradigms[state]] for state in states]


def get_opacities(distinct: pd.Series) -> list[float]:
    """Translucent where an estimate is tested and not significant, which works on dark and light backgrounds."""
    return [1.0 if is_opaque else 1 - FADE_OPACITY for is_opaque in distinct.fillna(True)]


def sort_by_paradigm(study: Study) -> list[str]:
    rank = {paradigm: index for index, paradigm in enumerate(get_paradigm_colours(study))}
    return sorted(study.state_names, key=lambda state: rank[study.paradigms[state]])


def find_paradigm_blocks(study: Study, states: list[str]) -> list[tuple[str, int, int]]:
    """Each run of neighbours from one paradigm: its name, first position, and the position after its last."""
    runs, start = [], 0
    for paradigm, members in groupby(states, key=study.paradigms.__getitem__):
        stop = start + len(list(members))
        runs.append((paradigm, start, stop))
        start = stop
    return runs


def shorten_label(label: str) -> str:
    """Cut from the middle, since long names tend to differ at their ends."""
    half = MAX_LABEL_LENGTH // 2
    return label if len(label) <= MAX_LABEL_LENGTH else f"{label[:half]}…{label[1 - half :]}"


def get_axis_labels(study: Study, states: list[str]) -> tuple[list[int], list[str]]:
    """Positions and labels, subsampled where there are too many to read."""
    positions = list(range(0, len(states), -(-len(states) // MAX_LABELLED_STATES)))
    return positions, [shorten_label(study.labels[states[position]]) for position in positions]


def format_provenance(study: Study) -> str:
    title = study.manifest.title
    return f"{title if len(title) <= 50 else title[:49] + '…'}. {study.manifest.provenance_note}"
