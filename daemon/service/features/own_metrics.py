"""The daemon's metrics about itself."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tidegauge.service.daemon import Daemon


def attach(daemon: Daemon) -> None:
    ProcessCollector(registry=daemon.metrics)
    daemon.metrics.register(_Vitals(daemon))


@dataclass(eq=False)
class _Vitals(Collector):
    """Reads plain numbers without the engine thread, so it answers however busy that is."""

    daemon: Daemon

    def collect(self) -> Iterator[Metric]:
        daemon, engine = self.daemon, self.daemon.journal.engine
        dropped = Counter(dict(daemon.dropped))
        dropped.update(engine.refused, engine_error=daemon.journal.failed_samples)
        limit = engine.config.limits.max_series or float("inf")
        yield GaugeMetricFamily("tidegauge_series", "Series being watched.", len(engine.registry))
        yield GaugeMetricFamily("tidegauge_series_limit", "New series beyond this many are refused.", limit)
        yield CounterMetricFamily("tidegauge_samples", "Samples judged.", engine.judged)
        yield _counters("tidegauge_samples_dropped", "Samples received and not judged.", "reason", dropped)
        yield GaugeMetricFamily("tidegauge_queued_samples", "Samples waiting for the models.", daemon.queued_samples)
        yield _counters("tidegauge_requests_refused", "Requests turned away whole.", "reason", daemon.http.refused)
        yield _counters("tidegauge_errors", "Failures that were contained.", "component", daemon.failures.counts)
        yield CounterMetricFamily(
            "tidegauge_engine_cpu_seconds", "Processor time of the engine thread.", daemon.journal.busy_seconds
        )
        yield GaugeMetricFamily(
            "tidegauge_log_writable", "0 while the write-ahead log cannot be written.", not daemon.journal.write_error
        )
        yield GaugeMetricFamily(
            "tidegauge_config_last_reload_successful", "0 after a config was refused.", daemon.reloaded_well
        )


def _counters(name: str, meaning: str, label: str, counts: Mapping[str, int]) -> Metric:
    family = CounterMetricFamily(name, meaning, labels=[label])
    for value, count in sorted(dict(counts).items()):
        family.add_metric([value], count)
    return family
