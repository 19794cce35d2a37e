"""Muting or recording a warning in one thread leaves every other thread, and the filters, alone."""

import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import annealtree
from annealtree.core.cautions import filters_restored, muted, recorded, warn


def test_a_muted_warning_is_still_given_in_another_thread():
    before = list(warnings.filters)
    with muted(), ThreadPoolExecutor(1) as pool:
        warn("here")
        assert warnings.filters == before
        with pytest.raises(UserWarning, match="there"):
            pool.submit(warn, "there").result()


def test_the_innermost_block_that_wants_a_warning_takes_it():
    with recorded() as messages, muted("Column .* is"), muted(category=FutureWarning):
        warn("Column 'a' is odd.")
        warn("Soon.", FutureWarning)
        warn("Leaf 3 is odd.")
    assert messages == ["Leaf 3 is odd."]
    with pytest.warns(UserWarning, match="after") as caught:
        warn("after")
    assert caught[0].filename == __file__


def test_filters_come_back_when_guarded_blocks_overlap():
    before = list(warnings.filters)
    filters_restored.__enter__()
    warnings.simplefilter("ignore")
    filters_restored.__enter__()
    filters_restored.__exit__()  # the first thread's block ends before the second's
    filters_restored.__exit__()
    assert warnings.filters == before


def test_the_library_warns_through_one_function_and_filters_only_openpyxl():
    root = Path(annealtree.__file__).parent
    setting = r"warnings\.warn\(|catch_warnings|simplefilter|filterwarnings"
    found = {
        path.name
        for path in root.rglob("*.py")
        if "study" not in path.relative_to(root).parts and re.search(setting, path.read_text())
    }
    assert found <= {"cautions.py", "workbook.py"}
