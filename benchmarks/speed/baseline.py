"""The plain Optuna script that bitnas is timed against, as the libraries' tutorials write it.

    python -m benchmarks.speed.baseline FOLDER [--trials 50] [--epochs 10] [--bits STRING ...]

FOLDER holds train/, validation/ and test/, each with the classes 0/ and 1/. TPE searches the
paper's 29 bits, one trial at a time on all cores. The last line is JSON.
"""

import argparse
import json
import math
from pathlib import Path

import lightning
import numpy as np
import optuna
from lightning.pytorch.loggers import MLFlowLogger
from sklearn.metrics import f1_score
from torchvision import transforms
from torchvision.datasets import ImageFolder

from benchmarks import plain
from bitnas.space import Shape
from bitnas.space.scratch import PAPER_SPACE

IMAGE = Shape(1, 32, 32)


def f1(trainer, images):
    return f1_score(images.targets, np.nan_to_num(plain.logits(trainer, images)) > 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--bits", nargs="+", default=[], help="architectures to try first")
    options = parser.parse_args()
    lightning.seed_everything(options.seed)

    steps = [transforms.Grayscale(), transforms.Resize(IMAGE[1:]), transforms.ToTensor()]
    raw = ImageFolder(options.folder / "train", transforms.Compose(steps))
    pixels = np.stack([image for image, _ in raw])
    transform = transforms.Compose([*steps, transforms.Normalize(pixels.mean(), pixels.std())])
    train, validation, test = (
        ImageFolder(options.folder / side, transform) for side in ("train", "validation", "test")
    )
    best_f1, best_trainer = -math.inf, None

    def objective(trial):
        nonlocal best_f1, best_trainer
        bits = {name: trial.suggest_categorical(name, (0, 1)) for name in PAPER_SPACE.bit_names}
        logger = MLFlowLogger("baseline", tracking_uri="sqlite:///mlflow.db")
        logger.log_hyperparams(bits)
        design = PAPER_SPACE.decode(bits)
        trainer = plain.fit(design, IMAGE, train, options.epochs, validation, logger=logger)
        score = f1(trainer, validation)
        logger.log_metrics({"f1": score})
        if score > best_f1:
            best_f1, best_trainer = score, trainer
        return score

    sampler = optuna.samplers.TPESampler(seed=options.seed)
    study = optuna.create_study(sampler=sampler, direction="maximize")
    for string in options.bits:
        study.enqueue_trial(dict(zip(PAPER_SPACE.bit_names, map(int, string), strict=True)))
    study.optimize(objective, options.trials)
    scores = [trial.value for trial in study.trials]
    print("\n" + json.dumps({"validation_f1": scores, "test_f1": f1(best_trainer, test)}))


if __name__ == "__main__":
    main()
