"""Settings for the series that a selector matches."""

from typing import Any, Literal

from pydantic import Field

from tidegauge.config.fields import Duration, Section, SeriesSelector, TimeZone


class Settings(Section):
    """What applies to one series."""

    timezone: TimeZone | None = None
    """The clock of the daily and weekly seasons. By default the top-level `timezone`."""
    forecasters: dict[str, dict[str, Any]] | None = None
    """The forecasters to run, each with its parameters."""
    detectors: dict[str, dict[str, Any]] | None = None
    """The detectors to run, each with its parameters."""
    verdict: Literal["ensemble", "vote"] = "ensemble"
    """`ensemble` calibrates all the evidence per series. `vote` needs more than half of the detectors past their
    textbook thresholds; with a single detector, that is the detector alone."""
    sensitivity: float = Field(default=1.0, gt=0, le=100)
    """Multiplies the score: 2 halves the width of the normal range, 0.5 doubles it."""
    direction: Literal["up", "down", "both"] = "both"
    """Which side of the normal range alerts."""
    min_deviation: float = Field(default=0.0, ge=0)
    """Values at most this far from the expected one never alert."""
    min_relative_deviation: float = Field(default=0.0, ge=0)
    """The same, as a share of the expected value."""
    hold: Duration = Field(default=0, alias="for")
    """How long an anomaly must last before its alert fires."""
    keep_firing_for: Duration | None = None
    """How long a series must be calm before its alert resolves. By default this follows from its step."""
    notify: bool | None = None
    """Whether alerts are sent. By default they are, unless the series came by a forwarding protocol."""
    severity: str = "warning"
    """The alert's `severity` label."""
    labels: dict[str, str] = Field(default_factory=dict)
    """More labels for the alert."""
    annotations: dict[str, str] = Field(default_factory=dict)
    """More annotations for the alert."""


class Rule(Settings):
    """Every rule that matches a series applies, in order, so a later rule overrides the keys that it sets."""

    match: SeriesSelector | None = None
    """The series that this rule applies to. By default all."""
