# ASYNCMR_TOKEN=$(openssl rand -hex 24) docker compose up --build
name: asyncmr

x-server: &server
  build: .
  init: true
  restart: unless-stopped
  environment: &environment
    ASYNCMR_TOKEN: ${ASYNCMR_TOKEN:?set ASYNCMR_TOKEN to a secret of your own}
    ASYNCMR_LISTEN: 0.0.0.0:8470
    ASYNCMR_DATA_DIR: /data
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8470/healthz")
    interval: 10s
    timeout: 5s

x-worker: &worker
  <<: *server
  environment:
    <<: *environment
    ASYNCMR_COORDINATOR: http://coordinator:8470
    ASYNCMR_SHARD_PORT: 8472
  depends_on:
    coordinator:
      condition: service_healthy

services:
  coordinator:
    <<: *server
    command: [coordinator]
    ports: ["127.0.0.1:8470:8470"]
    volumes: ["coordinator:/data"]
  worker-1:
    <<: *worker
    command: [worker, --name, worker-1]
    volumes: ["worker-1:/data"]
  worker-2:
    <<: *worker
    command: [worker, --name, worker-2]
    volumes: ["worker-2:/data"]
  worker-3:
    <<: *worker
    command: [worker, --name, worker-3]
    volumes: ["worker-3:/data"]

volumes:
  coordinator:
  worker-1:
  worker-2:
  worker-3:
