"""Outlier detectors over a sliding window, one module per method."""

from tidegauge.detectors.base import Detector
from tidegauge.detectors.iqr import IQR
from tidegauge.detectors.isolation_forest import IsolationForest
from tidegauge.detectors.lof import LOF
from tidegauge.detectors.mad import MAD

DETECTORS: dict[str, type[Detector]] = {model.name: model for model in (MAD, IQR, LOF, IsolationForest)}

__all__ = ["DETECTORS", "IQR", "LOF", "MAD", "Detector", "IsolationForest"]
