# promtool test rules kafka-rules.test.yml
rule_files: [rules.yml, kafka-rules.yml]

tests:
  - name: a sound cluster, one of whose partitions is idle
    interval: 1m
    input_series:
      - {series: 'up{job="tidegauge",instance="a"}', values: 1x60}
      - {series: 'tidegauge_cluster_partitions{job="tidegauge",instance="a"}', values: 2x60}
      - {series: 'tidegauge_partition_ready{job="tidegauge",instance="a",partition="0"}', values: 1x60}
      - {series: 'tidegauge_partition_ready{job="tidegauge",instance="a",partition="1"}', values: 1x60}
      - {series: 'tidegauge_partition_lag_seconds{job="tidegauge",instance="a",partition="0"}', values: 5x60}
      - {series: 'tidegauge_series{job="tidegauge",instance="a",partition="0"}', values: 1x60}
      - {series: 'tidegauge_series{job="tidegauge",instance="a",partition="1"}', values: 1x60}
      - {series: 'tidegauge_samples_total{job="tidegauge",instance="a",partition="0"}', values: 0+1x60}
      - {series: 'tidegauge_samples_total{job="tidegauge",instance="a",partition="1"}', values: 7x60}
      - {series: 'tidegauge_input_lag_messages{job="tidegauge",topic="orders"}', values: 0x30 900000x5 0x25}
      - {series: 'tidegauge_export_messages_dropped_total{job="tidegauge",topic="results"}', values: 3x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 40m, exp_samples: []}

  - name: everything wrong
    interval: 1m
    input_series:
      - {series: 'up{job="tidegauge",instance="a"}', values: 1x60}
      - {series: 'tidegauge_cluster_partitions{job="tidegauge",instance="a"}', values: 2x60}
      - {series: 'tidegauge_partition_lag_seconds{job="tidegauge",instance="a",partition="0"}', values: 90x60}
      - {series: 'tidegauge_series{job="tidegauge",instance="a",partition="0"}', values: 50x60}
      - {series: 'tidegauge_series{job="tidegauge",instance="a",partition="1"}', values: 45x60}
      - {series: 'tidegauge_series_limit{job="tidegauge",instance="a"}', values: 100x60}
      - {series: 'tidegauge_input_lag_messages{job="tidegauge",topic="orders"}', values: 200000x60}
      - {series: 'tidegauge_export_messages_dropped_total{job="tidegauge",topic="results"}', values: 0+1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="TidegaugePartitionsUnowned"}', value: 1}
          - {labels: '{alertname="TidegaugeClusterBehind"}', value: 1}
          - {labels: '{alertname="TidegaugeNearSeriesLimit"}', value: 1}
          - {labels: '{alertname="TidegaugeTopicBehind"}', value: 1}
          - {labels: '{alertname="TidegaugeResultsLost"}', value: 1}
