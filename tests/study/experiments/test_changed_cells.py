"""A checkpoint never hides a change to a notebook's step, or to anything that the step uses."""

import importlib
import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell
from study_jobs import make_split
from traitlets.config import Config

from annealtree.study.experiments.fingerprint import fingerprint
from annealtree.study.experiments.jobs import Job, run_jobs
from annealtree.study.experiments.runs import Study
from annealtree.study.pipeline import notebooks
from annealtree.study.profile import Profile, read_params

# Each has a step that returns its {}, by another way.
CELLS = {
    "its body": "def step(): return {}",
    "a default": "def step(n={}): return n",
    "a keyword's default": "def step(*, n={}): return n",
    "a constant": "N = {}\ndef step(): return N",
    "a comprehension's constant": "N = {}\ndef step(): return [N for _ in 'a'][0]",
    "a helper": "def helper(): return {}\ndef step(): return helper()",
    "a table of helpers": "ALL = dict(a=lambda: {})\ndef step(): return ALL['a']()",
    "a recursive helper": "def f(n): return f(n - 1) if n else {}\ndef step(): return f(2)",
    "a closure": "def make(n): return lambda: n\nstep = make({})",
    "a partial": "from functools import partial\nstep = partial(int, {})",
    "a cached helper": "import functools\nf = functools.cache(lambda: {})\nstep = lambda: f()",
    "a library's wrapper": "import reprlib\n@reprlib.recursive_repr()\ndef f(_): return {}\n"
    "def step(): return f(0)",
    "an attribute": "def step(): return step.n\nstep.n = {}",
    "a method": "class A:\n def f(self): return {}\ndef step(): return A().f()",
    "a base class": "class A:\n n = property(lambda _: {})\nclass B(A): pass\nstep = lambda: B().n",
    "a dataclass": "from dataclasses import *\n@dataclass\nclass A: n: int = {}\nstep=lambda:A().n",
    "an estimator": "from sklearn.svm import SVC\nmodel = SVC(C={})\ndef step(): return model.C",
    "a subclass of one": "from sklearn.svm import SVC\nclass A(SVC): n = {}\nstep = lambda: A().n",
    "an array": "import numpy as np\nx = np.zeros(9999)\nx[5000] = {}\nstep = lambda: x.sum()",
    "a table": "import pandas as pd\nt = pd.DataFrame(dict(a=[{}]))\nstep = lambda: t.a[0]",
    "a set": "S = set([0, {}])\ndef step(): return max(S)",
    "a dict's order": "D = dict.fromkeys([{}, 1, 2])\ndef step(): return next(iter(D))",
    "an import": "from math import e as n1, pi as n2\nn = n{}\ndef step(): return int(n) - 1",
}


def defined(cell):
    scope = {"__name__": "__main__"}
    exec(cell, scope)
    return scope["step"]


@pytest.mark.parametrize("cell", CELLS.values(), ids=CELLS)
def test_a_change_runs_the_step_again_and_the_same_cell_does_not(cell, tmp_path):
    for n in (1, 2, 1):
        assert run_jobs([Job(defined(cell.format(n)))], tmp_path, n_jobs=1) == [n]
    assert len(list(tmp_path.iterdir())) == 2


def test_prose_and_what_the_step_does_not_use_keep_its_checkpoint():
    cell = 'OTHER = {0}\n{1}def step():\n    """Take {0}."""\n    return 5  # {0}'
    assert fingerprint(defined(cell.format(1, ""))) == fingerprint(defined(cell.format(2, "\n\n")))


def test_a_library_s_function_counts_by_its_name_and_version(monkeypatch):
    def digest(name):
        return fingerprint(defined(f"from joblib import {name} as f\ndef step(): return f"))

    before = digest("dump")
    assert before == digest("dump") != digest("load")
    monkeypatch.setattr("joblib.__version__", "0")
    assert digest("dump") != before


@pytest.mark.parametrize("line", ["import study_jobs", "return globals()['N']", "return eval('N')"])
def test_a_step_that_hides_what_it_uses_is_refused(line):
    with pytest.raises(ValueError, match=r"step (imports your module study_jobs|calls)"):
        fingerprint(defined(f"def step(): {line}"))


@pytest.mark.filterwarnings("ignore")  # IPython's own
def test_workers_run_what_the_kernel_holds_as_cells_and_modules_are_edited(tmp_path, monkeypatch):
    def run(cell):
        shell.run_cell(cell).raise_error()
        return run_jobs([Job(shell.user_ns["step"])], tmp_path / "kept", n_jobs=2)

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}))
    module = "import functools\n@functools.cache\ndef f(n=1): return f(0) if n else {}"
    (tmp_path / "my_steps.py").write_text(module.format(10))
    assert run("import my_steps\nN = [1]\ndef step(): return my_steps.f() + N[0]") == [11]
    assert run("N[0] = 2") == [12]
    (tmp_path / "my_steps.py").write_text(module.format(20))
    assert run("N[0] = 3") == [13]  # the kernel still holds the old module
    importlib.reload(sys.modules["my_steps"])
    assert run("pass") == [23]
    del sys.modules["my_steps"]


def test_changing_the_annealer_s_cell_repeats_its_runs_alone(tmp_path, monkeypatch):
    params = read_params() | {"compute": {"n_jobs": 1}}
    params["quick"]["runs"] |= {"starts": 2, "anneal_effort": 0.005}
    study = Study(Profile("quick", tmp_path), params)

    def runs():
        steps = notebooks.definitions("03_annealing_runs", study=study)
        jobs = [steps.job(make_split(), 2, name, complexity=0.0) for name in steps.METHODS]
        return study.run(jobs).set_index("method")

    before, file = runs(), "03_annealing_runs.ipynb"
    cells = (notebooks.NOTEBOOKS / file).read_text(encoding="utf-8")
    edited = cells.replace("depth, search=AnnealSearch", "1, search=AnnealSearch")
    (tmp_path / file).write_text(edited, encoding="utf-8")
    monkeypatch.setattr(notebooks, "NOTEBOOKS", tmp_path)
    after = runs()
    assert after.at["anneal", "n_splits"] == 1 < before.at["anneal", "n_splits"]
    assert after.drop("anneal").equals(before.drop("anneal"))
    assert len(list(study.profile.checkpoints.iterdir())) == 5
