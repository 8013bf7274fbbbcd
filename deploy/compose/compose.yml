# tidegauge beside Prometheus, Alertmanager, node-exporter and Grafana, all reachable from this machine only.
name: tidegauge

services:
  tidegauge:
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    command: [run, --listen, "0.0.0.0:9476", --config, /etc/tidegauge/tidegauge.yml]
    environment:
      TIDEGAUGE_TOKEN: ${TIDEGAUGE_TOKEN:?set it to a long random text}
    ports: ["127.0.0.1:9476:9476"]
    volumes:
      - ./tidegauge.yml:/etc/tidegauge/tidegauge.yml:ro
      - tidegauge:/var/lib/tidegauge
    tmpfs: [/tmp]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 2m
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    secrets: [tidegauge_token]
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.28.1
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager
    restart: unless-stopped

  node-exporter:
    image: prom/node-exporter:v1.9.1
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      TIDEGAUGE_TOKEN: ${TIDEGAUGE_TOKEN}
      GF_SECURITY_ADMIN_PASSWORD: ${TIDEGAUGE_TOKEN}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/tidegauge.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/tidegauge.yml:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

secrets:
  tidegauge_token:
    environment: TIDEGAUGE_TOKEN

volumes:
  tidegauge:
  prometheus:
  alertmanager:
  grafana:
