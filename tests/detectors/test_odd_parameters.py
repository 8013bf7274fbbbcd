"""Kernels check no index, so every size that a constructor accepts must stay inside the state."""

import numpy as np
import pytest

from tests.conformance.fleet import FEATURES, Fleet, samples
from tests.conformance.streams import START, STEP, assert_same_bits
from tidegauge.detectors import IQR, LOF, MAD, IsolationForest


@pytest.mark.parametrize("seed", range(40))
def test_any_sizes_give_finite_scores_and_keep_to_their_row(seed):
    random = np.random.default_rng(seed)

    def size(lowest, highest):
        return random.choice([lowest, highest, *random.integers(lowest, highest + 1, 2)])

    window, references = size(2, 128), size(2, 128)
    values = np.round(random.standard_t(2, 400), seed % 3)
    told = samples(START + STEP * np.arange(400), values, seed)
    for model in (
        MAD.for_engine(FEATURES, window=window),
        IQR.for_engine(FEATURES, window=window),
        LOF.for_engine(
            FEATURES,
            window=size(references, 300),
            references=references,
            neighbours=size(1, references - 1),
            refit_every=size(1, 50),
        ),
        IsolationForest.for_engine(
            FEATURES, window=size(129, 256), trees=size(1, 16), sample_size=size(2, 64), refit_every=size(1, 50)
        ),
    ):
        fleet = Fleet(model, 3)
        fleet.bytes[[0, 2]] = 0xFF
        scores = fleet.run(told, 1)
        assert np.isfinite(scores[32:]).all(), model
        assert (fleet.bytes[[0, 2]] == 0xFF).all(), model
        assert_same_bits(scores, Fleet(model).run(told))
