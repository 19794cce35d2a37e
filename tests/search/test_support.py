"""Each search refuses what its table says, honours the rest, and the guide shows that table."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from annealtree import OptimalTreeClassifier, rashomon_set, size_path
from annealtree.search import support
from annealtree.search.support import EXACT, RASHOMON, REFUSALS, SIZE_PATH, WHOLE_TREE

X = np.random.default_rng(0).integers(0, 4, (40, 2))
Y = X.sum(axis=1) > 3
SETTINGS = {
    **{f"search={name!r}": {"search": name} for name in support.SEARCHES},
    WHOLE_TREE: {"criterion": "f1"},
    "max_depth=None": {"max_depth": None},
    "max_split_features=2": {"max_split_features": 2},
    "monotonic_cst": {"monotonic_cst": [1, 0]},
    "fixed_splits": {"fixed_splits": {"": (0, 2)}},
    "max_variables": {"max_variables": 1},
    "a teacher of your own": {"teacher": LogisticRegression()},
    "robustness": {"robustness": 0.2},
    support.SLOPES: {"slopes": True},
}
CALLS = {SIZE_PATH: size_path, RASHOMON: lambda *given: rashomon_set(*given, 0.01).trees[0]}
COLUMNS = support.ANNEAL, *support.BASELINES, EXACT, WHOLE_TREE, SIZE_PATH, RASHOMON
GUIDE = Path(__file__).parents[2] / "docs" / "guide" / "estimators.md"


def is_cell(asked, search):
    return asked != search and not (asked == EXACT and search.startswith("search="))


def refuses(asked, search):
    # No depth limit needs the exact search, which `size_path` refuses.
    needed = [asked, EXACT] if asked == "max_depth=None" else [asked]
    return any(search in REFUSALS[name] for name in needed)


@pytest.mark.parametrize(
    ("asked", "search"), [(a, s) for a in REFUSALS for s in COLUMNS if is_cell(a, s)]
)
def test_a_search_honours_a_parameter_or_refuses_it_by_name(asked, search):
    params = {"max_depth": 1, "complexity": 0.05, "random_state": 0, "n_jobs": 1}
    params |= {"search": "exact"} if asked == "max_depth=None" else {}
    model = OptimalTreeClassifier(**params | SETTINGS[asked] | SETTINGS.get(search, {}))
    call = CALLS.get(search, OptimalTreeClassifier.fit)
    if refuses(asked, search):
        with pytest.raises(ValueError, match="cannot be combined") as refusal:
            call(model, X, Y)
        assert search in str(refusal.value)
        assert asked in str(refusal.value) or search not in REFUSALS[asked]
    else:
        result = call(model, X, Y)
        assert getattr(result, "trees", [result])[-1].score(X, Y) > 0.7


def test_the_guide_shows_the_table():
    section = GUIDE.read_text(encoding="utf-8").split("### What each search supports")[1]
    lines = [line for line in section.split("\n#")[0].splitlines() if line.startswith("|")]
    shown = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines[2:]]
    assert all((support.THESIS in no) == (support.LOCAL in no) for no in REFUSALS.values())
    columns = [search for search in COLUMNS if search != support.LOCAL]
    expected = [
        ["" if not is_cell(a, s) else "no" if refuses(a, s) else "yes" for s in columns]
        for a in REFUSALS
    ]
    assert [row[1:] for row in shown] == expected
    names = [row[0].replace("`", "").replace('"', "'").lower() for row in shown]
    assert names == [name.lower() for name in REFUSALS]
