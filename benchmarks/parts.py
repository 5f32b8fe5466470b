"""Scores a search's shipped networks again with the last steps left out, training nothing."""

import json

from safetensors import safe_open

from bitnas.model.card import WEIGHTS_FILE, ModelCard, stamp
from bitnas.model.classifier import Classifier
from bitnas.model.metrics import evaluate
from bitnas.space import Signature
from bitnas.space.scratch import ScratchDesign
from bitnas.training.export import to_onnx
from bitnas.training.jobs import Member

# Both are uncalibrated, at a threshold of 0.5. The second is the winner's network alone.
PARTS = {"no-calibration": slice(None), "one-network": slice(1)}


def shipped_members(project):
    (path,) = project.glob(f"mlruns/artifacts/**/{WEIGHTS_FILE}")
    with safe_open(path, "numpy") as file:
        designs = json.loads(file.metadata()["bitnas"])["designs"]
        members = [Member(ScratchDesign(**design), {}) for design in designs]
        for key in list(file.keys()):
            index, name = key.split(".", 1)
            members[int(index)].weights[name] = file.get_tensor(key)
    return members


def rescore(project, split):
    members, dataset = shipped_members(project), split.load()
    test, card = dataset.test, ModelCard(dataset.classes, dataset.preprocessing, 0.5)

    def scores(kept):
        graph = stamp(to_onnx(kept, Signature.of(test.images.shape), 1 / len(kept), 0.0), card)
        probabilities = Classifier(graph).probabilities(test.images)
        return {"test": evaluate(test.labels, probabilities, 0.5, test.groups).flat("test_")}

    return {name: scores(members[part]) for name, part in PARTS.items()}
