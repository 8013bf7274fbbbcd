"""The daemon as a process: logging, signals and interpreter settings."""

import asyncio
import logging
import os
import signal
import sys
import time
from collections.abc import Callable

from tidegauge.config import Config
from tidegauge.service.daemon import Daemon

log = logging.getLogger("tidegauge")

SWITCH_SECONDS = 0.001  # the engine thread waits this long for the interpreter after each kernel while HTTP is busy


def serve(load_config: Callable[[], Config], log_level: str = "info") -> None:
    """Run until SIGTERM or SIGINT."""
    logging.Formatter.converter = time.gmtime
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%SZ", force=True)
    log.setLevel(log_level.upper())
    os.umask(0o077)
    sys.setswitchinterval(SWITCH_SECONDS)
    asyncio.run(_serve(Daemon(load_config(), load_config)))


async def _serve(daemon: Daemon) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    async with daemon.running():
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stopping.set)
        await stopping.wait()
        log.info("Stopping.")
    log.info("Stopped.")
