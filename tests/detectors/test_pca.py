import numpy as np
import pytest
from sklearn import decomposition

from tidegauge.detectors.pca import PCA


@pytest.mark.parametrize(("keys", "components"), [({"components": 1}, 1), ({"components": 9}, 2), ({}, 0.9)])
def test_agrees_with_scikit_learn(keys, components):
    random = np.random.default_rng(0)
    points = 50 + random.normal(size=(330, 3)) * [5, 3, 0.2] @ np.linalg.qr(random.normal(size=(3, 3)))[0]
    detector = PCA(window=100, **keys)
    detector.learn_many(points[:300])
    oracle = decomposition.PCA(components).fit(points[200:300])
    errors = np.linalg.norm(points - oracle.inverse_transform(oracle.transform(points)), axis=1)
    usual = np.sqrt(np.mean(errors[200:300] ** 2))
    np.testing.assert_allclose(detector.score_many(points[300:]), errors[300:] / usual / 3, rtol=1e-6)


def test_an_exact_relation_is_normal_until_it_breaks():
    detector = PCA()
    detector.learn_many([(x, 3 * x, 7) for x in np.random.default_rng(0).normal(size=256)])
    assert detector.score_one((2, 6, 7)) < 1 < detector.score_one((2, 6.01, 7))
