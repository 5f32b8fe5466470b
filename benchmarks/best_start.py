"""The control for searching at all: one known-good design, trained for the search's whole time."""

import numpy as np
import torch

from bitnas.model.metrics import evaluate
from bitnas.space import Signature
from bitnas.space.scratch import STARTS
from bitnas.training import tasks
from bitnas.training.jobs import Fold, Job, Member
from bitnas.training.loop import predict
from bitnas.training.network import load_member
from bitnas.workers.local import LocalWorkers

CORES = 2
ENDLESS = 10**6  # epochs: the time limit sets the length


def run(split, seconds, seed, search):
    """Of the starting designs, the one with the best validation fitness in `search`."""
    fitness = [trial["fitness"] or -1 for trial in search["trials"][: len(STARTS)]]
    start = int(np.argmax(fitness))
    dataset = split.load()
    part, test = dataset.development, dataset.test
    rows = np.arange(len(part.labels))
    job = Job(
        STARTS[start],
        Signature.of(part.images.shape),
        part.labels,
        (Fold(rows, rows[:0]),),
        ENDLESS,
        seed,
        seconds,
        threads=CORES,
    )
    with LocalWorkers(1, "cpu") as workers:
        trained = workers.submit(tasks.run_job, workers.share(part.path), job).result()

    network = load_member(Member(job.design, trained.weights), job.signature)
    logits = predict(network, torch.tensor(test.images), torch.arange(len(test.labels)))
    return {
        "test": evaluate(test.labels, logits.sigmoid().numpy(), 0.5, test.groups).flat("test_"),
        "parameters": network.layout.parameters,
        "start": start,
        "epochs": trained.epochs,
    }
