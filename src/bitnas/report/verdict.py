"""The comparison's result in plain words."""

from statistics import fmean

from bitnas.report.ranking import Contest, Scores, contender, runs_needed


def display_name(sampler: str) -> str:
    return "random search" if sampler == "random" else sampler.upper()


def verdict(scores: Scores, contests: list[Contest]) -> str:
    """Whether BUMDA wins, and whether anything beats random search."""
    means = {sampler: fmean(runs.values()) for sampler, runs in scores.items()}
    highest = max(means.values())
    leaders = [sampler for sampler, mean in means.items() if highest - mean < 1e-9]
    lead = f"Highest mean: {_listed(leaders)}, {highest:.4f}"
    if "random" in means and "random" not in leaders:
        lead += f", against {means['random']:.4f} for random search"
    if not contests:
        return f"Nothing was tested: no run pairs two samplers. {lead}."
    first = contender(scores)
    runs, needed = max(contest.runs for contest in contests), runs_needed(len(contests))
    if runs < needed:
        control = ", or whether anything beats random search" if "random" in scores else ""
        return (
            f"Too few runs to tell whether {display_name(first)} wins{control}. "
            f"Even a sampler that won every run would need {needed} runs to pass the test, and "
            f"each has at most {runs}. {lead}; that may be luck."
        )
    return " ".join([_about(first, contests), _about_random_search(contests), f"{lead}."])


def _about(sampler: str, contests: list[Contest]) -> str:
    beaten, stronger, level = _record(sampler, contests)
    outcome = "does not win" if stronger else "is not shown to win" if level else "wins"
    clauses = (("loses to", stronger), ("beats", beaten), ("cannot be told from", level))
    findings = [f"it {verb} {_listed(rivals)}" for verb, rivals in clauses if rivals]
    if not findings:
        return f"{display_name(sampler)} was not compared."
    return f"{display_name(sampler)} {outcome}: {'; '.join(findings)}."


def _about_random_search(contests: list[Contest]) -> str:
    beaten, stronger, level = _record("random", contests)
    if not (beaten or stronger or level):
        return "Random search was not compared."
    if stronger:
        finding = f"{_listed(stronger)} {'beat' if len(stronger) > 1 else 'beats'} random search."
    else:
        finding = "Nothing is shown to beat random search."
    return f"{finding} Random search beats {_listed(beaten)}." if beaten else finding


def _record(sampler: str, contests: list[Contest]) -> tuple[list[str], list[str], list[str]]:
    """The rivals that `sampler` beats, loses to, and cannot be told from."""
    better = {
        contest.rival if contest.sampler == sampler else contest.sampler: contest.better
        for contest in contests
        if sampler in (contest.sampler, contest.rival)
    }
    return (
        [rival for rival in better if better[rival] == sampler],
        [rival for rival in better if better[rival] == rival],
        [rival for rival in better if better[rival] is None],
    )


def _listed(samplers: list[str]) -> str:
    *others, last = map(display_name, samplers)
    return f"{', '.join(others)} and {last}" if others else last
