"""Made-up searches to render."""

from dataclasses import asdict, replace

import numpy as np

from bitnas.model.metrics import evaluate
from bitnas.report.summary import DrawnLayer, Mistake, SearchSummary, TrialPoint
from bitnas.space import Signature
from bitnas.space.scratch import EXTENDED_SPACE, lay_out


def make_summary(trials=12, images=200, space=EXTENDED_SPACE, shape=(32, 32, 1), **changes):
    rng = np.random.default_rng(0)
    labels = (np.arange(images) % 5 < 2).astype(np.uint8)
    probabilities = 1 / (1 + np.exp(-rng.normal(6.0 * labels - 3, 2.4))).astype(np.float32)
    bits = [{bit: int(rng.integers(2)) for bit in space.bit_names} for _ in range(trials)]
    layouts = [lay_out(space.decode(each), Signature.of((1, *shape))) for each in bits]
    outcomes = ["trained", *rng.choice(["trained", "cached", "stopped early", "failed"], trials)]
    points = [
        TrialPoint(n, 0.95 * rng.beta(12, 1.5), each.parameters, each.flops, outcomes[n], bits[n])
        for n, each in enumerate(layouts)
    ]
    wrong = np.flatnonzero((probabilities >= 0.5) != labels)[:8]
    summary = SearchSummary(
        name="parts",
        version=3,
        classes=("sound", "cracked"),
        threshold=0.5,
        evaluation=evaluate(labels, probabilities, 0.5, np.arange(images)),
        labels=labels,
        probabilities=probabilities,
        trials=points,
        winner=0,
        layers=[
            DrawnLayer("input", "grey", (1, 32, 32)),
            DrawnLayer("convolution", "3x3, 32", (32, 32, 32)),
            DrawnLayer("pool", "2x2", (32, 16, 16)),
            DrawnLayer("dropout", "0.2", (32, 16, 16)),
            DrawnLayer("head", "average", (32,)),
            DrawnLayer("dense", "24", (24,)),
            DrawnLayer("output", "sigmoid", (1,)),
        ],
        design=asdict(space.decode(bits[0])),
        members=5,
        parameters=layouts[0].parameters,
        flops=layouts[0].flops,
        bit_probabilities=[
            {
                bit: float(rng.beta(1 + bits[0][bit] * age, 1 + (1 - bits[0][bit]) * age))
                for bit in bits[0]
            }
            for age in range(-(-trials // 10))
        ],
        mistakes=[
            Mistake(
                f"batch/{index:04}.png",
                rng.integers(0, 256, shape, np.uint8),
                rng.random((4, 4), np.float32),
                int(labels[index]),
                float(probabilities[index]),
            )
            for index in wrong
        ],
        audit=["1,000 images: 400 cracked and 600 sound.", "3 duplicates were kept together."],
        recipe={"command": "bitnas search parts --seed 0", "data digest": "0123456789abcdef" * 2},
    )
    return replace(summary, **changes)


def with_predictions(summary, labels, probabilities):
    labels, probabilities = np.array(labels, np.uint8), np.array(probabilities, np.float32)
    evaluation = evaluate(labels, probabilities, summary.threshold, np.arange(len(labels)))
    return replace(
        summary, labels=labels, probabilities=probabilities, evaluation=evaluation, mistakes=[]
    )
