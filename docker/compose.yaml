# An MLflow server on PostgreSQL, with training and serving beside it. See docs/docker.md.
name: bitnas

services:
  db:
    image: postgres:17
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_DB: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password and put it in docker/.env}
    volumes:
      - db:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while it creates the database, PostgreSQL answers on its local socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mlflow]
      interval: 2s
      retries: 30

  mlflow:
    build: { context: .., dockerfile: docker/mlflow.Dockerfile }
    restart: unless-stopped
    command:
      - --backend-store-uri=postgresql+psycopg2://mlflow@db:5432/mlflow
      - --allowed-hosts=mlflow:5000,localhost:*,127.0.0.1:*
      - --workers=1
    environment:
      # Kept out of the URI, where it would need escaping and would show in `ps`.
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password and put it in docker/.env}
    volumes:
      - artifacts:/artifacts
    ports:
      - 127.0.0.1:${MLFLOW_PORT:-5000}:5000
    depends_on:
      db: { condition: service_healthy }

  train:
    profiles: [train]
    build: { context: .., dockerfile: docker/train.Dockerfile }
    init: true
    command: [search, /data, --name, "${MODEL_NAME:-model}"]
    environment:
      MLFLOW_TRACKING_URI: http://mlflow:5000
    volumes:
      - ${DATA_FOLDER:-../data}:/data:ro
      - work:/work
    depends_on:
      mlflow: { condition: service_healthy }

  serve:
    profiles: [serve]
    build: { context: .., dockerfile: docker/serve.Dockerfile }
    restart: unless-stopped
    command: ["${MODEL_NAME:-model}"]
    environment:
      MLFLOW_TRACKING_URI: http://mlflow:5000
    ports:
      - 127.0.0.1:${SERVE_PORT:-8000}:8000
    depends_on:
      mlflow: { condition: service_healthy }

volumes:
  db:
  artifacts:
  work:
