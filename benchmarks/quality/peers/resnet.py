"""A pretrained ResNet-18, fine-tuned so that the whole command takes about --seconds.

1. Short trainings at a low resolution choose the learning rate on held-out groups. The grid grows
   until its best rate is inside. With too little time for that, the usual rate is taken.
2. The measured pace gives the highest resolution, up to 224 pixels, that leaves enough epochs.
3. One network is trained, and calibrated on the held-out groups. Where there is time for two, a
   second is trained on all the images and takes its place.
"""

import copy
import math
import time

import numpy as np
import psutil
import torch
from torch.nn import functional

from benchmarks.quality.peers import script
from bitnas.data.splits.folds import assign_folds
from bitnas.training.augmentation import augment
from bitnas.training.hardware import has_native_bfloat16

MODEL = "resnet18.a1_in1k"
RESOLUTIONS = (96, 128, 160, 192, 224)  # the side of a square of as many pixels
MOST_ASPECT = 4.0
RATES = (1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2)
USUAL_RATE = 1e-3
HEAD_RATE = 5  # times the backbone's, since the head starts from nothing
BATCH = 16
WARM_UP = 0.15
MOST_EPOCHS = 40
FOLDS, MOST_HELD_OUT = 5, 300
GRID_RUN = 0.06  # of the time, for each rate
LEAST_GRID_STEPS = 50
EXIT_SECONDS = 1.5
BFLOAT16 = has_native_bfloat16(torch.device("cpu"))


def enough_epochs(images):
    return 250 / math.sqrt(images)


class Tuner:
    def __init__(self, base, train, resolution):
        width, height = train.usual_size()
        stretch = math.sqrt(np.clip(width / height, 1 / MOST_ASPECT, MOST_ASPECT))
        # The network halves its input five times.
        sides = (resolution / stretch, resolution * stretch)
        self.shape = [max(2, round(side / 32)) * 32 for side in sides]
        self.pixels, self._base = train.pixels(*self.shape), base
        self._labels = torch.from_numpy(train.labels)
        self._weights = 1 / self._labels.bincount().float()

    def train(self, rows, rate, seconds, most_epochs=MOST_EPOCHS):
        """AdamW, warmed up and then lowered to nothing. The network, and its epochs."""
        started, network = time.monotonic(), copy.deepcopy(self._base).train()
        body = [each for name, each in network.named_parameters() if not name.startswith("fc.")]
        groups = [{"params": body}, {"params": network.fc.parameters()}]
        optimiser = torch.optim.AdamW(groups, rate, weight_decay=0.02, fused=True)
        orders = [np.random.permutation(rows) for _ in range(most_epochs)]
        batches = torch.from_numpy(np.concatenate(orders)).split(BATCH)
        for step, batch in enumerate(batches):
            progress = max((step + 1) / len(batches), (time.monotonic() - started) / seconds)
            if progress >= 1 and step:
                break
            share = min(progress / WARM_UP, max(0, 1 - progress) / (1 - WARM_UP))
            for group, times in zip(optimiser.param_groups, (1, HEAD_RATE), strict=True):
                group["lr"] = rate * times * share
            logits = _forward(network, augment(self.pixels[batch] / 255, "mirror"))
            functional.cross_entropy(logits, self._labels[batch], self._weights).backward()
            optimiser.step()
            optimiser.zero_grad()
        return network.eval(), step * BATCH / len(rows)

    def pace(self):
        """The seconds to train on one pixel, and to predict from one."""
        network, batch = copy.deepcopy(self._base).train(), self.pixels[:BATCH] / 255
        times = []
        for _ in range(3):
            started = time.monotonic()
            loss = _forward(network, batch).sum()
            forward = time.monotonic()
            loss.backward()
            times.append([time.monotonic() - started, forward - started])
        return np.min(times, axis=0) / batch[:, 0].numel()


def _forward(network, pixels):
    inputs = script.normalised(network, pixels).contiguous(memory_format=torch.channels_last)
    with torch.autocast("cpu", enabled=BFLOAT16):
        return network(inputs).float()


@torch.no_grad()
def predict(network, pixels, mirrored=False):
    views = [pixels, pixels.flip(3)] if mirrored else [pixels]
    each = [torch.cat([_forward(network, b / 255) for b in view.split(BATCH)]) for view in views]
    logits = torch.stack(each).mean(dim=0).numpy()
    return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits


def search_rates(loss_at):
    """Each tried rate's loss. Both neighbours of the best have been tried, if it has two."""
    losses = {USUAL_RATE: loss_at(USUAL_RATE)}
    while True:
        place = RATES.index(min(losses, key=losses.get))
        untried = [rate for rate in RATES[max(0, place - 1) : place + 2] if rate not in losses]
        if not untried:
            return losses
        losses[untried[0]] = loss_at(untried[0])


def hold_out(train, seed):
    """The rows to train on, and those to validate on."""
    count = max(FOLDS, len(train.labels) // MOST_HELD_OUT)
    held_out = assign_folds(train.labels, train.groups, count, seed) == 0
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def main():
    parser = script.parser_for(__doc__)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    end = psutil.Process().create_time() + options.seconds - EXIT_SECONDS
    torch.manual_seed(options.seed)
    np.random.seed(options.seed)

    train, test = script.read_sides(options)
    base = script.pretrained(MODEL, options.weights, num_classes=int(train.labels.max()) + 1)
    base.to(memory_format=torch.channels_last)
    rows, held_out = hold_out(train, options.seed)
    tuner = Tuner(base, train, RESOLUTIONS[0])
    training_pace, predicting_pace = tuner.pace()

    def loss_at(rate):
        network, _ = tuner.train(rows, rate, GRID_RUN * options.seconds, MOST_EPOCHS // 2)
        logits = predict(network, tuner.pixels[held_out])
        return script.calibrated_loss(logits, train.labels[held_out])

    step_seconds = training_pace * BATCH * math.prod(tuner.shape)
    is_long = GRID_RUN * options.seconds >= LEAST_GRID_STEPS * step_seconds
    losses = search_rates(loss_at) if is_long else {}
    rate = min(losses, key=losses.get, default=USUAL_RATE)

    def left_to_train(pixels):
        predictions = (len(held_out) + len(test.labels)) * (1 + is_long)
        return max(end - time.time() - predictions * pixels * predicting_pace, 0.1)

    def epochs_at(pixels):
        return left_to_train(pixels) / (len(rows) * pixels * training_pace)

    # Enlarging small images much further costs epochs and shows nothing new.
    most = max(RESOLUTIONS[1], 1.35 * math.sqrt(math.prod(train.usual_size())))
    enough = enough_epochs(len(rows))
    fitting = [each for each in RESOLUTIONS if each <= most and epochs_at(each**2) >= enough]
    if (resolution := max(fitting, default=RESOLUTIONS[0])) != RESOLUTIONS[0]:
        tuner = Tuner(base, train, resolution)
    test_pixels, pixels = test.pixels(*tuner.shape), math.prod(tuner.shape)

    refits = bool(epochs_at(pixels) >= 1.6 * enough)
    network, epochs = tuner.train(rows, rate, left_to_train(pixels) * (0.4 if refits else 1))
    held_out_logits = predict(network, tuner.pixels[held_out], is_long)
    if refits:
        network, epochs = tuner.train(np.arange(len(train.labels)), rate, left_to_train(pixels))
    script.answer(
        held_out_logits,
        train.labels[held_out],
        predict(network, test_pixels, is_long),
        test,
        parameters=sum(each.numel() for each in network.parameters()),
        recipe={
            "rate": rate,
            "losses": losses,
            "inside": min(losses) < rate < max(losses) if losses else None,
            "shape": tuner.shape,
            "epochs": epochs,
            "refitted": refits,
            "bfloat16": BFLOAT16,
        },
    )


if __name__ == "__main__":
    main()
