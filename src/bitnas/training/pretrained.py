"""The torch network of the pretrained family: a timm backbone, pooled taps and a linear head."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import AdamW, Optimizer

from bitnas.model.ridge import fit_head
from bitnas.space import Signature
from bitnas.space.pretrained import PretrainedDesign
from bitnas.space.pretrained.design import Pool
from bitnas.training.backbones import create, levels_of
from bitnas.training.batches import gather, spread
from bitnas.training.hardware import has_native_bfloat16, memory_format
from bitnas.training.int8 import use_integers
from bitnas.training.jobs import Fold, Job, Rows, Weights
from bitnas.training.network import Network
from bitnas.training.optimisers import one_cycle

HEAD_IMAGES = 1000  # that the head is fitted on before fine-tuning
# A batch whose feature maps stay in a CPU's cache is quicker than a larger one.
_PIXELS_AT_ONCE = {"cpu": 8 * 224**2, "other": 128 * 224**2}
# Transformers diverge at the rates that suit convolutions.
_TRANSFORMER_RATE = 0.1
_HEAD_RATE = 10.0
_LEAST_VARIANCE = 1e-6  # The root has no slope at 0.
_LEAST_CELLS = 36  # in a level that a heat map is drawn from


class PretrainedNetwork(Network):
    spread: Tensor
    centre: Tensor
    scale: Tensor

    def __init__(self, design: PretrainedDesign, signature: Signature, base: str | None) -> None:
        super().__init__()
        self.design, self.size, self.resizes = design, design.input(signature), True
        self.batch_size, self.label_smoothing = 16, 0.0
        self.augmentation, self.views = design.augmentation, ((),)
        self._taps, self._indices = design.taps, list(design.backbone.taps[: design.cut])
        self._pooling = (
            max(1, signature.image.height // self.size.height),
            max(1, signature.image.width // self.size.width),
        )
        self.backbone: Any = create(design.backbone.model, self.size, base)
        self.backbone.prune_intermediate_layers(self._indices, prune_head=True)
        if design.integers:
            # On every device, so that the head is fitted to what the shipped graph computes.
            use_integers(self.backbone)
        for name, key in (("mean", "mean"), ("spread", "std")):
            values = torch.tensor(self.backbone.pretrained_cfg[key])
            self.register_buffer(name, values.view(1, 3, 1, 1), persistent=False)
        self.register_buffer("centre", torch.zeros(design.width))
        self.register_buffer("scale", torch.ones(design.width))
        self.head = nn.Linear(design.width, signature.outputs)

    def train(self, mode: bool = True) -> "PretrainedNetwork":
        """The backbone keeps its statistics, since the head was fitted to what they give."""
        self.training = mode
        self.backbone.eval()
        return self

    def get_ready(self, job: Job, fold: Fold, images: Tensor, device: torch.device) -> None:
        self.move_to(device)
        rows = spread(np.sort(fold.train), HEAD_IMAGES).numpy()
        blocks = self.design.blocks()  # Its own features are these columns, side by side.
        ends = np.cumsum([0, *(block.stop - block.start for block, _ in blocks)])
        head = fit_head(
            self.extract(images, rows),
            [(slice(*ends[k : k + 2]), weight) for k, (_, weight) in enumerate(blocks)],
            job.labels[rows],
            job.signature.outputs,
            rows if job.groups is None else job.groups[rows],
        )
        fitted = {name: torch.tensor(value) for name, value in head.weights().items()}
        self.load_state_dict(fitted, strict=False)
        if fixed := self._indices[: self.design.fixed_levels]:
            # Whatever the shallow levels' output depends on keeps its weights.
            blank = torch.zeros(1, *self.size, device=device)
            torch.autograd.backward(levels_of(self.backbone, blank, fixed, False)[-1][0].sum())
            for parameter in self.backbone.parameters():
                parameter.requires_grad_(parameter.grad is None).grad = None
        self.train()

    def move_to(self, device: torch.device) -> None:
        self.to(device, memory_format=memory_format(device))  # type: ignore[call-overload]

    def optimisers(self) -> list[Optimizer]:
        rate = self.design.learning_rate
        body = [each for each in self.backbone.parameters() if each.requires_grad]
        groups = [
            {
                "params": body,
                "lr": rate * (_TRANSFORMER_RATE if self.design.backbone.has_token else 1),
            },
            {"params": list(self.head.parameters()), "lr": rate * _HEAD_RATE},
        ]
        return [AdamW(groups, weight_decay=0.0, fused=True)]

    def rate_factor(self, progress: float) -> float:
        return one_cycle(progress)

    def resize(self, images: Tensor) -> Tensor:
        pixels = images.permute(0, 3, 1, 2).float()
        if self._pooling != (1, 1):  # ONNX's exporter has no antialiased resize.
            pixels = functional.avg_pool2d(pixels, self._pooling)
        pixels = functional.interpolate(pixels, self.size[1:], mode="bilinear")
        return pixels / 255

    def normalise(self, pixels: Tensor) -> Tensor:
        inputs = (pixels - self.mean) / self.spread  # Grey becomes three channels here.
        return inputs.contiguous(memory_format=memory_format(inputs.device))

    def forward(self, inputs: Tensor) -> Tensor:
        return self._logits(self._pooled(self._levels(inputs)))

    def patch_embedding(self) -> nn.Module | None:
        convolutions = (each for each in self.backbone.modules() if isinstance(each, nn.Conv2d))
        return next(convolutions, None) if self.design.backbone.has_token else None

    def with_maps(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        # Each level is credited only with what the head reads from it, so the backbone needs no
        # gradients, which would take gigabytes.
        with torch.no_grad():
            levels, read, pooled = self._levels(inputs), {}, []
        centres = torch.split(self.centre, [levels[level][0].shape[1] for level, _ in self._taps])
        for (level, pool), usual in zip(self._taps, centres, strict=True):
            maps, token = levels[level]
            if pool != "token":
                # A place counts by its distance from what is usual, or from the mean for a spread.
                origin = (maps.mean((2, 3)) if pool == "spread" else usual)[..., None, None]
                read[level, pool] = (maps - origin).requires_grad_()
                maps = read[level, pool] + origin
            pooled.append(_pool(pool, maps, token))
        used = sorted({level for level, _ in read})
        fine = [level for level in used if levels[level][0][0, 0].numel() >= _LEAST_CELLS]
        shown = [maps for (level, _), maps in read.items() if level in (fine or used)[-2:]]
        return self._logits(torch.cat(pooled, 1)), shown

    def with_summary(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self._pooled(self._levels(inputs))
        return self._logits(features), features

    def learned(self) -> Weights:
        kept = {f"backbone.{name}" for name, _ in self.backbone.named_buffers()}
        kept |= {name for name, each in self.named_parameters() if not each.requires_grad}
        state = self.state_dict().items()
        return {name: each.cpu().contiguous().numpy() for name, each in state if name not in kept}

    @torch.no_grad()
    def extract(self, images: Tensor, rows: Rows) -> NDArray[np.float32]:
        device = self.eval().device
        pixels = _PIXELS_AT_ONCE["cpu" if device.type == "cpu" else "other"]
        parts = []
        with torch.autocast(device.type, torch.bfloat16, enabled=has_native_bfloat16(device)):
            for part in torch.split(
                torch.tensor(rows), max(1, pixels // (self.size.height * self.size.width))
            ):
                parts.append(self.features(gather(images, part, device)))
        return torch.cat(parts).cpu().numpy()

    def features(self, images: Tensor) -> Tensor:
        """What the head reads for these stored images."""
        return self._pooled(self._levels(self.normalise(self.resize(images))))

    def _levels(self, inputs: Tensor) -> list[tuple[Tensor, Tensor]]:
        return levels_of(self.backbone, inputs, self._indices, self.design.backbone.has_token)

    def _pooled(self, levels: list[tuple[Tensor, Tensor]]) -> Tensor:
        return torch.cat([_pool(pool, *levels[level]) for level, pool in self._taps], 1)

    def _logits(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            logits: Tensor = self.head((features - self.centre) * self.scale)
        return logits[:, 0] if self.head.out_features == 1 else logits


def _pool(kind: Pool, maps: Tensor, token: Tensor) -> Tensor:
    def average(values: Tensor) -> Tensor:
        return functional.adaptive_avg_pool2d(values, 1).flatten(1)

    match kind:
        case "token":
            return token.float()
        case "max":
            return maps.amax((2, 3)).float()
        case "average":
            return average(maps.float())
        case "spread":
            values = maps.float()
            mean = average(values)
            return (average(values * values) - mean * mean).clamp(min=_LEAST_VARIANCE).sqrt()


build = PretrainedNetwork
