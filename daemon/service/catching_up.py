"""How a source that fetches history holds back notifications until it has finished."""

from contextlib import AbstractContextManager

from tidegauge.service.alerting import alerting_of
from tidegauge.service.daemon import Daemon


def catching_up(daemon: Daemon, name: str) -> AbstractContextManager[None]:
    """Inside the block, alerts on old samples of the series with this name do not notify."""
    return alerting_of(daemon).notifier.catch_up.fetching(name)
