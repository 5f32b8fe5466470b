# Given after compose.yaml, this trains on the host's NVIDIA GPUs.
services:
  train:
    image: bitnas-train-cuda
    build:
      args:
        TORCH_INDEX: https://pypi.org/simple
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: all, capabilities: [gpu] }
