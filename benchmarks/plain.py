"""A plain Lightning training, as the library's tutorials write it: the yardstick for speed.

It builds the paper's networks from torch's own layers, and needs only torch, Lightning and NumPy.
"""

import lightning
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from bitnas.space import Signature
from bitnas.space.scratch import PAPER_SPACE, lay_out
from bitnas.training.scratch import DROPOUT_RATE

SCORING_BATCH = 64


def modules(layer):
    sizes = layer.source.channels, layer.shape.channels
    match layer.kind:
        case "convolution":
            convolution = nn.Conv2d(*sizes, layer.kernel, padding=layer.kernel // 2, bias=False)
            return [convolution, nn.BatchNorm2d(sizes[1]), nn.ReLU(inplace=True)]
        case "pool":
            return [nn.MaxPool2d(layer.kernel, layer.stride)]
        case "dropout":
            return [nn.Dropout(DROPOUT_RATE)]
        case "head":
            return [nn.Flatten()]
        case "dense":
            dense = nn.Linear(*sizes)
            nn.init.kaiming_uniform_(dense.weight, nonlinearity="relu")
            nn.init.zeros_(dense.bias)
            return [dense, nn.ReLU()]
        case "output":
            return [nn.Linear(*sizes)]


class PlainClassifier(lightning.LightningModule):
    def __init__(self, design, image):
        super().__init__()
        self.learning_rate = design.learning_rate
        self.layers = nn.Sequential(
            *(
                module
                for layer in lay_out(design, Signature(image)).layers
                for module in modules(layer)
            )
        )

    def forward(self, images):
        return self.layers(images).squeeze(1)

    def training_step(self, batch):
        images, labels = batch
        loss = functional.binary_cross_entropy_with_logits(self(images), labels.float())
        self.log("train_loss", loss)
        return loss

    def validation_step(self, batch):
        images, labels = batch
        loss = functional.binary_cross_entropy_with_logits(self(images), labels.float())
        self.log("val_loss", loss)

    def predict_step(self, batch):
        return self(batch[0])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.learning_rate, momentum=0.9)


def fit(design, image, images, epochs, validation=None, **trainer_options):
    """Train on a torch Dataset, and return the Trainer, which holds the model."""
    # Batch norm cannot learn from a last batch of one image.
    lone = len(images) % design.batch_size == 1
    loader = torch.utils.data.DataLoader(images, design.batch_size, shuffle=True, drop_last=lone)
    trainer = lightning.Trainer(max_epochs=epochs, **trainer_options)
    checks = torch.utils.data.DataLoader(validation, SCORING_BATCH) if validation else None
    trainer.fit(PlainClassifier(design, image), loader, checks)
    return trainer


def logits(trainer, images):
    loader = torch.utils.data.DataLoader(images, SCORING_BATCH)
    return torch.cat(trainer.predict(trainer.lightning_module, loader)).numpy()


def random_designs(count):
    names = PAPER_SPACE.bit_names
    strings = np.random.default_rng(0).integers(0, 2, (count, len(names)))
    return [PAPER_SPACE.decode(dict(zip(names, bits, strict=True))) for bits in strings]
