# Three replicas, PostgreSQL, an S3 store and Prometheus on one machine, to try out:
#
#   docker compose -f deploy/compose-cluster.yaml up
#   export TENSORKEEP_SERVER=127.0.0.1:7460,127.0.0.1:7461,127.0.0.1:7462
#   export HF_ENDPOINT=http://127.0.0.1:7470
#
# It has no tokens, and its passwords are in this file, so its ports are published
# on loopback only. docs/reference/scaling.md says what production needs.

name: tensorkeep-cluster

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: tensorkeep
  AWS_SECRET_ACCESS_KEY: only-for-trying-out

services:
  tensorkeep:
    extends: {file: compose.yaml, service: tensorkeep}
    deploy:
      replicas: 3
    environment:
      <<: *s3-keys
      AWS_ENDPOINT_URL: http://s3:8333
      PGPASSWORD: only-for-trying-out
      TENSORKEEP_CATALOG: postgresql://tensorkeep@postgres:5432/tensorkeep
      TENSORKEEP_PACKS: s3://tensorkeep/packs
    mem_limit: 9g
    ports: !override
      - 127.0.0.1:7460-7462:7450
      - 127.0.0.1:7470-7472:7452
    # Each replica has its own, for its cache.
    volumes: !override
      - /var/lib/tensorkeep
    depends_on:
      postgres: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: tensorkeep
      POSTGRES_PASSWORD: only-for-trying-out
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=tensorkeep]
      interval: 2s
      retries: 30
    volumes:
      - catalog:/var/lib/postgresql/data

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: [server, -s3, -dir=/data, -ip=s3, -master.telemetry=false]
    environment: *s3-keys
    volumes:
      - packs:/data

  bucket:
    image: curlimages/curl:8.11.1
    environment: *s3-keys
    entrypoint: [sh, -c]
    command:
      - >-
        s3() { curl -fsS --aws-sigv4 aws:amz:us-east-1:s3
        -H x-amz-content-sha256:UNSIGNED-PAYLOAD
        -u "$$AWS_ACCESS_KEY_ID:$$AWS_SECRET_ACCESS_KEY" "$$@" http://s3:8333/tensorkeep; };
        until s3 --head || s3 -X PUT; do sleep 1; done
    depends_on: [s3]

  prometheus:
    extends: {file: compose.yaml, service: prometheus}
    volumes:
      - ./compose/prometheus-cluster.yml:/etc/prometheus/prometheus.yml:ro

volumes:
  catalog:
  packs:
  metrics:
