"""Contain a failure and make it visible."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("tidegauge")

QUIET_SECONDS = 10


class Failures:
    """Counts errors by component, and logs each kind at most once in ten seconds. Any thread may use it."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._logged_at: dict[str, float] = {}

    def warn(self, kind: str, message: str, error: BaseException | None = None) -> None:
        """Log without counting. `kind` is one of a fixed set of words."""
        now = time.monotonic()
        if now - self._logged_at.get(kind, -QUIET_SECONDS) >= QUIET_SECONDS:
            self._logged_at[kind] = now
            log.log(logging.ERROR if error else logging.WARNING, "%s", message, exc_info=error)

    def report(self, component: str, error: BaseException | str) -> None:
        """An exception is logged with its traceback, so give text for what is not a bug."""
        self.counts[component] += 1
        self.warn(component, f"{component} failed: {error}", None if isinstance(error, str) else error)

    @contextmanager
    def contained(self, component: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.report(component, error)
