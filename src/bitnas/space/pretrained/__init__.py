"""A pretrained backbone under a linear head, frozen or fine-tuned."""

from bitnas.space.pretrained.backbones import BACKBONES, Backbone
from bitnas.space.pretrained.design import PretrainedDesign
from bitnas.space.pretrained.fields import pretrained_family

__all__ = ["BACKBONES", "Backbone", "PretrainedDesign", "pretrained_family"]
