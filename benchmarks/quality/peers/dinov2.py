"""Logistic regression on DINOv2-small's last layer at 224 pixels, in plain PyTorch float32.

The features are the class token and the mean of the patches, as in DINOv2's own linear probe.
The penalty is chosen on five folds that keep groups whole.
"""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.quality.peers import script
from bitnas.data.splits.folds import assign_folds

MODEL = "vit_small_patch14_dinov2.lvd142m"
SIDE, BATCH, FOLDS = 224, 8, 5
STRENGTHS = (1e-5, 1e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 1.0, 10.0, 100.0)  # scikit-learn's C


@torch.inference_mode()
def features(network, side):
    found = []
    for batch in side.pixels(SIDE, SIDE).split(BATCH):
        tokens = network.forward_features(script.normalised(network, batch / 255))
        found.append(torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1))
    return torch.cat(found).numpy()


def regression(strength=1.0):
    return LogisticRegression(C=strength, class_weight="balanced", max_iter=1000, warm_start=True)


def out_of_fold(inputs, side):
    """For each strength, a held-out logit for every image."""
    folds = assign_folds(side.labels, side.groups, FOLDS, 0)
    found = {strength: [] for strength in STRENGTHS}
    for fold in np.unique(folds):
        head, held_out = regression(), folds == fold
        for strength, logits in found.items():
            head.set_params(C=strength).fit(inputs[~held_out], side.labels[~held_out])
            logits.append(head.decision_function(inputs[held_out]))
    places = np.argsort(np.argsort(folds, kind="stable"))
    return {strength: np.concatenate(logits)[places] for strength, logits in found.items()}


def main():
    options = script.parser_for(__doc__).parse_args()
    train, test = script.read_sides(options)
    network = script.pretrained(MODEL, options.weights, img_size=SIDE).eval()
    scaler = StandardScaler()
    inputs = scaler.fit_transform(features(network, train))
    test_inputs = scaler.transform(features(network, test))
    with threadpool_limits(1):  # On matrices this small, more threads are slower.
        held_out = out_of_fold(inputs, train)
        losses = {c: script.calibrated_loss(each, train.labels) for c, each in held_out.items()}
        best = min(losses, key=losses.get)
        head = regression(best).fit(inputs, train.labels)
    script.answer(
        held_out[best],
        train.labels,
        head.decision_function(test_inputs),
        test,
        parameters=sum(each.numel() for each in network.parameters()) + head.coef_.size,
        recipe={"C": best, "losses": losses, "inside": best in STRENGTHS[1:-1]},
    )


if __name__ == "__main__":
    main()
