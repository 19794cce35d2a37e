"""A pytest plugin: `--quick` runs as many different tests as fit in about a minute on two cores.

It chooses by the times in durations.json, which `--save-durations` measures, so every machine runs
the same tests.
"""

import json
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean

import pytest

DURATIONS = Path(__file__).with_name("durations.json")
BUDGET = 75  # seconds on one core; starting and collecting take the rest


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run about a minute's worth of tests")
    parser.addoption("--save-durations", action="store_true", help="time the tests for --quick")


def pytest_configure(config):
    if config.option.save_durations and not hasattr(config, "workerinput"):
        config.pluginmanager.register(Stopwatch(config.rootpath))


def function_of(test):
    """Return the file and the function of a test's id, without its parameters."""
    file, _, name = test.partition("[")[0].partition("::")
    return file, name


def choose(tests, durations, budget):
    """Return the ids of the tests to run, given each function's seconds a case, by file.

    A function's later cases check less that is new, so its k-th is priced at k times its seconds.
    Each folder's cheapest test always runs, as does the first case of a function not yet timed.
    """
    seconds, price, n_cases, chosen = {}, {}, Counter(), set()
    for test in tests:
        file, name = function = function_of(test)
        n_cases[function] += 1
        if name in durations.get(file, ()):
            seconds[test] = durations[file][name]
            price[test] = n_cases[function] * seconds[test]
        elif n_cases[function] == 1:
            chosen.add(test)
    folders = set()
    for test in sorted(price, key=price.get):
        folder = Path(function_of(test)[0]).parent
        if seconds[test] <= budget or folder not in folders:
            budget -= seconds[test]
            folders.add(folder)
            chosen.add(test)
    return chosen


@pytest.hookimpl(trylast=True)  # after -k and -m, so that the whole minute goes to what they leave
def pytest_collection_modifyitems(config, items):
    if config.option.quick:
        chosen = choose([item.nodeid for item in items], json.loads(DURATIONS.read_text()), BUDGET)
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid not in chosen])
        items[:] = [item for item in items if item.nodeid in chosen]


class Stopwatch:
    """Renews the times of the functions that pass, and forgets those that are gone."""

    def __init__(self, root):
        self.root, self.calls, self.setups = root, defaultdict(list), defaultdict(float)

    def pytest_runtest_logreport(self, report):
        file, name = function_of(report.nodeid)
        if report.when == "setup":
            self.setups[file] = max(self.setups[file], report.duration)
        elif report.when == "call" and report.passed:
            self.calls[file, name].append(report.duration)

    def pytest_sessionfinish(self):
        durations = defaultdict(dict)
        for file, functions in json.loads(DURATIONS.read_text()).items():
            source = path.read_text("utf-8") if (path := self.root / file).exists() else ""
            for name in functions:
                if f"def {name}(" in source:
                    durations[file][name] = functions[name]
        for (file, name), calls in self.calls.items():
            # Whichever test comes first pays for its module's fixtures.
            durations[file][name] = round(mean(calls) + self.setups[file] / len(calls), 3)
        DURATIONS.write_text(json.dumps(durations, indent=1, sort_keys=True) + "\n")
