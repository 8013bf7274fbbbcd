"""Forecasts more than a step ahead, from a block's forecasters."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidegauge.compiler import kernel
from tidegauge.engine.block import Block
from tidegauge.engine.moments import set_moment
from tidegauge.engine.wall_clock import offsets
from tidegauge.forecasters import base as forecaster
from tidegauge.forecasters.base import BAND, MOMENT


def project(
    block: Block, rows: NDArray[np.int32], steps: NDArray[np.int64], times: NDArray[np.int64], model: str | None
) -> NDArray[Any]:
    """A `BAND` for each row and each of its ascending times, from the named forecaster or else the best."""
    names = [member.name for member in block.forecasters]
    bands = np.full(times.shape, np.array((np.nan,) * 3, BAND))
    chosen = model or ("outlook" if "outlook" in names else names[0])
    if chosen in names:
        member = block.forecaster_members[names.index(chosen)]
        local = offsets(block.layout.timezone, times)
        _project(member, block.arrays["verdict"], rows, steps, times, local, np.zeros(times.shape[1], MOMENT), bands)
    return bands


@kernel
def _project(
    member: Any,
    verdicts: NDArray[Any],
    rows: NDArray[np.int32],
    steps: NDArray[np.int64],
    times: NDArray[np.int64],
    local: NDArray[np.int64],
    moments: NDArray[Any],
    bands: NDArray[Any],
) -> None:
    for i, row in enumerate(rows):
        for j in range(len(moments)):
            set_moment(moments[j], verdicts[row].learnt_at, verdicts[row].period, times[i, j], local[i, j], steps[i])
        forecaster.project(member.link, row, moments, bands[i])
