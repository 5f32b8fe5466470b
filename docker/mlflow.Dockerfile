# An MLflow server that can use PostgreSQL. compose.yaml gives it its database.
FROM python:3.14-slim

COPY docker/mlflow-requirements.txt /opt/
RUN pip install --no-cache-dir -r /opt/mlflow-requirements.txt

RUN useradd --create-home --uid 1000 mlflow && install -d -o mlflow /artifacts
USER 1000
WORKDIR /home/mlflow

# The job runner serves only GenAI features, and takes most of the server's memory.
ENV MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
ENV MLFLOW_DISABLE_TELEMETRY=true
# Otherwise the server fetches a list of language models from GitHub.
ENV MLFLOW_MODEL_CATALOG_URI=

EXPOSE 5000
HEALTHCHECK --interval=5s --start-period=60s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]
ENTRYPOINT ["mlflow", "server", "--host", "0.0.0.0", "--port", "5000", "--artifacts-destination", "/artifacts"]
