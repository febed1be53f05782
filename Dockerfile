# One image for the MLflow server, Ray's nodes and the scheduler. See docs/deployment.md.
FROM python:3.14-slim-trixie

# Into the system's Python: KubeRay may start a login shell, which forgets a changed PATH.
COPY . /usr/src/gdsweep
RUN pip install --no-cache-dir --constraint /usr/src/gdsweep/constraints.txt "/usr/src/gdsweep[all]"

# A new volume takes the owner of the folder that it is mounted on.
RUN groupadd --gid 1000 sweep \
    && useradd --uid 1000 --gid 1000 --no-create-home sweep \
    && install -d -o sweep -g sweep /home/sweep /var/cache/gdsweep /var/lib/gdsweep
COPY --chown=1000:1000 deploy/ray_bootstrap_config.yaml /home/sweep/ray_bootstrap_config.yaml
COPY --chown=1000:1000 examples /home/sweep/examples

ENV HOME=/home/sweep
ENV GDSWEEP_CACHE=/var/cache/gdsweep
ENV PYTHONUNBUFFERED=1
ENV RAY_AUTH_MODE=token

ENV DO_NOT_TRACK=true
ENV MLFLOW_DISABLE_TELEMETRY=true
ENV RAY_USAGE_STATS_ENABLED=0
# A head reports even that its statistics are off, unless it has no URL to report to.
ENV RAY_USAGE_STATS_REPORT_URL=nowhere

# By number, which Kubernetes' runAsNonRoot needs.
USER 1000:1000
WORKDIR /home/sweep
CMD ["sweep", "--help"]
