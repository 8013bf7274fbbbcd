"""What library users rely on in every registered model."""

import pickle

import numpy as np
import pytest

from tests.conformance.streams import EXTREME, assert_same_bits, cuts, seasonal
from tidegauge.detectors import DETECTORS, Detector
from tidegauge.detectors.joint import JOINT_DETECTORS
from tidegauge.forecasters import FORECASTERS

DETECTORS = DETECTORS | JOINT_DETECTORS
every_model = pytest.mark.parametrize("model", [*FORECASTERS.values(), *DETECTORS.values()])
TIMES, VALUES = seasonal(0)
VALUES[[0, 100, 400, 401]] = np.nan, np.inf, np.nan, -np.inf


def feed(model, part=slice(None)):
    if isinstance(model, Detector):
        return model.score_learn_many(VALUES[part])
    return model.learn_many(VALUES[part], TIMES[part])


@every_model
def test_pickling_between_any_batches_gives_the_same_bits(model):
    resumed, answers = model(), []
    for part in cuts(len(VALUES), 0):
        answers.append(feed(resumed, part))
        resumed = pickle.loads(pickle.dumps(resumed))
    assert_same_bits(np.concatenate(answers), feed(model()))
    assert np.isfinite(np.concatenate(answers)[402:]).all()


@every_model
def test_one_at_a_time_equals_bulk(model):
    single, bulk, rest = model(), model(), slice(600, None)
    for time, value in zip(TIMES[:600].tolist(), VALUES[:600].tolist(), strict=True):
        single.learn_one(*[value] if isinstance(single, Detector) else [value, time])
    feed(bulk, slice(600))
    assert_same_bits(feed(single, rest), feed(bulk, rest))


@every_model
def test_state_size_is_constant(model):
    learner = model()
    feed(learner, slice(5))
    size = len(pickle.dumps(learner))
    feed(learner, slice(5, None))
    assert len(pickle.dumps(learner)) == size


@pytest.mark.parametrize("detector", DETECTORS.values())
def test_detectors_recover_from_the_largest_floats(detector):
    for model in detector(), detector.for_engine(1):
        assert np.isfinite(model.score_learn_many(EXTREME)[32:]).all()
        model.learn_many(np.random.default_rng(0).normal(size=600))
        assert model.score_one(0) < 1 < model.score_one(20)
