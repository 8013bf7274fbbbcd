"""Compile the kernels of the daemon and of the file commands, by running each once."""

import asyncio
import tempfile

import aiohttp
import numpy as np
import pandas as pd

import tidegauge
from tidegauge.config import Config
from tidegauge.service.daemon import Daemon

PROTOBUF = {"Content-Type": "application/x-protobuf"}
# A protocol's decoder is compiled at its first request. A zero byte is an empty message in snappy.
REQUESTS = [
    ("/api/v1/records", b'{"metric": "a", "value": 1}', {}),
    ("/write", b"b value=1", {}),
    ("/api/v1/write", b"\0", PROTOBUF | {"Content-Encoding": "snappy"}),
    ("/v1/metrics", b"", PROTOBUF),
]


async def start_and_stop(folder: str) -> None:
    config = Config.model_validate({"server": {"listen": "127.0.0.1:0"}, "storage": {"directory": folder}})
    async with Daemon(config).running() as daemon, aiohttp.ClientSession(daemon.url) as session:
        for path, body, headers in REQUESTS:
            async with session.post(path, data=body, headers=headers) as reply:
                reply.raise_for_status()


with tempfile.TemporaryDirectory() as state:
    for _ in range(2):  # the second start restores a snapshot
        asyncio.run(start_and_stop(state))
frame = pd.DataFrame({"timestamp": pd.date_range("2024", periods=500, freq="min"), "wave": np.sin(np.arange(500))})
tidegauge.replay(frame)
tidegauge.forecast(frame, 10)
