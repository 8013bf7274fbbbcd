"""Have the kernels that rules need ready before their first sample, which would wait for the compiler."""

import asyncio

from tidegauge.engine.loading import load_rule_kernels
from tidegauge.service.daemon import Daemon


def attach(daemon: Daemon) -> None:
    async def load() -> None:
        await asyncio.to_thread(load_rule_kernels, daemon.config)

    daemon.on_start.append(load)
    daemon.on_reload.append(load)
