"""Which frames of a run give windows of which state."""

import math
from collections import defaultdict
from collections.abc import Set
from typing import NamedTuple

import numpy as np

from precompute.datasets.dataset import Event
from precompute.datasets.exclusions import ExclusionLog
from precompute.settings import Settings

MAX_FOREIGN_SHARE = 0.25
MIXED_WINDOW = "Short blocks whose window would hold another state's trial, or be a quarter or more another state"
OVERLAPPING = "Blocks that overlap another state's block by a quarter of a window or more"


class Span(NamedTuple):
    """Frames `start` up to `stop`; every window within them belongs to `state`."""

    state: str
    start: int
    stop: int


def merge_abutting(events: list[Event], gap_seconds: float) -> list[Event]:
    """Join rows of one state that follow each other closely, with no other state's row between."""
    merged: list[Event] = []
    for event in sorted(events):
        last = merged[-1] if merged else None
        if last and last.state == event.state:
            since_last_onset = event.onset_seconds - last.onset_seconds
            if since_last_onset - last.duration_seconds <= gap_seconds:
                duration = max(last.duration_seconds, since_last_onset + event.duration_seconds)
                merged[-1] = last._replace(duration_seconds=duration)
                continue
        merged.append(event)
    return merged


class FoundSpans(NamedTuple):
    spans: list[Span]
    mixed_blocks: list[tuple[str, str]]
    """The state and the cause, for each selected block that was left out because it mixes with another state."""


def find_spans(
    events: list[Event],
    frames: np.ndarray,
    tr_seconds: float,
    settings: Settings,
    exclusions: ExclusionLog,
    location: str,
    selected: Set[str] | None = None,
) -> FoundSpans:
    """Spans of real frames, at least one window long, for every block that can give one.

    `frames` are those present. A block may overlap a state that is not `selected`, such as one that spans several.
    """
    blocks = _clip_blocks(events, range(frames[0], frames[-1] + 1), tr_seconds, settings, exclusions, location)
    segments = [range(part[0], part[-1] + 1) for part in np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)]
    window = settings.frame_count
    # Another state's frames are those that more blocks cover than this state's own do.
    covered = {block.state: np.zeros(frames[-1] + 1, dtype=int) for block, _ in blocks}
    for block, _ in blocks:
        covered[block.state][block.start : block.stop] = 1
    states_at = sum(covered.values(), np.zeros(frames[-1] + 1, dtype=int))

    starts, stops = np.array([(block.start, block.stop) for block, _ in blocks], dtype=int).reshape(-1, 2).T
    states = np.array([block.state for block, _ in blocks], dtype=object)
    is_selected = np.array([selected is None or state in selected for state in states], dtype=bool)
    # A block that the run's edge cut short is no trial.
    is_whole = (starts > frames[0]) & (stops <= frames[-1])

    spans, mixed_blocks = [], []
    for (block, block_location), block_selected in zip(blocks, is_selected, strict=True):
        foreign, cause = states != block.state, ""
        if block.stop - block.start >= window:
            pieces = (
                Span(block.state, max(block.start, segment.start), min(block.stop, segment.stop))
                for segment in segments
            )
            block_spans = [piece for piece in pieces if piece.stop - piece.start >= window]
            overlaps = np.minimum(stops, block.stop) - np.maximum(starts, block.start)
            if (overlaps[foreign & is_selected] >= max(MAX_FOREIGN_SHARE * window, 2)).any():
                cause = OVERLAPPING
        else:
            enclosing_segments = (
                segment
                for segment in segments
                if segment.start <= block.start and block.stop <= segment.stop and len(segment) >= window
            )
            centred = (block.start + block.stop - window) // 2
            first_frames = (min(max(centred, segment.start), segment.stop - window) for segment in enclosing_segments)
            block_spans = [Span(block.state, start, start + window) for start in first_frames]
            for _, start, stop in block_spans:
                foreign_count = (states_at[start:stop] > covered[block.state][start:stop]).sum()
                holds_trial = (foreign & is_whole & (start <= starts) & (stops <= stop)).any()
                if holds_trial or foreign_count >= min(MAX_FOREIGN_SHARE * window, (block.stop - block.start) / 2):
                    cause = MIXED_WINDOW
        if cause:
            exclusions.add(cause, block_location)
            mixed_blocks += [(block.state, cause)] if block_selected else []
        elif block_spans:
            spans += block_spans
        else:
            exclusions.add("Blocks without a window's worth of unbroken frames", block_location)
    return FoundSpans(spans, mixed_blocks)


def count_foreign_frames(
    events: list[Event], frames: np.ndarray, tr_seconds: float, settings: Settings, spans: list[Span], used: Set[str]
) -> list[int]:
    """For each of `spans`, its frames in another state's block. Within its own block, only `used` states count."""
    covered: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(frames[-1] + 1, dtype=bool))
    for block, _ in _clip_blocks(events, range(frames[0], frames[-1] + 1), tr_seconds, settings, ExclusionLog(), ""):
        covered[block.state][block.start : block.stop] = True
    counts = []
    for state, start, stop in spans:
        foreign, outside = np.zeros(stop - start, dtype=bool), ~covered[state][start:stop]
        for other in covered.keys() - {state}:
            foreign |= covered[other][start:stop] & (outside | (other in used))
        counts.append(int(foreign.sum()))
    return counts


def _clip_blocks(
    events: list[Event], run: range, tr_seconds: float, settings: Settings, exclusions: ExclusionLog, location: str
) -> list[tuple[Span, str]]:
    blocks = []
    for event in merge_abutting(events, settings.merge_gap_seconds):
        block_location = f"{event.state} at {event.onset_seconds:g} s in {location}"
        if math.isinf(event.duration_seconds):
            blocks.append((Span(event.state, run.start, run.stop), block_location))
            continue
        onset = event.onset_seconds + settings.haemodynamic_lag_seconds
        start = round(onset / tr_seconds)
        stop = max(round((onset + event.duration_seconds) / tr_seconds), start + 1)
        if stop <= run.start or start >= run.stop:
            exclusions.add("Blocks outside their run", block_location)
            continue
        if event.is_block and (start < run.start or stop > run.stop):
            exclusions.add("Blocks clipped to their run", block_location)
        blocks.append((Span(event.state, max(start, run.start), min(stop, run.stop)), block_location))
    return blocks
