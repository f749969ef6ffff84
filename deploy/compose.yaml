# A whole cluster on one machine, to try out. docs/deploying.md says how to start it.
# It has no TLS, so its ports are published on loopback only.
name: tabletide

x-settings: &settings
  HOME: /var/lib/tabletide
  TDK_BIND: 0.0.0.0
  TDK_ALLOW_PLAINTEXT: "true"
  TDK_ETCD: http://etcd:2379
  TDK_STORE: s3://tabletide/store
  TDK_WORKER_TOKEN: ${TDK_WORKER_TOKEN:?see docs/deploying.md}
  AWS_ENDPOINT_URL: http://s3:9000
  AWS_ALLOW_HTTP: "true"
  AWS_REGION: us-east-1
  AWS_ACCESS_KEY_ID: tabletide
  AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?see docs/deploying.md}

x-coordinator-settings: &coordinator-settings
  <<: *settings
  TDK_ADMIN_TOKEN: ${TDK_ADMIN_TOKEN:?see docs/deploying.md}
  TDK_SECRET_KEY: ${TDK_SECRET_KEY:?see docs/deploying.md}

x-tabletide: &tabletide
  image: ${TABLETIDE_IMAGE:-tabletide:0.1.0}
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: [/var/lib/tabletide]
  tmpfs: [/tmp]
  extra_hosts: ["host.docker.internal:host-gateway"]
  depends_on:
    etcd: {condition: service_healthy}
    s3: {condition: service_healthy}
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - from urllib.request import urlopen; urlopen("http://127.0.0.1:2458/readyz")
    interval: 5s
    start_period: 60s

services:
  coordinator-1:
    <<: *tabletide
    command: [coordinator]
    environment:
      <<: *coordinator-settings
      TDK_ADVERTISE: coordinator-1
    ports: ["127.0.0.1:2457:2457", "127.0.0.1:2458:2458"]

  coordinator-2:
    <<: *tabletide
    command: [coordinator]
    environment:
      <<: *coordinator-settings
      TDK_ADVERTISE: coordinator-2
    ports: ["127.0.0.1:2459:2457", "127.0.0.1:2460:2458"]

  worker:
    <<: *tabletide
    command: [worker]
    environment:
      <<: *settings
      TDK_SLOTS: "2"
      TDK_DRAIN_SECS: "60"
    stop_grace_period: 90s
    deploy:
      replicas: 2

  etcd:
    image: rancher/mirrored-coreos-etcd:v3.5.18
    restart: unless-stopped
    entrypoint:
      - etcd
      - --data-dir=/data/etcd
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
      - --listen-peer-urls=http://127.0.0.1:2380
    volumes: ["etcd:/data"]
    healthcheck:
      test: [CMD, etcdctl, "--endpoints=http://127.0.0.1:2379", endpoint, health]
      interval: 5s
      start_period: 60s

  s3:
    # A community build of MinIO. To MinIO on one drive, a folder is a bucket.
    image: pgsty/minio:RELEASE.2026-08-04T00-00-00Z
    restart: unless-stopped
    entrypoint:
      - sh
      - -c
      - mkdir -p /data/s3/tabletide && exec minio server /data/s3 --address 0.0.0.0:9000
    environment:
      HOME: /tmp
      MINIO_BROWSER: "off"
      MINIO_CALLHOME_ENABLE: "off"
      MINIO_UPDATE: "off"
      MINIO_ROOT_USER: tabletide
      MINIO_ROOT_PASSWORD: ${S3_PASSWORD:?see docs/deploying.md}
    volumes: ["s3:/data"]
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 5s
      start_period: 60s

volumes:
  etcd:
  s3:
