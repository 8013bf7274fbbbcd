cluster:
  brokers: [kafka:9092]
  partitions: 6
rules:
  # Everything that Prometheus forwards is scored and shown. Only these notify.
  - {match: '{__name__=~"node_load1|node_memory_MemAvailable_bytes"}', notify: true, horizons: [1h]}
alerts:
  alertmanagers: [{url: "http://alertmanager:9093"}]
  external_url: http://localhost:9476
