# Alerts on a cluster and on Kafka topics, to load beside rules.yml.
groups:
  - name: tidegauge-kafka
    rules:
      - alert: TidegaugePartitionsUnowned
        expr: max by (job) (tidegauge_cluster_partitions) unless sum by (job) (tidegauge_partition_ready) >= max by (job) (tidegauge_cluster_partitions)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Some of the cluster's partitions have no node at work, so their series are not watched.

      - alert: TidegaugeClusterBehind
        expr: max without (partition) (tidegauge_partition_lag_seconds) > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A node cannot keep up with its partitions, so its alerts come late. Add a node.

      - alert: TidegaugeTopicBehind
        expr: sum by (job, topic) (min_over_time(tidegauge_input_lag_messages[15m])) > 100000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: tidegauge is far behind on the topic {{ $labels.topic }}.

      - alert: TidegaugeResultsLost
        expr: sum by (job, topic) (increase(tidegauge_export_messages_dropped_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Results did not reach the topic {{ $labels.topic }}.
