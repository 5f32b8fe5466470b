import pytest

from bitnas import UserError
from bitnas.engine.presets import with_defaults
from bitnas.settings import SearchSettings


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("90s", 90), ("10m", 600), ("1h30m", 5400), ("1.5 Hours", 5400), (45, 45)],
)
def test_durations(text, seconds):
    assert SearchSettings.parse(time=text).time == seconds


@pytest.mark.parametrize(
    "options",
    [
        {"time": "soon"},
        {"time": "0s"},
        {"trials": 0},
        {"name": "../up"},
        {"name": "m.ONNX"},
        {"name": "肺" * 100},
        {"sampler": "best"},
        {"test_fraction": 1},
        {"group_pattern": "("},
        {"epoch": 3},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(UserError, match="--" + next(iter(options)).replace("_", "-")):
        SearchSettings.parse(**options)


@pytest.mark.parametrize(
    ("given", "time", "trials", "test_fraction"),
    [
        ({}, 300, None, 0.2),
        ({"trials": 5}, None, 5, 0.2),
        ({"protocol": "paper"}, None, 200, 0.1),
        ({"protocol": "paper", "trials": 5, "test_fraction": 0}, None, 5, 0),
    ],
)
def test_defaults_of_each_protocol(given, time, trials, test_fraction):
    settings = with_defaults(SearchSettings.parse(**given))
    assert (settings.time, settings.trials, settings.test_fraction) == (time, trials, test_fraction)
