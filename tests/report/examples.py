"""Made-up searches to render."""

from dataclasses import replace

import numpy as np

from bitnas.model.calibration import Calibration
from bitnas.model.task import Task
from bitnas.report.summary import (
    DrawnLayer,
    Network,
    OperatingPoint,
    Pictures,
    SearchSummary,
    TrialPoint,
    Weights,
)
from bitnas.space.scratch import EXTENDED_SPACE

LAYERS = [
    DrawnLayer("input", "grey", (1, 32, 32)),
    DrawnLayer("convolution", "3x3, 32", (32, 32, 32)),
    DrawnLayer("pool", "2x2", (32, 16, 16)),
    DrawnLayer("dropout", "0.2", (32, 16, 16)),
    DrawnLayer("head", "average", (32,)),
    DrawnLayer("dense", "24", (24,)),
    DrawnLayer("output", "sigmoid", (1,)),
]


def make_summary(
    trials=12,
    images=200,
    space=EXTENDED_SPACE,
    shape=(32, 32, 1),
    classes=("sound", "cracked"),
    **changes,
):
    rng = np.random.default_rng(0)
    if len(classes) == 2:
        labels = (np.arange(images) % 5 < 2).astype(np.int64)
        logits = rng.normal(6.0 * labels - 3, 2.4)
    else:
        labels = np.arange(images) % len(classes)
        signal = 4 * np.eye(len(classes))[labels] + 2.5 * np.eye(len(classes))[labels // 2 * 2]
        logits = rng.normal(signal, 1.5)
    probabilities = Calibration().probabilities(logits).astype(np.float32)
    bits = {bit: int(rng.integers(2)) for bit in space.bit_names}
    outcomes = ["trained", *rng.choice(["trained", "cached", "stopped early", "failed"], trials)]
    sizes = rng.lognormal(12, 1.5, trials).astype(int).tolist()
    points = [
        TrialPoint(
            n,
            0.95 * rng.beta(12, 1.5),
            size,
            outcomes[n],
            "pretrained" if n % 3 else "scratch",
            size / 1e5,
        )
        for n, size in enumerate(sizes)
    ]
    fields = space.decode(bits).fields()
    weights = Weights("tiny_net.in1k", "0123456789abcdef", "Apache-2.0")
    summary = SearchSummary(
        name="parts",
        version=3,
        classes=classes,
        threshold=0.5,
        evaluation=Task(classes).evaluate(labels, probabilities, 0.5, np.arange(images)),
        labels=labels,
        probabilities=probabilities,
        pictures=Pictures(
            rng.integers(0, 256, (images, *shape), np.uint8),
            [f"batch/{index:04}.png" for index in range(images)],
            np.arange(images),
        ),
        warnings=[],
        remarks=[],
        operating_points=[OperatingPoint(None, True, 0.5, 0.9, 0.1, 0.85)],
        trials=points,
        best_so_far=np.maximum.accumulate([point.f1 for point in points]).tolist(),
        validation_images=115,
        training_images=800,
        networks=[Network(points[0], LAYERS, fields), Network(points[-1], LAYERS, {}, weights)][
            :trials
        ],
        parameters=sizes[0],
        flops=100 * sizes[0],
        bits=bits,
        bit_probabilities=[
            {bit: float(rng.beta(1 + one * age, 1 + (1 - one) * age)) for bit, one in bits.items()}
            for age in range(-(-trials // 10))
        ],
        audit=["1,000 images: 400 cracked and 600 sound.", "3 duplicates were kept together."],
        recipe={"command": "bitnas search parts --seed 0", "data digest": "0123456789abcdef" * 2},
    )
    summary.pictures.attention = {at: rng.random((4, 4), np.float32) for at in summary.mistakes[:8]}
    return replace(summary, **changes)


def with_predictions(summary, labels, probabilities, kinds=()):
    labels, probabilities = np.array(labels), np.array(probabilities, np.float32)
    groups = np.arange(len(labels))
    evaluation = summary.task.evaluate(labels, probabilities, summary.threshold, groups, kinds)
    return replace(
        summary, labels=labels, probabilities=probabilities, evaluation=evaluation, pictures=None
    )
