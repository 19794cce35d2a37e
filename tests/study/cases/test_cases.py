"""The case studies: the stand-in cohorts, and both designs on files with a planted truth."""

import numpy as np
import pandas as pd
import pytest
from study_jobs import run_cells

from annealtree import load
from annealtree.study.cases import designs
from annealtree.study.cases.cohorts import Indicators, read_cohort
from annealtree.study.presentation import case_figures
from annealtree.study.presentation.catalogue import ITEMS
from annealtree.study.presentation.markup import markdown
from annealtree.study.profile import Profile

COLUMNS = {"features": ["size", "site"], "time": "years", "event": "relapsed", "horizon": 5}


def write_cohort(path, seed, n=400):
    """The drug cuts the hazard of gastric tumours tenfold, and raises the others' as much."""
    rng = np.random.default_rng(seed)
    site = rng.choice(["gastric", "bowel", "other"], n, p=[0.5, 0.25, 0.25])
    drug = rng.random(n) < 0.4
    time = rng.exponential(np.where(drug == (site == "gastric"), 20, 2))
    followed = rng.uniform(4, 15, n)
    table = pd.DataFrame(
        {
            "size": rng.integers(1, 4, n).astype(float),
            "site": site,
            "drug": np.where(drug, "imatinib", "none given"),
            "years": np.minimum(time, followed).round(1),
            "relapsed": (time <= followed).astype(int),
        }
    )
    table.loc[:2, "size"] = np.nan
    table.to_csv(path, index=False)
    return table


@pytest.fixture
def params(tmp_path):
    first, second = tmp_path / "our $1 cohort$.csv", tmp_path / "second.csv"
    write_cohort(first, 0), write_cohort(second, 1)
    own = COLUMNS | {"cohort": str(first)}
    return {
        "seed": 0,
        "starts": 2,
        "anneal_effort": 0.005,
        "forest_trees": 10,
        "splits": {"quick": 1},
        "sarcoma": own | {"min_samples_leaf": 35, "classification_depth": 1, "survival_depth": 1},
        "gist": own
        | {
            "validation": str(second),
            "treatment": "drug",
            "treated": "imatinib",
            "required_features": ["site"],
            "depths": {"quick": [1]},
            "leaf_shares": {"quick": [0.1]},
        },
    }


def run(profile, params):
    run_cells("05_case_studies", profile, case_studies=params)


def test_the_stand_ins_have_their_known_counts():
    sarcoma = read_cohort("rotterdam", {"features": ["size"], "time": "dtime", "event": "death"})
    assert (len(sarcoma.y), sarcoma.y["event"].sum()) == (2982, 1272)
    design = {"features": ["size"], "time": "rfstime", "event": "status", "treatment": "hormon"}
    first, second = (read_cohort(name, design) for name in ("rotterdam_node_positive", "gbsg"))
    assert (len(first.y), first.y["event"].sum(), first.treatment.sum()) == (1546, 1059, 339)
    assert (len(second.y), second.y["event"].sum(), second.treatment.sum()) == (686, 299, 246)
    assert set(first.X["size"]) == set(second.X["size"]) == set(sarcoma.X["size"])


def test_the_policy_design_finds_and_validates_a_planted_effect(params, tmp_path):
    profile = Profile("quick", tmp_path)
    run(profile, params)
    folder = designs.results_folder(profile)
    runs = pd.read_csv(folder / "gist_scores.csv")
    assert len(runs) == 4 and runs["uses_required"].all()
    # Half of the patients gain exp(-1/4) - exp(-5/2) from the right treatment.
    assert runs["gain"].to_numpy() == pytest.approx((np.exp(-0.25) - np.exp(-2.5)) / 2, abs=0.12)
    assert (runs["gain_low"] > 0).all()
    leaves = pd.read_csv(folder / "gist_leaves.csv")
    assert (leaves.groupby("method")["rows"].sum() == 397).all()
    tree = load(folder / "policy_thesis.json")
    patients = pd.DataFrame({"size": [1.0] * 3, "site": ["gastric", "bowel", "other"]})
    prescribed = tree.predict(Indicators(patients)(patients))
    assert prescribed.tolist() == ["imatinib", "none given", "none given"]
    assert all(path.is_file() for path in ITEMS["figure_6_4"](profile))
    assert "above zero for CART, OPT, OPT-SA, anneal" in case_figures.findings(profile, "policy")
    text = case_figures.score_table(profile, "policy").caption
    assert "our $1 cohort$.csv" in text and "stand-in" not in text


@pytest.mark.parametrize("design", ["sarcoma", "gist"])
def test_a_notebook_cannot_put_a_private_cohort_among_the_full_results(design, params, tmp_path):
    profile = Profile("full", tmp_path)
    with pytest.raises(ValueError, match=r"case_studies.share to true"):
        designs.open_cohort(profile, params, design)
    with pytest.raises(ValueError, match=r"case_studies.share to true"):
        run(profile, params)
    assert not profile.results.exists()


def test_the_second_cohort_is_optional(params, tmp_path):
    profile = Profile("quick", tmp_path)
    params["gist"]["validation"] = None
    run(profile, params)
    assert "not validated" in case_figures.table(profile, "gist_leaves").caption
    assert "gain over current" not in markdown(case_figures.score_table(profile, "policy"))


def test_the_mortality_design_leaves_out_and_counts_the_censored(params, tmp_path):
    profile = Profile("quick", tmp_path)
    run(profile, params)
    table = pd.read_csv(params["sarcoma"]["cohort"]).dropna()
    censored = (table["years"] < 5) & (table["relapsed"] == 0)
    died = (table["years"] <= 5) & (table["relapsed"] == 1)
    cohort = pd.read_csv(designs.results_folder(profile) / "sarcoma_cohort.csv").iloc[0]
    assert cohort["incomplete_left_out"] == 3
    assert cohort["censored_before_horizon"] == censored.sum()
    assert cohort["mortality_without_them"] == pytest.approx(died[~censored].mean())
    for design in ("classification", "survival"):
        assert "-SA" in markdown(case_figures.score_table(profile, design))


def test_the_figures_keep_the_first_limit_and_the_tables_every_one(params, tmp_path):
    profile = Profile("quick", tmp_path)
    params["leaf_limits"] = {"quick": [2, None]}
    params["sarcoma"] |= {"classification_depth": 3, "survival_depth": 3}
    run(profile, params)
    folder = designs.results_folder(profile)
    assert max(load(path).get_n_leaves() for path in folder.glob("*.json")) == 2
    runs = pd.read_csv(folder / "sarcoma_scores.csv")
    limited = runs["max_leaves"].notna()
    assert runs.loc[limited, "n_splits"].max() == 1 < runs.loc[~limited, "n_splits"].max()
    table = case_figures.score_table(profile, "survival").parts[0]
    assert table.index.get_level_values("leaf limit").tolist() == ["2"] * 4 + ["none"] * 4
    assert "With no limit it averages" in case_figures.findings(profile, "survival")


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"cohort": "data/own/absent.csv"}, FileNotFoundError, "neither a file nor"),
        ({"features": ["size", "grade"]}, ValueError, r"no column \['grade'\]"),
        ({"features": ["size", "years"]}, ValueError, "two roles"),
        ({"features": ["site"], "event": "size"}, ValueError, "neither 0 nor 1"),
        ({"horizon": 1826}, ValueError, "horizon"),
    ],
)
def test_a_mistake_in_the_parameters_is_named(params, tmp_path, change, error, message):
    params["sarcoma"] |= change
    with pytest.raises(error, match=message):
        run(Profile("quick", tmp_path), params)


def test_cohorts_must_code_a_feature_alike():
    encode = Indicators(pd.DataFrame({"grade": ["I", "II", "III"]}))
    with pytest.raises(ValueError, match="'grade' is numbers in one cohort"):
        encode(pd.DataFrame({"grade": [1, 2, 3]}))
