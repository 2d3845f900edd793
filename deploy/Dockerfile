# The image of deploy/rayjob.yaml. From the top folder: docker build -f deploy/Dockerfile -t IMAGE .
FROM rayproject/ray:2.61.0-py314-cu130

# Ray posts no reports, and with this file does not ask the metadata addresses who hosts it.
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=off:
RUN echo '{}' > ~/ray_bootstrap_config.yaml

COPY pyproject.toml /opt/orray/
COPY deploy/install.sh /opt/orray/deploy/
RUN sh /opt/orray/deploy/install.sh

COPY --chown=ray orray /opt/orray/orray
ENV PYTHONPATH=/opt/orray
