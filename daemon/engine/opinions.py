"""What each model makes of a series now, read from the state that the verdict keeps anyway."""

import math
from typing import Any

import numpy as np

from tidegauge.engine.engine import Engine
from tidegauge.engine.verdict.state import FIRST_DETECTOR


def opinions(engine: Engine, series_id: int) -> dict[str, list[dict[str, Any]]]:
    """Each forecaster's next value and recent error, and each detector's last and usual score."""
    registry, ids = engine.registry, np.array([series_id], np.int32)
    block = registry.blocks[registry.block_of[series_id]]
    verdict = block.arrays["verdict"][registry.row_of[series_id]]
    next_time = (engine.last_times(ids) + engine.steps(ids))[:, None]

    # The blend has an error for each quick forecaster, and then for the baseline's corrections, the last being none.
    blend, quick = verdict["blend"], [model.name for model in block.forecasters if model.role == "quick"]
    errors = dict(zip(quick, blend["errors"], strict=False))
    errors |= {
        m.name: blend["errors"][len(quick) + len(blend["offsets"]) - 1] for m in block.forecasters if m.role == "steady"
    }
    forecasters = [
        {
            "name": model.name,
            "next": _finite(engine.forecast(ids, next_time, model.name)["expected"][0, 0]) if blend["seen"] else None,
            "mean_error": _finite(errors.get(model.name, math.nan)) if blend["seen"] else None,
        }
        for model in block.forecasters
    ]
    scores = zip(block.detectors, verdict["usual_scores"], verdict["views"][FIRST_DETECTOR:], strict=False)
    detectors = [
        {
            "name": model.name,
            "score": _finite(max(usual + excess, 0)) if usual else None,
            "usual": _finite(usual) or None,
        }
        for model, usual, excess in scores
    ]
    return {"forecasters": forecasters, "detectors": detectors}


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
