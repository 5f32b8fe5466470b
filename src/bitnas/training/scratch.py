"""The torch network of the paper's family."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.onnx import is_in_onnx_export
from torch.optim import SGD, AdamW, Optimizer

from bitnas.space import Signature
from bitnas.space.scratch import Layer, ScratchDesign, lay_out
from bitnas.training import fourier
from bitnas.training.batches import gather, spread
from bitnas.training.hardware import memory_format
from bitnas.training.jobs import Fold, Job, Weights
from bitnas.training.network import Network
from bitnas.training.optimisers import Muon, one_cycle
from bitnas.training.padding import pad_filters, trimmed

DROPOUT_RATE = 0.2
SPREAD_FLOOR = 0.02  # keeps a blank image's rounding noise from being blown up to full contrast
STATISTICS_IMAGES = 256
# Table 1's rates suit SGD; normalised steps need smaller ones.
RATE_SCALE = 0.3
LEAST_CELLS = 16  # A coarser heat map says nothing about where.


class Convolution(nn.Module):
    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.layer = layer
        self.filter = nn.Conv2d(
            layer.source.channels,
            layer.shape.channels,
            layer.kernel,
            layer.stride,
            padding=layer.kernel // 2,
            bias=False,
        )
        self.norm = nn.BatchNorm2d(layer.shape.channels)

    def forward(self, features: Tensor) -> Tensor:
        if (
            features.is_cpu
            and not is_in_onnx_export()
            and fourier.suits(self.layer, features.dtype)
        ):
            filtered = fourier.convolve(features, self.filter.weight)
        else:
            filtered = self.filter(features)
        active: Tensor = self.norm(filtered).relu_()
        return features + active if self.layer.residual else active


class Head(nn.Module):
    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind

    def forward(self, features: Tensor) -> Tensor:
        if self.kind == "flatten":
            return features.flatten(1)
        pooled = []
        if self.kind != "max":
            pooled.append(features.mean((2, 3)))
        if self.kind != "average":
            pooled.append(features.amax((2, 3)))
        return torch.cat(pooled, 1)


class ScratchNetwork(Network):
    spread: Tensor
    rows: Tensor
    columns: Tensor

    def __init__(self, design: ScratchDesign, signature: Signature, base: None) -> None:
        super().__init__()
        self.design, self.layout = design, lay_out(design, signature)
        image = signature.image
        self.size, self.resizes = self.layout.input, self.layout.input != image
        # Resizing as two matrix products gives the same numbers in torch and in ONNX.
        self.register_buffer("rows", _resampling(image.height, self.size.height).T.contiguous())
        self.register_buffer("columns", _resampling(image.width, self.size.width))
        self.batch_size, self.label_smoothing = design.batch_size, design.label_smoothing
        self.augmentation, self.views = design.augmentation, design.views
        self.register_buffer("mean", torch.zeros(1, image.channels, 1, 1))
        self.register_buffer("spread", torch.ones(1, image.channels, 1, 1))
        self.layers = nn.Sequential(*(self._build(layer) for layer in self.layout.layers))
        self._unpadded = {name: value.shape for name, value in self.state_dict().items()}

    def _build(self, layer: Layer) -> nn.Module:
        match layer.kind:
            case "convolution":
                return Convolution(layer)
            case "pool":
                return nn.MaxPool2d(layer.kernel, layer.stride)
            case "dropout":
                return nn.Dropout(DROPOUT_RATE)
            case "head":
                return Head(self.design.head)
            case "dense":
                dense = nn.Linear(layer.source.channels, layer.shape.channels)
                # torch's default start shrinks the signal, and seven narrow layers then pass none.
                nn.init.kaiming_uniform_(dense.weight, nonlinearity="relu")
                nn.init.zeros_(dense.bias)
                return nn.Sequential(dense, nn.ReLU())
            case "output":
                return nn.Linear(layer.source.channels, layer.shape.channels)

    def get_ready(self, job: Job, fold: Fold, images: Tensor, device: torch.device) -> None:
        # Only the paper's designs need it: the others' filters come in multiples.
        if (self.design.optimiser, self.design.head) == ("sgd", "flatten"):
            pad_filters(self.layers, self.design.filters)
        self.to(device, memory_format=memory_format(device))  # type: ignore[call-overload]
        pixels = self.resize(gather(images, spread(fold.train, STATISTICS_IMAGES), device))
        self.mean.copy_(pixels.mean((0, 2, 3), keepdim=True))
        self.spread.copy_(pixels.std((0, 2, 3), keepdim=True) + SPREAD_FLOOR)

    def optimisers(self) -> list[Optimizer]:
        design = self.design
        parameters: list[Tensor] = list(self.parameters())
        if design.optimiser == "sgd":
            return [SGD(parameters, design.learning_rate, momentum=0.9, fused=True)]
        first_filter, *filters = (each for each in parameters if each.ndim == 4)
        matrices = [first_filter, *(each for each in parameters if each.ndim == 2)]
        groups = [
            {"params": matrices, "weight_decay": design.weight_decay},
            {"params": [each for each in parameters if each.ndim == 1], "weight_decay": 0.0},
        ]
        rate = design.learning_rate * RATE_SCALE
        adamw = AdamW(groups, rate, betas=(0.9, 0.99), fused=True)
        return [adamw, Muon(filters, rate, design.weight_decay)] if filters else [adamw]

    def rate_factor(self, progress: float) -> float:
        return 1.0 if self.design.optimiser == "sgd" else one_cycle(progress)

    def resize(self, images: Tensor) -> Tensor:
        pixels = images.permute(0, 3, 1, 2).float()
        if self.resizes:
            pixels = self.rows @ (pixels @ self.columns)
        return pixels / 255

    def normalise(self, pixels: Tensor) -> Tensor:
        if self.design.normalisation == "image":
            centred = pixels - pixels.mean((1, 2, 3), keepdim=True)
            spread = centred.square().mean((1, 2, 3), keepdim=True).sqrt() + SPREAD_FLOOR
        else:
            centred, spread = pixels - self.mean, self.spread
        if is_in_onnx_export():
            return centred / spread
        # A one-channel batch looks channels-last already; only a fresh copy gets those strides.
        inputs = torch.empty_like(pixels, memory_format=memory_format(pixels.device))
        return torch.div(centred, spread, out=inputs)

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.layers(inputs)
        return logits.squeeze(1)

    def with_maps(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        depth = 1 + max(
            index
            for index, layer in enumerate(self.layout.layers)
            if layer.kind == "convolution"
            and (index == 0 or layer.shape.height * layer.shape.width >= LEAST_CELLS)
        )
        features = self.layers[:depth](inputs)
        return self.layers[depth:](features).squeeze(1), [features]

    def with_summary(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        features, averages = inputs, []
        for layer in self.layers:
            features = layer(features)
            if isinstance(layer, Convolution):
                averages.append(functional.adaptive_avg_pool2d(features, 1))
        return features.squeeze(1), torch.cat(averages, 1).flatten(1)

    def learned(self) -> Weights:
        return {
            name: trimmed(value, self._unpadded[name]).cpu().contiguous().numpy()
            for name, value in self.state_dict().items()
        }


def _resampling(source: int, target: int) -> Tensor:
    """The [source, target] matrix of an antialiased linear resize."""
    identity = torch.eye(source)[None, None]
    return functional.interpolate(identity, (source, target), mode="bilinear", antialias=True)[0, 0]


build = ScratchNetwork
