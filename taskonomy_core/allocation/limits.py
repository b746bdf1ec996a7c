"""When a solve stops without a proof."""

import math
import time
from dataclasses import dataclass


@dataclass
class Limits:
    """A single answer has a `deadline`, and reports its gap. A statistic has work limits, which ignore machine load.

    Work is the number of simplex iterations times the number of rows and columns of the program.
    """

    deadline: float = math.inf
    """In the seconds of `time.monotonic`."""
    soft_work: float = math.inf
    """Beyond it, the solve stops as soon as it has solved one relaxation."""
    max_work: float = math.inf
    spent_work: float = 0.0

    @property
    def remaining_seconds(self) -> float:
        return max(self.deadline - time.monotonic(), 0.0)

    @property
    def remaining_work(self) -> float:
        return max(self.max_work - self.spent_work, 0.0)

    @property
    def limits_work(self) -> bool:
        return math.isfinite(self.max_work)
