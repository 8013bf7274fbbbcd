"""The same properties through the whole engine, with each model alone and with all together."""

import numpy as np
import pytest

from tests.conformance.streams import EXTREME, HOSTILE, START, STEP, assert_same_bits, cuts, seasonal
from tidegauge.config import Config
from tidegauge.detectors import DETECTORS
from tidegauge.engine.engine import Engine
from tidegauge.engine.stream import Batch, Forget
from tidegauge.forecasters import FORECASTERS
from tidegauge.series import Series
from tidegauge.times import SECOND

CHOICES = {
    "default": {},
    "all": {"forecasters": FORECASTERS, "detectors": DETECTORS},
    **{name: {"forecasters": [name], "detectors": []} for name in FORECASTERS},
    **{name: {"detectors": [name]} for name in DETECTORS},
}
pytestmark = pytest.mark.parametrize("choice", CHOICES)
DATA = {name: seasonal(seed) for seed, name in enumerate("abc")}


def start(choice, threads=1):
    rule = {kind: {name: {} for name in names} for kind, names in CHOICES[choice].items()}
    return Engine(Config.model_validate({"rules": [rule]}), details=True, threads=threads)


def run(engine, data, batching=None):
    """For each series: a table with every column that the engine gives, and its alerts."""
    ids = engine.register([Series(name) for name in data])
    columns = (
        np.repeat(ids, [len(times) for times, _ in data.values()]),
        *map(np.concatenate, zip(*data.values(), strict=True)),
    )
    order = np.argsort(columns[1], kind="stable")
    parts = [slice(None)] if batching is None else cuts(len(order), batching)
    results = [
        engine.apply(Batch(*(columns[0][at], columns[1][at] * SECOND, columns[2][at])))
        for at in (order[p] for p in parts)
    ]
    rows = np.concatenate([result.rows for result in results])
    details = np.concatenate([np.column_stack(list(result.details.values())) for result in results])
    table = np.column_stack([*(rows[name] for name in rows.dtype.names if name != "id"), details])
    alerts = [alert for result in results for alert in result.alerts]
    return {
        name: (table[rows["id"] == number], [repr(alert) for alert in alerts if alert.series.name == name])
        for name, number in zip(data, ids, strict=True)
    }


def assert_same(one, other):
    assert len(one[0]) > 0
    assert_same_bits(one[0], other[0])
    assert one[1] == other[1]


def alone(choice, name):
    return run(start(choice), {name: DATA[name]})[name]


def test_results_depend_only_on_the_past(choice):
    times, values = DATA["a"]
    changed, _ = run(start(choice), {"a": (times, np.concatenate([values[:500], values[500:] * 3]))})["a"]
    original, _ = alone(choice, "a")
    assert_same_bits(changed[:500], original[:500])
    assert not np.array_equal(changed[500], original[500], equal_nan=True)


def test_neither_batching_nor_other_series_matter(choice):
    for batching in None, 0:
        together = run(start(choice), DATA, batching)
        for name in DATA:
            assert_same(together[name], alone(choice, name))


def test_threads_do_not_matter(choice):
    crowd = {f"other_{i}": (DATA["b"][0][:200], DATA["b"][1][:200]) for i in range(20)}
    engine = start(choice, threads=2)
    engine.register([Series(name) for name in crowd] + [Series(f"idle_{i}") for i in range(600)])
    assert_same(run(engine, {**crowd, "a": DATA["a"]})["a"], alone(choice, "a"))


def test_forecasting_changes_nothing(choice):
    engine, (times, values) = start(choice), DATA["a"]
    first, _ = run(engine, {"a": (times[:500], values[:500])})["a"]
    engine.forecast(engine.register([Series("a")]), times[None, 500:] * SECOND)
    second, _ = run(engine, {"a": (times[500:], values[500:])})["a"]
    assert_same_bits(np.concatenate([first, second]), alone(choice, "a")[0])


def test_a_reused_slot_starts_clean(choice):
    engine = start(choice)
    run(engine, {"b": DATA["b"]})
    used = engine.register([Series("b")])
    engine.apply(Forget(used))
    assert engine.register([Series("a")]) == used
    assert_same(run(engine, {"a": DATA["a"]})["a"], alone(choice, "a"))


def test_hostile_values_give_finite_results_or_none(choice):
    missing = np.where(np.arange(700) % 7, HOSTILE["ties"], np.resize([np.nan, np.inf, -np.inf], 700))
    hostile = {**HOSTILE, "missing": missing, "extreme": EXTREME}
    engine = start(choice)
    data = {name: (START + STEP * np.arange(len(values)), values) for name, values in hostile.items()}
    results = run(engine, {**data, "a": DATA["a"]})
    assert_same(results["a"], alone(choice, "a"))
    for name in hostile:
        assert not np.isinf(results[name][0]).any(), name
