"""What groups cost, and how well a joint group finds labelled events.

    python -m benchmarks.groups                         speed
    python -m benchmarks.groups FOLDER [DETECTORS...]   event F1 on wide CSV files that have a `label` column

Each of DETECTORS is a comma-separated choice. The members are judged once, and each choice on their rows.
"""

import time
from typing import Any

import numpy as np

from benchmarks.table import Row
from tidegauge.config import Config
from tidegauge.engine.engine import Engine
from tidegauge.engine.results import Results
from tidegauge.engine.stream import Batch, Reconfigure
from tidegauge.groups.stage import Groups
from tidegauge.series import Series
from tidegauge.times import MINUTE

HOSTS, METRICS, PASSES = 100, 20, 300
GROUPS: dict[str, dict[str, Any]] = {
    f"{HOSTS} joint groups of {METRICS}": {"by": "host"},
    f"{METRICS} groups of {HOSTS} peers": {"kind": "peers", "match": '{host!=""}', "by": "metric"},
    f"{HOSTS} groups of {METRICS} with a driver": {
        "kind": "drivers",
        "match": '{host!=""}',
        "drivers": '{metric="0"}',
        "by": "host",
    },
}


def groups_beside(engine: Engine, keys: dict[str, Any]) -> Groups:
    stage = Groups(engine.registry)
    stage.follow(Reconfigure(Config.model_validate({"groups": [{"name": "group", **keys}]})), Results(), 0)
    return stage


def measure() -> list[Row]:
    """Samples a second of the members' own models with the group, beside those models alone. One pass a batch."""
    engine, random = Engine(), np.random.default_rng(0)
    labels = ({"host": str(host), "metric": str(metric)} for host in range(HOSTS) for metric in range(METRICS))
    ids = engine.register([Series.of("load", one) for one in labels])
    stages = {name: groups_beside(engine, keys) for name, keys in GROUPS.items()}
    seconds = np.zeros((PASSES, 1 + len(stages)))
    for turn in range(PASSES):
        batch = Batch(ids, np.full(len(ids), (28_000_000 + turn) * MINUTE), random.normal(100, 1, len(ids)))
        moments = [time.process_time()]
        results = engine.apply(batch)
        moments.append(time.process_time())
        for stage in stages.values():
            stage.follow(batch, results, 0)
            moments.append(time.process_time())
        seconds[turn] = np.diff(moments)
    alone, *added = seconds[PASSES // 2 :].mean(axis=0) / len(ids)
    return [
        Row(name, "samples/s", 1 / (alone + more), "no groups", 1 / alone)
        for name, more in zip(stages, added, strict=True)
    ]
