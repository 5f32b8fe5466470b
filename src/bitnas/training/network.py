"""The torch network that a design describes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from bitnas.space import Design, Layer, Shape, lay_out
from bitnas.training import fourier
from bitnas.training.jobs import NORM_EPSILON, SPREAD_FLOOR

DROPOUT_RATE = 0.2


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
        self.norm = nn.BatchNorm2d(layer.shape.channels, NORM_EPSILON)

    def forward(self, features: Tensor) -> Tensor:
        if features.is_cpu and fourier.suits(self.layer, features.dtype):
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


class Network(nn.Module):
    """`resize` turns stored images into inputs, and `forward` turns inputs into logits."""

    rows: Tensor
    columns: Tensor
    mean: Tensor
    spread: Tensor

    def __init__(self, design: Design, image: Shape) -> None:
        super().__init__()
        self.design = design
        self.layout = lay_out(design, image)
        self.resizes = self.layout.input != image
        # Resizing as two matrix products gives the same numbers in torch and in ONNX.
        rows = _resampling(image.height, self.layout.input.height)
        columns = _resampling(image.width, self.layout.input.width)
        self.register_buffer("rows", rows.T.contiguous())
        self.register_buffer("columns", columns)
        self.register_buffer("mean", torch.zeros(1, image.channels, 1, 1))
        self.register_buffer("spread", torch.ones(1, image.channels, 1, 1))
        self.layers = nn.Sequential(*(self._build(layer) for layer in self.layout.layers))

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
                return nn.Linear(layer.source.channels, 1)

    def resize(self, images: Tensor) -> Tensor:
        """uint8 NHWC to NCHW in 0-1 at the design's resolution."""
        pixels = images.permute(0, 3, 1, 2).float()
        if self.resizes:
            pixels = self.rows @ (pixels @ self.columns)
        return pixels.div_(255)

    def measure_input(self, pixels: Tensor) -> None:
        self.mean.copy_(pixels.mean((0, 2, 3), keepdim=True))
        self.spread.copy_(pixels.std((0, 2, 3), keepdim=True) + SPREAD_FLOOR)

    def normalise(self, pixels: Tensor) -> Tensor:
        if self.design.normalisation == "image":
            centred = pixels - pixels.mean((1, 2, 3), keepdim=True)
            spread = centred.square().mean((1, 2, 3), keepdim=True).sqrt() + SPREAD_FLOOR
        else:
            centred, spread = pixels - self.mean, self.spread
        # A one-channel batch looks channels-last already; only a fresh copy gets those strides.
        inputs = torch.empty_like(pixels, memory_format=torch.channels_last)
        return torch.div(centred, spread, out=inputs)

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.layers(inputs)
        return logits.squeeze(1)

    def predict(self, images: Tensor) -> Tensor:
        """The logit of each stored image, averaged over the design's views."""
        inputs = self.normalise(self.resize(images))
        return torch.stack([self(inputs.flip(axes)) for axes in self.design.views]).mean(0)


def _resampling(source: int, target: int) -> Tensor:
    """The [source, target] matrix of an antialiased linear resize."""
    identity = torch.eye(source)[None, None]
    return functional.interpolate(identity, (source, target), mode="bilinear", antialias=True)[0, 0]
