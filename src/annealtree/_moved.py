"""Where the names that old pickles and the old report notebook use have moved to.

A pickle names each class by its module. When that module no longer exists, `Forwarder` makes a
stand-in for it. A class that leaves a module which still exists must stay importable from there.
"""

from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

# The name in release 0.1.0, and the name today.
MOVED = {
    "engine.rules.model.Clause": "core.rule_list:Clause",
    "engine.tree.Tree": "core.tree:Tree",
    "explain.summaries.ClassSummary": "tasks.classification:ClassSummary",
    "explain.summaries.Curve": "core.survival:Curve",
    "explain.summaries.PolicySummary": "tasks.policy:PolicySummary",
    "explain.summaries.RegressionSummary": "tasks.regression:RegressionSummary",
    "explain.summaries.SurvivalSummary": "tasks.survival:SurvivalSummary",
    "rewards.design.Design": "learners.design:TableDesign",
    "rewards.design._Recipe": "learners.design:ColumnRecipe",
    "rewards.learners.Constant": "learners.predictors:Constant",
    "rewards.learners._Chances": "learners.predictors:Probabilities",
    "rewards.learners._Mean": "learners.predictors:Mean",
    "rewards.learners._SurvivalMean": "learners.predictors:SurvivalMean",
    "study.report_data.read_own_data": "report.data:read_own_data",
    "study.report_page.write_page": "report.page:write_page",
    "study.report_scores.compare": "report.evidence:compare",
    "study.report_scores.fit_tree": "report.evidence:fit_tree",
    "study.report_scores.stability": "report.evidence:stability",
}


class Forwarder:
    """An import hook for the old modules. It comes last, so it never hides a real module."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Accept an old module, or an old package that held one."""
        if any(f"annealtree.{old}".startswith(f"{name}.") for old in MOVED):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """Let Python make an empty module."""

    def exec_module(self, module: ModuleType) -> None:
        """Give the module its old names."""
        for old, new in MOVED.items():
            home, _, name = f"annealtree.{old}".rpartition(".")
            if home == module.__name__:
                setattr(module, name, resolve_name(f"annealtree.{new}"))
