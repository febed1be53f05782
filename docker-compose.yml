# PostgreSQL, the MLflow server, a Ray cluster and a scheduler. See docs/deployment.md.
name: gdsweep

x-gdsweep: &gdsweep
  image: gdsweep
  pull_policy: never # the mlflow service builds it; a registry's image of that name isn't ours
  init: true # reaps Ray's orphans
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-ray: &ray
  <<: *gdsweep
  shm_size: ${OBJECT_STORE_GB:-1}gb # GiB, so 7% more than the object store
  stop_grace_period: 40s # a node takes up to 30 s to drain, and so does a sweep to stop

x-ray-environment: &ray-environment
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it in .env, as .env.example shows}
  MLFLOW_TRACKING_URI: http://mlflow:5000
  GDSWEEP_UI_URL: http://127.0.0.1:${MLFLOW_PORT:-5000} # the same server, as a browser knows it
  no_proxy: 127.0.0.1,localhost,mlflow,ray-head # Docker may hand every container a proxy

x-check: &check
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 2m

x-get: &get >-
  import sys, urllib.request as web;
  [web.build_opener(web.ProxyHandler({})).open(url) for url in sys.argv[1:]]

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_DB: mlflow
      POSTGRES_USER: sweep
      POSTGRES_PASSWORD: &postgres-password ${POSTGRES_PASSWORD:?set it in .env, as .env.example shows}
    volumes:
      - database:/var/lib/postgresql
    healthcheck:
      <<: *check
      # Over TCP: while the image makes the database, a temporary server answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=sweep, --dbname=mlflow]

  mlflow:
    <<: *gdsweep
    build: .
    command: sweep ui --host=0.0.0.0 --port=5000 --artifacts=/var/lib/gdsweep
    environment:
      MLFLOW_TRACKING_URI: postgresql://sweep@postgres:5432/mlflow
      PGPASSWORD: *postgres-password # outside the URI it needs no escaping
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:*,localhost:*,127.0.0.1:*
    ports:
      - 127.0.0.1:${MLFLOW_PORT:-5000}:5000
    volumes:
      - artifacts:/var/lib/gdsweep
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, python, -c, *get, "http://127.0.0.1:5000/health"]

  ray-head:
    <<: *ray
    # No cores of its own: it runs the sweeps' drivers, and the workers train.
    command: >-
      ray start --block --head --num-cpus=0 --port=6379
      --dashboard-host=0.0.0.0 --dashboard-port=8265 --dashboard-agent-listen-port=52365
      --object-store-memory=${OBJECT_STORE_GB:-1}000000000
    environment: *ray-environment
    ports:
      - 127.0.0.1:${RAY_PORT:-8265}:8265
    volumes:
      - cache:/var/cache/gdsweep
    depends_on:
      mlflow: {condition: service_healthy}
    healthcheck:
      <<: *check
      test:
        - CMD
        - python
        - -c
        - *get
        - http://127.0.0.1:8265/api/gcs_healthz
        - http://127.0.0.1:52365/api/healthz # the agent that runs jobs

  ray-worker:
    <<: *ray
    command: >-
      ray start --block --address=ray-head:6379 --num-cpus=${WORKER_CPUS:-2}
      --dashboard-agent-listen-port=52365
      --object-store-memory=${OBJECT_STORE_GB:-1}000000000
    environment: *ray-environment
    deploy:
      replicas: ${WORKERS:-1}
    volumes:
      - cache:/var/cache/gdsweep
    depends_on:
      ray-head: {condition: service_healthy, restart: true}
    healthcheck:
      <<: *check
      test: [CMD, python, -c, *get, "http://127.0.0.1:52365/api/healthz"]

  scheduler:
    <<: *ray
    profiles: [schedule]
    command: [sweep, schedule, run, "${JOBS_FILE:-nightly.yaml}"]
    user: ${JOBS_USER:-1000:1000}
    working_dir: /jobs
    environment:
      <<: *ray-environment
      RAY_ADDRESS: http://ray-head:8265
    volumes:
      - type: bind
        source: ${JOBS_FOLDER:-./examples}
        target: /jobs
        bind: {create_host_path: false} # Docker would make a mistyped folder, owned by root
    depends_on:
      ray-head: {condition: service_healthy}
    healthcheck:
      <<: *check
      # Fails while an edit to the jobs file is broken, and the last good version is in use.
      test: [CMD, sweep, schedule, list, "${JOBS_FILE:-nightly.yaml}"]
      interval: 30s

volumes:
  database:
  artifacts:
  cache: # compiled kernels, checkpoints, and runs that wait for the server
