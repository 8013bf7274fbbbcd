# Add to prometheus.yml to have tidegauge watch everything that Prometheus scrapes or records.
remote_write:
  - url: http://127.0.0.1:9476/api/v1/write
    # authorization: {credentials_file: /etc/prometheus/tidegauge-token}
    write_relabel_configs:
      # tidegauge ignores its own results when they come back. This saves sending them.
      - {source_labels: [__name__], regex: "tidegauge_.*", action: drop}
