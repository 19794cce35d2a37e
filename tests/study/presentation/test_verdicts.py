import numpy as np
import pandas as pd
import pytest
from scipy import stats

from annealtree.study.data.catalogue import TASKS
from annealtree.study.experiments import protocol
from annealtree.study.experiments.paired import paired
from annealtree.study.presentation import verdicts
from annealtree.study.presentation.comparisons import Results
from annealtree.study.profile import Profile


def test_paired_comparisons_match_scipy():
    a, b = np.random.default_rng(0).normal(size=(2, 12))
    ours, theirs = paired(pd.Series(a - b)), stats.ttest_rel(a, b)
    assert (ours.low, ours.high, ours.p) == pytest.approx(
        (*theirs.confidence_interval(), theirs.pvalue)
    )
    assert paired(pd.Series([1e-12, 0.0, 0.0])).record == "0/3/0"


def invented_results(root, thesis_gain, honest_gain):
    """Write results in which the thesis's annealer gains so much on every dataset, give or take."""
    rng, folder = np.random.default_rng(0), root / "results" / "quick"
    (folder / "details").mkdir(parents=True)
    names, listing = list("abcdef"), []
    index = pd.MultiIndex.from_product(
        [names, [0], [3, 7], protocol.METHODS], names=["dataset", "split", "max_depth", "method"]
    )
    for task in TASKS:
        runs = index.to_frame(index=False)
        runs.to_csv(folder / "details" / f"{task}.csv", index=False)
        maximize = runs["dataset"].isin(names[:3]) & (task == "policy")
        gain = (runs["method"] == "thesis") * rng.uniform(0.9, 1.1, len(runs))
        gain *= np.where(maximize, 1, -1)
        runs.assign(
            thesis_score=0.5 + thesis_gain * gain, honest_score=0.5 + honest_gain * gain
        ).to_csv(folder / f"{task}.csv", index=False)
        listing += [(task, name, name, name in names[:3], 2.0) for name in names]
    columns = ["task", "dataset", "title", "maximize", "outcome_sd"]
    pd.DataFrame(listing, columns=columns).to_csv(folder / "datasets.csv", index=False)
    return Results(Profile("quick", root))


def test_a_policy_s_gain_respects_its_goal_and_its_unit(tmp_path):
    test = invented_results(tmp_path, 0.1, 0.1).compare("policy", "thesis", "local", "honest_score")
    assert (test.record, test.mean) == ("6/0/0", pytest.approx(0.05, abs=0.005))


@pytest.mark.parametrize("gain", [0.1, -0.1])
def test_verdicts_follow_the_results_on_each_score(gain, tmp_path):
    results = invented_results(tmp_path, gain, -gain)
    wording = "OCT-SA beats", "OST-SA beats", "OCT-SA has a lower", "OST-SA has a lower"
    claims = [claim for claim in verdicts._claims() if claim.text.startswith(wording)]
    assert len(claims) == 9
    for claim in claims:
        assert claim.test(results, "thesis_score").holds == (gain > 0)
        assert claim.test(results, "honest_score").holds == (gain < 0)
