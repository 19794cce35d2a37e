"""Where the classes that old pickles name have moved to.

A pickle names each class by its module. When that module no longer exists, `Forwarder` makes a
stand-in for it. A class that leaves a module which still exists must stay importable from there.
"""

from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

# A class's name in a release, and its name today.
MOVED = {
    "engine.rules.model.Clause": "core.rule_list:Clause",
    "engine.tree.Tree": "core.tree:Tree",
    "estimators.size_path.SizePath": "validation.size_path:SizePath",
    "estimators.state.Fitted": "estimators.saving.state:Fitted",
    "estimators.storage.NotSaved": "estimators.saving.storage:NotSaved",
    "estimators.validation.evaluation.TreeEvaluation": "validation.evaluation:TreeEvaluation",
    "estimators.validation.truth.Censored": "validation.outcomes:Censored",
    "estimators.validation.truth.CensoredClasses": "validation.outcomes:CensoredClasses",
    "estimators.validation.truth.Classes": "validation.outcomes:Classes",
    "estimators.validation.truth.Numbers": "validation.outcomes:Numbers",
    "explain.summaries.ClassSummary": "tasks.classification:ClassSummary",
    "explain.summaries.Curve": "core.survival:Curve",
    "explain.summaries.PolicySummary": "tasks.policy:PolicySummary",
    "explain.summaries.RegressionSummary": "tasks.regression:RegressionSummary",
    "explain.summaries.SurvivalSummary": "tasks.survival:SurvivalSummary",
    "rewards.crossfit.InnerModels": "rewards.estimation.crossfit:InnerModels",
    "rewards.crossfit.Observed": "rewards.estimation.crossfit:Observed",
    "rewards.crossfit.Predictions": "rewards.estimation.crossfit:Predictions",
    "rewards.design.Design": "learners.design:TableDesign",
    "rewards.design._Recipe": "learners.design:ColumnRecipe",
    "rewards.estimator.RewardEstimator": "rewards.estimation.estimator:RewardEstimator",
    "rewards.giveaways.Giveaway": "rewards.estimation.giveaways:Giveaway",
    "rewards.learners.Constant": "learners.predictors:Constant",
    "rewards.learners._Chances": "learners.predictors:Probabilities",
    "rewards.learners._Mean": "learners.predictors:Mean",
    "rewards.learners._SurvivalMean": "learners.predictors:SurvivalMean",
    "rewards.matching.Matching": "rewards.estimation.matching:Matching",
    "rewards.models.Learners": "rewards.estimation.models:Learners",
    "rewards.models.Part": "rewards.estimation.models:Part",
    "rewards.outcomes.Outcome": "rewards.estimation.outcomes:Outcome",
    "rewards.result.PolicyEvaluation": "rewards.evaluation.result:PolicyEvaluation",
    "rewards.treatments.Assignment": "rewards.estimation.treatments:Assignment",
    "rewards.treatments.Treatments": "rewards.estimation.treatments:Treatments",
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
