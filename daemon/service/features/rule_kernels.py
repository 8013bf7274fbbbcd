"""Have the kernels that rules need ready before their first sample, which would wait for the compiler."""

import asyncio

from tidegauge.engine.loading import load_rule_kernels
from tidegauge.service.door import Door


def attach_door(door: Door) -> None:
    async def load() -> None:
        await asyncio.to_thread(load_rule_kernels, door.config)

    door.on_start.append(load)
    door.on_reload.append(load)
