global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml, kafka-rules.yml]

alerting:
  alertmanagers:
    - static_configs: [{targets: ["alertmanager:9093"]}]

scrape_configs:
  - job_name: node
    static_configs: [{targets: ["node-exporter:9100"]}]
  - job_name: tidegauge
    honor_labels: true
    authorization: {credentials_file: /run/secrets/tidegauge_token}
    static_configs: [{targets: ["tidegauge-1:9476", "tidegauge-2:9476", "tidegauge-3:9476"]}]

remote_write:
  - url: http://tidegauge:9476/api/v1/write
    authorization: {credentials_file: /run/secrets/tidegauge_token}
    write_relabel_configs:
      - {source_labels: [__name__], regex: "tidegauge_.*", action: drop}
