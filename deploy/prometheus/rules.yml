# Alerts on the daemon's own health. Prometheus raises them, since a daemon that is down cannot.
groups:
  - name: tidegauge
    rules:
      - alert: TidegaugeDown
        expr: up{job="tidegauge"} == 0 or absent(up{job="tidegauge"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: tidegauge cannot be scraped, so no anomaly is being reported.

      - alert: TidegaugeLogUnwritable
        expr: tidegauge_log_writable == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: tidegauge cannot write its log, and refuses all samples. Is the disk full, or a cluster's Kafka down?

      - alert: TidegaugeNoSamples
        expr: sum without (partition) (rate(tidegauge_samples_total[10m])) == 0 and sum without (partition) (tidegauge_series) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: tidegauge has series and gets no samples. Check its senders and queries.

      - alert: TidegaugeOverloaded
        expr: sum without (reason) (rate(tidegauge_requests_refused_total{reason=~"queue|connections"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: tidegauge is sent more than it can take, so its alerts come late.

      - alert: TidegaugeNearSeriesLimit
        expr: sum without (partition) (tidegauge_series) / max without (partition) (tidegauge_series_limit) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: tidegauge is near limits.max_series, beyond which new series are not watched.

      - alert: TidegaugeNotificationsStuck
        expr: tidegauge_notifications_pending > 0 and rate(tidegauge_notification_failures_total[5m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: tidegauge cannot deliver alerts to {{ $labels.receiver }}.

      - alert: TidegaugeNotificationsLost
        expr: sum without (result) (increase(tidegauge_notifications_total{result!="sent"}[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: Alerts for {{ $labels.receiver }} were refused by it, or overflowed the outbox.

      - alert: TidegaugeErrors
        expr: rate(tidegauge_errors_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: tidegauge's {{ $labels.component }} keeps failing. Its log has the cause.

      - alert: TidegaugeConfigRefused
        expr: tidegauge_config_last_reload_successful == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: tidegauge refused its new config, and runs on the old one. It will not start again until that is fixed.
