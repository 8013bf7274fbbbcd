"""What the engine yields."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidegauge.config.rules import Settings
from tidegauge.engine.records import ROW
from tidegauge.engine.vocabulary import Outcome, Reason
from tidegauge.series import Series


@dataclass(frozen=True)
class Alert:
    """An alert, with the figures of the sample that made it fire. It has resolved when `ended_at` is set."""

    series: Series
    settings: Settings
    started_at: int
    reason: Reason
    value: float
    expected: float
    lower: float
    upper: float
    score: float
    peak_score: float
    ended_at: int | None = None
    outcome: Outcome = Outcome.NONE
    name: str = "TidegaugeAnomaly"


@dataclass
class Results:
    """What one entry of the stream led to."""

    rows: NDArray[Any] = field(default_factory=lambda: np.empty(0, ROW))
    """One `ROW` for each sample judged, in the order of the input."""
    details: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    """Each model's own forecast or score for those rows, when the engine was asked for them."""
    alerts: list[Alert] = field(default_factory=list)
    """Alerts that fired or resolved, in time order."""
    ids: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))
    """The ids that a `Register` gave, with a negated `Refusal` for each series refused."""
    forgotten: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))
    """Ids that no longer stand for their series."""
