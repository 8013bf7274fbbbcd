apiVersion: 1

providers:
  - name: tidegauge
    type: file
    folder: tidegauge
    options: {path: /etc/grafana/dashboards}
