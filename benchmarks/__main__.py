"""Run the benchmarks: `python -m benchmarks [suite ...]`. Run them on an idle machine.

A suite works on a draft in runs/benchmarks, which replaces its files in results/benchmarks only
once it is whole. After a kill, `--resume` goes on with the draft.
"""

import argparse
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from annealtree.study import paths
from benchmarks import common

# Each suite and its module. Those from `heldout` on have a command line of their own.
SUITES = {
    "speed": "speed",
    "shapes": "speed",
    "scale": "speed",
    "optima": "quality",
    "deep": "quality",
    "lookahead": "quality",
    "thesis": "quality",
    "tasks": "quality",
    "anytime": "anytime",
    "ablation": "ablation",
    "leaves": "leaves",
    "monotone": "monotone",
    "compiling": "compiling",
    "heldout": "heldout.run",
    "slopes": "heldout.slopes",
    "stability": "stability",
    "kinds": "kinds.run",
    "noise": "noise",
    "recovery": "recovery",
    "pairs": "pairs",
    "coverage": "coverage",
    "censoring": "censoring",
    "validation": "validation",
    "effect_errors": "effects.accuracy",
    "effect_tests": "effects.inference",
    "exact": "exact",
    "objectives": "objectives",
    "causal": "causal",
    "intervals": "intervals",
    "warfarin": "warfarin",
    "reading": "reading",
}
SEEDS = {"optima": 10, "deep": 10, "thesis": 10}
DRAFTS = paths.RUNS / "benchmarks"


def _saved(suite: str) -> list[Path]:
    return sorted(common.RESULTS.glob(f"{suite}*.csv"))


def _begin_draft(suite: str, files: list[Path]) -> None:
    """Start a draft from some of the saved files. A kill leaves no draft that has only a few."""
    partial = DRAFTS / f"{suite}.partial"
    for folder in (partial, DRAFTS / suite):
        shutil.rmtree(folder, ignore_errors=True)
    partial.mkdir(parents=True)
    for file in files:
        shutil.copy(file, partial)
    partial.rename(DRAFTS / suite)


@contextmanager
def _in_draft(suite: str) -> Iterator[None]:
    """Have a suite write to its draft, which replaces the saved files if the suite ends well."""
    saved, draft = common.RESULTS, DRAFTS / suite
    common.RESULTS = draft
    try:
        yield
    finally:
        common.RESULTS = saved
    saved.mkdir(parents=True, exist_ok=True)
    # The draft is deleted last, so `--resume` also finishes a replacement that was cut short.
    for file in draft.iterdir():
        shutil.copy(file, saved / f"{file.name}.partial").replace(saved / file.name)
    for file in _saved(suite):
        if not (draft / file.name).exists():
            file.unlink()
    shutil.rmtree(draft)


def main(arguments: list[str] | None = None) -> None:
    """Run the suites named on the command line, or all, and print their tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="suite", help=", ".join(SUITES))
    parser.add_argument("--seeds", type=int, help="10 for optima, deep and thesis, else 3")
    parser.add_argument(
        "--resume",
        action="store_true",
        help="keep the draft's cases, or else the saved ones, whatever their seeds",
    )
    options = parser.parse_args(arguments)
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {', '.join(unknown)}; choose from {', '.join(SUITES)}")
    suites = dict.fromkeys(options.suites or SUITES)
    # Every draft begins now, so that `--resume` knows which suites are still to be measured.
    for suite in suites:
        if not (options.resume and (DRAFTS / suite).exists()):
            _begin_draft(suite, _saved(suite) if options.resume else [])
    common.warm_up()
    for suite in suites:
        module = import_module(f"benchmarks.{SUITES[suite]}")
        with _in_draft(suite):
            if hasattr(module, "main"):
                module.main([])
            else:
                table = getattr(module, suite)(options.seeds or SEEDS.get(suite, 3))
                print(f"\n== {suite}\n{table.to_string(float_format='%.4g')}\n", flush=True)


if __name__ == "__main__":
    main()
