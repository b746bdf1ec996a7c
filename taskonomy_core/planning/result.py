"""What the planner answers."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import pandas as pd

PlanStatus = Literal["optimal", "feasible", "given", "infeasible", "unmeasurable"]


@dataclass(frozen=True)
class MapRecovery:
    """How much of one map a protocol recovers. The shares are None for a map that cannot be measured.

    Attributes
    ----------
    name, label : str
    weight : float
    recovery, low, high : float or None
        The share of the map's stable individual variance that is explained in held-out subjects, with its 95%
        interval.
    full_battery : float or None
        The recovery from all runs that the study measured.
    plain : float or None
        The recovery of the plain GLM estimate from all measured runs of the map's own tasks: its reliability.
    is_scanned : bool
        Whether the protocol has a run of every task in the map.
    is_lost : bool
        Whether `recovery` is below half of `full_battery`.
    """

    name: str
    label: str
    weight: float
    recovery: float | None
    low: float | None
    high: float | None
    full_battery: float | None
    plain: float | None
    is_scanned: bool
    is_lost: bool


@dataclass(frozen=True)
class Alternative:
    """Another protocol within the minutes.

    Attributes
    ----------
    runs : dict of str to int
    minutes : float
    difference, low, high : float
        Its held-out recovery less that of the plan's protocol, with the 95% interval of that paired difference.
    is_tie : bool
        Whether the interval reaches 0, or the protocol is less than 0.01 behind.
    """

    runs: dict[str, int]
    minutes: float
    difference: float
    low: float
    high: float
    is_tie: bool


@dataclass(frozen=True)
class ProtocolPlan:
    """The answer of `plan_protocol`.

    Attributes
    ----------
    status : {"optimal", "feasible", "given", "infeasible", "unmeasurable"}
        Proven best under the fitted model; the best found, within `gap`; the user's own; no protocol fits; or no map
        has stable individual variance.
    runs : dict of str to int
        By task, for the tasks that are scanned.
    minutes : float
    recovery, low, high : float or None
        The weighted mean over the measurable maps, with its 95% interval. Each fold chooses its own protocol.
    targets : list of MapRecovery
    full_battery : float or None
        The same mean for all runs that the study measured.
    full_minutes : float
        Their scan time.
    gap : float
        By which share the best protocol could exceed this one under the fitted model; 0 when optimal.
    beats_random : bool or None
        Whether it recovers significantly more than random protocols of the same minutes; None where nothing was chosen.
    agreeing_folds : int or None
        How many folds chose this protocol; None for a given one.
    alternatives : list of Alternative
    extrapolated : list of str
        The tasks with more runs than were measured, or with runs of another length.
    reason : str or None
        Why there is no recovery.
    """

    status: PlanStatus
    runs: dict[str, int] = field(default_factory=dict)
    minutes: float = 0.0
    recovery: float | None = None
    low: float | None = None
    high: float | None = None
    targets: list[MapRecovery] = field(default_factory=list)
    full_battery: float | None = None
    full_minutes: float = 0.0
    gap: float = 0.0
    beats_random: bool | None = None
    agreeing_folds: int | None = None
    alternatives: list[Alternative] = field(default_factory=list)
    extrapolated: list[str] = field(default_factory=list)
    reason: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as plain values, ready for JSON."""
        return asdict(self)

    def to_frame(self) -> pd.DataFrame:
        """Return `targets` as a table with a row per map."""
        return pd.DataFrame(map(asdict, self.targets))
