"""Outlier detectors over a sliding window, one module per method."""

from tidegauge.detectors.base import Detector

DETECTORS: dict[str, type[Detector]] = {}

__all__ = ["DETECTORS", "Detector"]
