"""The rival: timm's pretrained ResNet-18, tuned on a validation fold, then fine-tuned on all."""

import time
from itertools import product

import numpy as np
import timm
import torch
from torch.nn import functional

from bitnas.data.splits.folds import assign_folds
from bitnas.model.metrics import evaluate
from bitnas.training.augmentation import augment
from bitnas.training.hardware import has_native_bfloat16
from bitnas.training.optimisers import one_cycle

IMAGE_SIZE = 128
BATCH = 32
MOST_EPOCHS = 40
RECIPES = list(product(("shift", "rotate"), (1e-3, 3e-4)))  # augmentation, peak learning rate
TUNING_SHARE = 0.3
TUNING_IMAGES = 400
CORES = 2


def _pixels(images):
    return torch.tensor(images).permute(0, 3, 1, 2).float() / 255


def _logits(network, pixels):
    config = network.pretrained_cfg
    mean, spread = (torch.tensor(config[key]).view(1, 3, 1, 1) for key in ("mean", "std"))
    inputs = ((pixels - mean) / spread).contiguous(memory_format=torch.channels_last)
    with torch.autocast("cpu", enabled=has_native_bfloat16(torch.device("cpu"))):
        return network(inputs).squeeze(1).float()


def fine_tune(part, rows, augmentation, rate, seconds):
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=1)
    network.to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), rate, fused=True)
    labels = torch.tensor(part.labels).float()
    weight = (1 - labels[rows].mean()) / labels[rows].mean()
    order = np.concatenate([rows[torch.randperm(len(rows))] for _ in range(MOST_EPOCHS)])
    started = time.process_time()
    for start in range(0, len(order), BATCH):
        progress = max(start / len(order), (time.process_time() - started) / seconds)
        if progress >= 1:
            break
        batch = order[start : start + BATCH]
        logits = _logits(network, augment(_pixels(part.images[batch]), augmentation))
        functional.binary_cross_entropy_with_logits(
            logits, labels[batch], pos_weight=weight
        ).backward()
        optimiser.param_groups[0]["lr"] = rate * one_cycle(progress)
        optimiser.step()
        optimiser.zero_grad()
    return network.eval()


@torch.no_grad()
def probabilities(network, images):
    batches = (_pixels(images[start : start + BATCH]) for start in range(0, len(images), BATCH))
    return torch.cat([_logits(network, batch) for batch in batches]).sigmoid().numpy()


def run(split, seconds, seed):
    """It gets `seconds` of each core, for training alone and with none lost between threads.

    Both favour the rival. Counting CPU time also keeps a busy machine from weakening it.
    """
    seconds *= CORES
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    dataset = split.load(IMAGE_SIZE)
    part, test = dataset.development, dataset.test
    held_out = assign_folds(part.labels, part.groups, 5, seed) == 0
    scored = np.random.default_rng(seed).permutation(np.flatnonzero(held_out))[:TUNING_IMAGES]

    def validation_error(recipe):
        share = TUNING_SHARE * seconds / len(RECIPES)
        network = fine_tune(part, np.flatnonzero(~held_out), *recipe, share)
        return np.square(probabilities(network, part.images[scored]) - part.labels[scored]).mean()

    recipe = min(RECIPES, key=validation_error)
    network = fine_tune(part, np.arange(len(part.labels)), *recipe, (1 - TUNING_SHARE) * seconds)
    evaluation = evaluate(test.labels, probabilities(network, test.images), 0.5, test.groups)
    parameters = sum(parameter.numel() for parameter in network.parameters())
    return {"test": evaluation.flat("test_"), "parameters": parameters, "recipe": recipe}
