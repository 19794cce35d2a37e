"""Run the benchmarks: `python -m benchmarks [suite ...]`. Run them on an idle machine.

Each suite saves its runs in results/benchmarks as it goes, so `--resume` can go on after a kill.
"""

import argparse
from importlib import import_module

from benchmarks.common import RESULTS, warm_up

# Each suite and its module. Those from `heldout` on have a command line of their own.
SUITES = {
    "speed": "speed",
    "shapes": "speed",
    "scale": "speed",
    "optima": "quality",
    "deep": "quality",
    "thesis": "quality",
    "tasks": "quality",
    "anytime": "anytime",
    "ablation": "ablation",
    "leaves": "leaves",
    "monotone": "monotone",
    "heldout": "heldout.run",
    "stability": "stability",
    "noise": "noise",
    "pairs": "pairs",
    "censoring": "censoring",
    "validation": "validation",
    "exact": "exact",
    "objectives": "objectives",
    "policy": "policy",
    "causal": "causal",
    "intervals": "intervals",
    "warfarin": "warfarin",
    "reading": "reading",
}
SEEDS = {"optima": 10, "deep": 10, "thesis": 10}
# Only a checkout of an earlier version can measure these again.
KEPT = {"heldout_released.csv"}


def main() -> None:
    """Run the suites named on the command line, or all, and print their tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="suite", help=", ".join(SUITES))
    parser.add_argument("--seeds", type=int, help="10 for optima, deep and thesis, else 3")
    parser.add_argument(
        "--resume", action="store_true", help="keep saved cases, whatever their seeds"
    )
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {', '.join(unknown)}; choose from {', '.join(SUITES)}")
    suites = options.suites or list(SUITES)
    for suite in () if options.resume else suites:
        for path in RESULTS.glob(f"{suite}*.csv"):
            if path.name not in KEPT:
                path.unlink()
    warm_up()
    for suite in suites:
        module = import_module(f"benchmarks.{SUITES[suite]}")
        if hasattr(module, "main"):
            module.main([])
        else:
            table = getattr(module, suite)(options.seeds or SEEDS.get(suite, 3))
            print(f"\n== {suite}\n{table.to_string(float_format='%.4g')}\n", flush=True)


if __name__ == "__main__":
    main()
