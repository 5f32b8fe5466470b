"""The samplers as an Optuna user meets them."""

import copy
import hashlib
import json
import math
import subprocess
import sys
from functools import partial

import numpy as np
import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.testing import pytest_samplers
from optuna.trial import TrialState

from bitnas.samplers import BUMDASampler, GASampler, ILSSampler, SASampler

KINDS = [BUMDASampler, GASampler, SASampler, ILSSampler]
FORMS = {
    f"{kind.__name__}-{faithful}": partial(kind, faithful=faithful)
    for kind in KINDS
    for faithful in (False, True)
}
every_form = pytest.mark.parametrize("make", FORMS.values(), ids=FORMS)
every_default = pytest.mark.parametrize("make", KINDS)


def ones(trial, length=12):
    return sum(trial.suggest_int(f"b{bit}", 0, 1) for bit in range(length))


def new_study(sampler, direction="maximize", **options):
    return optuna.create_study(sampler=sampler, direction=direction, **options)


def run(sampler, objective, trials, **options):
    study = new_study(sampler, **options)
    study.optimize(objective, trials)
    return study


def strings(study):
    return [tuple(value for _, value in sorted(t.params.items())) for t in study.get_trials(False)]


class TestConformance(
    pytest_samplers.BasicSamplerTestCase, pytest_samplers.SingleOnlySamplerTestCase
):
    @pytest.fixture(params=KINDS)
    def sampler(self, request):
        return request.param


@every_default
def test_defaults_find_the_optimum_without_repeats_at_any_scale(make):
    study = run(make(1), ones, 70)
    assert study.best_value == 12
    assert len(set(strings(study))) == 70
    for scale in (-1e-9, -1e12):
        scaled = run(make(1), lambda t, s=scale: s * (ones(t) + 5), 30, direction="minimize")
        assert strings(scaled) == strings(study)[:30]


@every_default
def test_a_small_space_is_exhausted_before_any_repeat(make):
    def objective(trial):
        trial.suggest_categorical("kind", ["a", None, 2.5])
        return trial.suggest_int("size", -4, 8, step=3)

    assert len(set(strings(run(make(0), objective, 18))[:15])) == 15


@every_default
def test_integers_categories_and_conditional_parameters_are_optimised(make):
    def objective(trial):
        if trial.suggest_categorical("kind", ["a", "b", "c"]) != "c":
            return 100
        return abs(trial.suggest_int("size", 1, 50, log=True) - 37)

    assert run(make(0), objective, 70, direction="minimize").best_value <= 1


@pytest.mark.parametrize("kind", [BUMDASampler, GASampler])
def test_a_faithful_generation_can_be_asked_at_once(kind):
    serial, batched = (new_study(kind(3, faithful=True)) for _ in range(2))
    for study in (serial, batched):
        study.enqueue_trial({"b0": 1})
    serial.optimize(ones, 200)
    for _ in range(20):
        trials = [batched.ask() for _ in range(batched.sampler.independent_trials(batched))]
        values = [ones(trial) for trial in trials]
        assert batched.sampler.independent_trials(batched) == 0
        for trial, value in reversed(list(zip(trials, values, strict=True))):
            batched.tell(trial, value)
    assert strings(batched) == strings(serial)
    batched.optimize(ones, 3)
    assert batched.sampler.independent_trials(batched) == 7


def troubled(trial):
    if trial.number % 7 == 0:
        return math.nan
    value = ones(trial, 6)
    if trial.number % 7 == 3:
        raise optuna.TrialPruned
    if value % 2:
        value += trial.suggest_int("extra", 0, 2 + trial.number // 9) + trial.suggest_float(
            "x", 0, 1
        )
    return {5: -math.inf, 12: math.inf}.get(trial.number, value)


@every_form
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_new_sampler_goes_on_exactly_after_any_trial_of_a_troubled_study(make):
    unbroken, broken = new_study(make(5)), new_study(make(5))
    for study in (unbroken, broken):
        study.enqueue_trial({"b1": 1})
        ones(study.ask(), 3)  # Never finishes.
    unbroken.optimize(troubled, 32)
    for _ in range(32):
        broken.sampler = make(5)
        broken.optimize(troubled, 1)
    assert strings(broken) == strings(unbroken)


CONTINUE = """
import json, sys, optuna, bitnas.samplers
from optuna.storages.journal import JournalFileBackend, JournalStorage
assert "torch" not in sys.modules
for path, name, trials, length in json.loads(sys.argv[1]):
    kind, faithful = name.split("-")
    sampler = getattr(bitnas.samplers, kind)(2, faithful=faithful == "True")
    storage = path if "://" in path else JournalStorage(JournalFileBackend(path))
    study = optuna.load_study(study_name=name, storage=storage, sampler=sampler)
    study.optimize(lambda t: sum(t.suggest_int(f"b{i}", 0, 1) for i in range(length)), trials)
"""


def continue_elsewhere(jobs):
    return subprocess.Popen([sys.executable, "-c", CONTINUE, json.dumps(jobs)])


@pytest.mark.parametrize("backend", ["journal", "sqlite"])
def test_another_process_goes_on_exactly(tmp_path, backend):
    if backend == "journal":
        path = str(tmp_path / "study.log")
        storage = JournalStorage(JournalFileBackend(path))
    else:
        path = f"sqlite:///{tmp_path}/study.db"
        storage = optuna.storages.RDBStorage(path)
    objective = partial(ones, length=4)
    studies = {
        name: run(make(2), objective, 7, storage=storage, study_name=name)
        for name, make in FORMS.items()
    }
    assert continue_elsewhere([(path, name, 6, 4) for name in FORMS]).wait() == 0
    for name, make in FORMS.items():
        assert strings(studies[name]) == strings(run(make(2), objective, 13))


def test_processes_with_one_seed_do_not_repeat_each_other(tmp_path):
    path, names = str(tmp_path / "study.log"), [f"{kind.__name__}-False" for kind in KINDS]
    storage = JournalStorage(JournalFileBackend(path))
    studies = [run(None, ones, 1, storage=storage, study_name=name) for name in names]
    workers = [continue_elsewhere([(path, name, 12, 12) for name in names]) for _ in range(3)]
    assert [worker.wait() for worker in workers] == [0, 0, 0]
    assert [len(set(strings(study))) for study in studies] == [37] * 4


@every_default
def test_draws_stay_near_enqueued_strings_even_before_they_finish(make):
    study = new_study(make(0))
    for odd in range(6):
        study.enqueue_trial({f"b{bit}": int(bit != odd) for bit in range(40)})
    for _ in range(3):
        trials = [study.ask() for _ in range(8)]
        values = [ones(trial, 40) for trial in trials]
        assert min(values) >= 30  # A uniform draw has about 20.
        for trial, value in zip(trials, values, strict=True):
            study.tell(trial, value)
    assert len(set(strings(study))) == 24


@every_form
def test_threads_and_hyperband(make):
    def objective(trial):
        trial.report(value := ones(trial), 1)
        if trial.should_prune():
            raise optuna.TrialPruned
        return value

    study = new_study(make(0), pruner=optuna.pruners.HyperbandPruner(1, 9))
    study.optimize(objective, 30, n_jobs=3)
    assert len(study.get_trials(states=[TrialState.COMPLETE, TrialState.PRUNED])) == 30


def test_one_sampler_serves_two_studies_and_can_be_copied():
    sampler = BUMDASampler(0)
    run(sampler, lambda trial: -ones(trial), 15)
    second = run(copy.deepcopy(sampler), ones, 0)
    second.add_trials(run(BUMDASampler(0), ones, 16).trials)
    second.optimize(ones, 5)
    assert strings(second) == strings(run(BUMDASampler(0), ones, 21))


def test_bit_probabilities_move_towards_the_optimum():
    study = run(BUMDASampler(0), ones, 35)
    first, *_, last = generations = study.sampler.bit_probabilities(study)
    assert len(generations) == 4
    assert first == {f"b{bit}": 0.5 for bit in range(12)}
    assert 0.7 < np.mean(list(last.values())) < 1


@pytest.mark.parametrize("options", [{}, {"faithful": True}, {"population": 4}])
def test_bit_probabilities_on_the_class_use_the_settings_of_the_study(options):
    def objective(trial):
        trial.suggest_categorical("a", ["x", "y", "z"])
        return trial.suggest_float("ax", 0, 1) + ones(trial, 2)

    sampler, storage = BUMDASampler(0, **options), optuna.storages.InMemoryStorage()
    study = run(sampler, objective, 25, storage=storage)
    expected = sampler.bit_probabilities(study)
    assert list(expected[-1]) == ["b0", "b1"] and sum(expected[-1].values()) > 1.4
    loaded = optuna.load_study(study_name=study.study_name, storage=storage)
    assert BUMDASampler.bit_probabilities(study) == expected
    assert BUMDASampler.bit_probabilities(loaded) == sampler.bit_probabilities(loaded) == expected
    assert BUMDASampler.bit_probabilities(optuna.create_study()) == []


# What version 0.1.0 gives. A stored search must go on as it would have.
BINARY_DIGESTS = {
    "BUMDASampler-False": "bf56feb26c20",
    "BUMDASampler-True": "63b116d74405",
    "GASampler-False": "923572132b2f",
    "GASampler-True": "e8dbc3842b3e",
    "SASampler-False": "39ec85b586b9",
    "SASampler-True": "7293a8312026",
    "ILSSampler-False": "034708f7ff4a",
    "ILSSampler-True": "6e5f8c015486",
}


def binary_digest(make):
    weights = np.random.default_rng(0).integers(-999, 999, (14, 14))

    def objective(trial):
        bits = [trial.suggest_categorical(f"c{bit}", (0, 1)) for bit in range(8)]
        if trial.number % 13 == 5:
            raise optuna.TrialPruned
        bits += [trial.suggest_int(f"i{bit}", 0, 1) for bit in range(5)]
        bits.append(bits[0] and trial.suggest_int("conditional", 0, 1))
        return float(bits @ weights @ bits)

    return hashlib.sha256(repr(strings(run(make(7), objective, 90))).encode()).hexdigest()[:12]


@pytest.mark.parametrize("form", FORMS)
def test_binary_spaces_get_the_very_trials_of_the_first_release(form):
    assert binary_digest(FORMS[form]) == BINARY_DIGESTS[form]


@pytest.mark.parametrize("options", [{"seed": -1}, {"population": 1}])
def test_bad_settings_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        BUMDASampler(**options)


@pytest.mark.parametrize("kind", [BUMDASampler, GASampler, SASampler, ILSSampler])
def test_a_trial_that_was_half_asked_when_its_process_died_goes_on_the_same(kind):
    def bits(trial, count=16):
        return [trial.suggest_int(f"b{i}", 0, 1) for i in range(count)]

    unbroken, broken = (optuna.create_study(sampler=kind(seed=0)) for _ in range(2))
    for study in (unbroken, broken):
        study.optimize(lambda trial: sum(bits(trial)), 14)
    half_asked = broken.ask()
    bits(half_asked, 1)
    broken.sampler = kind(seed=0)
    assert bits(optuna.Trial(broken, half_asked._trial_id)) == bits(unbroken.ask())
