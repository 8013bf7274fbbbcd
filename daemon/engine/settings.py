"""Which settings apply to a series, and what they mean for its models and thresholds."""

import json
from dataclasses import dataclass
from typing import Any

from tidegauge.config import Config
from tidegauge.config.rules import Settings
from tidegauge.detectors import DETECTORS, Detector
from tidegauge.engine.records import NO_DROP, NO_SURGE
from tidegauge.engine.verdict import FEATURES
from tidegauge.forecasters import FORECASTERS, Forecaster
from tidegauge.series import FORWARDED_SOURCES, Series

DEFAULT_FORECASTERS = ("ses", "holt", "holt_winters", "ar", "outlook")
DEFAULT_DETECTORS = ("mad", "iqr", "lof", "isolation_forest")


class Rulebook:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._combined: dict[tuple[tuple[int, ...], bool], Settings] = {}

    def settings(self, series: Series) -> Settings:
        """Series that match the same rules share one object, in which nothing is left to a default of None."""
        rules = self._config.rules
        matched = tuple(i for i, rule in enumerate(rules) if not rule.match or rule.match.matches(series))
        key = matched, series.source not in FORWARDED_SOURCES
        if key not in self._combined:
            keys: dict[str, Any] = {
                "timezone": self._config.timezone,
                "notify": key[1],
                "forecasters": {name: {} for name in DEFAULT_FORECASTERS if name in FORECASTERS},
                "detectors": {name: {} for name in DEFAULT_DETECTORS if name in DETECTORS},
            }
            for i in matched:
                keys |= {name: getattr(rules[i], name) for name in rules[i].model_fields_set - {"match"}}
            self._combined[key] = Settings().model_copy(update=keys)
        return self._combined[key]


@dataclass(frozen=True)
class Layout:
    """What the series of one block have in common. The models are JSON, so that a layout can be a key and be stored."""

    timezone: str
    forecasters: str
    detectors: str

    @classmethod
    def of(cls, settings: Settings) -> "Layout":
        return cls(settings.timezone or "UTC", json.dumps(settings.forecasters), json.dumps(settings.detectors))

    def models(self) -> tuple[list[Forecaster], list[Detector]]:
        return (
            [FORECASTERS[name].for_engine(**keys) for name, keys in json.loads(self.forecasters).items()],
            [DETECTORS[name].for_engine(FEATURES, **keys) for name, keys in json.loads(self.detectors).items()],
        )


def thresholds(series: Series, settings: Settings) -> tuple[Any, ...]:
    """One `THRESHOLDS` record."""
    return (
        series.stable_hash(),
        settings.sensitivity,
        settings.min_deviation,
        settings.min_relative_deviation,
        settings.hold,
        -1 if settings.keep_firing_for is None else settings.keep_firing_for,
        {"both": 0, "up": NO_DROP, "down": NO_SURGE}[settings.direction],
        settings.verdict == "vote",
    )
