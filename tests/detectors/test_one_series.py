import copy
import math
import pickle

import numpy as np
import pandas as pd
import pytest

from tidegauge.detectors import DETECTORS, IQR, LOF, MAD, IsolationForest

every = pytest.mark.parametrize("detector", DETECTORS.values())
VALUES = np.random.default_rng(0).normal(size=600)
POINTS = VALUES.reshape(-1, 3)


@every
def test_one_at_a_time_equals_bulk(detector):
    model, scores = detector(), []
    for value in VALUES.tolist():
        scores.append(model.score_one(value))
        model.learn_one(value)
    np.testing.assert_array_equal(scores, detector().score_learn_many(VALUES))
    assert np.isnan(scores[:32]).all()
    assert np.isfinite(scores[32:]).all()
    assert model.score_one(0) < 1 < model.score_one(9)
    assert model.statistic_one(9) == model.score_many([9])[0] * model.threshold


@every
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_carries_on_by_itself(detector, duplicate):
    model = duplicate(detector())
    model.learn_many(VALUES[:200])
    twin = duplicate(model)
    np.testing.assert_array_equal(model.score_learn_many(VALUES[200:]), twin.score_learn_many(VALUES[200:]))


@every
def test_missing_values_are_skipped(detector):
    spoilt = np.insert(VALUES, [0, 10, 300], [math.nan, math.inf, -math.inf])
    model = detector()
    scores = model.score_learn_many(spoilt)
    np.testing.assert_array_equal(scores[np.isfinite(spoilt)], detector().score_learn_many(VALUES))
    assert np.isnan(scores[~np.isfinite(spoilt)]).all()
    assert math.isnan(model.score_one(None))
    assert len(model.score_many([])) == 0


@every
@pytest.mark.parametrize("level", [0, 5, 1e12])
def test_constant_data_is_ordinary(detector, level):
    model = detector()
    assert np.nanmax(model.score_learn_many(np.full(600, level))) < 1
    assert model.score_one(level) < 1 < model.score_one(level + 1) < math.inf


@every
def test_the_engine_variant_ignores_specks_on_flat_data_but_not_spikes(detector):
    model = detector.for_engine(1)
    model.learn_many(np.zeros(600))
    assert model.score_one(0.01) < 1 < model.score_one(5) <= model.score_one(1e6) < math.inf


@every
def test_a_new_level_becomes_ordinary(detector):
    model = detector.for_engine(1)
    model.learn_many(VALUES)
    assert model.score_one(30) > 1
    model.learn_many(VALUES + 30)
    assert model.score_one(30) < 1 < model.score_one(0)


@pytest.mark.parametrize("detector", [LOF, IsolationForest])
def test_dicts_and_frames_are_matched_by_name(detector):
    frame = pd.DataFrame(POINTS, columns=["a", "b", "c"])
    from_array, from_frame, from_dicts = detector(), detector(), detector()
    from_array.learn_many(POINTS)
    from_frame.learn_many(frame)
    for row in frame.to_dict("records"):
        from_dicts.learn_one(row)
    expected = from_array.score_one([1, 2, 3])
    for model in from_frame, from_dicts:
        assert model.score_one({"c": 3, "a": 1, "b": 2}) == expected
        assert model.score_one(pd.Series({"c": 3, "a": 1, "b": 2})) == expected
        assert model.score_many(pd.DataFrame({"c": [3], "a": [1], "b": [2]}))[0] == expected
        assert math.isnan(model.score_one({"a": 1, "b": 2}))
        with pytest.raises(ValueError, match="unknown feature 'd'"):
            model.learn_one({"a": 1, "b": 2, "d": 3})


def test_engine_lof_sees_both_halves_of_an_alternating_series():
    model = LOF.for_engine(1)
    model.learn_many(np.tile([-5.0, 5.0], 600))
    assert max(model.score_many([-5, 5])) < 1 < model.score_one(0)


def refit_counts(model):
    """After how many samples the score of a fixed point changed."""
    scores = []
    for value in VALUES:
        model.learn_one(value)
        scores.append(model.score_one(1.0))
    return np.flatnonzero(np.diff(np.nan_to_num(scores))) + 2


def test_refits_follow_the_sample_count():
    assert refit_counts(IsolationForest()).tolist() == [32, 64, 128, 256, 512]


def test_engine_refits_are_staggered():
    last = [refit_counts(IsolationForest.for_engine(1, seed=seed))[-2:] for seed in range(12)]
    assert {later - earlier for earlier, later in last} == {256}
    assert len({later for _, later in last}) > 9


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: MAD(window=1), "window must be a whole number from 2 to 65536, got 1"),
        (lambda: IQR(window=2.5), "window must be a whole number"),
        (lambda: IQR(threshold=0), "threshold must be a finite number"),
        (lambda: MAD(resolution=math.nan), "resolution must be a finite number"),
        (lambda: MAD().learn_one([1, 2]), "a point has 2 coordinates, not 1"),
        (lambda: MAD().learn_many(np.zeros((2, 2, 2))), "one point per row"),
        (lambda: LOF(window=10), "neighbours must be a whole number from 1 to 9, got 20"),
        (lambda: LOF(references=300), "references must be a whole number from 2 to 256"),
        (lambda: LOF.for_engine(3, window="big"), "window must be a whole number"),
        (lambda: IsolationForest(trees=0), "trees must be a whole number from 1"),
        (lambda: IsolationForest(refit_every=0), "refit_every must be a whole number from 1"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
