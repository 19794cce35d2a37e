"""Every search with the JIT off and with bounds checks, since compiled kernels check no index."""

import json
import os
import subprocess
import sys

import pytest
import tiny_fits


def run_script(name, **settings):
    script = os.path.join(os.path.dirname(tiny_fits.__file__), name)
    command, env = [sys.executable, script], os.environ | settings
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_same_as_compiled(results):
    expected = tiny_fits.results()
    assert results.keys() == expected.keys()
    for name, (text, objective) in expected.items():
        assert results[name] == [text, pytest.approx(objective)], name


def test_plain_python_finds_the_same_trees():
    # numpy raises IndexError here for what would be a stray read or write in compiled code.
    results, uncalled = run_script("tiny_fits.py", NUMBA_DISABLE_JIT="1")
    assert not uncalled
    assert_same_as_compiled(results)


@pytest.mark.boundscheck
def test_compiled_code_stays_within_bounds(tmp_path):
    results, _ = run_script("tiny_fits.py", NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(tmp_path))
    assert_same_as_compiled(results)


def test_a_loss_without_a_fast_path_gets_the_right_answer():
    assert run_script("new_loss.py", NUMBA_DISABLE_JIT="1") == 8
