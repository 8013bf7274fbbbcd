import numpy as np
import pytest
from pyod.models.iforest import IForest
from pyod.models.lof import LOF as PyodLOF
from scipy.stats import spearmanr

from tidegauge.detectors import LOF, IsolationForest

SHAPES = {
    "one dimension": lambda random, n: random.normal(size=(n, 1)),
    "normal": lambda random, n: random.normal(size=(n, 3)),
    "heavy tails": lambda random, n: random.standard_t(2, (n, 3)),
    "two clusters": lambda random, n: random.normal(size=(n, 3)) + 8 * (random.random((n, 1)) < 0.2),
    "correlated": lambda random, n: random.normal(size=(n, 1)) + 0.1 * random.normal(size=(n, 3)),
    "constant columns": lambda random, n: random.exponential(size=(n, 12)) * (np.arange(12) > 7),
    "twelve dimensions": lambda random, n: random.lognormal(size=(n, 12)),
    "near 1e12": lambda random, n: 1e12 + 1e9 * random.normal(size=(n, 3)),
}


def split(shape, learnt):
    points = SHAPES[shape](np.random.default_rng(learnt), learnt + 300)
    return points[:learnt], points[learnt:]


def statistics(detector, history, queries):
    detector.learn_many(history)
    return detector.score_many(queries) * detector.threshold


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("window", "neighbours"), [(256, 20), (150, 1), (200, 70), (129, 128)])
def test_lof_equals_pyod(shape, window, neighbours):
    history, queries = split(shape, 2 * window)
    expected = PyodLOF(neighbours, algorithm="kd_tree").fit(history[-window:]).decision_function(queries)
    np.testing.assert_allclose(statistics(LOF(window, neighbours=neighbours), history, queries), expected, rtol=1e-9)


def test_lof_equals_pyod_when_the_period_equals_the_lane_count():
    points = np.arange(556)[:, None] % 16 + 0.01 * np.random.default_rng(0).normal(size=(556, 1))
    expected = PyodLOF(12).fit(points[:256]).decision_function(points[256:])
    np.testing.assert_allclose(statistics(LOF(neighbours=12), points[:256], points[256:]), expected, rtol=1e-9)


def test_lof_equals_pyod_while_its_window_fills():
    history, queries = split("normal", 100)
    expected = PyodLOF(20).fit(history[:64]).decision_function(queries)
    np.testing.assert_allclose(statistics(LOF(), history, queries), expected, rtol=1e-9)


@pytest.mark.parametrize("shape", ["normal", "heavy tails", "two clusters"])
def test_engine_lof_is_close_to_pyod(shape):
    history, queries = split(shape, 128)
    expected = PyodLOF(10).fit(history).decision_function(queries)
    errors = statistics(LOF.for_engine(3, window=128, stagger=False), history, queries) / expected - 1
    assert np.median(np.abs(errors)) < 0.005
    assert np.abs(errors).max() < 0.15  # rounding can swap the last neighbour


@pytest.mark.parametrize("shape", SHAPES)
def test_forest_ranks_points_as_pyod_does(shape):
    history, queries = split(shape, 256)
    # In one dimension, two of PyOD's own forests of 100 trees can agree by less than 0.9.
    trees = 400 if shape == "one dimension" else 100
    expected = -IForest(trees, max_samples=256, random_state=0).fit(history).detector_.score_samples(queries)
    found = statistics(IsolationForest(trees=trees), history, queries)
    assert spearmanr(found, expected).statistic >= 0.9
    assert np.mean(found) == pytest.approx(np.mean(expected), abs=0.015)


@pytest.mark.parametrize("shape", ["normal", "heavy tails", "two clusters", "correlated"])
def test_engine_forests_rank_points_as_pyods_full_trees_do(shape):
    history, queries = split(shape, 256)
    expected = IForest(200, max_samples=64, random_state=0).fit(history).decision_function(queries)
    forests = [IsolationForest.for_engine(3, seed=seed, stagger=False) for seed in range(40)]
    found = np.mean([statistics(forest, history, queries) for forest in forests], axis=0)
    assert spearmanr(found, expected).statistic >= 0.9


def usual_path_length(n):
    return np.where(n > 2, 2 * (np.log(np.maximum(n - 1, 1)) + np.euler_gamma) - 2 * (n - 1) / n, n - 1)


def path_lengths(tree, queries, levels):
    """In one of PyOD's trees, had it stopped at this depth."""
    paths = tree.decision_path(queries)
    depths = np.minimum(np.diff(paths.indptr) - 1, levels)
    return depths + usual_path_length(tree.tree_.n_node_samples[paths.indices[paths.indptr[:-1] + depths]])


@pytest.mark.parametrize("shape", ["normal", "heavy tails", "two clusters"])
@pytest.mark.parametrize("sample_size", [64, 40])
def test_engine_forests_average_to_pyods_cut_short(shape, sample_size):
    history, queries = split(shape, 128)
    trees = IForest(200, max_samples=sample_size, random_state=0).fit(history).estimators_
    lengths = [path_lengths(tree, queries, levels=5) for tree in trees]
    expected = 2 ** -(np.mean(lengths, axis=0) / usual_path_length(sample_size))
    options = {"window": 128, "sample_size": sample_size, "stagger": False}
    forests = [IsolationForest.for_engine(3, seed=seed, **options) for seed in range(40)]
    found = np.mean([statistics(forest, history, queries) for forest in forests], axis=0)
    assert spearmanr(found, expected).statistic >= 0.96
    assert np.abs(found - expected).mean() < 0.012
