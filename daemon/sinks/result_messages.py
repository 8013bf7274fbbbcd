"""Results as JSON messages, assembled by Arrow from text that is made once for each series."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tidegauge.config.exports import KafkaExport
from tidegauge.config.rules import Settings
from tidegauge.engine.registry import Registry
from tidegauge.engine.results import Results
from tidegauge.engine.vocabulary import Reason
from tidegauge.series import Series
from tidegauge.sinks import arrow

_NAMING = np.dtype([("known", "?"), ("chosen", "?"), ("key", "O"), ("opening", "O")])
_NUMBERS = "value", "expected", "lower", "upper", "score", "alert"
_WORDS = {reason.value: reason.word for reason in Reason}
_REASONS = arrow.strings([json.dumps(_WORDS.get(code) or None).encode() for code in range(256)])


class ResultMessages:
    """For the engine thread."""

    def __init__(self, export: KafkaExport) -> None:
        self._export = export
        self._namings = np.zeros(0, _NAMING)

    def of(self, results: Results, registry: Registry) -> Iterator[tuple[list[bytes], list[bytes]]]:
        """Lists of values, each with their keys. A key is the series, so Kafka keeps its results in order."""
        if (more := len(registry.preparation) - len(self._namings)) > 0:
            self._namings = np.concatenate([self._namings, np.zeros(more, _NAMING)])
        self._namings["known"][results.forgotten[results.forgotten < len(self._namings)]] = False
        ids = results.rows["id"]
        for new in set(ids[~self._namings["known"][ids]].tolist()) & registry.series.keys():
            self._namings[new] = self._naming(registry.series[new], registry.settings[new])
        yield self._render(results.rows, self._namings)
        for rows, series, settings in results.derived:
            yield self._render(rows, np.array([self._naming(one, settings) for one in series], _NAMING))

    def _naming(self, series: Series, settings: Settings) -> tuple[bool, bool, bytes, bytes]:
        choice = self._export.series
        chosen = choice == "all" or (choice == "notifying" and bool(settings.notify))
        opening = json.dumps({"metric": series.name, "labels": dict(series.labels)}, separators=(",", ":"))
        matched = any(selector.matches(series) for selector in self._export.match)
        return True, chosen or matched, str(series).encode(errors="replace"), opening[:-1].encode()

    def _render(self, rows: NDArray[Any], namings: NDArray[Any]) -> tuple[list[bytes], list[bytes]]:
        wanted = namings["chosen"][rows["id"]] | ((rows["alert"] != 0) & (self._export.series == "notifying"))
        rows = rows.compress(wanted & namings["known"][rows["id"]])
        if not len(rows):
            return [], []
        times = arrow.numbers(rows["time"]).cast(pa.timestamp("us")).cast(pa.large_string())
        pieces = [arrow.strings(namings["opening"][rows["id"]]), b',"timestamp":"']
        pieces += [pc.binary_replace_slice(times, 10, 11, "T"), b'Z"']
        for name in _NUMBERS:
            pieces += [f',"{name}":'.encode(), _json_numbers(rows[name])]
        text = arrow.interleaved(*pieces, b',"reason":', _REASONS.take(arrow.numbers(rows["reason"])), b"}\n")
        return text.splitlines(), namings["key"][rows["id"]].tolist()


def _json_numbers(values: NDArray[Any]) -> Any:
    numbers = arrow.numbers(values)
    return pc.if_else(pc.is_finite(numbers), numbers.cast(pa.large_string()), arrow.string(b"null"))
