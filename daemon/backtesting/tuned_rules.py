"""How tuned thresholds become rules, and a config file."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from tidegauge.backtesting.candidates import Candidate
from tidegauge.config import Config
from tidegauge.config.rules import Rule
from tidegauge.engine.settings import combined
from tidegauge.errors import InputError
from tidegauge.selector import Selector
from tidegauge.series import Series
from tidegauge.times import format_duration

_TUNED = {"sensitivity", "hold"}


def selector(series: Series) -> str:
    """
    >>> selector(Series.of("cpu load", {"host": "a"}))
    '{__name__="cpu load",host="a"}'
    """
    plain = re.fullmatch(r"[a-zA-Z_:][a-zA-Z0-9_:]*", series.name)
    pairs = series.labels if plain else (("__name__", series.name), *series.labels)
    text = ",".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in pairs)
    return (series.name if plain else "") + (f"{{{text}}}" if text else "")


@dataclass(frozen=True)
class Change:
    """Thresholds for all series, under those that the user set for some, and a sensitivity for some noisy ones."""

    common: Candidate
    own: Mapping[Series, float]

    @staticmethod
    def standing(config: Config) -> Candidate:
        settings = combined([rule for rule in config.rules if not rule.match], config.timezone, True)
        return Candidate(settings.sensitivity, settings.hold)

    @staticmethod
    def can_name(series: Series) -> bool:
        try:
            return Selector.parse(selector(series)).matches(series)
        except InputError:
            return False

    def rules(self, config: Config) -> list[dict[str, Any]]:
        return [*self._common(config), *self._own()]

    def applied(self, config: Config) -> Config:
        place, common, own = _place(config), *(map(Rule.model_validate, some) for some in self._both(config))
        return config.model_copy(update={"rules": (*config.rules[:place], *common, *config.rules[place:], *own)})

    def written(self, config: Config, text: bytes) -> bytes:
        """The config file with the rules added. Secrets stay references, since this never goes through `Config`."""
        from tidegauge.config.yaml_file import Document

        keys, place, (common, own) = dict(Document(text).value or {}), _place(config), self._both(config)
        rules = keys.get("rules") or []
        keys["rules"] = [*rules[:place], *common, *rules[place:], *own]
        return yaml.safe_dump(keys, sort_keys=False, allow_unicode=True, width=120).encode()

    def _both(self, config: Config) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        return self._common(config), self._own()

    def _common(self, config: Config) -> list[dict[str, Any]]:
        standing, keys = self.standing(config), dict[str, Any]()
        if self.common.sensitivity != standing.sensitivity:
            keys["sensitivity"] = self.common.sensitivity
        if self.common.hold != standing.hold:
            keys["for"] = format_duration(self.common.hold)
        return [keys] if keys else []

    def _own(self) -> list[dict[str, Any]]:
        return [{"match": selector(series), "sensitivity": level} for series, level in self.own.items()]


def _place(config: Config) -> int:
    """Just after the last rule that sets a tuned key for all series."""
    places = (i + 1 for i, rule in enumerate(config.rules) if not rule.match and rule.model_fields_set & _TUNED)
    return max(places, default=0)
