"""Load for a daemon, and what it costs the daemon."""

import time
from contextlib import suppress

import numpy as np
import psutil

MB = 1e6
# /metrics is read often here, and parsing a fleet's worth of it would take the processor from the daemon.
QUIET = {"rules": [{"notify": False}]}


class Fleet:
    """JSON Lines for one scrape of many series, made without a Python call per sample."""

    _END = b'"timestamp":0000000000,"value":100}\n'

    def __init__(self, count, first=0):
        lines = [
            b'{"metric":"gauge_%d","labels":{"instance":"host-%d:9100","job":"fleet"},' % (n % 50, n // 50) + self._END
            for n in range(first, first + count)
        ]
        self._text = np.frombuffer(b"".join(lines), np.uint8).copy()
        self._ends = np.cumsum([len(line) for line in lines])
        self._random = np.random.default_rng(first)

    def scrape(self, seconds, per_request=2000):
        stamp = self._ends[:, None] - len(self._END) + len(b'"timestamp":') + np.arange(10)
        self._text[stamp] = list(b"%d" % seconds)
        self._text[self._ends[:, None] - [4, 3]] = self._random.integers(48, 58, (len(self._ends), 2))
        return [part.tobytes() for part in np.split(self._text, self._ends[per_request - 1 : -1 : per_request])]


def deliver(daemon, body, path="/api/v1/records", headers=None):
    while (reply := daemon.post(path, body, headers)).status == 503:
        time.sleep(0.05)
    assert reply.status // 100 == 2, reply.text


def resident(daemon):
    return psutil.Process(daemon.process.pid).memory_info().rss


def cpu_seconds(daemon):
    return sum(psutil.Process(daemon.process.pid).cpu_times()[:2])


def disk(daemon):
    """Without the chart history, which fills for a day up to a bound of its own."""
    total = 0
    for path in daemon.state_dir.rglob("*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_size if path.parent.name != "charts" else 0
    return total
