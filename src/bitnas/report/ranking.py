"""Which samplers differ by more than luck: Wilcoxon's signed-rank test with Holm's correction.

Runs with one number share a seed and a split, so samplers are compared run by run. Only the two
questions of the study are tested (BUMDA against each, and each against random search), because
every further pair would make the correction stricter for all.
"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

LEVEL = 0.05
Scores = dict[str, dict[int, float]]  # by sampler, then by run


@dataclass
class Contest:
    sampler: str
    rival: str
    wins: int
    ties: int
    losses: int
    mean_difference: float
    p: float
    holm_p: float
    better: str | None  # None where the difference may be luck

    @property
    def runs(self) -> int:
        return self.wins + self.ties + self.losses


def contender(scores: Scores) -> str:
    """The sampler that is tested against each other one: BUMDA, or without it the first."""
    return "bumda" if "bumda" in scores else min(scores, key=lambda name: name == "random")


def hold_contests(scores: Scores) -> list[Contest]:
    first = contender(scores)
    pairs = [(first, rival) for rival in scores if rival != first]
    pairs += [(sampler, "random") for sampler in scores if sampler not in (first, "random")]
    paired = {
        (sampler, rival): differences
        for sampler, rival in pairs
        if (differences := _differences(scores.get(sampler, {}), scores.get(rival, {})))
    }
    tests = [_signed_rank_test(differences) for differences in paired.values()]
    corrected = holm([p for p, _ in tests])
    return [
        Contest(
            sampler,
            rival,
            wins=sum(difference > 0 for difference in differences),
            ties=differences.count(0),
            losses=sum(difference < 0 for difference in differences),
            mean_difference=float(np.mean(differences)),
            p=p,
            holm_p=holm_p,
            better=None if holm_p >= LEVEL else sampler if ahead else rival,
        )
        for ((sampler, rival), differences), (p, ahead), holm_p in zip(
            paired.items(), tests, corrected, strict=True
        )
    ]


def holm(p_values: list[float]) -> list[float]:
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return [min(float(p), 1.0) for p in corrected]


def runs_needed(contests: int) -> int:
    """The fewest runs in which winning them all, with p = 2 / 2^runs, survives the correction."""
    return int(np.log2(2 * contests / LEVEL)) + 1


def _differences(first: dict[int, float], second: dict[int, float]) -> list[float]:
    # Rounded, so that the last bits of a float cannot break a tie.
    return [round(first[run] - second[run], 9) for run in first if run in second]


def _signed_rank_test(differences: list[float]) -> tuple[float, bool]:
    """The exact two-sided p-value, and whether the ranks favour the first sampler.

    F1 scores tie often, and with ties SciPy's test approximates, or takes seconds.
    """
    unequal = np.array([difference for difference in differences if difference])
    ranks = (2 * rankdata(np.abs(unequal))).astype(int)  # doubled, since ties give halves
    won, lost = ranks[unequal > 0].sum(), ranks[unequal < 0].sum()
    chance_of_sum = np.ones(1)  # if a coin decided who wins each run
    for rank in ranks:
        chance_of_sum = (np.pad(chance_of_sum, (0, rank)) + np.pad(chance_of_sum, (rank, 0))) / 2
    return min(1.0, 2 * float(chance_of_sum[: min(won, lost) + 1].sum())), bool(won > lost)
