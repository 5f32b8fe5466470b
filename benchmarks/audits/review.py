"""How many labels, changed at random, `bitnas review` and cleanlab put at the top of their lists.

BITNAS_DATA=... python -m benchmarks.audits.review
"""

import argparse
import csv
import time
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np

import bitnas
from benchmarks.datasets import SPLITS, WORK
from bitnas.data.prepare import prepare
from bitnas.engine.feature_cache import open_cache
from bitnas.engine.weights import weights_of
from bitnas.settings import DataSettings
from bitnas.space import Signature
from bitnas.space.pretrained import BACKBONES, PretrainedDesign
from bitnas.tracking.store import state_folder

CHANGED = 0.08
DINOV2 = next(replace(each, integers=False) for each in BACKBONES if "dinov2" in each.model)


def write_changed(split, seed, path):
    """The split's training side, with some labels changed. Returns those images."""
    rows, rng = split.rows("train"), np.random.default_rng(seed)
    classes = sorted({row["label"] for row in rows})
    chosen = rng.choice(len(rows), round(CHANGED * len(rows)), replace=False)
    for at in chosen:
        rows[at]["label"] = rng.choice([name for name in classes if name != rows[at]["label"]])
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return {rows[at]["image"] for at in chosen}


def dinov2_features(dataset):
    """The last layer's class token and mean at 224 pixels. In floats, and cached."""
    part = dataset.development
    signature = Signature.of(part.images.shape)
    design = PretrainedDesign(DINOV2).extractor(signature)
    cache = open_cache(state_folder() / "features", design, signature, dataset.preprocessing)
    if missing := [row for row, image in enumerate(part.image_ids) if image not in cache]:
        import torch

        from bitnas.training.features import extract
        from bitnas.training.jobs import Extraction

        base = str(weights_of(DINOV2.source, None, print))
        job = Extraction(design, signature, base, np.array(missing))
        found = extract(job, torch.tensor(part.images), torch.device("cpu"))
        cache.add([part.image_ids[row] for row in missing], found.features)
    features = cache.read(part.image_ids).astype(np.float32)
    last = PretrainedDesign(DINOV2, levels="deepest", pools="average")
    return np.hstack([features[:, block] for block, _ in last.blocks()])


def by_cleanlab(dataset):
    """Its usual recipe, with the regularisation that gives the lowest cross-validated loss."""
    from cleanlab.rank import get_label_quality_scores
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss
    from sklearn.model_selection import StratifiedKFold, cross_val_predict
    from sklearn.preprocessing import scale

    part, features = dataset.development, scale(dinov2_features(dataset))
    models = (LogisticRegression(C=c, max_iter=1000) for c in (0.001, 0.003, 0.01, 0.03, 0.1))
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(features, part.labels))
    tried = (
        cross_val_predict(model, features, part.labels, cv=folds, method="predict_proba")
        for model in models
    )
    best = min(tried, key=lambda probabilities: log_loss(part.labels, probabilities))
    return [part.names[row] for row in np.argsort(get_label_quality_scores(part.labels, best))]


def measure(split, seed, **search):
    labels = Path(f"{split.name}-{seed}.csv")
    changed = write_changed(split, seed, labels)
    reading = {"labels": labels, "positive": split.positive, "test_fraction": 0}
    result = bitnas.search(split.archive, name=labels.stem, **reading, **search)
    started = time.process_time()
    ours = [each.image for each in bitnas.review(result.model).suspects]
    seconds = time.process_time() - started
    settings = DataSettings(**reading)
    dataset = prepare(split.archive, settings, state=state_folder(), name=None, large=True)
    found = [
        len(changed.intersection(ranked[: len(changed)])) / len(changed)
        for ranked in (ours, by_cleanlab(dataset))
    ]
    cells = split.name, seed, len(changed), *map("{:.1%}".format, found), f"{seconds:.1f}"
    print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", nargs="+", choices=SPLITS, default=["trash", "marmot_tables"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--pretrained", default="auto")
    parser.add_argument("--project", type=Path, default=WORK / "review")
    given = parser.parse_args()
    given.project.mkdir(parents=True, exist_ok=True)
    print("| Split | Seed | Changed | bitnas | cleanlab | CPU seconds |\n" + "|---" * 6 + "|")
    with chdir(given.project):
        for seed in range(given.seeds):
            for name in given.splits:
                measure(SPLITS[name], seed, trials=given.trials, pretrained=given.pretrained)
