# Laid over docker-compose.yml, this puts passwords on the MLflow server and lets it answer as
# https://MLFLOW_DOMAIN. Its port stays on loopback, for your HTTPS proxy. See docs/deployment.md.
x-links: &links
  GDSWEEP_UI_URL: &url https://${MLFLOW_DOMAIN:?set it in .env to the server's name}

services:
  mlflow:
    command: sweep ui --host=0.0.0.0 --port=5000 --artifacts=/var/lib/gdsweep --auth
    environment:
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_ADMIN_PASSWORD:?set it in .env, to 12 characters or more}
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:*,localhost:*,127.0.0.1:*,${MLFLOW_DOMAIN:-}
      MLFLOW_SERVER_CORS_ALLOWED_ORIGINS: *url # or the UI loads, but finds no runs

  ray-head:
    environment: *links

  scheduler:
    environment:
      <<: *links
      MLFLOW_TRACKING_USERNAME: scheduler
      MLFLOW_TRACKING_PASSWORD: ${SCHEDULER_PASSWORD:-}
