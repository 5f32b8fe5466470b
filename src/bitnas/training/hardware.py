"""Choosing the device, and what it does best."""

import torch
from torch import Tensor

from bitnas.errors import UserError
from bitnas.training.jobs import TrainingFailed


def choose_device(wanted: str, worker: int = 0) -> torch.device:
    """`auto` prefers CUDA, then MPS. Workers spread over the cards unless one is named.

    Raises if the device cannot compute. torch counts cards without starting CUDA, so it also
    counts those whose driver is too old, and those that this build has no kernels for.
    """
    cards = torch.cuda.device_count() if torch.cuda.is_available() else 0
    has_mps = torch.backends.mps.is_available()
    name = wanted.replace("auto", "cuda" if cards else "mps" if has_mps else "cpu")
    device = torch.device(f"cuda:{worker % max(cards, 1)}" if name == "cuda" else name)
    if (device.type == "cuda" and device.index >= cards) or (device.type == "mps" and not has_mps):
        raise UserError(f"--device {wanted}: torch finds no such device. Leave --device out.")
    if device.type != "cpu":
        try:
            _try_out(device)
        except Exception as error:
            problem = f"{device} cannot compute: {str(error).strip()}".splitlines()[0]
            if wanted == "auto":
                raise TrainingFailed(problem) from error
            raise UserError(f"--device {wanted}: {problem} Try --device cpu.") from error
    return device


def _try_out(device: torch.device) -> None:
    """Use torch's own kernels, its convolution library and its matrix library."""
    if device.type == "cuda":
        torch.cuda.set_device(device)  # Else every worker would also take memory on the first card.
    ones = torch.ones(1, 1, 8, 8, device=device)
    features = torch.nn.functional.conv2d(ones, ones[..., :3, :3])
    (features @ features).sum().item()


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels-last is the quicker, but on MPS it broke batch norm's gradients until torch 2.14."""
    is_broken = device.type == "mps" and torch.__version__ < "2.14"  # compares as a version
    return torch.contiguous_format if is_broken else torch.channels_last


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
