# Add to prometheus.yml to store tidegauge's results.
scrape_configs:
  - job_name: tidegauge
    # Results carry the job and instance of the series that they describe. Without this they would not join it.
    honor_labels: true
    # authorization: {credentials_file: /etc/prometheus/tidegauge-token}
    static_configs: [{targets: ["127.0.0.1:9476"]}]
