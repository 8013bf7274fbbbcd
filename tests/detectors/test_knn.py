import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

from tidegauge.detectors.knn import KNN


@pytest.mark.parametrize("method", ["kth", "mean", "count"])
def test_agrees_with_scikit_learn_through_ties_and_wrap_around(method):
    points = np.random.default_rng(0).normal(size=(200, 3)).round()
    scores = KNN(window=50, neighbours=4, method=method, threshold=1.5).score_learn_many(points)
    assert np.isnan(scores[:32]).all()
    for i in range(32, 200, 3):
        oracle = NearestNeighbors(n_neighbors=4, radius=1.5).fit(points[max(i - 50, 0) : i])
        distances, within = oracle.kneighbors(points[[i]])[0][0], len(oracle.radius_neighbors(points[[i]])[1][0])
        expected = {"kth": distances[-1] / 1.5, "mean": distances.mean() / 1.5, "count": 5 / (within + 1)}
        assert scores[i] == pytest.approx(expected[method])


def test_an_unknown_method_is_refused():
    with pytest.raises(ValueError, match="method must be one of kth, mean, count, got 'largest'"):
        KNN(method="largest")
