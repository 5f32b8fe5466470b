"""How good a string each sampler finds, and what a trial costs.

    python -m benchmarks.samplers.strings [--seeds 100] [--problems NAME ...] [--tables NAME ...]

A run is scored by the true value of the string that a user would pick: the best one observed.
Results are cached in benchmarks/.work/ until Optuna or the samplers' source changes.
"""

import argparse
import hashlib
import math
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution
from optuna.samplers import TPESampler
from optuna.samplers._tpe.sampler import default_weights

import bitnas.samplers
from benchmarks.datasets import WORK
from benchmarks.samplers.problems import PROBLEMS, Problem
from bitnas.samplers import BUMDASampler, GASampler, ILSSampler, SASampler
from bitnas.samplers.bumda import BUMDA
from bitnas.samplers.conditions import UNKNOWN
from bitnas.samplers.domain import Choice, Domain
from bitnas.samplers.ga import GA
from bitnas.samplers.history import History
from bitnas.samplers.ils import ILS
from bitnas.samplers.sa import SA

CACHE = WORK / "samplers"
CORES = {"BUMDA": BUMDA, "GA": GA, "SA": SA, "ILS": ILS}
SAMPLERS = {"BUMDA": BUMDASampler, "GA": GASampler, "SA": SASampler, "ILS": ILSSampler}


class Run:
    """One seed's instance of a problem, which records what is evaluated on it."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.seed = problem, seed
        self._rng = np.random.default_rng([seed, 1])
        self.landscape = problem.build(self._rng)
        self.true: list[float] = []
        self.observed: list[float] = []

    def evaluate(self, string) -> float:
        self.true.append(float(self.landscape(string)))
        self.observed.append(self.true[-1] + self.problem.noise * self._rng.normal())
        return self.observed[-1]

    def curve(self):
        """After each evaluation, the true value of the best-looking string so far."""
        best = np.maximum.accumulate(self.observed)
        return np.array(self.true)[np.searchsorted(best, best)]


Search = Callable[[Run, int], None]


def search_at_random(run: Run, budget: int) -> None:
    rng = np.random.default_rng([run.seed, 2])
    for string in rng.integers(0, 2, (budget, run.problem.length), dtype=np.int8):
        run.evaluate(string)


def search_with_core(core, run: Run, budget: int, *, workers: int = 1, starts=()) -> None:
    """Drive a NumPy core. With several workers, a value arrives `workers` trials after its ask."""
    algorithm, rng = core(seed=run.seed), np.random.default_rng([run.seed, 2])
    strings = np.full((budget, run.problem.length), UNKNOWN, dtype=float)
    values = np.full(budget, np.nan)
    history = History.of(Domain([Choice(2)] * run.problem.length), strings, values, len(starts))
    running: deque[tuple[int, float]] = deque()
    for number in range(budget):
        if number < len(starts):
            strings[number] = starts[number]
        else:
            horizon = algorithm.horizon(number)
            seen = history.head(number if horizon is None else horizon)
            strings[number] = algorithm.propose(seen, number, rng)
        running.append((number, run.evaluate(strings[number].astype(np.int8))))
        if len(running) == workers:
            finished, value = running.popleft()
            values[finished] = value


def bit_space(length: int) -> dict[str, CategoricalDistribution]:
    return {f"b{bit:03}": CategoricalDistribution((0, 1)) for bit in range(length)}


def search_with_optuna(sampler, run: Run, budget: int) -> None:
    study = optuna.create_study(sampler=sampler(seed=run.seed), direction="maximize")
    space = bit_space(run.problem.length)
    for _ in range(budget):
        trial = study.ask(space)
        study.tell(trial, run.evaluate(np.array(list(trial.params.values()), dtype=np.int8)))


def search_with_tpe(run: Run, budget: int) -> None:
    """The very trials of Optuna's default TPESampler(seed), in a tenth of the time, by working
    on all bits at once. Each problem's first seed is checked against the real sampler."""
    rng, startup_rng = np.random.RandomState(run.seed), np.random.RandomState(run.seed)
    length = run.problem.length
    strings = np.zeros((budget, length), dtype=np.int8)

    def mixture(rows):
        """Kernel weights [K], and each kernel's chance of each bit value [length, 2, K]."""
        weights = np.append(default_weights(len(rows)), 1)
        chances = np.full((length, 2, len(weights)), 1 / len(weights))
        chances[:, :, :-1] += strings[np.sort(rows)].T[:, None] == np.arange(2)[:, None]
        return weights / weights.sum(), chances / chances.sum(axis=1, keepdims=True)

    def log_density(weights, chances, draws):
        terms = np.log(chances)[np.arange(length)[:, None], draws].sum(axis=0) + np.log(weights)
        top = terms.max(axis=1)
        return np.log(np.exp(terms - top[:, None]).sum(axis=1)) + top

    for number in range(budget):
        if number < 10:
            strings[number] = startup_rng.rand(length, 2).argmax(axis=1)
        else:
            ranking = np.argsort(-np.array(run.observed), kind="stable")
            good, bad = map(mixture, np.split(ranking, [min(math.ceil(0.1 * number), 25)]))
            kernels = rng.choice(len(good[0]), p=good[0], size=24)
            draws = (good[1][:, 0, kernels] < rng.rand(length, 24)).astype(int)
            gains = log_density(*good, draws) - log_density(*bad, draws)
            strings[number] = draws[:, gains.argmax()]
        run.evaluate(strings[number])

    if run.seed == 0:
        real = Run(run.problem, run.seed)
        search_with_optuna(TPESampler, real, budget)
        if real.observed != run.observed:
            raise SystemExit("Optuna's TPE has changed: use search_with_optuna for it instead.")


def curves(label: str, search: Search, problem: Problem, seeds: int, budget: int):
    """[seeds, budget] true values. `label` must tell this search from every other."""
    sources = sorted(Path(bitnas.samplers.__file__).parent.glob("*.py"))
    code = optuna.__version__ if label == "TPE" else [path.read_text() for path in sources]
    key = hashlib.sha256(repr((label, problem.name, seeds, budget, code)).encode()).hexdigest()
    path = CACHE / f"{key[:24]}.npy"
    if not path.exists():
        runs = [Run(problem, seed) for seed in range(seeds)]
        for run in runs:
            search(run, budget)
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, [run.curve() for run in runs])
    return np.load(path)


def print_table(header: list[str], rows) -> None:
    for cells in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(cells) + " |")
    print(flush=True)


def title(problem: Problem) -> str:
    return problem.name + " *" * problem.held_out


def targets(problems: list[Problem], seeds: int) -> None:
    """Default BUMDA at 50 and 100 evaluations against random search and TPE at 200."""

    def against(ours, theirs, within: int) -> list[str]:
        goal, gaps = theirs[:, -1].mean(), ours[:, within - 1] - theirs[:, -1]
        margin = 1.96 * gaps.std(ddof=1) / math.sqrt(seeds)
        reached = np.flatnonzero(ours.mean(axis=0) >= goal)
        return [
            f"{goal:.3f}",
            f"{gaps.mean():+.3f} ± {margin:.3f}",
            str(reached[0] + 1) if len(reached) else "over 100",
        ]

    def row(problem: Problem) -> list[str]:
        ours = curves("BUMDA", partial(search_with_core, BUMDA), problem, seeds, 100)
        random = curves("random", search_at_random, problem, seeds, 200)
        tpe = curves("TPE", search_with_tpe, problem, seeds, 200)
        return [title(problem), *against(ours, random, 50), *against(ours, tpe, 100)]

    header = ["Problem", "Random at 200", "BUMDA's lead at 50", "Reached after"]
    print_table([*header, "TPE at 200", "BUMDA's lead at 100", "Reached after"], map(row, problems))


def forms(problems: list[Problem], seeds: int) -> None:
    """Faithful / default at 200 evaluations, on a tenth of the seeds."""

    def cell(name: str, problem: Problem) -> str:
        means = []
        for faithful in (True, False):
            search = partial(search_with_core, partial(CORES[name], faithful=faithful))
            found = curves(f"{name} {faithful=}", search, problem, math.ceil(seeds / 10), 200)
            means.append(f"{found[:, -1].mean():.3f}")
        return " / ".join(means)

    rows = ([title(problem), *(cell(name, problem) for name in CORES)] for problem in problems)
    print_table(["Problem", *CORES], rows)


def parallel(problems: list[Problem], seeds: int) -> None:
    """30 evaluations with 1 / 8 workers, on a fifth of the seeds. The first six are enqueued:
    the best of 200 random strings, which is also the first column."""

    def search(core, workers: int, run: Run, budget: int) -> None:
        rng = np.random.default_rng([run.seed, 3])
        pool = rng.integers(0, 2, (200, run.problem.length), dtype=np.int8)
        starts = rng.permutation(pool[np.argsort(run.landscape(pool))[-6:]])
        search_with_core(core, run, budget, workers=workers, starts=starts)

    def row(problem: Problem) -> list[str]:
        cells = []
        for name, core in CORES.items():
            alone, together = (
                curves(f"{name} {n=}", partial(search, core, n), problem, math.ceil(seeds / 5), 30)
                for n in (1, 8)
            )
            cells.append(f"{alone[:, -1].mean():.3f} / {together[:, -1].mean():.3f}")
        return [title(problem), f"{alone[:, 5].mean():.3f}", *cells]

    print_table(["Problem", "Starts", *CORES], map(row, problems))


def cost(problems: list[Problem], seeds: int) -> None:
    """CPU milliseconds for an ask of 29 bits and a tell in memory, Optuna's own work included."""
    space, rng = bit_space(29), np.random.default_rng(0)
    samplers = {"Optuna's random": optuna.samplers.RandomSampler, "Optuna's TPE": TPESampler}
    for name, sampler in SAMPLERS.items():
        samplers |= {name: sampler, f"{name}, faithful": partial(sampler, faithful=True)}
    rows = {name: [name] for name in samplers}
    sizes, timed = (200, 1000, 5000), 10
    study = optuna.create_study(direction="maximize")
    for size in sizes:
        for bits in rng.integers(0, 2, (size - len(study.get_trials(False)), 29)).tolist():
            params = dict(zip(space, bits, strict=True))
            study.add_trial(
                optuna.create_trial(params=params, distributions=space, value=rng.random())
            )
        for name, sampler in samplers.items():
            study.sampler = sampler(seed=0)
            seconds = []
            for _ in range(timed):
                started = time.process_time()
                study.tell(study.ask(space), rng.random())
                seconds.append(time.process_time() - started)
            rows[name].append(f"{1000 * np.median(seconds):.1f}")
    print_table(["Sampler", *(f"{size} trials" for size in sizes)], rows.values())


def main() -> None:
    tables = {table.__name__: table for table in (targets, forms, parallel, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--problems", nargs="+", choices=[problem.name for problem in PROBLEMS])
    parser.add_argument("--seeds", type=int, default=100)
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    problems = [p for p in PROBLEMS if not options.problems or p.name in options.problems]
    for name in options.tables:
        print(" ".join(str(tables[name].__doc__).split()), end="\n\n")
        tables[name](problems, options.seeds)


if __name__ == "__main__":
    main()
