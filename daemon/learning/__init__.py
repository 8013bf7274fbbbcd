"""A small model on the detectors' scores: trained by `tidegauge tune --learn`, and applied by the engine."""
