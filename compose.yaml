# ASYNCMR_TOKEN=$(openssl rand -hex 24) docker compose up --build
# With standbys, write: docker compose --env-file deploy/standbys.env up --build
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
    ASYNCMR_COORDINATOR: ${ASYNCMR_COORDINATOR:-http://coordinator:8470}
    ASYNCMR_SHARD_PORT: 8472
  depends_on:
    coordinator:
      condition: service_healthy

x-coordinator: &coordinator
  <<: *server
  command: [coordinator]
  environment:
    <<: *environment
    ASYNCMR_ETCD: ${ASYNCMR_ETCD:-}

x-standby: &standby
  <<: *coordinator
  profiles: [standbys]
  environment:
    <<: *environment
    ASYNCMR_ETCD: http://etcd-1:2379,http://etcd-2:2379,http://etcd-3:2379
  depends_on:
    coordinator:
      condition: service_healthy

x-etcd: &etcd
  build: {context: ., target: etcd}
  profiles: [standbys]
  restart: unless-stopped

x-etcd-environment: &etcd-environment
  ETCD_DATA_DIR: /data
  ETCD_LISTEN_CLIENT_URLS: http://0.0.0.0:2379
  ETCD_LISTEN_PEER_URLS: http://0.0.0.0:2380
  ETCD_INITIAL_CLUSTER: etcd-1=http://etcd-1:2380,etcd-2=http://etcd-2:2380,etcd-3=http://etcd-3:2380

services:
  coordinator:
    <<: *coordinator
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
  coordinator-2:
    <<: *standby
    ports: ["127.0.0.1:8480:8470"]
    volumes: ["coordinator-2:/data"]
  coordinator-3:
    <<: *standby
    ports: ["127.0.0.1:8490:8470"]
    volumes: ["coordinator-3:/data"]
  etcd-1:
    <<: *etcd
    environment:
      <<: *etcd-environment
      ETCD_NAME: etcd-1
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd-1:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd-1:2380
    volumes: ["etcd-1:/data"]
  etcd-2:
    <<: *etcd
    environment:
      <<: *etcd-environment
      ETCD_NAME: etcd-2
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd-2:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd-2:2380
    volumes: ["etcd-2:/data"]
  etcd-3:
    <<: *etcd
    environment:
      <<: *etcd-environment
      ETCD_NAME: etcd-3
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd-3:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd-3:2380
    volumes: ["etcd-3:/data"]

volumes:
  coordinator:
  worker-1:
  worker-2:
  worker-3:
  coordinator-2:
  coordinator-3:
  etcd-1:
  etcd-2:
  etcd-3:
