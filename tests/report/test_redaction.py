"""The report repeats notes and warnings, but none of the rare cells that they quote."""

import base64
import re

import numpy as np
import pandas as pd
import pytest

from annealtree.report.data import read_own_data, read_second_cohort
from annealtree.report.evidence import compare, fit_tree, stability, validate
from annealtree.report.page import render
from annealtree.report.redaction import common_text, plain, quotations, redacted

MARK = "SECRET"


def cohort(path, seed):
    rng, n = np.random.default_rng(seed), 120
    names = np.array([f'{MARK} O\'Neil {seed} "{k}"' for k in range(n)], dtype=object)
    rare, site = np.arange(n) % 3 == 0, rng.choice(["north", "south"], n)
    table = pd.DataFrame(
        {
            "remark": np.where(rare, names, site),
            "name": pd.Series(names).mask(rng.random(n) < 0.3),
            "dose": np.where(np.arange(n) % 5 == 0, names, rng.integers(50, size=n)),
            "twins": [f"{MARK.lower()} 0", *(f"{MARK} {k // 2}" for k in range(n - 1))],
            "ill": (rare | (site == "north")) ^ (rng.random(n) < 0.1),
            "arm": np.arange(n) // 2 % 2,
        }
    )
    path.write_text(table.to_csv(index=False) + f"Checked by {MARK},,,,,\n")
    return path


@pytest.mark.parametrize("treatment", [None, "arm"])
def test_no_rare_cell_of_either_cohort_reaches_the_page(tmp_path, treatment):
    data = read_own_data(
        cohort(tmp_path / "first.csv", 0), "ill", treatment=treatment, names={"name": "Name"}
    )
    fit = fit_tree(data, max_depth=2, search="greedy", complexity=0.01, n_estimators=2, n_jobs=1)
    comparison = compare(data, fit)
    second = read_second_cohort(cohort(tmp_path / "second.csv", 1), data, fit.tree)
    page = render(data, fit, comparison, stability(data, fit, 2), validate(second, fit, comparison))
    assert sum(MARK in note for note in data.notes) >= 3 and MARK in " ".join(second.warnings)
    assert "has unseen levels in 40 of 120 rows" in page and "north" in page + str(data.common)
    pictures = [base64.b64decode(found).decode() for found in re.findall(r"base64,([^\"]*)", page)]
    assert MARK not in "".join([page, *pictures]).upper()


def test_a_message_keeps_its_advice():
    message = "The model's 'dose' holds 'Ann', 'n/a'. Pass decimal=',' or use .astype('category')."
    assert redacted(message, quotations(["dose"])) == message.replace("Ann", "…")
    assert redacted("in 3 of 9 rows: 1234, 77. They", ()) == "in 3 of 9 rows: '…'. They"


def test_common_codes_may_be_quoted():
    table = pd.DataFrame({"status": [0, 1, 2] * 10, "id": range(100, 130)})
    assert common_text(table) == {"status", "id", "0", "1", "2"}


@pytest.mark.parametrize(
    ("warning", "expected"),
    [
        ("Few stay until horizon=2.5. Go earlier.", "Few stay until time 2.5. Go earlier."),
        ("It is thin. Set min_received to forbid it.", "It is thin."),
        ("It is text. Use .astype('category'). Or not.", "It is text. Or not."),
        ("Risks are too high: give cause.", "Risks are too high: give CAUSE."),
        ("Column 'a' of X leaks. See 'max_f(x). of X'.", "Column 'a' leaks. See 'max_f(x). of X'."),
    ],
)
def test_a_warning_loses_its_python_and_keeps_the_users_text(warning, expected):
    assert plain(warning) == expected
