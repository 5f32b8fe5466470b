import numpy as np
import pytest
from sklearn.linear_model import Ridge

from bitnas.model import ridge
from bitnas.model.blend import blend

BLOCKS = [(slice(0, 10), 1.0), (slice(15, 40), 2.0)]


def data(classes, signal=1.0, count=120):
    rng = np.random.default_rng(0)
    labels, groups = rng.integers(0, classes, count), rng.integers(0, 50, count)
    features = rng.normal(size=(count, 40)) + signal * rng.normal(size=(classes, 40))[labels] / 3
    return features.astype(np.float16), labels, groups


def logits_of(head, features):
    read = np.hstack([features[:, block] for block, _ in BLOCKS])
    return ((read - head.mean) * head.scale) @ head.weight.T + head.bias


@pytest.mark.parametrize("classes", [2, 4])
def test_held_out_logits_are_those_of_a_fit_without_the_group(classes):
    features, labels, groups = data(classes)
    outputs = 1 if classes == 2 else classes
    head = ridge.fit_head(features, BLOCKS, labels, outputs, groups, penalty=0.3)
    read = np.hstack([features[:, block] for block, _ in BLOCKS])
    inputs = np.hstack([(read - head.mean) * head.scale, np.ones((len(read), 1))])
    targets, expected = (labels == classes - 1) - 1 / classes, np.empty(len(labels))
    for group in np.unique(groups):
        rest = groups != group
        fit = Ridge(0.3, fit_intercept=False).fit(inputs[rest], targets[rest])
        expected[~rest] = fit.predict(inputs[~rest])
    ours = head.logits.reshape(len(labels), -1)[:, -1]
    assert np.corrcoef(ours, expected)[0, 1] > 0.99999


def test_the_primal_form_gives_the_same_head(monkeypatch):
    features, labels, groups = data(3, count=600)
    dual = ridge.fit_head(features, BLOCKS, labels, 3, groups, penalty=1.0)
    monkeypatch.setattr(ridge, "_dual", ridge._primal)
    primal = ridge.fit_head(features, BLOCKS, labels, 3, groups, penalty=1.0)
    assert np.corrcoef(dual.weight.ravel(), primal.weight.ravel())[0, 1] > 0.99999
    assert (logits_of(primal, features).argmax(1) == labels).mean() > 0.8
    assert 0.7 < (primal.logits.argmax(1) == labels).mean() < 0.95


def test_labels_shared_only_within_groups_cannot_be_predicted():
    rng, groups = np.random.default_rng(0), np.arange(400) // 8
    features = rng.normal(size=(50, 40))[groups] + rng.normal(0, 0.05, (400, 40))
    labels = groups % 2

    def accuracy(groups):
        return ((ridge.fit_head(features, BLOCKS, labels, 1, groups).logits > 0) == labels).mean()

    assert accuracy(groups) < 0.7 < 0.9 < accuracy(np.arange(400))


def test_a_blend_takes_what_helps_drops_noise_and_keeps_its_limit():
    rng, groups = np.random.default_rng(0), np.arange(2000)
    labels = groups % 2
    first, second = (2 * (2 * labels - 1 + rng.normal(size=2000)) for _ in range(2))
    candidates = [each.astype(np.float32) for each in (first, rng.normal(size=2000), second, first)]
    costs = np.array([5, 1, 2, 3])

    def chosen(limit):
        def cost(members):
            return costs[members].sum() if costs[members].sum() <= limit else np.inf

        return set(blend(candidates, labels, groups, cost))

    assert chosen(np.inf) in ({0, 2}, {2, 3})
    assert chosen(2) == {2}
    assert chosen(0) == set()
