"""A researcher's datasets and rivals show in the tables and figures, but move no verdict."""

import shutil

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from annealtree.study.data.catalogue import TASKS
from annealtree.study.paths import RESULTS
from annealtree.study.presentation import findings, style
from annealtree.study.presentation.catalogue import ITEMS
from annealtree.study.presentation.comparisons import Results
from annealtree.study.presentation.markup import flatten, markdown
from annealtree.study.profile import Profile

# Names that pandas would read as missing or as a number, and one that the thesis has too.
OWN = {"classification": "NA", "policy": "2024", "survival": "unemployment_", "regression": "a_b"}
RIVALS = {"CART": 0.123, "_forest": 0.456}


def copy_results(root, extend):
    """Copy three datasets a task from the committed results. Add one more, and two rivals."""
    source, folder = RESULTS / "full", root / "results" / "quick"
    shutil.copytree(source / "trees", folder / "trees")
    (folder / "details").mkdir()
    listing, shown = pd.read_csv(source / "datasets.csv"), pd.read_csv(source / "trees/index.csv")
    kept = {*listing.groupby("task").head(2)["dataset"], *shown["dataset"]}
    model = shown.groupby("task")["dataset"].first()
    by_method = [*TASKS, *(f"details/{task}" for task in TASKS), "timings"]
    per_dataset = [*by_method, "datasets", "effort", "untuned"]
    for name in (*per_dataset, "settings", "settings_timings", "equal_time"):
        table = pd.read_csv(source / f"{name}.csv")
        table = table[table["dataset"].isin(kept)]
        if extend and name in per_dataset:
            task = table.get("task", pd.Series(name.split("/")[-1], table.index))
            own = table[table["dataset"] == task.map(model)].assign(dataset=task.map(OWN))
            if name == "datasets":
                titles = own["dataset"].str.rstrip("_")
                table, own = table.assign(own=False), own.assign(own=True, title=titles)
            for score in {"thesis_score", "honest_score", "seconds"} & set(own):
                own[score] = np.where(own["method"] == "thesis", 9.0, 0.5)
            table = pd.concat([table, own])
        if extend and name in by_method:
            peer = table[table["method"] == "peer"]
            for rival, score in RIVALS.items():
                values = {"honest_score": score, "n_splits": np.nan, "train_loss": np.nan}
                values["thesis_score"] = np.nan if name == "survival" else score
                runs = peer.assign(method=rival, **{k: v for k, v in values.items() if k in peer})
                table = pd.concat([table, runs])
        table.to_csv(folder / f"{name}.csv", index=False)
    return Profile("quick", root)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return copy_results(tmp_path_factory.mktemp("plain"), extend=False)


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    return copy_results(tmp_path_factory.mktemp("extended"), extend=True)


def frames(name, profile):
    parts = ITEMS[name].make(profile).parts
    return [flatten(part)[0] for part in parts if isinstance(part, pd.DataFrame)]


@pytest.mark.parametrize(
    ("name", "task"),
    [("3_3", "classification"), ("4_2", "policy"), ("5_2", "survival"), ("regression",) * 2],
)
def test_a_table_by_dataset_has_every_dataset_and_method(name, task, extended):
    found = [frame for frame in frames(f"table_{name}", extended) if "dataset" in frame]
    assert found
    label = f"{OWN[task].rstrip('_')} (added)"
    for frame in found:
        assert frame["dataset"].iloc[-1] == label
        assert {"CART (added)", "_forest (added)", "anneal"} <= set(frame)
    own = found[0].iloc[-1]
    # No published value stands beside it, even if the thesis has a dataset of its name.
    assert own[Results(extended).methods(task)["thesis"]] == "9.0000"
    assert own["_forest (added)"] == ("" if task == "survival" else "0.4560")


def test_the_two_pages_of_classification_hold_each_dataset_once(extended):
    listed = [name for n in "23" for name in frames(f"table_3_{n}", extended)[-1]["dataset"]]
    assert len(listed) == len(set(listed)) == len(Results(extended).datasets("classification"))
    assert "in Table 3.3: NA" in markdown(ITEMS["table_3_2"].make(extended))


def test_a_page_without_datasets_says_so(plain):
    assert "None of this table's datasets" in ITEMS["table_3_3"].make(plain).caption


def test_the_means_count_the_added_dataset_and_say_so(plain, extended):
    n = len(Results(plain).datasets("classification"))
    before, after = (frames("table_3_1", profile)[2].iloc[-1] for profile in (plain, extended))
    expected = (n * float(before["OCT-SA"]) + 9) / (n + 1)
    assert float(after["OCT-SA"]) == pytest.approx(expected, abs=1e-4)
    assert after["CART (added)"] == "0.1230" != after["CART"]
    assert f"{n + 1} datasets (1 added)" in ITEMS["table_3_1"].make(extended).caption


def test_the_other_tables_and_the_findings_show_the_additions(plain, extended):
    assert frames("table_4_1", extended)[0]["dataset"].iloc[-1] == "2024 (added)"
    against = frames("table_anneal", extended)[0]["anneal against"]
    assert (against == "_forest (added)").sum() == len(TASKS)
    before, after = (frames("table_tuning", profile)[0] for profile in (plain, extended))
    added = after["task"].str.endswith("added datasets")
    assert added.sum() == len(before) and after[~added].reset_index(drop=True).equals(before)
    assert findings.our_annealer(Results(extended)).count("forest (added)") == len(TASKS)
    assert "forest (added)" in findings.scores(Results(extended), "policy")


def test_the_findings_say_when_one_split_decides_a_policy_s_interval(plain):
    results = Results(plain)
    runs = results.runs["policy"]
    lucky = (runs["dataset"] == runs["dataset"].iloc[0]) & (runs["split"] == 0)
    runs["gain_low"], runs["gain_high"] = 1.0 * lucky, 2.0 * lucky
    n_splits = len(runs[["dataset", "split"]].drop_duplicates())
    said = f"on 1 dataset, and below it on 0. Split by split, it lies above in 1 of {n_splits}, "
    assert findings.scores(results, "policy").count(f"{said}and below in 0.") == 4


def test_no_addition_moves_a_verdict(plain, extended):
    before, after = (markdown(ITEMS["table_verdicts"].make(p)) for p in (plain, extended))
    assert before == after
    gain = Results(extended).compare("survival", "thesis", "local", "honest_score")
    assert gain.mean < -1  # so it would have, had it counted


@pytest.mark.parametrize("name", ["3_2", "3_6", "4_5", "5_2", "regression"])
def test_a_figure_has_a_line_for_every_method(name, extended):
    figure = ITEMS[f"figure_{name}"].make(extended)
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert labels[-2:] == ["CART (added)", "_forest (added)"]
    heights = figure.axes[-1].lines[-1].get_ydata()
    assert np.isfinite(heights).all() and (name == "4_5" or np.allclose(heights, 0.456))


def test_a_tree_s_heading_counts_whole_splits_beside_a_rival(extended):
    figure = ITEMS["figure_3_3"].make(extended)
    plt.close(figure)
    assert figure.axes[0].get_title().splitlines()[1].split(". ")[0].split()[1].isdigit()


def test_many_methods_all_look_different():
    methods = ["peer", "anneal", *map(str, range(40))]
    looks = style.styles(methods)
    assert len({str(look) for look in looks.values()}) == len(methods)
    assert looks["anneal"] == style.styles(["anneal"])["anneal"]
