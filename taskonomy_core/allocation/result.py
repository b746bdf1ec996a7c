"""What the allocation program answers."""

import html
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import pandas as pd

Status = Literal["optimal", "feasible", "infeasible"]
Verdict = Literal["better", "cannot tell", "not tested"]

CAVEATS: dict[Verdict | None, str] = {
    "cannot tell": "This study cannot tell this choice from a random one: its advantage is within the study's noise.",
    "not tested": "This study cannot tell this choice from a random one: its noise is unknown.",
}


@dataclass(frozen=True)
class Assignment:
    """The transfer by which an unsupervised `target` is reached."""

    target: str
    sources: list[str]
    distance: float


@dataclass(frozen=True)
class Allocation:
    """The answer of `allocate`.

    Attributes
    ----------
    against_random : {"better", "cannot tell", "not tested"} or None
        Whether the choice beats random ones beyond the study's noise; "not tested" where that noise is unknown. None
        for alternatives, and where the budget leaves nothing to choose.
    status : {"optimal", "feasible", "infeasible"}
        Proven best; valid, but time ran out before a proof; or proven impossible.
    objective : float or None
    supervised : list of str
        The states whose models are trained on all of their data.
    assignments : list of Assignment
    spent : float or None
        How much of the budget or the minutes they take.
    gap : float or None
        How much lower the best objective could be; 0 when optimal.
    reason : str or None
        Why there is no solution.
    smallest_budget : float or None
        When infeasible, the smallest budget that works, if any does.
    alternatives : list of Allocation
        The next-best choices, best first.
    tasks : list of str
        The tasks of the supervised states.
    max_sources : int
    exact : bool
        The set sizes that it was solved for.
    """

    against_random: Verdict | None = field(default=None, kw_only=True)
    status: Status
    objective: float | None = None
    supervised: list[str] = field(default_factory=list)
    assignments: list[Assignment] = field(default_factory=list)
    spent: float | None = None
    gap: float | None = None
    reason: str | None = None
    smallest_budget: float | None = None
    alternatives: list[Allocation] = field(default_factory=list)
    tasks: list[str] = field(default_factory=list)
    max_sources: int = 1
    exact: bool = False

    @property
    def caveat(self) -> str:
        """The sentence that precedes the answer where it cannot be told from a random one; else empty."""
        return CAVEATS.get(self.against_random, "")

    def _repr_html_(self) -> str:
        if self.objective is None:
            return f"<p>Infeasible. {html.escape(str(self.reason))}</p>"
        summary = f"{self.status.capitalize()}: objective {self.objective:.4f}, spending {self.spent:g}."
        rows = [
            (assignment.target, " + ".join(assignment.sources), assignment.distance) for assignment in self.assignments
        ]
        table = pd.DataFrame(rows, columns=["target", "sources", "distance"]).to_html(index=False)
        caveat = f"<p><b>{html.escape(self.caveat)}</b></p>" if self.caveat else ""
        return f"{caveat}<p>{summary} Supervised: {html.escape(', '.join(self.supervised))}</p>{table}"

    def to_dict(self) -> dict[str, Any]:
        """Return `caveat` (None where it is empty) and the attributes as plain values, ready for JSON."""
        return {"caveat": self.caveat or None, **asdict(self)}
