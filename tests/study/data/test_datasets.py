"""The catalogue and the loaders, against the sizes that the thesis publishes."""

import os
import re

import numpy as np
import pandas as pd
import pytest

from annealtree.study import datasets
from annealtree.study.data import catalogue, download, packaged

needs_mirror = pytest.mark.skipif(
    not os.environ.get(download.MIRROR), reason=f"{download.MIRROR} is not set"
)


def thesis_sizes(table):
    return datasets.published(table).set_index("dataset")


def assert_ready_for_any_method(data):
    assert (data.X.dtypes == np.float64).all()
    assert np.isfinite(data.X.to_numpy()).all()
    assert len(data.y) == len(data.X)
    assert data.entry.target not in data.X


def assert_has_the_thesis_size(data):
    size = thesis_sizes("thesis_table_3_2").loc[data.entry.title]
    assert data.X.shape == (size["n"], size["p"])
    assert np.unique(data.y).tolist() == list(range(int(size["classes"])))
    assert_ready_for_any_method(data)


def test_the_catalogue_follows_the_published_tables():
    for task, table in [("classification", "3_2"), ("policy", "4_2"), ("survival", "5_2")]:
        titles = [entry.title for entry in catalogue.entries(task).values()]
        assert titles == thesis_sizes(f"thesis_table_{table}").index.tolist()
    assert [len(datasets.names(task)) for task in datasets.TASKS] == [61, 10, 10, 10]
    assert set(datasets.published("optima")["dataset"]) <= set(datasets.names("classification"))


@pytest.mark.parametrize("section", catalogue.SECTIONS)
def test_every_entry_has_a_checked_source_and_its_credit(section):
    for entry in catalogue.entries(section).values():
        assert entry.licence and entry.credit
        assert entry.file or entry.packaged or entry.rebuilt
        assert set(entry.drop) <= set(entry.columns or entry.drop)
        if entry.file:
            assert entry.url.startswith("https://") or entry.by_hand
            assert re.fullmatch("[0-9a-f]{64}", entry.sha256 + entry.values_sha256)


def test_packaged_classification_sets_have_the_thesis_size(monkeypatch):
    monkeypatch.setenv(download.MIRROR, "a folder that must not be looked for")
    loaded, skipped = datasets.load_available("classification", packaged=True)
    assert len(loaded) >= 12 and not skipped
    for data in loaded.values():
        assert_has_the_thesis_size(data)


@needs_mirror
@pytest.mark.parametrize("name", datasets.names("classification"))
def test_every_classification_set_has_the_thesis_size(name):
    assert_has_the_thesis_size(datasets.load("classification", name))


@needs_mirror
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_packaged_copies_hold_the_originals_rows(task):
    def rows_by_outcome(data):
        # Labels may be spelt differently, so the classes are compared without them.
        values = data.X.to_numpy()
        if task == "regression":
            return np.sort(np.column_stack([values, data.y]), axis=0)
        return np.vstack(sorted(values[data.y == k].mean(axis=0).tolist() for k in set(data.y)))

    for name in datasets.names(task, packaged=True):
        copy, original = datasets.load(task, name, packaged=True), datasets.load(task, name)
        assert list(copy.X) == list(original.X)
        tolerance = {"concrete": 0.06, "iris": 0.01}.get(name, 1e-9)  # as their notes say
        np.testing.assert_allclose(
            rows_by_outcome(copy), rows_by_outcome(original), atol=tolerance, err_msg=name
        )


@pytest.mark.parametrize("name", datasets.names("survival"))
def test_survival_sets_have_the_thesis_size(name):
    data = datasets.load("survival", name, packaged=True)
    size = thesis_sizes("thesis_table_5_2").loc[data.entry.title]
    assert data.X.shape == (size["n"], size["p"])
    assert data.y.dtype.names == ("event", "time")
    assert data.y["time"].min() >= 0 and 0 < data.y["event"].mean() < 1
    assert_ready_for_any_method(data)


@pytest.mark.parametrize("name", datasets.names("policy", packaged=True))
def test_a_dose_goes_to_its_nearest_level_and_is_a_feature_in_regression(name):
    data = datasets.load("policy", name, packaged=True)
    least = [min(abs(dose - level) for level in data.doses) for dose in data.dose]
    np.testing.assert_allclose(abs(data.dose - data.treatment), least, atol=1e-9)
    assert sorted(set(data.treatment)) == data.doses
    regression = datasets.load("regression", name, packaged=True)
    np.testing.assert_array_equal(regression.X.pop(data.entry.treatment), data.dose)
    pd.testing.assert_frame_equal(regression.X, data.X)
    assert_ready_for_any_method(data)


def test_policies_point_the_way_the_thesis_says():
    senses = thesis_sizes("thesis_table_4_2")["policy"]
    for entry in catalogue.entries("policy").values():
        assert entry.maximize == (senses[entry.title] == "maximization")


@needs_mirror
def test_the_mirror_has_the_other_tables():
    for task in ("policy", "regression"):
        assert not datasets.load_available(task)[1]
    compas = datasets.load_compas()
    assert compas.shape == (6907, 10)
    agrees = (compas["decile_score"] >= 5) == compas["two_year_recid"]
    assert agrees.mean() == pytest.approx(0.660, abs=5e-4)
    assert np.bincount(datasets.load_fourclass().y).tolist() == [555, 307]


def test_grocery_prices_do_not_give_the_purchase_away():
    data = datasets.load("policy", "grocery_pricing")
    assert not data.entry.comparable
    assert len(set(data.groups)) == 801 and data.y.sum() == 2306
    assert pd.Series(data.y).groupby(data.dose).mean().max() < 0.15


def test_support2_comes_with_its_gaps_and_without_its_leaks():
    data = datasets.load_support2()
    assert data.X.shape == (9105, 30) and len(data.X.dropna()) == 530
    assert data.y["event"].sum() == 6201
    assert not {"sfdm2", "dnr", "surv2m", "surv6m", "pid"} & set(data.X)


def test_errors_say_what_to_do(monkeypatch):
    with pytest.raises(ValueError, match="Choose from classification"):
        datasets.names("ranking")
    with pytest.raises(ValueError, match=r"Choose from .*iris"):
        datasets.load("classification", "irises")
    with pytest.raises(datasets.DatasetUnavailable, match="packaged=False"):
        datasets.load("classification", "banknote_authentication", packaged=True)
    monkeypatch.delenv(download.MIRROR, raising=False)
    with pytest.raises(datasets.DatasetUnavailable, match=r"Sign in .*cardekho_car_data\.csv"):
        datasets.load("policy", "used_car")
    monkeypatch.setattr(packaged, "find_spec", lambda name: None)
    with pytest.raises(datasets.DatasetUnavailable, match="pip install"):
        datasets.load("classification", "zoo", packaged=True)
