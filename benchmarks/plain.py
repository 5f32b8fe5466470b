"""A plain Lightning training, as the library's tutorials write it: the yardstick for speed.

The layers are bitnas's own, so that both sides train the same networks. It needs only torch,
Lightning and NumPy.
"""

import lightning
import numpy as np
import torch
from torch.nn import functional

from bitnas.space import PAPER_SPACE
from bitnas.training.network import Network


class PlainClassifier(lightning.LightningModule):
    def __init__(self, design, image):
        super().__init__()
        self.learning_rate = design.learning_rate
        self.layers = Network(design, image).layers

    def forward(self, images):
        return self.layers(images).squeeze(1)

    def training_step(self, batch):
        images, labels = batch
        loss = functional.binary_cross_entropy_with_logits(self(images), labels.float())
        self.log("train_loss", loss)
        return loss

    def predict_step(self, batch):
        return self(batch[0])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.learning_rate, momentum=0.9)


def fit(design, image, images, epochs, **trainer_options):
    """Train on a torch Dataset, and return the Trainer, which holds the model."""
    # Batch norm cannot learn from a last batch of one image.
    lone = len(images) % design.batch_size == 1
    loader = torch.utils.data.DataLoader(images, design.batch_size, shuffle=True, drop_last=lone)
    trainer = lightning.Trainer(max_epochs=epochs, **trainer_options)
    trainer.fit(PlainClassifier(design, image), loader)
    return trainer


def logits(trainer, images):
    loader = torch.utils.data.DataLoader(images, batch_size=64)
    return torch.cat(trainer.predict(trainer.lightning_module, loader)).numpy()


def random_designs(count):
    names = PAPER_SPACE.bit_names
    strings = np.random.default_rng(0).integers(0, 2, (count, len(names)))
    return [PAPER_SPACE.decode(dict(zip(names, bits, strict=True))) for bits in strings]
