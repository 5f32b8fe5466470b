import pytest
import torch
from torch.torch_version import TorchVersion

from bitnas.training import hardware


@pytest.mark.parametrize(
    ("device", "version", "expected"),
    [
        ("mps", "2.9.1", torch.contiguous_format),
        ("mps", "2.13.1", torch.contiguous_format),
        ("mps", "2.14.0", torch.channels_last),
        ("cuda", "2.11.0+cu130", torch.channels_last),
        ("cpu", "2.11.0", torch.channels_last),
    ],
)
def test_channels_last_is_used_wherever_it_works(device, version, expected, monkeypatch):
    monkeypatch.setattr(torch, "__version__", TorchVersion(version))
    assert hardware.memory_format(torch.device(device)) == expected


def test_workers_take_the_cards_in_turn_and_try_each(monkeypatch):
    tried = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(hardware, "_try_out", tried.append)
    chosen = [hardware.choose_device("auto", worker) for worker in range(4)]
    assert [device.index for device in chosen] == [0, 1, 0, 1]
    assert tried == chosen
    assert hardware.choose_device("cuda:1", worker=2).index == 1


def test_a_sound_device_passes_its_trial():
    hardware._try_out(torch.device("cpu"))
    with pytest.raises(RuntimeError, match="meta"):  # a device that holds no numbers
        hardware._try_out(torch.device("meta"))
