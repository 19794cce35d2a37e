"""A checkpoint ignores only code that its job never runs."""

import sys
from functools import cache
from importlib.util import find_spec

import pytest
from study_jobs import make_split

from annealtree.study.data.catalogue import TASKS
from annealtree.study.experiments import protocol, unused
from annealtree.study.experiments.fingerprint import imported, source_digest


def ignored_calls(idle, function, *arguments, **settings):
    """Run a job, and name the functions that it calls but its digest leaves out."""
    function(*arguments, **settings)  # imports and compiles
    calls = set()

    def note(frame, event, _):
        module = frame.f_globals.get("__name__", "")
        written = frame.f_code.co_filename.endswith(".py")  # not made by a dataclass
        if event == "call" and written and module.startswith("annealtree."):
            calls.add((module, frame.f_code.co_qualname.split(".")[0]))

    sys.setprofile(note)
    try:
        function(*arguments, **settings)
    finally:
        sys.setprofile(None)
    code = counted(function.__module__, idle)
    return {(module, name) for module, name in calls if name not in code.get(module, ())}


@cache
def counted(module, idle):
    return {
        name: {getattr(line, "name", "<lambda>") for line in tree.body}
        for name, (_, tree) in imported([module], idle).items()
    }


@pytest.mark.parametrize("task", TASKS)
def test_no_job_calls_code_that_its_checkpoint_ignores(task):
    split, settings = make_split(task=task), {"n_starts": 2, "effort": 0.002, "keep_tree": True}
    for method in protocol.METHODS:
        idle = unused.BY_ANNEALER if method == "anneal" else unused.BY_PUBLISHED
        calls = ignored_calls(idle, protocol.run, split, method, max_depth=3, **settings)
        assert not calls, f"{method} runs these: take them out of experiments/unused.py"
    assert not ignored_calls(unused.AT_EQUAL_TIME, protocol.run_at_equal_time, split, 3, 2)


def test_the_trace_would_see_a_wrong_entry():
    job = protocol.run, make_split(), "anneal"
    calls = ignored_calls(unused.BY_PUBLISHED, *job, max_depth=2, effort=0.002)
    assert ("annealtree.search.anneal.annealer", "anneal") in calls


def test_the_published_kernels_import_nothing_that_is_ignored():
    # The trace cannot see one compiled function call another.
    kernels = ["annealtree.search.baselines.multistart"]
    assert imported(kernels).keys() == imported(kernels, unused.BY_PUBLISHED).keys()


def test_every_entry_exists():
    for entry in unused.BY_PUBLISHED:
        module, _, name = entry.lstrip("!").partition(":")
        assert find_spec(module)
        assert not name or hasattr(sys.modules[module], name)


def test_an_exception_counts_one_definition_with_what_it_reads(tmp_path):
    def digest(used="1", idle="1", limit="1", helper="1", other="1"):
        (tmp_path / "job.py").write_text("import part\n")
        (tmp_path / "helper.py").write_text(f"A = {helper}\n")
        (tmp_path / "other.py").write_text(f"B = {other}\n")
        (tmp_path / "part.py").write_text(
            f"from helper import A\nfrom other import B\nLIMIT = {limit}\n"
            f"def used():\n    return A + LIMIT + {used}\ndef idle():\n    return B + {idle}\n"
        )
        return source_digest.__wrapped__("job", ("part", "!part:used"), tmp_path)

    assert digest(idle="2", other="2") == digest()
    assert len({digest(), digest(used="2"), digest(limit="2"), digest(helper="2")}) == 4
