# `bitnas serve` and nothing for training. From the repository's root:
#   docker build -f docker/serve.Dockerfile -t bitnas-serve .
FROM python:3.14-slim

COPY docker/serve-requirements.txt /opt/bitnas/
RUN pip install --no-cache-dir -r /opt/bitnas/serve-requirements.txt

COPY pyproject.toml README.md /opt/bitnas/
COPY src /opt/bitnas/src
RUN pip install --no-cache-dir --no-deps /opt/bitnas

RUN useradd --create-home --uid 1000 bitnas
USER 1000
WORKDIR /home/bitnas

EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
ENTRYPOINT ["bitnas", "serve", "--host", "0.0.0.0", "--port", "8000"]
CMD ["/model.onnx"]
