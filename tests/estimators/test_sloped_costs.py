"""Slopes on counts, costs and claims, against statsmodels' generalised linear models."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from amounts import draw
from four_tasks import make
from sklearn.metrics import d2_tweedie_score

import annealtree

each_power = pytest.mark.parametrize("power", [1, 1.3, 1.7, 2])


def policies(power, n=1500, seed=0):
    """Return totals whose rate rises by half for each 10 years of age, and is high in one band."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.uniform(20, 60, n), "engine": rng.uniform(0, 4, n)})
    X["noise"] = rng.normal(size=n)
    years = rng.uniform(0.2, 3, n)
    rate = 1.5 ** ((X["age"].to_numpy() - 40) / 10) * np.where(X["engine"] > 3, 8, 2)
    return X, years * draw(rate, power, rng, 0.5 / years), years, rate


def sloped(power, search="anneal", **params):
    return make(
        "regression", search, criterion="tweedie", tweedie_power=power, slopes=True, **params
    )


@each_power
@pytest.mark.parametrize("search", ["anneal", "greedy"])
def test_the_numbers_are_those_of_a_glm_on_the_same_terms(power, search):
    X, y, years, _ = policies(power)
    weight = np.random.default_rng(1).uniform(1, 2, len(y))
    model = sloped(power, search, max_terms=2).fit(X, y, weight, exposure=years)
    (slope,), leaf = model.tree_.slopes, model.apply(X)
    assert model.n_splits_ == 1 and slope.node == 0 and slope.feature == 0

    def glm(design, **options):
        family = sm.families.Tweedie(var_power=power) if power > 1 else sm.families.Poisson()
        return sm.GLM(y / years, design, family, var_weights=weight * years, **options).fit(
            tol=1e-12
        )

    leaves, steps = pd.get_dummies(leaf).to_numpy(float), slope.steps(X["age"].to_numpy())
    free = glm(np.column_stack([leaves, steps]))
    assert np.log(slope.change) == pytest.approx(free.params[-1], rel=0.05)  # it is rounded
    rest = glm(leaves, offset=np.log(slope.change) * steps)
    assert model.predict(X) == pytest.approx(rest.fittedvalues, rel=1e-5)
    explained = d2_tweedie_score(y / years, rest.mu, sample_weight=weight * years, power=power)
    assert model.loss_ == pytest.approx(1 - explained)


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_a_tuned_fit_finds_the_rates_and_every_use_agrees(power, tmp_path):
    X, y, years, rate = policies(power, 800)
    tuned = {"complexity": "auto", "min_samples_leaf": "auto", "max_terms": 4}
    model = sloped(power, **tuned).fit(X, y, exposure=years)
    assert np.abs(np.log(model.predict(X) / rate)).mean() < 0.1
    model.save(tmp_path / "costs.json")
    assert annealtree.load(tmp_path / "costs.json").export_text() == model.export_text()
    exec(model.export_python(), scope := {})
    exported = [scope["predict"](row) for row in X[:50].to_dict("records")]
    assert exported == pytest.approx(model.predict(X[:50]))

    X, y, years, rate = policies(power, 800, seed=1)
    doubled = model.refit(X, 2 * y, exposure=years)
    assert np.abs(np.log(doubled.predict(X) / (2 * rate))).mean() < 0.1
    leaves = annealtree.evaluate_tree(model, X, y, exposure=years, refit=False).leaves
    totals = pd.DataFrame({"expected": model.predict(X) * years, "years": years})
    totals = totals.groupby(model.apply(X)).sum()
    assert leaves["predicted"].tolist() == pytest.approx(list(totals["expected"] / totals["years"]))
