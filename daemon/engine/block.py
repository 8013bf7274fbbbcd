"""A block of series with one layout: the unit of growth, of threads and of snapshots."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidegauge.detectors import DETECTORS
from tidegauge.engine import alerting, pipeline
from tidegauge.engine.alerting import ALERT
from tidegauge.engine.memory import as_bytes, give_back, zeros
from tidegauge.engine.records import RESTART, ROW, THRESHOLDS
from tidegauge.engine.settings import Layout
from tidegauge.engine.verdict import VERDICT
from tidegauge.engine.vocabulary import Outcome
from tidegauge.engine.wall_clock import offsets
from tidegauge.forecasters import FORECASTERS
from tidegauge.forecasters.base import MOMENT
from tidegauge.model import Model, record

LIMIT = record(
    ("firing", "?"),
    ("streak", "i4"),  # of checks in a row that spoke for a change
    ("since", "i8"),
    ("checked_at", "i8"),
    ("step", "i8"),
    ("remaining", "f8"),
    ("started_at", "i8"),
    ("reaches_at", "i8"),
    ("value", "f8"),
    ("limit", "f8"),
)
"""How near a series is to its limit, and that alert's state."""

SMALLEST, LARGEST = 256, 4096
DETAIL_COLUMNS = [*FORECASTERS, *DETECTORS]
_FORECASTER_ROLES = {"quick": pipeline.QUICK, "steady": pipeline.STEADY, "outlook": pipeline.OUTLOOK}
_NO_ROW = np.array([tuple(np.nan if ROW[name].kind == "f" else 0 for name in ROW.names or ())], ROW)


def _shaping(model: Model) -> tuple[Any, ...]:
    """What a model's state depends on."""
    return model.storage, model.layout(), model.parameters() | {"threshold": 0}


class Block:
    def __init__(self, layout: Layout, capacity: int) -> None:
        self.layout = layout
        self.position = 0
        """In recovery, the position of the stream at which `arrays` were saved."""
        self.ids = np.full(capacity, -1, np.int32)
        """The series in each row, or -1."""
        self.arrays: dict[str, NDArray[Any]] = {
            "thresholds": zeros(capacity, THRESHOLDS),
            "verdict": zeros(capacity, VERDICT),
            "alert": zeros(capacity, ALERT),
            "latest": zeros(capacity, ROW),
            "limit": zeros(capacity, LIMIT),
        }
        """All state, by name, with one row per series. Links point into these, so fill them but never replace them."""
        self._shrunk = False

        self.forecasters, self.detectors = layout.models()
        self.forecaster_members = np.zeros(len(self.forecasters), pipeline.MEMBER)
        self.detector_members = np.zeros(len(self.detectors), pipeline.MEMBER)
        for member, forecaster in zip(self.forecaster_members, self.forecasters, strict=True):
            self._enlist(member, forecaster, _FORECASTER_ROLES[forecaster.role])
        for member, detector in zip(self.detector_members, self.detectors, strict=True):
            self._enlist(member, detector, pipeline.FOLLOWER if detector.storage in self.arrays else pipeline.DETECTOR)

    def _enlist(self, member: Any, model: Model, role: int) -> None:
        if model.storage not in self.arrays:
            self.arrays[model.storage] = zeros(len(self.ids), model.layout())
        member["link"] = model.link(self.arrays[model.storage])[0]
        member["role"], member["column"] = role, DETAIL_COLUMNS.index(model.name)

    def __len__(self) -> int:
        return int(np.count_nonzero(self.ids >= 0))

    def begin(self, rows: NDArray[Any]) -> None:
        latest = self.arrays["latest"]
        as_bytes(latest)[rows] = as_bytes(_NO_ROW)
        latest["id"][rows] = self.ids[rows]

    def end(self, rows: NDArray[np.int32]) -> None:
        self._shrunk = True
        for array in self.arrays.values():
            as_bytes(array)[rows] = 0

    def give_back(self) -> None:
        """Return the memory of the rows that have ended."""
        if self._shrunk:
            self._shrunk = False
            for array in self.arrays.values():
                give_back(array, self.ids < 0)

    def inherit(self, rows: NDArray[np.int32], old: "Block", old_rows: NDArray[np.int32]) -> None:
        """Take over these series' state, but for that of the models that are new or have other parameters."""
        before = {model.name: _shaping(model) for model in (*old.forecasters, *old.detectors)}
        models = [*self.forecasters, *self.detectors]
        staying = {model.storage for model in models if before.get(model.name) == _shaping(model)}
        for name in self.arrays.keys() - ({model.storage for model in models} - staying):
            as_bytes(self.arrays[name])[rows] = as_bytes(old.arrays[name])[old_rows]

    def _wipe(self, rows: NDArray[np.int32]) -> None:
        for name, array in self.arrays.items():
            if name not in ("thresholds", "limit"):
                as_bytes(array)[rows] = 0

    def judge(
        self,
        samples: NDArray[Any],
        order: NDArray[np.int32],
        row_of: NDArray[np.int32],
        results: NDArray[Any],
        details: NDArray[np.float64],
    ) -> NDArray[Any]:
        """Judge `samples[order]` into the same places of `results` and `details`, and return the alert events."""
        zone = self.layout.timezone
        local = np.zeros(len(order), np.int64) if zone == "UTC" else offsets(zone, samples["time"][order])
        events, total = np.empty(2 * len(order), ALERT), 0
        while True:
            done, count = pipeline.run(
                self.forecaster_members,
                self.detector_members,
                self.arrays["verdict"],
                self.arrays["thresholds"],
                self.arrays["alert"],
                self.arrays["latest"],
                row_of,
                samples,
                order,
                local,
                results,
                details,
                events[total:],
                np.zeros(1, MOMENT),
            )
            total, order, local = total + count, order[done:], local[done:]
            if not len(order):
                return events[:total]
            self._wipe(row_of[samples["id"][order[:1]]])
            samples["flags"][order[0]] ^= RESTART

    def resolve_silent(self, silences: NDArray[np.int64]) -> NDArray[Any]:
        events = np.empty(len(self.ids), ALERT)
        return self._resolved(events[: alerting.resolve_silent(self.arrays["alert"], silences, events)])

    def resolve(self, rows: NDArray[np.int32], outcome: Outcome) -> NDArray[Any]:
        events = np.empty(len(rows), ALERT)
        return self._resolved(events[: alerting.resolve_rows(self.arrays["alert"], rows, outcome.value, events)])

    def _resolved(self, events: NDArray[Any]) -> NDArray[Any]:
        if len(events):
            self.arrays["latest"]["alert"][np.isin(self.ids, events["id"])] = 0
        return events

    def accept(self, rows: NDArray[np.int32]) -> NDArray[Any]:
        pipeline.accept(self.forecaster_members, self.arrays["verdict"], self.arrays["latest"], rows)
        return self.resolve(rows, Outcome.ADOPTED)
