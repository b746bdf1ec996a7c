"""A study in memory."""

import html
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import chain
from math import inf

import pandas as pd

from taskonomy_core.errors import TaskonomyError, UnavailableError, format_truncated_list
from taskonomy_core.study.facts import list_manifest_facts
from taskonomy_core.study.manifest import Manifest, Provenance
from taskonomy_core.study.schema import ACTIVATION_TABLES

SOURCE_JOINER = "+"
BASELINE_KINDS = ("zero", "linear", "linear_fraction")
NO_TRANSFERS = (
    "This study has activation tables, but no transfers between reconstruction models. Those need time series in "
    "blocks, and taskonomy precompute without `maps_only`."
)


def derive_task_labels(states: pd.DataFrame, provenance: Provenance) -> dict[str, str]:
    """By task: its paradigm's name where the two coincide, else its own."""
    paradigms = states.groupby("task", sort=False)["paradigm"].unique()
    counts, is_named = Counter(chain(*paradigms)), provenance == "measured"
    return {str(t): p[0] if is_named and len(p) == counts[p[0]] == 1 else str(t) for t, p in paradigms.items()}


@dataclass(frozen=True, eq=False)
class Study:
    """The results of one experiment, or an imported table of transfers.

    Attributes
    ----------
    manifest : Manifest
        Title, provenance, settings and a summary of the data.
    states, distances : pandas.DataFrame
        As in the study format. `transfers` has the means over repeats, and `get_table` the optional tables.
    notes : tuple of str
        How an imported table was read.
    """

    manifest: Manifest
    states: pd.DataFrame
    """state, paradigm, label; in display order."""
    distances: pd.DataFrame
    """A row per model and seed: seed, kind, target, sources, loss, distance."""
    extras: dict[str, pd.DataFrame] = field(default_factory=dict)
    damaged: dict[str, str] = field(default_factory=dict)
    """Why an optional table that is on disk could not be used, by table."""
    notes: tuple[str, ...] = ()
    """What was left out or assumed while reading."""

    def __getstate__(self) -> dict[str, object]:
        """Without the cached properties, which another thread may be adding to while this one pickles."""
        return {attribute.name: getattr(self, attribute.name) for attribute in fields(self)}

    @cached_property
    def state_names(self) -> list[str]:
        return self.states["state"].tolist()

    @cached_property
    def state_indices(self) -> dict[str, int]:
        return {state: index for index, state in enumerate(self.state_names)}

    @cached_property
    def labels(self) -> dict[str, str]:
        return dict(zip(self.state_names, self.states["label"], strict=True))

    @cached_property
    def paradigms(self) -> dict[str, str]:
        return dict(zip(self.state_names, self.states["paradigm"], strict=True))

    @cached_property
    def tasks(self) -> dict[str, str]:
        """By state, the task that must be scanned for it. In an imported table, every state is its own."""
        column = "task" if "task" in self.states else "paradigm" if self.manifest.training else "state"
        return dict(zip(self.state_names, self.states[column], strict=True))

    @cached_property
    def task_labels(self) -> dict[str, str]:
        return derive_task_labels(self.states.assign(task=list(self.tasks.values())), self.manifest.provenance)

    @cached_property
    def full_labels(self) -> dict[str, str]:
        """For sentences: with the paradigm, where there are several and the label does not hold it."""
        if len(set(self.paradigms.values())) == 1:
            return self.labels
        return {
            s: label if self.paradigms[s] in label else f"{label} ({self.paradigms[s]})"
            for s, label in self.labels.items()
        }

    @property
    def split_by(self) -> str:
        """What is held out: subject, session or run."""
        return self.manifest.training.data.split_by if self.manifest.training else "subject"

    @property
    def has_transfers(self) -> bool:
        return not self.distances.empty

    def require_transfers(self) -> None:
        if not self.has_transfers:
            raise UnavailableError(NO_TRANSFERS)

    @cached_property
    def transfers(self) -> pd.DataFrame:
        """The mean distance over seeds: target, sources (a sorted tuple), size, distance."""
        self.require_transfers()
        rows = self.distances[self.distances["kind"] == "transfer"]
        rows = rows.assign(sources=rows["sources"].map(lambda sources: tuple(sorted(sources))))
        means = rows.groupby(["target", "sources"])["distance"].mean().reset_index()
        return means.assign(size=means["sources"].map(len))

    @cached_property
    def targets(self) -> list[str]:
        """The states that some transfer leads to. The others are only sources."""
        reached = set(self.transfers["target"])
        return [state for state in self.state_names if state in reached]

    @cached_property
    def largest_set(self) -> int:
        return int(self.transfers["size"].max())

    def get_mean_distances(self, kind: str) -> pd.Series:
        """By target, the mean distance of the models of one kind; empty if the study has none."""
        return self.distances[self.distances["kind"] == kind].groupby("target")["distance"].mean()

    @cached_property
    def own_distances(self) -> dict[str, float]:
        """By target, the distance of its own model: 1 in a trained study, and the diagonal of an imported table."""
        return {str(target): distance for target, distance in self.get_mean_distances("gold").items()}

    @cached_property
    def unlearned_targets(self) -> list[str]:
        """The targets whose gold model does not beat predicting zero; empty for a study without that baseline."""
        losses = self.distances.groupby(["kind", "target"])["loss"].mean()
        return [
            target for target in self.targets if losses.get(("gold", target), 0) >= losses.get(("zero", target), inf)
        ]

    def require_learned(self) -> None:
        """Raise `UnavailableError` where distances (Eq. 3) are ratios to a gold model that learned nothing."""
        if self.unlearned_targets:
            raise UnavailableError(
                f"For {len(self.unlearned_targets)} of {len(self.targets)} states "
                f"({format_truncated_list(map(self.labels.get, self.unlearned_targets))}), the gold model does not "
                f"beat predicting zero on held-out {self.split_by}s, so this study supports no ranking and no "
                "allocation. Train again with more data or more gold_steps, or leave those states out with "
                "`exclude_states`."
            )

    def find_state(self, name_or_label: str, parameter: str = "") -> str:
        """The state with this name or label, in any letter case."""
        if name_or_label in self.labels:
            return name_or_label
        key = name_or_label.strip().casefold()
        matches = [state for state, label in self.labels.items() if key in (state.casefold(), label.casefold())]
        if len(matches) != 1:
            prefix, names = f"`{parameter}`: " if parameter else "", format_truncated_list(self.labels.values(), 30)
            raise TaskonomyError(f"{prefix}The study has no state {name_or_label!r}. It has {names}.")
        return matches[0]

    def find_task(self, name_or_label: str, parameter: str) -> str:
        """The task with this name or label, in any letter case."""
        key = name_or_label.strip().casefold()
        matches = [task for task, label in self.task_labels.items() if key in (task.casefold(), label.casefold())]
        if name_or_label not in self.task_labels and len(matches) != 1:
            names = format_truncated_list(self.task_labels.values(), 30)
            raise TaskonomyError(f"`{parameter}`: The study has no task {name_or_label!r}. It has {names}.")
        return name_or_label if name_or_label in self.task_labels else matches[0]

    def list_facts(self) -> dict[str, str]:
        """By label, the counts and settings that summarize the study."""
        facts = {"Provenance": self.manifest.provenance, "States": f"{len(self.state_names):,}"}
        facts |= self._list_transfer_facts() if self.has_transfers else {"Transfers": "none"}
        return facts | list_manifest_facts(self.manifest)

    def _list_transfer_facts(self) -> dict[str, str]:
        sizes = self.transfers["size"]
        gold_count = 0 if self.manifest.provenance == "imported" else len(self.own_distances)
        counts = {"gold": gold_count, "single-source": (sizes == 1).sum(), "multi-source": (sizes > 1).sum()}
        by_kind = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
        return {
            "Models" if gold_count else "Transfers": f"{gold_count + len(sizes):,} ({by_kind})",
            "Repeats": str(self.distances["seed"].nunique()),
        }

    def __repr__(self) -> str:
        counts = f"{len(self.states):,} states, {len(self.transfers) if self.has_transfers else 0:,} transfers"
        return f"<Study {self.manifest.title!r}: {counts}, {self.manifest.provenance}>"

    def _repr_html_(self) -> str:
        title = (
            f"<p><strong>{html.escape(self.manifest.title)}</strong>. {html.escape(self.manifest.provenance_note)}</p>"
        )
        return title + pd.Series(self.list_facts()).to_frame().to_html(header=False)

    def format_sources(self, sources: Iterable[str]) -> str:
        return " + ".join(self.labels[source] for source in sources)

    def get_table(self, name: str) -> pd.DataFrame:
        """An optional table, or an `UnavailableError` that says why there is none."""
        if name in self.extras:
            return self.extras[name]
        if name in self.damaged:
            raise UnavailableError(self.damaged[name])
        if self.manifest.provenance == "imported":
            raise UnavailableError("An imported table holds distances only; this needs trained models.")
        if name in ACTIVATION_TABLES:
            raise UnavailableError(
                f"This study has no activation tables. {reason}"
                if (reason := self.manifest.no_activation_reason)
                else "This study has no activation tables. To add them, run taskonomy precompute on its data with "
                "`maps_only` and its directory as `output_directory`; nothing is trained again."
            )
        self.require_transfers()
        if name == "replication":
            raise UnavailableError(
                f"This study has not been replicated in other {self.split_by}s. Training with `replicate=True` fits "
                "its single sources to two disjoint halves of them."
            )
        if name == "examples":
            raise UnavailableError(
                "This study holds no example signals. Measured signals are left out because studies get shared; "
                "training with `examples=True` adds them."
            )
        raise UnavailableError(f"This study has no {name}.parquet. Train it again with this release to add it.")
