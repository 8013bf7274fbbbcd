"""Triple exponential smoothing, with a daily, a weekly and one other season, each indexed by the clock.

    forecast = level + trend + day + week + other      or, multiplicative,      (level + trend) (1 + day + week + other)

A season joins after its first cycle, which fills its table with the values themselves. With rates given, the updates
are the textbook's. Left to itself the model is slow and wary, to serve as the baseline that incidents are measured
from: it learns nothing from an untrusted sample, and weighs each season by how much of it the series really follows.
"""

from tidegauge.forecasters.holt_winters.model import HoltWinters

__all__ = ["HoltWinters"]
