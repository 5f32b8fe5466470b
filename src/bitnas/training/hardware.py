"""Choosing the device, and what it does best."""

import torch
from torch import Tensor

from bitnas.errors import UserError


def choose_device(wanted: str, worker: int = 0) -> torch.device:
    """`auto` prefers CUDA, then MPS. Workers spread over the cards unless one is named."""
    cards = torch.cuda.device_count() if torch.cuda.is_available() else 0
    has_mps = torch.backends.mps.is_available()
    if wanted == "auto":
        wanted = "cuda" if cards else "mps" if has_mps else "cpu"
    device = torch.device(f"cuda:{worker % max(cards, 1)}" if wanted == "cuda" else wanted)
    if (device.type == "cuda" and device.index >= cards) or (device.type == "mps" and not has_mps):
        raise UserError(f"--device {wanted}: torch finds no such device. Leave --device out.")
    return device


def has_native_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32, so only hardware support counts."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def make_resident(images: Tensor, device: torch.device) -> Tensor:
    """Move the images to the device if they leave room to train; else batches are copied over."""
    if device.type == "cuda":
        room = torch.cuda.mem_get_info(device)[0]
    elif device.type == "mps":
        room = torch.mps.recommended_max_memory() // 4  # A total, which the workers share.
    else:
        return images
    return images.to(device) if images.nbytes < room // 4 else images
