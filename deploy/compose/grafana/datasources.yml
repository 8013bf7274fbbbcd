apiVersion: 1

datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData: {timeInterval: 15s}

  # The daemon's query API, which has the future.
  - name: tidegauge
    uid: tidegauge
    type: prometheus
    access: proxy
    url: http://tidegauge:9476/prometheus
    jsonData: {httpHeaderName1: Authorization, manageAlerts: false}
    secureJsonData: {httpHeaderValue1: "Bearer ${TIDEGAUGE_TOKEN}"}
