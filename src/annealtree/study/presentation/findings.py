"""What the results of the thesis's chapters 3 to 5 say, in sentences, whatever the profile."""

import numpy as np

from annealtree.explain.words import counted
from annealtree.study.experiments.paired import Paired
from annealtree.study.presentation.comparisons import NAMES, SCORES, Results, means
from annealtree.study.presentation.markup import escape


def extent(results: Results) -> str:
    """Say what the results rest on."""
    sizes = [f"{results.extent(task, runs)} for {task}" for task, runs in results.runs.items()]
    n_splits = max(runs["split"].nunique() for runs in results.runs.values())
    return (
        f"These results are of the `{results.profile.name}` profile: {', '.join(sizes)}, with "
        f"{counted(n_splits, 'random split')} of each."
    )


def scores(results: Results, task: str) -> str:
    """Compare the thesis's annealer with the methods it was published against, on each score."""
    names, depth = NAMES[task], results.depths(task)[-1]
    lines = [f"At depth {depth}, over {results.extent(task, results.runs[task])}:\n"]
    for score in SCORES if task in ("classification", "survival") else SCORES[1:]:
        against = [
            _against(results.compare(task, "thesis", other, score), names[other])
            for other in ("local", "peer")
        ]
        measure = "held-out reward" if task == "policy" else score.replace("_", " ")
        lines.append(f"- On the {measure}, {names['thesis']} is {', and '.join(against)}.")
    if task == "policy":
        lines += _over_one_treatment(results)
    return "\n".join(lines)


def our_annealer(results: Results) -> str:
    """Compare our annealer with every other method, on the honest score."""
    lines = ["On the honest score, at the greatest depth:\n"]
    for task in NAMES:
        against = [
            _against(results.compare(task, "anneal", other, "honest_score"), escape(label))
            for other, label in results.methods(task).items()
            if other != "anneal"
        ]
        lines.append(f"- For {task}, ours is {'; '.join(against)}.")
    return "\n".join(lines)


def _against(test: Paired, other: str) -> str:
    if np.isnan(test.low):
        return f"not testable against {other}, for want of datasets"
    verdict = "better than" if test.low > 0 else "worse than" if test.high < 0 else None
    return f"{verdict or 'not clearly different from'} {other} (gain {test})"


def _over_one_treatment(results: Results) -> list[str]:
    runs = results.at_depth("policy")
    above, below = (means(runs, "gain_low") > 0).sum(), (means(runs, "gain_high") < 0).sum()
    lines = []
    for method, label in results.methods("policy").items():
        # One split can decide a dataset's mean, since a tree of one leaf has no width.
        own = runs[runs["method"] == method]
        lines.append(
            f"- The mean interval of {escape(label)} lies above the best single treatment on "
            f"{counted(above[method], 'dataset')}, and below it on {below[method]}. Split by "
            f"split, it lies above in {(own['gain_low'] > 0).sum()} of {len(own)}, and below in "
            f"{(own['gain_high'] < 0).sum()}."
        )
    return lines
