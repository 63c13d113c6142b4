# Tensorkeep and Prometheus on one machine: docker compose -f deploy/compose.yaml up
#
# It has no tokens, so its ports are published on loopback only. Before you change
# that, see docs/reference/deployment.md.

name: tensorkeep

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  tensorkeep:
    <<: *confined
    build: ..
    command:
      - --allow-unauthenticated
      - --http-listen=0.0.0.0:7452
      - --cache-size=2GiB
      - --decode-memory=2GiB
      - --drain-timeout=20s
    # Both sizes, and the other bounds in docs/reference/limits.md.
    mem_limit: 8g
    stop_grace_period: 35s
    ports:
      - 127.0.0.1:7450:7450
      - 127.0.0.1:7452:7452
    volumes:
      - data:/var/lib/tensorkeep

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - metrics:/prometheus

volumes:
  data:
  metrics:
