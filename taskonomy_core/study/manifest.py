"""What a study says about itself, in manifest.json."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

FORMAT_VERSION = 4

Provenance = Literal["measured", "surrogate", "simulated", "imported"]
SplitBy = Literal["subject", "session", "run"]

PROVENANCE_NOTES: dict[Provenance, str] = {
    "measured": "Measured fMRI.",
    "surrogate": "Surrogate data: generated time series, not measurements. No evidence about the brain.",
    "simulated": "Simulated data: drawn at random, not measured. No evidence about the brain.",
    "imported": "Imported table: the distances were computed elsewhere.",
}
UNCORRECTED_NOTE = "The scan design is uncorrected."
UNBALANCED_NOTE = "The states' unequal amounts of data are uncorrected."
SMOKE_RUN_NOTE = "Smoke run (quick preset): not for conclusions."


class DataSummary(BaseModel):
    """What the models saw. Counts only: a study names no subject and no file.

    Counts of training and held-out data are those of the first fold.
    """

    model_config = ConfigDict(extra="allow")

    layout: str
    split_by: SplitBy = "subject"
    """What folds consist of. Wherever a study counts or lists subjects, it counts these."""
    participant_count: int
    training_subjects: int
    """Including the validation subjects."""
    held_out_subjects: int
    fold_count: int
    """1 where every repeat holds out the same subjects."""
    runs: int
    regions: int
    tr_seconds: float
    high_pass_seconds: float
    task_minutes: dict[str, float] = {}
    """By task, the median scan time of a subject."""
    tiled: bool
    """Whether windows tile their blocks, or slide frame by frame."""
    windows_found: dict[str, int]
    """Sliding windows, over all subjects."""
    training_windows: dict[str, int]
    training_frames: dict[str, int]
    subset_windows: int
    """Of the state with the fewest."""
    low_passed: bool = False
    """Whether some runs came low-pass filtered, in which case only region masks were used."""
    dropped: dict[str, int]
    fingerprint: str
    sketch: tuple[float, ...] = ()
    """Random projections of the windows, which tell other data from another processor's rounding."""

    @property
    def subjects(self) -> int:
        return self.training_subjects + self.held_out_subjects


class SubsetShare(BaseModel):
    """How much of a target's training data its subset really is, beside the nominal `subset_share` setting."""

    windows: float
    frames: float


class Training(BaseModel):
    preset: str
    model: str
    model_description: str
    has_seed_noise: bool
    seeds: int
    controls: bool = False
    replicate: bool = False
    settings: dict[str, Any]
    data: DataSummary
    subset_share: SubsetShare
    departures: list[str]


class ActivationState(BaseModel):
    name: str
    task: str
    label: str
    paradigm: str


class ActivationTask(BaseModel):
    label: str
    run_minutes: float
    run_count: int
    """Of the median subject."""
    run_labels: list[str]
    """By run position; empty where the subjects' runs share no labels."""
    is_split: bool = False
    """Whether the two halves of a single run serve as test and retest."""

    @property
    def estimate_minutes(self) -> float:
        """The scan time behind one estimate."""
        return self.run_minutes / (1 + self.is_split)


class ActivationSummary(BaseModel):
    """What the activation tables were made from. Their states may differ from those that have transfers."""

    layout: str
    method: str
    """How the estimates were made, for the methods paragraph."""
    states: list[ActivationState]
    tasks: dict[str, ActivationTask]
    contrasts: dict[str, str]
    """Expressions by name."""
    channels: list[str]
    """The measurements of each state. The first is its GLM estimate."""
    subject_count: int
    run_count: int
    region_count: int
    dropped: dict[str, int]


class TableReading(BaseModel):
    """How an imported table was read."""

    values: Literal["distance", "affinity"]
    rows: Literal["targets", "sources"] | None
    """None for a table with a row per transfer."""
    distance_definition: str


class Manifest(BaseModel):
    model_config = ConfigDict(extra="allow")

    format_version: int = FORMAT_VERSION
    title: str
    provenance: Provenance
    description: str = ""
    data_terms: str = ""
    training: Training | None = None
    activation: ActivationSummary | None = None
    no_activation_reason: str = ""
    """Why the data gave no activation tables."""
    table_reading: TableReading | None = None
    versions: dict[str, str] = {}
    hardware: str = ""
    run_seconds: float | None = None

    @property
    def provenance_note(self) -> str:
        notes = [PROVENANCE_NOTES[self.provenance]]
        if self.training and (data := self.training.data).split_by != "subject":
            subjects = "one subject" if data.participant_count == 1 else f"{data.participant_count} subjects"
            notes.append(f"Split by {data.split_by}: the results describe {subjects} only.")
        notes.append(self.design_note)
        if self.training and self.training.preset == "quick":
            notes.append(SMOKE_RUN_NOTE)
        return " ".join(filter(None, notes))

    @property
    def design_note(self) -> str:
        """One sentence where the scan design can shape a trained study's distances; else empty."""
        if not self.training:
            return ""
        # Studies without `design_correction` predate the correction. Those without `balance` were always balanced.
        if not self.training.settings.get("design_correction"):
            return UNCORRECTED_NOTE
        return UNBALANCED_NOTE if self.training.settings.get("balance") == "none" else ""

    @property
    def subset_name(self) -> str:
        """The target's adaptation subset by its nominal share, such as "the 1%". `Training` has the real one."""
        share = self.training.settings.get("subset_share") if self.training else None
        return f"the {100 * share:.3g}%" if share else "the subset"

    @property
    def distance_definition(self) -> str:
        """Completes the sentence "Distance is ..."."""
        if self.provenance != "imported":
            return "held-out loss relative to the target's gold model (Eq. 3)"
        return self.table_reading.distance_definition if self.table_reading else "the table's value"
