"""MAD and IQR against NumPy, at every step."""

import numpy as np
import pytest

from tidegauge.detectors import IQR, MAD

SHAPES = {
    "normal": lambda random, n: random.normal(size=n),
    "heavy tails": lambda random, n: random.standard_cauchy(n),
    "ties": lambda random, n: random.integers(0, 6, n).astype(float),
    "mostly zeros": lambda random, n: random.exponential(size=n) * (random.random(n) < 0.1),
    "near 1e12": lambda random, n: 1e12 + random.integers(0, 1000, n),
    "tiny": lambda random, n: 1e-200 * random.normal(size=n),
    "signed zeros": lambda random, n: random.choice([-0.0, 0.0, -1.0, 1.0], n, p=[0.4, 0.4, 0.1, 0.1]),
    "ramp": lambda random, n: np.arange(n, dtype=float),
    "flat stretches": lambda random, n: np.repeat(random.normal(size=n // 100), 100),
}


def ratio(distance, spread):
    return 0 if distance <= 0 else min(distance / spread, 1e12) if spread else 1e12


def mean_sigma(window, centre):
    return np.sqrt(np.pi / 2) * np.abs(window - centre).mean()


def naive_mad(window, x, resolution=0):
    median = np.median(window)
    sigma = np.median(np.abs(window - median)) / 0.6744897501960817 or mean_sigma(window, median)
    return ratio(abs(x - median), max(sigma, resolution))


def naive_iqr(window, x, resolution=0):
    lower, upper = np.quantile(window, [0.25, 0.75])
    spread = upper - lower or 1.3489795003921634 * mean_sigma(window, lower)
    return ratio(max(lower - x, x - upper), max(spread, 1.3489795003921634 * resolution))


def naive_scores(naive, values, window, **options):
    first = min(32, window)
    return [np.nan] * first + [
        naive(values[max(i - window, 0) : i], values[i], **options) for i in range(first, len(values))
    ]


both = pytest.mark.parametrize(("detector", "naive"), [(MAD, naive_mad), (IQR, naive_iqr)])


@both
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("window", [2, 17, 64, 256])
def test_equals_numpy(detector, naive, shape, window):
    values = SHAPES[shape](np.random.default_rng(window), 400)
    statistics = detector(window, threshold=1).score_learn_many(values)
    np.testing.assert_allclose(statistics, naive_scores(naive, values, window), rtol=1e-12, atol=1e-13)


@both
@pytest.mark.parametrize("shape", SHAPES)
def test_engine_variant_equals_numpy_on_values_of_eight_significant_bits(detector, naive, shape):
    values = SHAPES[shape](np.random.default_rng(0), 600)
    statistics = detector.for_engine(3, threshold=1).score_learn_many(values)
    fractions, exponents = np.frexp(values.astype(np.float32).astype(float))
    kept = np.ldexp(np.trunc(256 * fractions + np.copysign(0.5, fractions)) / 256, exponents)
    np.testing.assert_allclose(statistics, naive_scores(naive, kept, 256, resolution=0.1), rtol=1e-5, atol=1e-5)


def test_equal_windows_share_their_state():
    mad, iqr = MAD.for_engine(3), IQR.for_engine(3)
    assert (mad.storage, mad.layout()) == (iqr.storage, iqr.layout())
    assert mad.storage != IQR.for_engine(3, window=200).storage
