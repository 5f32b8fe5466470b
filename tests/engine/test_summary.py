import numpy as np

from bitnas.engine.summary import operating_points
from bitnas.model.evidence import recall_target
from tests.model.test_evidence import held_out


def test_each_operating_point_is_what_the_threshold_command_would_set():
    validated = held_out(100, 0)
    points = [each for each in operating_points(validated, 0.5) if each.required]
    assert [each.required for each in points] == [0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98]
    assert [each.assured for each in points] == [True] * 6 + [False]
    for each in points:
        assert each.threshold == recall_target(each.required, validated).threshold
        flagged = validated.probabilities >= each.threshold
        rates = [flagged[validated.labels == label].mean() for label in (0, 1)]
        np.testing.assert_allclose([each.false_alarms, each.recall], rates)
        assert each.recall > each.required
