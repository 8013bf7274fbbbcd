# Three tidegauge nodes on one Kafka broker, with the other services of compose.yml. It shows failover on one machine.
name: tidegauge-cluster

x-node: &node
  build:
    context: ../..
    dockerfile: deploy/docker/Dockerfile
  command: [run, --listen, "0.0.0.0:9476", --config, /etc/tidegauge/tidegauge.yml]
  environment:
    TIDEGAUGE_TOKEN: ${TIDEGAUGE_TOKEN:?set it to a long random text}
  depends_on:
    kafka: {condition: service_healthy}
  networks:
    default: {aliases: [tidegauge]}  # one name for all the nodes that are running
  volumes:
    - ./cluster/tidegauge.yml:/etc/tidegauge/tidegauge.yml:ro
    - tidegauge:/var/lib/tidegauge
  tmpfs: [/tmp]
  mem_limit: 2g  # each node sets its series limit from this
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 2m
  restart: unless-stopped

services:
  tidegauge-1: {<<: *node, ports: ["127.0.0.1:9476:9476"]}
  tidegauge-2: {<<: *node, ports: ["127.0.0.1:9477:9476"]}
  tidegauge-3: {<<: *node, ports: ["127.0.0.1:9478:9476"]}

  kafka:
    image: apache/kafka:4.1.2
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]
      start_period: 2m
    restart: unless-stopped

  prometheus:
    extends: {file: compose.yml, service: prometheus}
    volumes:
      - ./cluster/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/kafka-rules.yml:/etc/prometheus/kafka-rules.yml:ro
  alertmanager:
    extends: {file: compose.yml, service: alertmanager}
  node-exporter:
    extends: {file: compose.yml, service: node-exporter}
  grafana:
    extends: {file: compose.yml, service: grafana}

secrets:
  tidegauge_token:
    environment: TIDEGAUGE_TOKEN

volumes:
  tidegauge:
  kafka:
  prometheus:
  alertmanager:
  grafana:
