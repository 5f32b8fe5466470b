# The whole of bitnas. From the repository's root:
#   docker build -f docker/train.Dockerfile -t bitnas-train .
# For CUDA, add: --build-arg TORCH_INDEX=https://pypi.org/simple
FROM python:3.14-slim

# DVC and MLflow look for git.
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*

# PyPI's Linux wheels bring their own CUDA libraries, so one base image serves both builds.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --index-url "$TORCH_INDEX" torch torchvision

COPY pyproject.toml README.md /opt/bitnas/
COPY src /opt/bitnas/src
RUN pip install --no-cache-dir /opt/bitnas

RUN useradd --create-home --uid 1000 bitnas && install -d -o bitnas /work
USER 1000
WORKDIR /work

ENTRYPOINT ["bitnas"]
CMD ["search", "/data"]
