# promtool test rules rules.test.yml: each rule is quiet for ten healthy minutes, and then fires.
rule_files: [rules.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="tidegauge",instance="a"}', values: 1x10 0x30}
    alert_rule_test:
      - {alertname: TidegaugeDown, eval_time: 10m}
      - alertname: TidegaugeDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, job: tidegauge, instance: a}
            exp_annotations:
              summary: tidegauge cannot be scraped, so no anomaly is being reported.

  - interval: 1m
    input_series:
      - {series: 'tidegauge_log_writable', values: 1x10 0x30}
    alert_rule_test:
      - {alertname: TidegaugeLogUnwritable, eval_time: 10m}
      - alertname: TidegaugeLogUnwritable
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: tidegauge cannot write its log, and refuses all samples. Is the disk full, or a cluster's Kafka down?

  - interval: 1m
    input_series:
      - {series: 'tidegauge_samples_total', values: 0+100x10 1000x30}
      - {series: 'tidegauge_series', values: 5x40}
    alert_rule_test:
      - {alertname: TidegaugeNoSamples, eval_time: 10m}
      - alertname: TidegaugeNoSamples
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: tidegauge has series and gets no samples. Check its senders and queries.

  - interval: 1m
    input_series:
      - {series: 'tidegauge_requests_refused_total{reason="queue"}', values: 0x10 0+5x30}
    alert_rule_test:
      - {alertname: TidegaugeOverloaded, eval_time: 10m}
      - alertname: TidegaugeOverloaded
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: tidegauge is sent more than it can take, so its alerts come late.

  - interval: 1m
    input_series:
      - {series: 'tidegauge_series', values: 80x10 95x30}
      - {series: 'tidegauge_series_limit', values: 100x40}
    alert_rule_test:
      - {alertname: TidegaugeNearSeriesLimit, eval_time: 10m}
      - alertname: TidegaugeNearSeriesLimit
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: tidegauge is near limits.max_series, beyond which new series are not watched.

  - interval: 1m
    input_series:
      - {series: 'tidegauge_notifications_pending{receiver="pager"}', values: 0x10 3x30}
      - {series: 'tidegauge_notification_failures_total{receiver="pager"}', values: 0x10 0+6x30}
    alert_rule_test:
      - {alertname: TidegaugeNotificationsStuck, eval_time: 10m}
      - alertname: TidegaugeNotificationsStuck
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, receiver: pager}
            exp_annotations:
              summary: tidegauge cannot deliver alerts to pager.

  - interval: 1m
    input_series:
      - {series: 'tidegauge_notifications_total{receiver="pager",result="rejected"}', values: 0x10 1x30}
    alert_rule_test:
      - {alertname: TidegaugeNotificationsLost, eval_time: 10m}
      - alertname: TidegaugeNotificationsLost
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, receiver: pager}
            exp_annotations:
              summary: Alerts for pager were refused by it, or overflowed the outbox.

  - interval: 1m
    input_series:
      - {series: 'tidegauge_errors_total{component="snapshot"}', values: 0x10 0+1x30}
    alert_rule_test:
      - {alertname: TidegaugeErrors, eval_time: 10m}
      - alertname: TidegaugeErrors
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, component: snapshot}
            exp_annotations:
              summary: tidegauge's snapshot keeps failing. Its log has the cause.

  - interval: 1m
    input_series:
      - {series: 'tidegauge_config_last_reload_successful', values: 1x10 0x30}
    alert_rule_test:
      - {alertname: TidegaugeConfigRefused, eval_time: 10m}
      - alertname: TidegaugeConfigRefused
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: tidegauge refused its new config, and runs on the old one. It will not start again until that is fixed.
