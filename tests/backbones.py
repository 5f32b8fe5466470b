"""Backbones for hosts with no network."""

import torch
from safetensors.torch import save_file


def write_random_weights(model, folder):
    """A file that `--pretrained` takes. Random weights are as slow as trained ones."""
    import timm  # takes seconds, which a run that skips the GPU tests should not pay

    torch.manual_seed(0)
    weights = timm.create_model(model).state_dict()
    for name in weights:
        if name.endswith("gamma"):  # It starts near 0, where a block would have no effect.
            weights[name].fill_(0.1)
    save_file(weights, file := f"{folder}/{model}.safetensors")
    return file
