"""Instants are int64 microseconds since the Unix epoch, and so are durations."""

import re
from datetime import UTC, datetime, timedelta

from tidegauge.errors import InputError

MILLISECOND = 1_000
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY

_UNITS = {"y": 365 * DAY, "w": WEEK, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": MILLISECOND}
_TERM = r"(\d{1,12}(?:\.\d+)?)(ms|[ywdhms])"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_duration(text: str) -> int:
    """Read a duration in Prometheus's notation.

    >>> parse_duration("1h30m") // MINUTE
    90
    """
    if text != "0" and not re.fullmatch(f"(?:{_TERM})+", text):
        raise InputError(f"{text[:50]!r} is not a duration: write a number and a unit, such as 30s, 5m, 1h30m or 7d")
    duration = round(sum(float(number) * _UNITS[unit] for number, unit in re.findall(_TERM, text)))
    if duration > 200 * _UNITS["y"]:
        raise InputError(f"{text[:50]!r} is longer than the limit of 200y")
    return duration


def format_duration(duration: int, terms: int = len(_UNITS)) -> str:
    """Write a duration with at most this many of its largest units.

    >>> format_duration(90 * MINUTE + SECOND, terms=2)
    '1h30m'
    """
    parts = []
    for unit in ("d", "h", "m", "s", "ms"):
        count, duration = divmod(duration, _UNITS[unit])
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts[:terms]) or "0s"


def rfc3339(instant: int) -> str:
    """
    >>> rfc3339(1_700_000_000 * SECOND)
    '2023-11-14T22:13:20Z'
    """
    return (_EPOCH + timedelta(microseconds=instant)).isoformat().replace("+00:00", "Z")
