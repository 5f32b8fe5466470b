"""Fixed recipes: bitnas's own head on frozen features, the same for every dataset."""

from dataclasses import replace
from functools import cache
from itertools import accumulate

import numpy as np
import torch

from benchmarks.searches import fetch_backbones
from bitnas.engine.features import Extractor
from bitnas.model.calibration import Calibration
from bitnas.model.metrics import score
from bitnas.model.ridge import Head, fit_head
from bitnas.model.runtime import measure_latency, open_session
from bitnas.model.task import Task
from bitnas.space import Cost, Signature, shrink
from bitnas.space.pretrained import BACKBONES, PretrainedDesign
from bitnas.training.export import to_onnx
from bitnas.training.features import extract
from bitnas.training.jobs import Member

_V4, _V3, _B0, _DINO, _NEXT = map(PretrainedDesign, BACKBONES)
_SMALL_DINO = replace(_DINO, resolution=112)
RECIPES = {
    "mobilenetv4": [_V4],
    "mobilenetv3": [_V3],
    "efficientnet": [_B0],
    "dinov2 at 112": [_SMALL_DINO],
    "dinov2": [_DINO],
    "both mobilenets": [_V4, _V3],
    "mobilenetv4 and efficientnet": [_V4, _B0],
    "the three CNNs": [_V4, _V3, _B0],
    "mobilenetv4, efficientnet and both dinov2": [_V4, _B0, _SMALL_DINO, _DINO],
    "convnext": [_NEXT],
    "efficientnet, convnext and dinov2": [_B0, _NEXT, _DINO],
    "all six": [_V4, _V3, _B0, _NEXT, _SMALL_DINO, _DINO],
}


class _InProcess:
    """Stands where the search has its workers, so that both fill the same feature cache."""

    busy, has_room = False, True

    def __init__(self, part):
        self._images = torch.tensor(part.images)

    def call(self, _, job, keep):
        keep(extract(job, self._images, torch.device("cpu")))


class Cook:
    """Follows recipes on one dataset. `folder` is a feature cache."""

    def __init__(self, dataset, folder):
        self._dataset, self._folder, self._files = dataset, folder, fetch_backbones()
        outputs = Task(dataset.classes).outputs
        self._signature = Signature.of(dataset.development.images.shape, outputs)
        self.features, self.latency_ms = cache(self._features), cache(self._latency_ms)

    def within(self, recipe, most_ms):
        """The recipe's designs, cut down until they are measured to fit, and their latency."""
        designs = [each.suited(self._signature) for each in RECIPES[recipe]]
        while (took := sum(map(self.latency_ms, designs))) > most_ms:
            share = min(most_ms / took, 0.95)
            smaller = [self._cut_down(each, share) for each in designs]
            if smaller == designs:
                break
            designs = smaller
        return designs, took

    def f1(self, designs):
        """On the test side, of one head on all the designs' taps."""
        train, test = zip(*map(self.features, designs), strict=True)
        starts = accumulate((each.shape[1] for each in train[:-1]), initial=0)
        blocks = [
            (slice(start + block.start, start + block.stop), weight)
            for start, design in zip(starts, designs, strict=True)
            for block, weight in design.blocks()
        ]
        part = self._dataset.development
        head = fit_head(np.hstack(train), blocks, part.labels, self._signature.outputs, part.groups)
        every = np.hstack(test).astype(np.float32)
        inputs = np.hstack([every[:, block] for block, _ in blocks])
        logits = ((inputs - head.mean) * head.scale) @ head.weight.T + head.bias
        calibration = Calibration.fit(head.logits, part.labels)
        probabilities = calibration.probabilities(logits[:, 0] if logits.shape[1] == 1 else logits)
        return score(self._dataset.test.labels, probabilities, calibration.threshold)["f1"]

    def _cut_down(self, design, share):
        limit = Cost(latency=share * design.cost(self._signature).latency)
        return shrink(design, self._signature, limit, keep_resolution=False)

    def _latency_ms(self, design):
        """Of the graph that a search would ship for it. The head's values do not matter."""
        outputs = self._signature.outputs
        row = np.full(design.width, 0.5, np.float32)
        head = Head(row, row, np.tile(row, (outputs, 1)), row[:outputs], 0.0, row[:0])
        member = Member(design, head.weights(), base=self._base(design))
        graph = to_onnx([member], self._signature, 1.0, 0.0)
        return measure_latency(open_session(graph), self._dataset.development.images[:1])

    def _base(self, design):
        return self._files[design.source]

    def _features(self, design):
        """Of the training and of the test side."""
        wanted, found = design.extractor(self._signature), []
        for part in (self._dataset.development, self._dataset.test):
            side, rows = replace(self._dataset, development=part), np.arange(len(part.labels))
            extractor = Extractor(_InProcess(part), side, self._signature, self._base, self._folder)
            extractor.compute(wanted, rows)
            found.append(extractor.read(wanted, rows))
        return found
