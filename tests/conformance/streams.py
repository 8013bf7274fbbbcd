"""Seeded series for the conformance suite."""

from itertools import pairwise

import numpy as np

START, STEP = 1_700_000_000, 900


def seasonal(seed, count=900):
    """Times in seconds and values: a daily season with noise, a gap, spikes, a flat stretch and a level shift."""
    random = np.random.default_rng(seed)
    times = START + STEP * (np.arange(count) + 7 * (np.arange(count) > count // 3))
    values = 100 * (seed + 1) + 20 * np.sin(times * 2 * np.pi / 86_400) + random.standard_t(5, count)
    values[random.integers(0, count, 4)] += 80
    values[count // 2 : count // 2 + 40] = values[count // 2]
    values[count * 3 // 4 :] += 60
    return times, values


def _hostile(count=700):
    random = np.random.default_rng(0)
    noise, steps = random.normal(size=count), np.arange(count)
    return {
        "zeros": np.zeros(count),
        "constant": np.full(count, 7.3),
        "ties": random.integers(0, 3, count).astype(float),
        "rare events": (random.random(count) < 0.02) * 1e6,
        "flat then noise": noise * (steps > count // 2),
        "noise then flat": noise * (steps < count // 4),
        "alternating": (-1.0) ** steps,
        "near 1e12": 1e12 + noise,
        "negative": -1e3 - steps + noise,
        "tiny": 1e-300 * noise,
        "every magnitude": np.sign(noise) * 10 ** random.uniform(-30, 30, count),
    }


HOSTILE = _hostile()
EXTREME = np.random.default_rng(0).choice([0, 1, 5e-324, 1e200, -1e200, 1.7e308, -1.7e308], 700)


def cuts(count, seed):
    """Slices of very different lengths that cover `count` items."""
    ends = np.cumsum(np.random.default_rng(seed).choice([1, 2, 7, 60, 300], count))
    edges = [0, *ends[ends < count], count]
    return [slice(start, end) for start, end in pairwise(edges)]


def assert_same_bits(one, other):
    np.testing.assert_array_equal(one, other)
    np.testing.assert_array_equal(np.signbit(np.nan_to_num(one)), np.signbit(np.nan_to_num(other)))
